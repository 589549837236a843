//! What a group sees of the world during one step, and all that it can do to it.

use std::time::Duration;

use fastrand::Rng;

use super::Response;
use super::output::Output;
use super::stored::{Key, Value};
use super::timers::{Alarm, Timer, Timers};
use crate::coordination::{Entry, Now};
use crate::metadata::{GroupSettings, Image};
use crate::protocol::{ErrorCode, Str};

/// The answer when memory is short. Clients back off and try again.
pub const NO_ROOM: ErrorCode = ErrorCode::COORDINATOR_NOT_AVAILABLE;

pub struct Context<'a, T> {
    pub group_id: Str,
    pub now: Now,
    pub image: &'a Image,
    pub settings: &'a GroupSettings,
    /// Refuse what would take more memory.
    pub is_crowded: bool,
    pub timers: &'a mut Timers,
    pub output: &'a mut Output<T>,
    pub rng: &'a mut Rng,
}

impl<T> Context<'_, T> {
    pub fn store(&mut self, key: Key, value: Value) {
        self.output.write(Entry {
            key: key.encode(&self.group_id),
            value: Some(value.encode()),
        });
    }

    pub fn erase(&mut self, key: Key) {
        self.output.write(Entry {
            key: key.encode(&self.group_id),
            value: None,
        });
    }

    pub fn reply(&mut self, ticket: T, response: Response) {
        self.output.reply(ticket, response);
    }

    pub fn set_alarm(&mut self, alarm: Alarm, after: Duration) {
        self.timers.set(self.timer(alarm), self.now.instant + after);
    }

    pub fn cancel_alarm(&mut self, alarm: Alarm) {
        self.timers.cancel(self.timer(alarm));
    }

    /// Leaves the deadline alone if there is one.
    pub fn ensure_alarm(&mut self, alarm: Alarm, after: Duration) {
        if !self.timers.is_set(&self.timer(alarm.clone())) {
            self.set_alarm(alarm, after);
        }
    }

    /// `prefix`, a hyphen and what looks like a UUID, as tools expect.
    pub fn new_member_id(&mut self, prefix: &str) -> Str {
        let prefix = &prefix[..prefix.floor_char_boundary(super::limits::MAX_CLIENT_ID_BYTES)];
        let rng = &mut self.rng;
        let (first, last) = (rng.u32(..), rng.u64(..1 << 48));
        let [a, b, c] = [(); 3].map(|()| rng.u16(..));
        format!("{prefix}-{first:08x}-{a:04x}-{b:04x}-{c:04x}-{last:012x}").into()
    }

    fn timer(&self, alarm: Alarm) -> Timer {
        (self.group_id.clone(), alarm)
    }
}

/// A timeout from the wire or the log. A negative one is zero.
pub fn millis(timeout_ms: i32) -> Duration {
    Duration::from_millis(timeout_ms.max(0).unsigned_abs().into())
}

/// A copy that does not keep the frame or the record around `text` alive.
pub fn detach(text: &Option<Str>) -> Option<Str> {
    text.as_deref().map(Str::copy_from)
}
