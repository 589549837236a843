//! CRC-32C, the checksum of batches and of everything that ringwake stores or sends.

use crc_fast::{CrcAlgorithm, Digest};

#[inline]
pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// The checksum of the bytes that gave `crc`, followed by `bytes`.
#[inline]
pub fn crc32c_append(crc: u32, bytes: &[u8]) -> u32 {
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, u64::from(!crc));
    digest.update(bytes);
    digest.finalize() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_is_the_same_wherever_its_input_is_split() {
        assert_eq!(crc32c(b"123456789"), 0xE306_9283);
        let bytes: Vec<u8> = (0..3000_u32).map(|n| (n * 31 % 251) as u8).collect();
        for split in 0..=bytes.len() {
            let (head, rest) = bytes.split_at(split);
            assert_eq!(crc32c_append(crc32c(head), rest), crc32c(&bytes));
        }
    }
}
