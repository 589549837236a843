//! The workers' processes, seen from the parent: it starts, strikes and replaces them.
//!
//! A victim is replaced at once. One that was frozen thaws beside its successor, as a zombie that
//! believes that it still has its transaction and its partitions.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{self, ChildStdout, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde::Serialize;

use super::mishaps::{Mishap, mishaps};
use super::worker::{ABORTED, BEGAN, COMMITTED};
use super::{Bank, TRANSACTIONAL_ID_PREFIX};
use crate::error::Error;
use crate::local_cluster::child::{self, Child};
use crate::verify::state::State;
use crate::{output, units};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long a zombie may try to do harm.
const ZOMBIE_LIFE: Duration = Duration::from_secs(2);
const MAX_JOURNAL_LINES: usize = 10_000;

/// Transactions as their workers reported them, and then workers.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub committed: u64,
    /// On purpose.
    pub aborted: u64,
    /// Ended by an error or by the worker's death. Some of these were committed.
    pub cut_short: u64,
    pub workers_killed: u64,
    pub workers_frozen: u64,
    pub workers_fenced: u64,
}

#[derive(Default)]
pub struct Journal {
    pub tally: Tally,
    /// The latest mishaps, and errors that the workers met.
    lines: VecDeque<String>,
}

impl Journal {
    fn note(&mut self, line: String) {
        if self.lines.len() == MAX_JOURNAL_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(line + "\n");
    }

    pub fn text(&self) -> String {
        self.lines.iter().map(String::as_str).collect()
    }
}

struct Member {
    process: Child,
    number: u32,
    /// The number of the first worker that had its transactional id.
    id: u32,
}

struct Zombie {
    member: Member,
    thaws_at: Instant,
}

struct Crew<'a> {
    state: &'a State,
    bank: &'a Arc<Bank>,
    cluster_directory: &'a Path,
    members: Vec<Member>,
    /// Few, since mishaps are paced and each ends within seconds.
    zombies: Vec<Zombie>,
    hired: u32,
    has_failed: bool,
}

/// Keeps workers running until it is dropped, which kills them. Mishaps end with the load.
pub async fn employ(
    state: &State,
    bank: &Arc<Bank>,
    cluster_directory: &Path,
) -> Result<(), Error> {
    let mut crew = Crew {
        state,
        bank,
        cluster_directory,
        members: Vec::new(),
        zombies: Vec::new(),
        hired: 0,
        has_failed: false,
    };
    for _ in 0..bank.plan.workers {
        let member = crew.hire(None)?;
        crew.members.push(member);
    }
    for mishap in mishaps(state.plan.seed, crew.members.len()) {
        // The calm starts at a commit, so that mishaps cannot keep the group from working.
        let committed = bank.journal().tally.committed;
        while bank.journal().tally.committed == committed {
            crew.tend().await?;
        }
        let due = Instant::now() + mishap.calm_before;
        while Instant::now() < due || state.enough.is_requested() {
            crew.tend().await?;
        }
        crew.strike(mishap)?;
    }
    Ok(())
}

impl Crew<'_> {
    /// Starts a worker under the given transactional id, or a new one.
    fn hire(&mut self, id: Option<u32>) -> Result<Member, Error> {
        self.hired += 1;
        let (number, id) = (self.hired, id.unwrap_or(self.hired));
        let mut command = child::this_program();
        command.args(["verify-worker", &self.state.bootstrap()]);
        command.arg(format!("{TRANSACTIONAL_ID_PREFIX}{id}"));
        command.args([number, self.bank.plan.ledger_partitions].map(|it| it.to_string()));
        command.arg(self.bank.plan.group_protocol.to_string());
        command.arg(process::id().to_string());
        if self.state.plan.is_secure {
            command.arg(self.cluster_directory);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        let mut process = Child::spawn(&mut command)?;
        let lines = process.take_stdout().expect("it is piped");
        let (bank, started) = (Arc::clone(self.bank), self.state.started);
        let listener = std::thread::Builder::new();
        (listener.spawn(move || listen(lines, number, &bank, started)))
            .map_err(Error::io("listen to a worker"))?;
        Ok(Member {
            process,
            number,
            id,
        })
    }

    fn strike(&mut self, mishap: Mishap) -> Result<(), Error> {
        let victim = self.members.swap_remove(mishap.place);
        let (number, id) = (victim.number, mishap.keeps_id.then_some(victim.id));
        let what = if let Some(time) = mishap.freeze {
            victim.process.signal(Signal::STOP)?;
            self.zombies.push(Zombie {
                member: victim,
                thaws_at: Instant::now() + time,
            });
            self.bank.journal().tally.workers_frozen += 1;
            let time = units::span(time.as_secs_f64());
            format!("freeze worker {number} for {time}")
        } else {
            drop(victim);
            self.bank.journal().tally.workers_killed += 1;
            format!("kill worker {number}")
        };
        let successor = self.hire(id)?;
        let which = if mishap.keeps_id { "its" } else { "a new" };
        let what = format!("{what}; worker {} takes {which} id", successor.number);
        let line = format!(
            "{:7.1} s  {what}",
            self.state.started.elapsed().as_secs_f64()
        );
        output::note(&line);
        self.bank.journal().note(line);
        self.members.push(successor);
        Ok(())
    }

    /// Waits a moment. Then replaces members that have ended, and thaws and buries zombies.
    async fn tend(&mut self) -> Result<(), Error> {
        tokio::time::sleep(POLL_INTERVAL).await;
        for mut member in std::mem::take(&mut self.members) {
            if self.has_ended(&mut member)? {
                member = self.hire(Some(member.id))?;
            }
            self.members.push(member);
        }
        let now = Instant::now();
        for mut zombie in std::mem::take(&mut self.zombies) {
            if self.has_ended(&mut zombie.member)? || now >= zombie.thaws_at + ZOMBIE_LIFE {
                continue;
            }
            if now >= zombie.thaws_at {
                zombie.member.process.signal(Signal::CONT)?;
            }
            self.zombies.push(zombie);
        }
        Ok(())
    }

    /// Any end but being fenced fails the run. The crew works on, so that the books can be closed.
    fn has_ended(&mut self, member: &mut Member) -> Result<bool, Error> {
        let Some(status) = member.process.exit_status()? else {
            return Ok(false);
        };
        if status.success() {
            self.bank.journal().tally.workers_fenced += 1;
        } else if !std::mem::replace(&mut self.has_failed, true) {
            let number = member.number;
            self.state.fail(Error::WorkerFailed { number, status });
        }
        Ok(true)
    }
}

/// Returns when the worker has ended.
fn listen(lines: ChildStdout, number: u32, bank: &Bank, started: Instant) {
    let mut is_open = false;
    for line in BufReader::new(lines).lines().map_while(Result::ok) {
        let mut journal = bank.journal();
        let was_open = std::mem::replace(&mut is_open, line == BEGAN);
        match line.as_str() {
            BEGAN => {}
            COMMITTED => journal.tally.committed += 1,
            ABORTED => journal.tally.aborted += 1,
            error => {
                journal.tally.cut_short += u64::from(was_open);
                let seconds = started.elapsed().as_secs_f64();
                journal.note(format!("{seconds:7.1} s  worker {number}: {error}"));
            }
        }
    }
    bank.journal().tally.cut_short += u64::from(is_open);
}
