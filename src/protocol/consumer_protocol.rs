//! What consumers put in the opaque fields of JoinGroup and SyncGroup.
//!
//! Each value starts with its version. Newer versions only add fields at the end, so one that is
//! unknown is read as the newest known.

use bytes::Bytes;

use super::codec::structures;
use super::{DecodeError, MAX_REQUEST_ELEMENTS, Message, Reader, Str, Writer};

/// The protocol type of a group whose members are consumers.
pub const PROTOCOL_TYPE: &str = "consumer";
const VERSION: i16 = 3;

structures! {
    pub struct Subscription {
        topics: Vec<Str>,
        user_data: Option<Bytes>,
        owned_partitions: Vec<TopicPartitions> [1..],
        generation_id: i32 [2..] = -1,
        rack_id: Option<Str> [3..],
    }

    pub struct Assignment {
        assigned_partitions: Vec<TopicPartitions>,
        user_data: Option<Bytes>,
    }

    pub struct TopicPartitions {
        topic: Str,
        partitions: Vec<i32>,
    }
}

/// Writes a [`Subscription`] or an [`Assignment`].
pub fn encode(value: &impl Message) -> Bytes {
    let mut writer = Writer::new(VERSION, false);
    writer.write(&VERSION);
    writer.write(value);
    writer.finish().to_bytes().slice(size_of::<i32>()..)
}

/// Reads a [`Subscription`] or an [`Assignment`]. No bytes at all stand for an empty one.
pub fn decode<T: Message>(bytes: &Bytes) -> Result<T, DecodeError> {
    if bytes.is_empty() {
        return Ok(T::default());
    }
    let version: i16 = Reader::new(bytes, 0, false, 0).read()?;
    let body = bytes.slice(size_of::<i16>()..);
    let read = |version| Reader::new(&body, version, false, MAX_REQUEST_ELEMENTS).read();
    // kafka-go claims version 1 and writes version 0.
    read(version.clamp(0, VERSION)).or_else(|_| read(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subscriptions_of_older_and_newer_versions_are_read() {
        let subscription = Subscription {
            topics: vec!["t".into()],
            ..Default::default()
        };
        let oldest = Bytes::from_static(b"\0\0\0\0\0\x01\0\x01t\xff\xff\xff\xff");
        assert_eq!(decode(&oldest), Ok(subscription.clone()));
        let newer = [b"\0\x09", &encode(&subscription)[2..], b"more"].concat();
        assert_eq!(decode(&newer.into()), Ok(subscription));
        assert!(decode::<Subscription>(&oldest.slice(..8)).is_err());
    }
}
