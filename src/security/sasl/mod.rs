//! Logging in with SCRAM or PLAIN, from both ends.
