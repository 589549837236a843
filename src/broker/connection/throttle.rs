//! Holds a connection to its quotas.

#[derive(Default)]
pub struct Throttle {}

impl Throttle {
    /// Returns once the connection may be read again.
    pub async fn wait(&self) {}
}
