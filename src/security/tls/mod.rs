//! Certificates, and the TLS settings made from them.
