//! The checked wrapper around a document, and around each append to a record file.
//!
//! An envelope is a header, a payload, and zeros up to the next block. The header's layout and
//! what its CRC covers are the same in every format version, so that a newer file can be told
//! from a damaged one.

use std::path::Path;

use bytes::Bytes;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::StorageError;
use super::disk::{BLOCK_BYTES, Disk};
use crate::protocol::{crc32c, crc32c_append};

const FORMAT_VERSION: u32 = 1;
const HEADER_BYTES: usize = size_of::<Header>();

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    kind: [u8; 8],
    version: U32,
    payload_bytes: U64,
    /// CRC-32C of the fields above and the payload.
    crc: U32,
}

impl Header {
    fn checksum(&self, payload: &[u8]) -> u32 {
        let fields = &self.as_bytes()[..HEADER_BYTES - size_of::<U32>()];
        crc32c_append(crc32c(fields), payload)
    }
}

/// How much of a file the envelope around `payload` takes.
pub(super) fn sealed_bytes(payload: &[u8]) -> usize {
    (HEADER_BYTES + payload.len()).next_multiple_of(BLOCK_BYTES)
}

pub(super) fn seal<D: Disk>(disk: &D, kind: [u8; 8], payload: &[u8]) -> D::Buffer {
    let mut header = Header {
        kind,
        version: FORMAT_VERSION.into(),
        payload_bytes: (payload.len() as u64).into(),
        crc: 0.into(),
    };
    header.crc = header.checksum(payload).into();

    let mut buffer = disk.buffer(sealed_bytes(payload));
    let (head, rest) = buffer.as_mut().split_at_mut(HEADER_BYTES);
    let (body, padding) = rest.split_at_mut(payload.len());
    head.copy_from_slice(header.as_bytes());
    body.copy_from_slice(payload);
    padding.fill(0);
    buffer
}

/// The payload of the envelope that `bytes` start with.
pub(super) fn unseal(path: &Path, kind: [u8; 8], bytes: &Bytes) -> Result<Bytes, StorageError> {
    let corrupt = |detail| StorageError::corrupt(path, detail);
    let (header, rest) =
        Header::ref_from_prefix(bytes).map_err(|_| corrupt("it is shorter than its header"))?;
    if header.kind != kind {
        return Err(corrupt("its header is not that of this kind of file"));
    }
    let payload = usize::try_from(header.payload_bytes.get())
        .ok()
        .and_then(|length| rest.get(..length))
        .ok_or_else(|| corrupt("it is shorter than its header says"))?;
    if header.checksum(payload) != header.crc.get() {
        return Err(corrupt("its checksum does not match"));
    }
    StorageError::check_version(path, header.version.get(), FORMAT_VERSION)?;
    Ok(bytes.slice_ref(payload))
}
