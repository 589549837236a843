//! Gives up on a client that sits on memory which others are waiting for.

use std::io;
use std::pin::pin;
use std::time::{Duration, Instant};

use super::Hangup;
use crate::broker::memory::Memory;
use crate::runtime;

const PATIENCE: Duration = Duration::from_secs(2);
/// Fewer bytes than this in that time is no progress, or a trickle would do.
const PROGRESS_BYTES: usize = 32 << 10;

/// Watches the transfer of one request or one batch of replies.
pub struct StallWatch<'a> {
    memory: &'a Memory,
    what: &'static str,
    bytes: usize,
    since: Instant,
}

impl<'a> StallWatch<'a> {
    pub fn new(memory: &'a Memory, what: &'static str) -> Self {
        Self {
            memory,
            what,
            bytes: 0,
            since: Instant::now(),
        }
    }

    /// Awaits one read or write, which must move at least a byte.
    pub async fn transfer(
        &mut self,
        io: impl Future<Output = io::Result<usize>>,
    ) -> Result<usize, Hangup> {
        let mut io = pin!(io);
        let length = loop {
            match runtime::timeout_at(self.since + PATIENCE, &mut io).await {
                Some(length) => break length?,
                None if self.memory.is_contended() => return Err(Hangup::Stalled(self.what)),
                None => self.since = Instant::now(),
            }
        };
        self.bytes += length;
        if self.bytes >= PROGRESS_BYTES {
            (self.bytes, self.since) = (0, Instant::now());
        }
        match length {
            0 => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
            _ => Ok(length),
        }
    }
}
