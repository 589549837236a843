//! What travels on a replication link. docs/peer-protocol.md gives the layouts.

use bytes::{Buf, Bytes, BytesMut};
use zerocopy::little_endian::{I32, I64, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::OutFrame;
use crate::partition::{Feed, Rejection, Subscription, ToLeader};
use crate::protocol::{
    Batch, HEADER_BYTES, LeaderEpoch, Offset, PartitionId, TopicId, crc32c_append,
};
use crate::storage::archive;

/// Smaller bodies cost less to copy than to hand to the kernel one by one.
const MIN_SHARED_BYTES: usize = 2 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it sent a malformed frame: {0}")]
pub struct MalformedFrame(pub &'static str);

/// Each has credit of its own, so that a backlog cannot hold up new batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Live,
    CatchUp,
}

#[derive(Clone, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct FromFollower {
    pub messages: Vec<(PartitionId, ToLeader)>,
    /// More bytes that the leader may send, by lane.
    pub credit: [u32; 2],
}

impl FromFollower {
    pub fn encode(&self) -> OutFrame {
        OutFrame::control(Bytes::from_owner(archive::encode(self)))
    }

    pub fn decode(payload: &[u8]) -> Result<Self, MalformedFrame> {
        archive::decode(payload).map_err(|_| MalformedFrame("its reports cannot be read"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct FromLeader {
    pub rejections: Vec<(PartitionId, Subscription, Rejection)>,
}

impl FromLeader {
    pub fn encode(&self) -> OutFrame {
        OutFrame::control(Bytes::from_owner(archive::encode(self)))
    }

    pub fn decode(payload: &[u8]) -> Result<Self, MalformedFrame> {
        archive::decode(payload).map_err(|_| MalformedFrame("its rejections cannot be read"))
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct FeedHeader {
    topic: [u8; 16],
    partition: I32,
    epoch: I32,
    serial: U32,
    batches: U32,
    follows: I64,
    log_start: I64,
    high_watermark: I64,
    sync_to: I64,
    everywhere: I64,
}

/// Ends a frame of batches.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Trailer {
    lane: U32,
    /// Of the feed headers, the batch headers and the lane. Each body is under its batch's own CRC.
    crc: U32,
}

/// Builds a frame of feeds, each followed by its batches, without copying the large ones.
pub struct FeedWriter {
    lane: Lane,
    chunks: Vec<Bytes>,
    copied: BytesMut,
    size: usize,
    crc: u32,
}

impl FeedWriter {
    pub fn new(lane: Lane) -> Self {
        Self {
            lane,
            chunks: Vec::new(),
            copied: BytesMut::new(),
            size: size_of::<Trailer>(),
            crc: 0,
        }
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// The length of the payload, which is the credit that it takes.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_empty(&self) -> bool {
        self.size == size_of::<Trailer>()
    }

    pub fn push(&mut self, id: PartitionId, feed: &Feed, batches: Vec<Batch>) {
        let header = FeedHeader {
            topic: id.topic.0,
            partition: id.index.into(),
            epoch: feed.subscription.epoch.0.into(),
            serial: feed.subscription.serial.into(),
            batches: (batches.len() as u32).into(),
            follows: feed.follows.0.into(),
            log_start: feed.log_start.0.into(),
            high_watermark: feed.high_watermark.0.into(),
            sync_to: feed.sync_to.0.into(),
            everywhere: feed.everywhere.0.into(),
        };
        self.put_header(header.as_bytes());
        for Batch { header, body } in batches {
            self.put_header(header.as_bytes());
            self.size += body.len();
            if body.len() < MIN_SHARED_BYTES {
                self.copied.extend_from_slice(&body);
            } else {
                self.chunks.extend([self.copied.split().freeze(), body]);
            }
        }
    }

    pub fn finish(self) -> OutFrame {
        OutFrame::batches(self.into_chunks())
    }

    fn into_chunks(mut self) -> Vec<Bytes> {
        let lane = U32::new(self.lane as u32);
        let crc = crc32c_append(self.crc, lane.as_bytes()).into();
        self.copied
            .extend_from_slice(Trailer { lane, crc }.as_bytes());
        self.chunks.push(self.copied.freeze());
        self.chunks
    }

    fn put_header(&mut self, header: &[u8]) {
        self.crc = crc32c_append(self.crc, header);
        self.size += header.len();
        self.copied.extend_from_slice(header);
    }
}

/// A frame of feeds whose batches are intact, and continue each other.
#[derive(Debug, PartialEq, Eq)]
pub struct Feeds {
    pub lane: Lane,
    /// Each with how many of `batches` are its own.
    pub feeds: Vec<(PartitionId, Feed, usize)>,
    pub batches: Vec<Batch>,
}

impl Feeds {
    pub fn decode(mut payload: Bytes) -> Result<Self, MalformedFrame> {
        const CUT_SHORT: MalformedFrame = MalformedFrame("it is cut short");
        let (rest, trailer) = Trailer::read_from_suffix(&payload).map_err(|_| CUT_SHORT)?;
        payload.truncate(rest.len());
        let (mut feeds, mut batches, mut crc) = (Vec::new(), Vec::new(), 0);
        while !payload.is_empty() {
            let (header, _) = FeedHeader::read_from_prefix(&payload).map_err(|_| CUT_SHORT)?;
            payload.advance(size_of::<FeedHeader>());
            crc = crc32c_append(crc, header.as_bytes());
            let mut end = Offset(header.follows.get());
            for _ in 0..header.batches.get() {
                crc = crc32c_append(crc, payload.get(..HEADER_BYTES).ok_or(CUT_SHORT)?);
                let batch = Batch::split_from(&mut payload).ok().flatten();
                let batch = batch.filter(|batch| {
                    batch.header.base_offset() == end && batch.verify_crc().is_ok()
                });
                let batch = batch.ok_or(MalformedFrame("a batch is damaged or out of place"))?;
                end = batch.header.end_offset();
                batches.push(batch);
            }
            feeds.push(header.into_feed());
        }
        if crc32c_append(crc, trailer.lane.as_bytes()) != trailer.crc.get() {
            return Err(MalformedFrame("its headers fail their checksum"));
        }
        let lane = [Lane::Live, Lane::CatchUp]
            .get(trailer.lane.get() as usize)
            .copied();
        let lane = lane.ok_or(MalformedFrame("it names no lane"))?;
        Ok(Self {
            lane,
            feeds,
            batches,
        })
    }
}

impl FeedHeader {
    fn into_feed(self) -> (PartitionId, Feed, usize) {
        let id = PartitionId {
            topic: TopicId(self.topic),
            index: self.partition.get(),
        };
        let feed = Feed {
            subscription: Subscription {
                epoch: LeaderEpoch(self.epoch.get()),
                serial: self.serial.get(),
            },
            follows: Offset(self.follows.get()),
            log_start: Offset(self.log_start.get()),
            high_watermark: Offset(self.high_watermark.get()),
            sync_to: Offset(self.sync_to.get()),
            everywhere: Offset(self.everywhere.get()),
        };
        (id, feed, self.batches.get() as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::partition::{EpochEnd, Progress, Report, Subscribe};
    use crate::protocol::batch::sample::Sample;
    use crate::storage::golden::golden;

    const ID: PartitionId = PartitionId {
        topic: TopicId([1; 16]),
        index: 2,
    };
    const SUBSCRIPTION: Subscription = Subscription {
        epoch: LeaderEpoch(3),
        serial: 4,
    };

    fn sample() -> (Vec<u8>, Feeds) {
        let feed = Feed {
            subscription: SUBSCRIPTION,
            follows: Offset(7),
            log_start: Offset(5),
            high_watermark: Offset(6),
            sync_to: Offset(9),
            everywhere: Offset(4),
        };
        let batches = [(7, 10), (8, MIN_SHARED_BYTES)]
            .map(|(at, bytes)| Sample::at(Offset(at)).value(vec![1; bytes]).batch());
        let mut writer = FeedWriter::new(Lane::CatchUp);
        writer.push(ID, &feed, batches.to_vec());
        writer.push(ID, &feed, Vec::new());
        let size = writer.size();
        let payload = writer.into_chunks().concat();
        assert_eq!(payload.len(), size);
        let feeds = Feeds {
            lane: Lane::CatchUp,
            feeds: vec![(ID, feed, 2), (ID, feed, 0)],
            batches: batches.to_vec(),
        };
        (payload, feeds)
    }

    #[test]
    fn the_frames_of_version_1_keep_their_layout() {
        let (payload, feeds) = sample();
        assert_eq!(payload, golden("peer-feeds-v1", &payload));
        assert_eq!(Feeds::decode(payload.into()), Ok(feeds));

        let report = Report {
            subscription: SUBSCRIPTION,
            start: Offset(5),
            progress: Progress {
                written: Offset(7),
                synced: Offset(6),
            },
        };
        let subscribe = Subscribe {
            end: Offset(8),
            last_epoch: LeaderEpoch(1),
            report,
        };
        let up = FromFollower {
            messages: vec![
                (ID, ToLeader::Subscribe(subscribe)),
                (ID, ToLeader::Report(report)),
            ],
            credit: [9, 10],
        };
        assert_eq!(
            FromFollower::decode(&golden("peer-reports-v1", &archive::encode(&up))),
            Ok(up)
        );

        let diverged = Rejection::Diverged(EpochEnd {
            epoch: LeaderEpoch(1),
            offset: Offset(5),
        });
        let down = FromLeader {
            rejections: vec![
                (ID, SUBSCRIPTION, Rejection::NotLeader),
                (ID, SUBSCRIPTION, diverged),
            ],
        };
        assert_eq!(
            FromLeader::decode(&golden("peer-rejections-v1", &archive::encode(&down))),
            Ok(down)
        );
    }

    #[test]
    fn no_changed_or_missing_byte_goes_unnoticed() {
        let (payload, _) = sample();
        for place in 0..payload.len() {
            let mut changed = payload.clone();
            changed[place] ^= 0x40;
            assert!(Feeds::decode(changed.into()).is_err(), "byte {place}");
            assert!(
                Feeds::decode(payload[..place].to_vec().into()).is_err(),
                "{place} bytes"
            );
        }
    }
}
