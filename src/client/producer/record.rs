//! A record on its way to a producer.

/// A record to send. It borrows its parts, which [`send`](super::Producer::send) copies straight
/// into a batch, so the caller's buffers are free again as soon as that returns.
///
/// A record with no value is a tombstone, which is not the same as an empty value.
#[derive(Clone, Debug)]
#[must_use]
pub struct Record<'a> {
    pub(super) topic: &'a str,
    pub(super) partition: Option<i32>,
    pub(super) timestamp: Option<i64>,
    pub(super) key: Option<&'a [u8]>,
    pub(super) value: Option<&'a [u8]>,
    pub(super) headers: Vec<(&'a str, Option<&'a [u8]>)>,
}

/// The most that a record's lengths, deltas and attributes take in a batch.
const MAX_FRAMING_BYTES: usize = 36;
const MAX_HEADER_FRAMING_BYTES: usize = 10;

impl<'a> Record<'a> {
    /// A record for `topic` with no key, value or headers.
    #[inline]
    pub fn new(topic: &'a str) -> Self {
        Self {
            topic,
            partition: None,
            timestamp: None,
            key: None,
            value: None,
            headers: Vec::new(),
        }
    }

    /// Sets the key. By default, records with the same key go to the same partition.
    pub fn key(mut self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.key = Some(key.as_ref());
        self
    }

    /// Sets the value.
    pub fn value(mut self, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.value = Some(value.as_ref());
        self
    }

    /// Adds a header. Headers keep their order, and names may repeat.
    pub fn header(mut self, name: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.headers.push((name, Some(value.as_ref())));
        self
    }

    /// Adds a header that has no value.
    pub fn null_header(mut self, name: &'a str) -> Self {
        self.headers.push((name, None));
        self
    }

    /// Sets the time, in milliseconds since the Unix epoch. Default: when it is sent.
    #[inline]
    pub fn timestamp(mut self, millis: i64) -> Self {
        self.timestamp = Some(millis);
        self
    }

    /// Names the partition, instead of leaving it to the [`Partitioner`](super::Partitioner).
    #[inline]
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// The topic, for a custom partitioner.
    pub fn get_topic(&self) -> &'a str {
        self.topic
    }

    /// The key, for a custom partitioner.
    pub fn get_key(&self) -> Option<&'a [u8]> {
        self.key
    }

    /// The value, for a custom partitioner.
    pub fn get_value(&self) -> Option<&'a [u8]> {
        self.value
    }

    /// The value of the last header of this name, for a custom partitioner.
    pub fn get_header(&self, name: &str) -> Option<&'a [u8]> {
        self.headers.iter().rfind(|header| header.0 == name)?.1
    }

    /// No less than what it adds to a batch.
    pub(super) fn max_bytes(&self) -> usize {
        let length = |part: Option<&[u8]>| part.map_or(0, <[u8]>::len);
        let headers = self.headers.iter();
        let headers =
            headers.map(|(name, value)| MAX_HEADER_FRAMING_BYTES + name.len() + length(*value));
        MAX_FRAMING_BYTES + length(self.key) + length(self.value) + headers.sum::<usize>()
    }
}
