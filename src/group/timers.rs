//! The deadlines of all groups of a coordinator.

use crate::protocol::Str;

/// What a group is waiting for. Those that concern one member hold its id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Alarm {
    Session(Str),
    /// A classic member id that was handed out lapses.
    Reservation(Str),
    /// The time is up for a classic group's members to join, or to sync.
    Phase,
    /// The time is up for one member of a KIP-848 group to play its part in a rebalance.
    Rebalance(Str),
    /// Look for expired offsets.
    Retention,
}

/// A group's id and one of its alarms.
pub type Timer = (Str, Alarm);

pub type Timers = crate::coordination::Timers<Timer>;
