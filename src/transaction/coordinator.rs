//! Holds the transactional ids of one partition, and does what each change to one calls for: a
//! record, markers, a deadline.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::limits::{FIRST_BACKOFF, MAX_ALARMS_PER_STEP, MAX_BACKOFF, MAX_UNSAVED, MAX_WAIT};
use super::producer::{BUSY, Change, Phase, Producer};
use super::waiting::{Waiter, Waiting};
use super::{Marking, Request, Response, stored};
use crate::coordination::{Action, Machine, Now, Timers, for_each_entry};
use crate::metadata::{BrokerSettings, Image, InternalTopicSettings, TransactionSettings};
use crate::protocol::{Batch, ErrorCode, LeaderEpoch, Str};

/// An idle id is looked at this often at least, as its expiry may lie beyond any `Instant`.
const LONGEST_IDLE_ALARM_MS: i64 = 86_400_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Alarm {
    /// An open transaction times out, markers are sent again, or an idle id expires.
    Phase(Str),
    /// The oldest request that waits for this id has waited long enough.
    Waiting(Str),
    Save,
}

/// `T` is the host's ticket for a reply. Each request's ticket comes back exactly once.
pub struct Coordinator<T> {
    /// The order is the hasher's, so whatever visits several sorts them first.
    pub(super) producers: HashMap<Str, Producer>,
    producer_bytes: usize,
    /// Ids whose last record still says Prepare, though their markers are written. The next
    /// transaction's first record usually makes it needless to say more. A successor would only
    /// repeat the markers, which partitions ignore.
    unsaved: BTreeSet<Str>,
    /// Of the ids whose markers have had to be sent again.
    backoffs: HashMap<Str, Duration>,
    waiting: Waiting<T>,
    pub(super) image: Arc<Image>,
    pub(super) settings: TransactionSettings,
    pub(super) is_crowded: bool,
    epoch: LeaderEpoch,
    timers: Timers<Alarm>,
    actions: VecDeque<Action<T, Response, Marking>>,
}

impl<T> Machine for Coordinator<T> {
    type Ticket = T;
    type Request = Request;
    type Response = Response;
    type Errand = Marking;

    const TOPIC: &str = crate::metadata::TRANSACTIONS_TOPIC;

    fn topic_settings(settings: &BrokerSettings) -> InternalTopicSettings {
        settings.transactions_topic
    }

    fn new(settings: &BrokerSettings, epoch: LeaderEpoch, _: u64) -> Self {
        Self {
            producers: HashMap::default(),
            producer_bytes: 0,
            unsaved: BTreeSet::new(),
            backoffs: HashMap::default(),
            waiting: Waiting::new(),
            image: Arc::default(),
            settings: settings.transactions,
            is_crowded: false,
            epoch,
            timers: Timers::default(),
            actions: VecDeque::new(),
        }
    }

    fn replay(&mut self, batch: &Batch) -> Result<(), String> {
        for_each_entry(batch, |key, value| {
            match (stored::decode_key(key)?, value) {
                (Some(id), Some(value)) => self.insert(stored::decode(id, value)?),
                (Some(id), None) => self.remove(&id),
                (None, _) => {}
            }
            Ok::<_, stored::BadEntry>(())
        })
    }

    fn activate(&mut self, image: Arc<Image>, now: Now) {
        self.image = image;
        for id in self.ids_where(|_| true) {
            self.pursue(&id, now);
        }
    }

    fn handle_image(&mut self, image: Arc<Image>, settings: &BrokerSettings, now: Now) {
        self.image = image;
        let old = std::mem::replace(&mut self.settings, settings.transactions);
        if old.id_expiration_ms != self.settings.id_expiration_ms {
            let is_idle = |it: &Producer| matches!(it.phase, Phase::Empty | Phase::Complete { .. });
            for id in self.ids_where(is_idle) {
                self.pursue(&id, now);
            }
        }
    }

    fn needs_log(request: &Request) -> bool {
        match request {
            Request::Clear(enquiry) => enquiry.may_add,
            Request::Describe(_) | Request::List(_) => false,
            _ => true,
        }
    }

    fn handle_request(&mut self, request: Request, ticket: T, now: Now) {
        let deadline = now.instant + MAX_WAIT;
        let waiter = Waiter {
            request,
            ticket,
            deadline,
        };
        self.serve(waiter, now);
    }

    fn handle_errand(&mut self, rest: Marking, now: Now) {
        let id = rest.transactional_id;
        // An id has one errand at a time, and nothing else ends its Prepare phase meanwhile.
        self.edit(&id, |producer| producer.partitions = rest.partitions);
        if self.complete_if_marked(&id, now) {
            return;
        }
        let backoff = (self.backoffs.entry(id.clone()))
            .and_modify(|backoff| *backoff = MAX_BACKOFF.min(2 * *backoff))
            .or_insert(FIRST_BACKOFF);
        self.timers.set(Alarm::Phase(id), now.instant + *backoff);
    }

    fn handle_timeout(&mut self, now: Now) {
        for _ in 0..MAX_ALARMS_PER_STEP {
            match self.timers.pop_due(now.instant) {
                Some(Alarm::Phase(id)) => self.handle_phase_alarm(&id, now),
                Some(Alarm::Waiting(id)) => self.serve_waiting(&id, now),
                Some(Alarm::Save) => self.save_all(),
                None => break,
            }
        }
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.timers.next_deadline()
    }

    fn poll_action(&mut self) -> Option<Action<T, Response, Marking>> {
        self.actions.pop_front()
    }

    fn memory_bytes(&self) -> usize {
        self.producer_bytes + self.timers.memory_bytes() + self.waiting.memory_bytes()
    }

    fn set_crowded(&mut self, is_crowded: bool) {
        self.is_crowded = is_crowded;
    }
}

impl<T> Coordinator<T> {
    /// Applies a client's request to a known id.
    pub(super) fn update(
        &mut self,
        id: &str,
        now: Now,
        event: impl FnOnce(&mut Producer) -> Result<Change, ErrorCode>,
    ) -> Result<&Producer, ErrorCode> {
        let known = self.producers.get(id);
        let known = known.ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        let (id, was_open) = (
            known.transactional_id.clone(),
            known.phase == Phase::Ongoing,
        );
        let change = self.edit(&id, event)?;
        if change != Change::None {
            self.save(&id);
        }
        // More partitions do not move an open transaction's deadline.
        if change == Change::Made && !(was_open && self.producers[&id].phase == Phase::Ongoing) {
            self.pursue(&id, now);
        }
        Ok(&self.producers[&id])
    }

    pub(super) fn create(&mut self, producer: Producer, now: Now) {
        let id = producer.transactional_id.clone();
        self.insert(producer);
        self.save(&id);
        self.pursue(&id, now);
    }

    /// Brings the log up to date, so that what is then shown of any id cannot be lost.
    pub(super) fn save_all(&mut self) {
        while let Some(id) = self.unsaved.pop_first() {
            self.save(&id);
        }
    }

    fn serve(&mut self, mut waiter: Waiter<T>, now: Now) {
        let outcome = self.answer(&waiter.request, now);
        if matches!(outcome, Err(BUSY)) && now.instant < waiter.deadline {
            let id = waiter.request.transactional_id().expect("an id is busy");
            let id = self.producers[id].transactional_id.clone();
            let refused = self.waiting.push(&id, waiter);
            if let Some(deadline) = self.waiting.next_deadline(&id) {
                self.timers.set(Alarm::Waiting(id), deadline);
            }
            match refused {
                Some(refused) => waiter = refused,
                None => return,
            }
        }
        let response = outcome.unwrap_or_else(|code| waiter.request.refusal(code));
        (self.actions).push_back(Action::Reply(waiter.ticket, response));
    }

    fn serve_waiting(&mut self, id: &Str, now: Now) {
        self.timers.cancel(Alarm::Waiting(id.clone()));
        for waiter in self.waiting.take(id) {
            self.serve(waiter, now);
        }
    }

    /// Sets in motion what the id's phase calls for.
    fn pursue(&mut self, id: &Str, now: Now) {
        let producer = &self.producers[id];
        let wait_ms = match producer.phase {
            Phase::Prepare { .. } => return self.send_markers(id, now),
            Phase::Ongoing => {
                // The clock that stamped the start may have been ahead of this one.
                let age_ms = now.unix_ms.saturating_sub(producer.started_ms).max(0);
                i64::from(producer.timeout_ms).saturating_sub(age_ms)
            }
            Phase::Empty | Phase::Complete { .. } => {
                self.ms_to_expiry(producer, now).min(LONGEST_IDLE_ALARM_MS)
            }
        };
        let wait = Duration::from_millis(wait_ms.try_into().unwrap_or(0));
        (self.timers).set(Alarm::Phase(id.clone()), now.instant + wait);
    }

    fn handle_phase_alarm(&mut self, id: &Str, now: Now) {
        let producer = &self.producers[id];
        match producer.phase {
            Phase::Ongoing => {
                self.edit(id, |producer| producer.time_out(now.unix_ms));
                self.save(id);
            }
            Phase::Empty | Phase::Complete { .. } if self.ms_to_expiry(producer, now) <= 0 => {
                self.remove(id);
                self.unsaved.remove(id);
                let erasure = vec![stored::tombstone(id)];
                return self.actions.push_back(Action::Write(erasure));
            }
            _ => {}
        }
        self.pursue(id, now);
    }

    fn ms_to_expiry(&self, producer: &Producer, now: Now) -> i64 {
        let idle_ms = now.unix_ms.saturating_sub(producer.updated_ms);
        self.settings.id_expiration_ms.saturating_sub(idle_ms)
    }

    fn send_markers(&mut self, id: &Str, now: Now) {
        if self.complete_if_marked(id, now) {
            return;
        }
        self.timers.cancel(Alarm::Phase(id.clone()));
        let producer = &self.producers[id];
        self.actions.push_back(Action::Errand(Marking {
            transactional_id: id.clone(),
            marker: producer.marker(self.epoch.0),
            partitions: producer.partitions.clone(),
        }));
    }

    /// A topic that the image lacks is deleted: no earlier coordinator can have had a later image.
    fn complete_if_marked(&mut self, id: &Str, now: Now) -> bool {
        let image = self.image.clone();
        let is_complete = self.edit(id, |producer| {
            (producer.partitions).retain(|it| image.topic_by_id(it.topic).is_some());
            producer.complete_if_marked()
        });
        if is_complete {
            self.backoffs.remove(id);
            self.unsaved.insert(id.clone());
            if !self.timers.is_set(&Alarm::Save) {
                self.timers.set(Alarm::Save, now.instant + MAX_UNSAVED);
            }
            self.pursue(id, now);
            self.serve_waiting(id, now);
        }
        is_complete
    }

    fn save(&mut self, id: &Str) {
        self.unsaved.remove(id);
        let entry = stored::encode(&self.producers[id], &self.image);
        self.actions.push_back(Action::Write(vec![entry]));
    }

    fn edit<R>(&mut self, id: &Str, change: impl FnOnce(&mut Producer) -> R) -> R {
        let producer = self.producers.get_mut(id).expect("the id is known");
        self.producer_bytes -= producer.memory_bytes();
        let outcome = change(producer);
        self.producer_bytes += producer.memory_bytes();
        outcome
    }

    fn insert(&mut self, producer: Producer) {
        self.remove(&producer.transactional_id);
        self.producer_bytes += producer.memory_bytes();
        (self.producers).insert(producer.transactional_id.clone(), producer);
    }

    fn remove(&mut self, id: &str) {
        self.producer_bytes -= self.producers.remove(id).map_or(0, |it| it.memory_bytes());
    }

    fn ids_where(&self, is_wanted: impl Fn(&Producer) -> bool) -> Vec<Str> {
        let wanted = self.producers.values().filter(|it| is_wanted(it));
        let mut ids: Vec<_> = wanted.map(|it| it.transactional_id.clone()).collect();
        ids.sort_unstable();
        ids
    }
}
