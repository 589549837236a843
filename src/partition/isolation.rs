//! How much of a log a consumer is shown.

use super::LogView;
use crate::protocol::Offset;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    #[default]
    ReadUncommitted,
    ReadCommitted,
}

impl Isolation {
    /// From a request's `isolation_level`.
    pub fn from_level(level: i8) -> Self {
        match level {
            1 => Self::ReadCommitted,
            _ => Self::ReadUncommitted,
        }
    }

    /// Nothing is shown from here on.
    pub fn end(self, log: LogView<'_>) -> Offset {
        match self {
            Self::ReadUncommitted => log.history.high_watermark,
            Self::ReadCommitted => log.history.last_stable_offset(log.start),
        }
    }
}
