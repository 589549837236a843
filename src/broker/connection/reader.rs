//! Cuts a connection's bytes into frames, taking memory as they arrive and not as they are promised.

use std::io;

use async_lock::MutexGuardArc;
use bytes::Bytes;
use futures_lite::future::or;

use super::Hangup;
use super::activity::Activity;
use super::stall::StallWatch;
use crate::broker::shard::Shard;
use crate::runtime::memory::{BufferPool, Charge};
use crate::runtime::net::Stream;

/// Frames that fit are read several at a time, and copied out.
const SCRATCH_BYTES: usize = 8 << 10;
const PREFIX_BYTES: usize = 4;
/// While memory is plentiful, a frame up to this size gets its buffer at once.
const TRUSTED_BYTES: usize = 5 << 18;
/// Otherwise its buffer is this many times what has arrived.
const GROWTH: usize = 8;

pub struct Inbound {
    pub frame: Bytes,
    pub admission: Admission,
}

impl Inbound {
    /// The frame as [`Reader::next_small`] would have given it.
    pub fn into_small(self) -> Result<Bytes, Hangup> {
        match self.frame.len() {
            ..=SCRATCH_BYTES => Ok(self.frame),
            length => Err(Hangup::BadLoginLength(length as i32, SCRATCH_BYTES)),
        }
    }
}

/// The memory that a request holds until it is answered.
#[derive(Default)]
pub struct Admission {
    charge: Option<Charge>,
    overdraft: Option<MutexGuardArc<()>>,
}

impl Admission {
    /// What any slice of the frame keeps alive.
    pub fn bytes(&self) -> usize {
        self.charge.as_ref().map_or(0, Charge::bytes)
    }

    /// Other requests wait for this one, so it must not linger.
    pub fn is_overdrawn(&self) -> bool {
        self.overdraft.is_some()
    }
}

pub struct Reader<'a> {
    stream: &'a Stream,
    shard: &'a Shard,
    activity: &'a Activity,
    scratch: Box<[u8]>,
    /// The part of `scratch` that has been read and not used.
    unused: std::ops::Range<usize>,
}

impl<'a> Reader<'a> {
    /// `unread` is what another shard has read from the stream and not used.
    pub fn new(
        stream: &'a Stream,
        shard: &'a Shard,
        activity: &'a Activity,
        unread: Vec<u8>,
    ) -> Self {
        let (unused, mut scratch) = (0..unread.len(), unread);
        scratch.resize(SCRATCH_BYTES, 0);
        Self {
            stream,
            shard,
            activity,
            scratch: scratch.into(),
            unused,
        }
    }

    pub fn into_unread(self) -> Vec<u8> {
        self.scratch[self.unused].to_vec()
    }

    pub async fn next(&mut self) -> Result<Inbound, Hangup> {
        let claimed = self.take_length().await?;
        let limit = self.shard.cluster.settings().socket_request_max_bytes;
        let length = usize::try_from(claimed)
            .ok()
            .filter(|&length| length <= limit);
        let length = length.ok_or(Hangup::BadLength(claimed, limit))?;
        if length > SCRATCH_BYTES {
            return self.read_large(length).await;
        }
        let frame = Bytes::copy_from_slice(self.take(length).await?);
        let admission = Admission {
            charge: Some(self.shard.memory.requests.charge(length)),
            overdraft: None,
        };
        Ok(Inbound { frame, admission })
    }

    /// A frame of a login. It must fit the scratch buffer, and is charged to no budget.
    pub async fn next_small(&mut self) -> Result<Bytes, Hangup> {
        let claimed = self.take_length().await?;
        match usize::try_from(claimed) {
            Ok(length @ ..=SCRATCH_BYTES) => Ok(Bytes::copy_from_slice(self.take(length).await?)),
            _ => Err(Hangup::BadLoginLength(claimed, SCRATCH_BYTES)),
        }
    }

    /// Fails if the client hangs up with no further request sent.
    pub async fn notice_hangup(&mut self) -> Result<(), Hangup> {
        self.fill(1).await?;
        std::future::pending().await
    }

    async fn take_length(&mut self) -> Result<i32, Hangup> {
        let prefix = self.take(PREFIX_BYTES).await?;
        Ok(i32::from_be_bytes(
            prefix.try_into().expect("it has four bytes"),
        ))
    }

    async fn take(&mut self, length: usize) -> Result<&[u8], Hangup> {
        self.fill(length).await?;
        self.unused.start += length;
        Ok(&self.scratch[self.unused.start - length..self.unused.start])
    }

    /// Cancel-safe.
    async fn fill(&mut self, length: usize) -> Result<(), Hangup> {
        while self.unused.len() < length {
            self.scratch.copy_within(self.unused.clone(), 0);
            self.unused = 0..self.unused.len();
            match self
                .stream
                .read(&mut self.scratch[self.unused.end..])
                .await?
            {
                0 => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
                more => self.unused.end += more,
            }
            self.activity.note_transfer();
        }
        Ok(())
    }

    async fn read_large(&mut self, length: usize) -> Result<Inbound, Hangup> {
        let memory = &self.shard.memory;
        self.fill(SCRATCH_BYTES / 2).await?;
        let is_plentiful = memory.requests.available() > memory.requests.limit() / 2;
        let mut capacity = length.min(if is_plentiful {
            TRUSTED_BYTES
        } else {
            GROWTH * SCRATCH_BYTES
        });
        let mut admission = Admission::default();
        self.admit(&mut admission, capacity).await;
        let mut buffer = memory.pool.take(capacity);
        let mut filled = self.unused.len();
        buffer[..filled].copy_from_slice(self.take(filled).await?);

        loop {
            let mut watch = StallWatch::new(memory, "request");
            while filled < capacity {
                filled += watch
                    .transfer(self.stream.read(&mut buffer[filled..]))
                    .await?;
                self.activity.note_transfer();
            }
            if filled == length {
                let frame = buffer.freeze();
                return Ok(Inbound { frame, admission });
            }
            capacity = length.min(GROWTH * filled);
            self.admit(&mut admission, capacity).await;
            let mut larger = memory.pool.take(capacity);
            larger[..filled].copy_from_slice(&buffer);
            buffer = larger;
        }
    }

    /// Waits until the request may hold a buffer of `capacity`. Frames that are each half read
    /// could wait for each other for ever, so one at a time may overdraw the budget.
    async fn admit(&self, admission: &mut Admission, capacity: usize) {
        let memory = &self.shard.memory;
        let bytes = BufferPool::footprint(capacity);
        if !admission.is_overdrawn() {
            let granted = async {
                memory.requests.reserve(bytes - admission.bytes()).await;
                None
            };
            self.activity.awaits_request.set(false);
            admission.overdraft =
                or(granted, async { Some(memory.overdraft.lock_arc().await) }).await;
            self.activity.awaits_request.set(true);
        }
        admission.charge = Some(memory.requests.charge(bytes));
    }
}

/// Names the protocol, if a length looks like the start of another.
pub fn hint(claimed: i32) -> &'static str {
    match &claimed.to_be_bytes() {
        b"GET " | b"POST" | b"HEAD" | b"PUT " => "; it looks like HTTP, and this is the Kafka port",
        [0x16, 0x03, ..] => "; it looks like TLS, and this port speaks plain text",
        _ => "",
    }
}
