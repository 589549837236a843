//! Mends a shard's damaged replicas, one at a time. One that cannot be mended yet is tried again
//! at growing intervals, and at once when its partition changes or more damage is found.

mod donors;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use self::donors::Peers;
pub use self::donors::donate;
use super::replica::may_be_refilled;
use super::shard::Shard;
use crate::metadata::Ailment;
use crate::protocol::{Offset, PartitionId};
use crate::runtime::{self, Signal};
use crate::storage::{Log, StorageError, Unmended};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How soon a read that has met damage looks again.
const READ_PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Repairs {
    cases: RefCell<BTreeMap<PartitionId, Case>>,
    changed: Signal,
}

struct Case {
    due: Instant,
    pause: Duration,
    /// How many offsets were damaged when it was opened.
    damaged_offsets: i64,
    /// Every other replica has been asked, and that did not help.
    is_hopeless: bool,
}

impl Repairs {
    /// Takes note of a log that needs mending. That is news only if the damage has changed.
    pub fn request(&self, log: &Log) {
        let (mut cases, damaged_offsets) = (self.cases.borrow_mut(), log.damaged_offsets());
        if (cases.get(&log.id())).is_none_or(|case| case.damaged_offsets != damaged_offsets) {
            let case = Case {
                due: Instant::now(),
                pause: FIRST_PAUSE,
                damaged_offsets,
                is_hopeless: false,
            };
            cases.insert(log.id(), case);
            self.changed.notify();
        }
    }

    /// The partition's roles have changed, so what failed may work now.
    pub fn hasten(&self, id: PartitionId) {
        if let Some(case) = self.cases.borrow_mut().get_mut(&id) {
            (case.due, case.pause) = (Instant::now(), FIRST_PAUSE);
            self.changed.notify();
        }
    }

    pub async fn run(&self, shard: &Rc<Shard>) {
        loop {
            let (due, id) = self.changed.wait_for(|| self.next()).await;
            let is_overtaken = self.changed.wait_until(|| self.next() != Some((due, id)));
            if due > Instant::now() && runtime::timeout_at(due, is_overtaken).await.is_some() {
                continue;
            }
            if shard.replicas.is_retired() {
                return;
            }
            let log = shard.replicas.with(id, |replica| Ok(replica.log.clone()));
            match log.ok().filter(|log| log.needs_mending()) {
                Some(log) => self.attempt(shard, &log).await,
                None => drop(self.cases.borrow_mut().remove(&id)),
            }
            shard.ailments.review(id);
            runtime::yield_if_needed().await;
        }
    }

    fn next(&self) -> Option<(Instant, PartitionId)> {
        let cases = self.cases.borrow();
        cases.iter().map(|(&id, case)| (case.due, id)).min()
    }

    async fn attempt(&self, shard: &Rc<Shard>, log: &Rc<Log>) {
        let (image, id, began) = (shard.cluster.image(), log.id(), Instant::now());
        let mut peers = Peers::of(shard, &image, id);
        let outcome = shard.store_of(log).mend(log, &mut peers).await;
        let name = shard.cluster.partition_name(id);
        let obstacle = match outcome {
            Ok(()) => {
                tracing::info!("repaired {name} in {:.1?}", began.elapsed());
                self.cases.borrow_mut().remove(&id);
                return shard.replicas.tell(id, |replica| replica.review(shard));
            }
            Err(Unmended::Unavailable(offsets)) => peers.have_all_answered().then(|| {
                format!(
                    "no other replica has offsets {} to {}; restore the file, delete the records \
                     up to there, or stop the node and run `ringwake log repair`",
                    offsets.start,
                    offsets.end + -1
                )
            }),
            Err(Unmended::Misfit(offset)) if refill(shard, log, offset) => {
                tracing::warn!(
                    "no copy fits into {name}, so it is fetched anew from offset {offset}"
                );
                None
            }
            Err(Unmended::Misfit(_)) => {
                Some("no copy fits into it, so it waits for a healthy leader to refill it".into())
            }
            Err(Unmended::Failed(error)) => Some(error.to_string()),
            Err(Unmended::Overtaken) => None,
        };

        let mut cases = self.cases.borrow_mut();
        let case = cases.get_mut(&id).expect("only this task closes a case");
        // Unless there was news meanwhile.
        if case.due <= began {
            case.due = Instant::now() + case.pause;
            case.pause = (2 * case.pause).min(LONGEST_PAUSE);
            let was_hopeless = std::mem::replace(&mut case.is_hopeless, obstacle.is_some());
            if let Some(obstacle) = obstacle.filter(|_| !was_hopeless) {
                tracing::error!("cannot repair {name}: {obstacle}");
            }
        }
    }
}

/// When a Fetch whose read has failed should look again, if a repair or another leader can be
/// expected. Its consumer then sees no error.
pub fn retry_at(shard: &Shard, log: &Log) -> Option<Instant> {
    let (image, node) = (shard.cluster.image(), shard.cluster.node_id());
    let state = image
        .partition(log.id())
        .filter(|it| it.replicas.len() > 1)?;
    let is_hopeless = (shard.repairs.cases.borrow().get(&log.id()))
        .is_some_and(|case| case.is_hopeless && case.damaged_offsets == log.damaged_offsets());
    let has_successor = state.leader == Some(node) && state.isr.len() > 1;
    (log.is_damaged() && (has_successor || !is_hopeless)).then(|| Instant::now() + READ_PAUSE)
}

/// Repeats a read that meets damage, for as long as a repair can be expected and `is_wanted`.
pub async fn patiently<T, F: Future<Output = Result<T, StorageError>>>(
    shard: &Shard,
    log: &Log,
    is_wanted: impl Fn() -> bool,
    read: impl Fn() -> F,
) -> Result<T, StorageError> {
    loop {
        match read().await {
            Err(_) if retry_at(shard, log).is_some() && is_wanted() => {
                runtime::sleep(READ_PAUSE).await
            }
            outcome => return outcome,
        }
    }
}

/// Gives up the log from `offset`, intact batches and all, if a healthy leader can replace them
/// and no election can count on them. Returns whether it has begun to.
fn refill(shard: &Rc<Shard>, log: &Log, offset: Offset) -> bool {
    let (image, node, id) = (shard.cluster.image(), shard.cluster.node_id(), log.id());
    let is_safe = image.partition(id).is_some_and(|state| {
        may_be_refilled(state, node) && state.ailment(node) == Some(Ailment::Damaged)
    });
    is_safe
        && !shard.ailments.is_reporting(id)
        && (shard.replicas).with(id, |replica| Ok(replica.refetch_from(shard, offset))) == Ok(true)
}
