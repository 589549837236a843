//! Stores a batch in another codec than its producer chose.

use bytes::Bytes;

use super::{Batch, BatchError, HEADER_BYTES};
use crate::protocol::Compression;

impl Batch {
    /// The same records under the same header. As in Kafka, `max_bytes` holds for the result too.
    pub fn recompressed(
        &self,
        compression: Compression,
        level: Option<i32>,
        max_bytes: usize,
    ) -> Result<Self, BatchError> {
        let plain = self.header.compression().decompress(&self.body)?;
        let mut body = compression.compress_at(level, plain.into());
        let size = HEADER_BYTES + body.len();
        if size > max_bytes {
            return Err(BatchError::TooLargeRecompressed {
                size,
                limit: max_bytes,
            });
        }
        body.shrink_to_fit();
        let mut header = self.header;
        header.set_encoding(compression, body.len());
        header.seal(&body);
        let body = Bytes::from(body);
        Ok(Self { header, body })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::batch::validate;
    use crate::protocol::{BatchBuilder, BatchRules, ProducerId};

    fn batch(compression: Compression) -> Batch {
        let mut builder = BatchBuilder::new();
        for timestamp in 0..100 {
            builder.append(timestamp, Some(b"key"), Some(&[7; 100]), [("name", None)]);
        }
        let mut batch = builder.finish(compression);
        batch.set_producer(ProducerId(5), 1, 40);
        batch
    }

    #[test]
    fn a_recompressed_batch_is_what_its_producer_would_have_sent_in_that_codec() {
        for from in Compression::ALL {
            for to in Compression::ALL {
                let stored = batch(from).recompressed(to, None, usize::MAX).unwrap();
                let checked = validate(stored.to_bytes(), &BatchRules::default());
                assert_eq!(checked, Ok(batch(to)), "from {from} to {to}");
            }
        }
    }

    #[test]
    fn the_level_and_the_size_limit_hold() {
        let gzip = |level| batch(Compression::Lz4).recompressed(Compression::Gzip, level, 5000);
        assert!(gzip(Some(-1)).is_ok());
        let stored_only = gzip(Some(0));
        assert!(matches!(
            stored_only,
            Err(BatchError::TooLargeRecompressed { .. })
        ));
    }
}
