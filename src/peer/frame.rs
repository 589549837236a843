//! Frames: a fixed header with a CRC of its own, then the payload.

use std::io::IoSlice;

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::protocol::crc32c;

/// The largest payload. It has room for a snapshot of the metadata with every limit reached.
pub const MAX_FRAME_BYTES: usize = 256 << 20;
pub(super) const HEADER_BYTES: usize = size_of::<Header>();

const CONTROL: u32 = 1;
const BATCHES: u32 = 2;
const PING: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame's header fails its checksum")]
    DamagedHeader,
    #[error("a control frame fails its checksum")]
    DamagedPayload,
    #[error("a frame is of the unknown kind {0}")]
    UnknownKind(u32),
    #[error("a frame of {0} bytes is larger than its kind allows")]
    TooLarge(usize),
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Header {
    kind: U32,
    payload_bytes: U32,
    payload_crc: U32,
    /// Of the fields above.
    crc: U32,
}

impl Header {
    pub(super) fn parse(bytes: [u8; HEADER_BYTES]) -> Result<Self, FrameError> {
        let header: Self = zerocopy::transmute!(bytes);
        if header.crc.get() != header.expected_crc() {
            return Err(FrameError::DamagedHeader);
        }
        header.check_kind_and_size()?;
        Ok(header)
    }

    pub(super) fn payload_bytes(&self) -> usize {
        self.payload_bytes.get() as usize
    }

    /// The frame that this header begins.
    pub(super) fn complete(&self, payload: Bytes) -> Result<InFrame, FrameError> {
        match self.kind.get() {
            BATCHES => Ok(InFrame::Batches(payload)),
            PING => Ok(InFrame::Ping),
            _ if crc32c(&payload) == self.payload_crc.get() => Ok(InFrame::Control(payload)),
            _ => Err(FrameError::DamagedPayload),
        }
    }

    fn expected_crc(&self) -> u32 {
        crc32c(&self.as_bytes()[..HEADER_BYTES - size_of::<U32>()])
    }

    fn check_kind_and_size(&self) -> Result<(), FrameError> {
        let limit = match self.kind.get() {
            CONTROL | BATCHES => MAX_FRAME_BYTES,
            PING => 0,
            unknown => return Err(FrameError::UnknownKind(unknown)),
        };
        if self.payload_bytes() > limit {
            return Err(FrameError::TooLarge(self.payload_bytes()));
        }
        Ok(())
    }
}

/// A frame to send. It shares its payload and copies none of it.
#[derive(Clone, Debug)]
pub struct OutFrame {
    header: Header,
    chunks: SmallVec<[Bytes; 1]>,
}

impl OutFrame {
    pub fn control(payload: Bytes) -> Self {
        Self::new(CONTROL, crc32c(&payload), smallvec![payload])
    }

    /// The chunks arrive as one payload. It has no CRC, since each batch has its own.
    pub fn batches(chunks: Vec<Bytes>) -> Self {
        Self::new(BATCHES, 0, SmallVec::from_vec(chunks))
    }

    /// Shows that the sender is alive.
    pub fn ping() -> Self {
        Self::new(PING, 0, SmallVec::new())
    }

    fn new(kind: u32, payload_crc: u32, chunks: SmallVec<[Bytes; 1]>) -> Self {
        let payload_bytes: usize = chunks.iter().map(Bytes::len).sum();
        let mut header = Header {
            kind: kind.into(),
            payload_bytes: u32::try_from(payload_bytes).unwrap_or(u32::MAX).into(),
            payload_crc: payload_crc.into(),
            crc: U32::ZERO,
        };
        header.crc = header.expected_crc().into();
        Self { header, chunks }
    }

    pub fn payload_bytes(&self) -> usize {
        self.header.payload_bytes()
    }

    /// The frame as it goes on the wire, unless the other end would refuse it.
    pub(super) fn slices(&self) -> Result<impl Iterator<Item = IoSlice<'_>>, FrameError> {
        self.header.check_kind_and_size()?;
        let chunks = self.chunks.iter().map(|chunk| &chunk[..]);
        let parts = std::iter::once(self.header.as_bytes()).chain(chunks);
        Ok(parts.filter(|part| !part.is_empty()).map(IoSlice::new))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InFrame {
    /// Its CRC has been checked.
    Control(Bytes),
    /// Unchecked.
    Batches(Bytes),
    Ping,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wire(frame: &OutFrame) -> Vec<u8> {
        let slices = frame.slices().unwrap();
        slices.flat_map(|slice| slice.to_vec()).collect()
    }

    fn parse(wire: &[u8]) -> Result<InFrame, FrameError> {
        let (header, payload) = wire.split_first_chunk().unwrap();
        Header::parse(*header)?.complete(Bytes::copy_from_slice(payload))
    }

    #[test]
    fn a_control_frame_is_laid_out_as_documented() {
        let wire = wire(&OutFrame::control("123456789".into()));
        assert_eq!(wire[..12], [1, 0, 0, 0, 9, 0, 0, 0, 0x83, 0x92, 0x06, 0xe3]);
        assert_eq!(wire[12..16], crc32c(&wire[..12]).to_le_bytes());
        assert_eq!(parse(&wire), Ok(InFrame::Control("123456789".into())));
    }

    #[test]
    fn any_flipped_bit_of_a_control_frame_is_noticed() {
        let intact = wire(&OutFrame::control("a message".into()));
        for bit in 0..intact.len() * 8 {
            let mut damaged = intact.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(parse(&damaged).is_err(), "bit {bit}");
        }
    }

    #[test]
    fn an_oversized_or_unknown_frame_is_refused_by_its_header_alone() {
        let refusal = |frame: OutFrame| {
            assert!(frame.slices().is_err());
            Header::parse(zerocopy::transmute!(frame.header)).unwrap_err()
        };
        let mebibyte = Bytes::from(vec![0; 1 << 20]);
        assert!(
            OutFrame::batches(vec![mebibyte.clone(); 256])
                .slices()
                .is_ok()
        );
        let oversized = OutFrame::batches(vec![mebibyte; 257]);
        assert_eq!(refusal(oversized), FrameError::TooLarge(257 << 20));
        let unknown = OutFrame::new(9, 0, SmallVec::new());
        assert_eq!(refusal(unknown), FrameError::UnknownKind(9));
    }
}
