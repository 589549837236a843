//! Says on standard error why a command is waiting.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::cli::output::remark;
use crate::client::{Error, ErrorKind};

const TIME_BETWEEN_REMINDERS: Duration = Duration::from_secs(30);

/// When each kind of cause was last told. A thousand partitions on one dead node make one line.
#[derive(Default)]
struct Told(HashMap<(ErrorKind, Option<i16>), Instant>);

impl Told {
    fn is_due(&mut self, kind: (ErrorKind, Option<i16>), now: Instant) -> bool {
        let is_due = (self.0.get(&kind)).is_none_or(|at| now >= *at + TIME_BETWEEN_REMINDERS);
        if is_due {
            self.0.insert(kind, now);
        }
        is_due
    }
}

pub(super) fn explain(cause: &Error) {
    static TOLD: LazyLock<Mutex<Told>> = LazyLock::new(Mutex::default);
    let kind = (cause.kind(), cause.broker_code());
    if (TOLD.lock()).is_ok_and(|mut told| told.is_due(kind, Instant::now())) {
        remark(format_args!("waiting: {cause}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_cause_is_told_at_once_and_an_old_one_now_and_then() {
        let (mut told, start) = (Told::default(), Instant::now());
        let (storage, leader) = ((ErrorKind::Broker, Some(56)), (ErrorKind::Broker, Some(5)));
        let heard = [(storage, 0), (storage, 29), (leader, 29), (storage, 30)];
        let due = heard.map(|(kind, at)| told.is_due(kind, start + Duration::from_secs(at)));
        assert_eq!(due, [true, false, true, true]);
    }
}
