//! Which of a stream's records are done, when they may be finished in any order. Pure.
//!
//! Records are counted as they are handed out and not by offset, so gaps in the log cost nothing.

use std::collections::VecDeque;

use crate::client::group::Mark;

/// Stands for one record.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(u64);

#[derive(Default)]
pub struct Ledger {
    /// From the oldest record that is not done: where to resume after it, and whether it is done.
    entries: VecDeque<(Mark, bool)>,
    first: u64,
}

impl Ledger {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn hand_out(&mut self, after: Mark) -> Ticket {
        self.entries.push_back((after, false));
        Ticket(self.first + self.entries.len() as u64 - 1)
    }

    /// Returns how far everything is done, if that has changed.
    pub fn finish(&mut self, ticket: Ticket) -> Option<Mark> {
        self.entries[(ticket.0 - self.first) as usize].1 = true;
        let mut reached = None;
        while let Some((after, _)) = self.entries.pop_front_if(|(_, is_done)| *is_done) {
            (reached, self.first) = (Some(after), self.first + 1);
        }
        reached
    }

    /// The stream has moved without a record. Returns `to` if nothing is outstanding.
    pub fn skip(&mut self, to: Mark) -> Option<Mark> {
        match self.entries.back_mut() {
            Some(last) => last.0 = to,
            None => return Some(to),
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Offset;

    #[test]
    fn progress_stops_at_the_first_record_that_is_not_done_and_crosses_gaps() {
        let at = |offset| Mark::at(Offset(offset));
        let mut ledger = Ledger::default();
        let [first, second, third] = [1, 50, 51].map(|after| ledger.hand_out(at(after)));
        assert_eq!(ledger.skip(at(60)), None);
        assert_eq!(ledger.finish(third), None);
        assert_eq!(ledger.finish(first), Some(at(1)));
        assert_eq!(ledger.len(), 2);
        assert_eq!(ledger.finish(second), Some(at(60)));
        assert_eq!(ledger.skip(at(70)), Some(at(70)));
        let later = ledger.hand_out(at(71));
        assert_eq!(ledger.finish(later), Some(at(71)));
    }
}
