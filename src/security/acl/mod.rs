//! Judges operations by ACLs, as Kafka does.
