//! The metadata layer.
