//! Who a client is, what it may do, and how much. All but the reading of certificates is pure.

#[cfg(feature = "broker")]
pub mod acl;
#[cfg(feature = "broker")]
pub mod quota;
pub mod sasl;
pub mod tls;
