//! What every route shares: the broker, while there is one, and what is known of callers.

use std::sync::{Arc, Mutex};

use super::caller::{Callers, Terms};
use super::lock;
use crate::broker;

type Phase = Result<broker::Handle, &'static str>;

#[derive(Clone)]
pub struct Node {
    phase: Arc<Mutex<Phase>>,
    pub(super) callers: Arc<Callers>,
}

impl Node {
    pub fn starting(terms: Terms) -> Self {
        Self {
            phase: Arc::new(Mutex::new(Err("starting"))),
            callers: Arc::new(Callers::new(terms)),
        }
    }

    pub fn serve(&self, broker: broker::Handle) {
        *lock(&self.phase) = Ok(broker);
    }

    pub fn stop(&self) {
        *lock(&self.phase) = Err("stopping");
    }

    /// Fails with "starting" or "stopping".
    pub fn broker(&self) -> Result<broker::Handle, &'static str> {
        lock(&self.phase).clone()
    }
}
