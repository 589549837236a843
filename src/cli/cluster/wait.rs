//! Watches a job until it ends, the time is up or the user has had enough.

use std::future::pending;
use std::time::Duration;

use clap::Args;
use tokio::time::{Instant, sleep};

use super::OperationError;
use crate::cli::command::stop_signal;
use crate::cli::progress::Progress;
use crate::client;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Any node may answer, and it may not have heard of the job yet.
const TIME_TO_SPREAD: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(super) struct WaitFlags {
    /// Return once the job has begun
    #[arg(long)]
    pub no_wait: bool,

    /// Stop waiting after this long, and exit with 3. The job goes on
    #[arg(long, value_name = "SECONDS", conflicts_with = "no_wait")]
    pub timeout: Option<u32>,
}

/// What one look at a job shows.
#[derive(Debug, PartialEq)]
pub(super) enum Sighting<T> {
    Done(T),
    /// How much work is left, in any one unit, and the same in words.
    Running {
        left: u64,
        text: String,
    },
    /// It is not done, and nothing is working on it.
    Abandoned(String),
}

pub(super) async fn until_done<T>(
    timeout_seconds: Option<u32>,
    look: impl AsyncFnMut() -> client::Result<Sighting<T>>,
) -> Result<T, OperationError> {
    let interrupted = stop_signal();
    let time_is_up = async {
        match timeout_seconds {
            Some(seconds) => sleep(Duration::from_secs(seconds.into())).await,
            None => pending().await,
        }
    };
    tokio::select! {
        outcome = watch(look) => outcome,
        () = interrupted => Err(OperationError::Interrupted),
        () = time_is_up => Err(OperationError::Unfinished),
    }
}

async fn watch<T>(
    mut look: impl AsyncFnMut() -> client::Result<Sighting<T>>,
) -> Result<T, OperationError> {
    let mut progress = Progress::new();
    let mut pause = FIRST_PAUSE;
    let mut last_alive = Instant::now();
    loop {
        match look().await.map_err(OperationError::LostTouch)? {
            Sighting::Done(outcome) => return Ok(outcome),
            Sighting::Running { left, text } => {
                last_alive = Instant::now();
                progress.show(left, text);
            }
            Sighting::Abandoned(why) if last_alive.elapsed() > TIME_TO_SPREAD => {
                return Err(OperationError::Abandoned(why));
            }
            Sighting::Abandoned(_) => {}
        }
        sleep(pause).await;
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_node_that_has_yet_to_hear_of_the_job_does_not_end_the_wait() {
        let mut sightings = vec![Sighting::Done(7), Sighting::Abandoned("no job".into())];
        let outcome = watch(async || Ok(sightings.pop().unwrap())).await;
        assert_eq!(outcome.unwrap(), 7);
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_that_stays_abandoned_is_a_failure() {
        let look = async || Ok(Sighting::<()>::Abandoned("it was called off".into()));
        let error = watch(look).await.unwrap_err();
        assert!(error.to_string().starts_with("it was called off\n"));
    }
}
