//! What every route shares: the broker, while there is one.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::OnceCell;

use crate::broker;
use crate::client::Client;

type Phase = Result<broker::Handle, &'static str>;

#[derive(Clone)]
pub struct Node {
    phase: Arc<Mutex<Phase>>,
    pub(super) client: Arc<OnceCell<Client>>,
}

impl Node {
    pub fn starting() -> Self {
        Self {
            phase: Arc::new(Mutex::new(Err("starting"))),
            client: Arc::default(),
        }
    }

    pub fn serve(&self, broker: broker::Handle) {
        *self.phase() = Ok(broker);
    }

    pub fn stop(&self) {
        *self.phase() = Err("stopping");
    }

    /// Fails with "starting" or "stopping".
    pub fn broker(&self) -> Result<broker::Handle, &'static str> {
        self.phase().clone()
    }

    fn phase(&self) -> MutexGuard<'_, Phase> {
        self.phase.lock().expect("nothing panics under this lock")
    }
}
