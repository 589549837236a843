//! The retries of one operation, under one deadline.

use std::borrow::Cow;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};

use crate::client::backoff::Backoff;
use crate::client::delay::{LONG_DELAY, Watcher};
use crate::client::{Error, ErrorKind, Result};

/// How long a topic must stay unknown to be believed absent: brokers hear of a new one in turn.
pub const UNKNOWN_TOPIC_GRACE: Duration = Duration::from_secs(1);

pub struct Attempts {
    timeout: Duration,
    timeout_message: Cow<'static, str>,
    deadline: Instant,
    watcher: Watcher,
    late: Instant,
    backoff: Backoff,
    last_error: Option<Error>,
    unknown_since: Option<Instant>,
    unknown_topic_grace: Duration,
}

impl Attempts {
    pub fn new(timeout: Duration, watcher: Watcher) -> Self {
        let now = Instant::now();
        Self {
            timeout,
            timeout_message: "the cluster did not do it".into(),
            deadline: now + timeout,
            watcher,
            late: now + LONG_DELAY,
            backoff: Backoff::default(),
            last_error: None,
            unknown_since: None,
            unknown_topic_grace: UNKNOWN_TOPIC_GRACE,
        }
    }

    /// Sets how long a topic must stay unknown before that ends the operation.
    pub fn with_grace(mut self, grace: Duration) -> Self {
        self.unknown_topic_grace = grace;
        self
    }

    /// Sets what did not happen, for the error if time runs out.
    pub fn with_timeout_message(mut self, message: String) -> Self {
        self.timeout_message = message.into();
        self
    }

    /// Runs one attempt, unless the deadline comes first.
    pub async fn run<T>(&self, attempt: impl Future<Output = T>) -> Result<T> {
        let silence = || Error::timed_out("the cluster has not answered", None);
        let cause = || self.last_error.clone().unwrap_or_else(silence);
        let attempt = std::pin::pin!(attempt);
        let attempt = self.watcher.wait_for(attempt, self.late, cause);
        let outcome = timeout_at(self.deadline, attempt).await;
        outcome.map_err(|_| self.timed_out())
    }

    /// Waits until it is time for another attempt, or gives the error that ends the operation.
    pub async fn pause_after(&mut self, error: Error) -> Result<()> {
        let now = Instant::now();
        let resume_at = now + self.backoff.next_with_jitter();
        if error.kind() == ErrorKind::UnknownTopic {
            let believed_at = *self.unknown_since.get_or_insert(now) + self.unknown_topic_grace;
            if now >= believed_at || resume_at >= self.deadline {
                return Err(error);
            }
        } else if !error.is_retriable() {
            return Err(error);
        }
        self.last_error = Some(error);
        self.run(sleep_until(resume_at)).await
    }

    /// Makes attempts until one succeeds or fails for good.
    pub async fn repeat<T, F>(mut self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            match self.run(attempt()).await? {
                Ok(value) => return Ok(value),
                Err(error) => self.pause_after(error).await?,
            }
        }
    }

    fn timed_out(&self) -> Error {
        let what = format!("{} within {:?}", self.timeout_message, self.timeout);
        Error::timed_out(what, self.last_error.as_ref())
    }
}
