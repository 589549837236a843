//! What can be wrong with a batch, and the code that a producer is given for it.

use crate::protocol::{DecompressError, ErrorCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the bytes end before the batch does")]
    Truncated,
    #[error("bytes follow the batch: a partition takes one batch in a request")]
    NotOneBatch,
    #[error("the batch has message format {0}, and only format 2 is supported")]
    UnsupportedMagic(i8),
    #[error("a batch cannot have a length of {0}")]
    ImpossibleLength(i32),
    #[error("the batch's CRC is {stored:#010x}, but its bytes give {computed:#010x}")]
    WrongCrc { stored: u32, computed: u32 },
    #[error("the batch has {size} bytes, and max.message.bytes is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("in the topic's codec the batch has {size} bytes, and max.message.bytes is {limit}")]
    TooLargeRecompressed { size: usize, limit: usize },
    #[error("the batch's header is invalid: {0}")]
    InvalidHeader(&'static str),
    #[error("the batch's records are invalid: {0}")]
    InvalidRecords(&'static str),
    #[error(transparent)]
    Decompress(#[from] DecompressError),
    #[error("zstd needs version 7 of Produce or a later one")]
    ZstdNotAllowed,
    #[error("record {index} has no key, which a compacted topic needs")]
    MissingKey { index: i32 },
    #[error("record {index} has timestamp {timestamp}, too far from the broker's clock")]
    TimestampOutOfRange { index: i32, timestamp: i64 },
    #[error("only the broker may set a batch's timestamp type to LogAppendTime")]
    ProducerSetLogAppendTime,
}

impl BatchError {
    /// CORRUPT_MESSAGE makes producers retry, so it is kept for what the network could have done.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::ImpossibleLength(_) | Self::WrongCrc { .. } => ErrorCode::CORRUPT_MESSAGE,
            Self::TooLarge { .. }
            | Self::TooLargeRecompressed { .. }
            | Self::Decompress(DecompressError::TooLarge) => ErrorCode::MESSAGE_TOO_LARGE,
            Self::ZstdNotAllowed => ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
            Self::TimestampOutOfRange { .. } | Self::ProducerSetLogAppendTime => {
                ErrorCode::INVALID_TIMESTAMP
            }
            Self::Truncated
            | Self::NotOneBatch
            | Self::UnsupportedMagic(_)
            | Self::InvalidHeader(_)
            | Self::InvalidRecords(_)
            | Self::Decompress(DecompressError::Invalid(_))
            | Self::MissingKey { .. } => ErrorCode::INVALID_RECORD,
        }
    }
}
