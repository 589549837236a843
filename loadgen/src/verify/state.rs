//! What the tasks of one verification share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ringwake::client::Client;

use super::bank::{Bank, LEDGER};
use super::history::History;
use super::options::Plan;
use crate::error::Error;
use crate::payload::Payloads;
use crate::stop::Stop;

pub const TOPIC: &str = "verify";

pub struct State {
    pub plan: Plan,
    pub client: Client,
    pub payloads: Payloads,
    pub started: Instant,
    /// Requested when a task has failed: no more faults are started.
    pub trouble: Stop,
    /// Requested when the producers should send no more.
    pub enough: Stop,
    /// Records handed to the producers.
    pub sent: AtomicU64,
    /// Records deleted after they were read back.
    pub trimmed: AtomicU64,
    /// With `--transactions`.
    pub bank: Option<Arc<Bank>>,
    /// The addresses of the nodes that are members now.
    bootstrap: Mutex<String>,
    history: Mutex<History>,
    progress: Mutex<Progress>,
    errors: Mutex<Vec<Error>>,
}

struct Progress {
    /// By producer: every record that it sent before this has its outcome.
    settled_until: Vec<Instant>,
    longest_pause: Duration,
}

impl State {
    pub fn new(plan: Plan, client: Client, bootstrap: String) -> Self {
        let started = Instant::now();
        Self {
            client,
            payloads: Payloads::new(&plan.workload, plan.seed),
            started,
            trouble: Stop::default(),
            enough: Stop::default(),
            sent: AtomicU64::new(0),
            trimmed: AtomicU64::new(0),
            bank: (plan.bank).map(|bank| Arc::new(Bank::new(bank, plan.workload.partitions))),
            bootstrap: Mutex::new(bootstrap),
            history: Mutex::new(History::new(&plan.workload)),
            progress: Mutex::new(Progress {
                settled_until: vec![started; plan.workload.producers as usize],
                longest_pause: Duration::ZERO,
            }),
            errors: Mutex::default(),
            plan,
        }
    }

    /// The topics of the run, each with its number of partitions.
    pub fn topics(&self) -> impl Iterator<Item = (&'static str, u32)> + use<> {
        let ledger = self.plan.bank.map(|bank| (LEDGER, bank.ledger_partitions));
        std::iter::once((TOPIC, self.plan.workload.partitions)).chain(ledger)
    }

    pub fn bootstrap(&self) -> String {
        lock(&self.bootstrap).clone()
    }

    pub fn set_bootstrap(&self, bootstrap: String) {
        *lock(&self.bootstrap) = bootstrap;
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }

    /// Records that are in the topic or on their way there.
    pub fn backlog_records(&self) -> u64 {
        (self.sent.load(Relaxed)).saturating_sub(self.trimmed.load(Relaxed))
    }

    pub fn note_progress(&self, producer: u32, settled_until: Instant, pause: Duration) {
        let mut progress = lock(&self.progress);
        progress.settled_until[producer as usize] = settled_until;
        progress.longest_pause = progress.longest_pause.max(pause);
    }

    /// Whether every record sent before `time` has its outcome.
    pub fn is_settled_until(&self, time: Instant) -> bool {
        let progress = lock(&self.progress);
        progress.settled_until.iter().all(|until| *until >= time)
    }

    /// The longest pause that has ended since the last call.
    pub fn take_longest_pause(&self) -> Duration {
        std::mem::take(&mut lock(&self.progress).longest_pause)
    }

    pub fn fail(&self, error: Error) {
        lock(&self.errors).push(error);
        self.trouble.request();
    }

    pub fn take_errors(&self) -> Vec<Error> {
        std::mem::take(&mut lock(&self.errors))
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a task that panics ends the run")
}
