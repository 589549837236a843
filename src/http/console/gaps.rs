//! What a reply leaves out, and why. A part that is denied or slow must not cost the whole page.

use std::sync::Mutex;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::client::{self, ErrorKind};
use crate::http::lock;

/// How long after a call's start its optional parts are given up.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Gaps {
    deadline: Instant,
    noted: Mutex<Vec<Gap>>,
}

#[derive(Serialize)]
struct Gap {
    /// Completes "Could not load …".
    what: &'static str,
    denied: bool,
    message: String,
}

impl Gaps {
    pub fn new() -> Self {
        Self {
            deadline: Instant::now() + PATIENCE,
            noted: Mutex::default(),
        }
    }

    /// Waits for a part that the page can do without.
    pub async fn allow<T>(
        &self,
        what: &'static str,
        part: impl Future<Output = client::Result<T>>,
    ) -> Option<T> {
        // A part that starts late would send its request all the same.
        let outcome = match Instant::now() < self.deadline {
            true => timeout_at(self.deadline, part).await.ok(),
            false => None,
        };
        match outcome {
            Some(Ok(value)) => return Some(value),
            Some(Err(error)) => self.note_error(what, &error),
            None => self.note(what, format!("the cluster took more than {PATIENCE:?}")),
        }
        None
    }

    pub fn note(&self, what: &'static str, message: String) {
        self.push(Gap {
            what,
            denied: false,
            message,
        });
    }

    pub fn note_error(&self, what: &'static str, error: &client::Error) {
        let denied = error.kind() == ErrorKind::NotAuthorized;
        self.push(Gap {
            what,
            denied,
            message: error.to_string(),
        });
    }

    pub fn to_json(&self) -> Value {
        json!(*lock(&self.noted))
    }

    /// One of each kind is enough.
    fn push(&self, gap: Gap) {
        let mut noted = lock(&self.noted);
        if !noted
            .iter()
            .any(|it| (it.what, it.denied) == (gap.what, gap.denied))
        {
            noted.push(gap);
        }
    }
}
