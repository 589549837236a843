//! Structured data as bytes, through rkyv, always validated.
//!
//! An rkyv layout cannot grow, so each stored type is an enum of versions, with a golden file of
//! each in tests/golden/. **Box every variant**, as in `V1(Box<CheckpointV1>)`: rkyv finds the root
//! by its size, counted from the end, so a larger variant added later would move it.

use rkyv::api::high::{HighDeserializer, HighSerializer, HighValidator};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::Error;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Serialize};

const ALIGNMENT: usize = 16;

/// Without rkyv's own text, which in a release build only says to turn on debug assertions.
#[derive(Clone, Debug, thiserror::Error)]
#[error("its contents are damaged, or were written by a newer ringwake")]
pub struct ArchiveError;

pub fn encode<T>(value: &T) -> Vec<u8>
where
    T: for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, Error>>,
{
    rkyv::api::high::to_bytes_in(value, Vec::new()).expect("stored values are far below 2 GiB")
}

/// `bytes` may have any alignment and any contents.
pub fn decode<T>(bytes: &[u8]) -> Result<T, ArchiveError>
where
    T: Archive,
    T::Archived:
        for<'a> CheckBytes<HighValidator<'a, Error>> + Deserialize<T, HighDeserializer<Error>>,
{
    let result = if bytes.as_ptr().addr().is_multiple_of(ALIGNMENT) {
        rkyv::from_bytes(bytes)
    } else {
        let mut aligned = AlignedVec::<ALIGNMENT>::with_capacity(bytes.len());
        aligned.extend_from_slice(bytes);
        rkyv::from_bytes(&aligned)
    };
    result.map_err(|_: Error| ArchiveError)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Archive, Serialize, Deserialize, Debug, PartialEq)]
    enum Today {
        V1(Box<(u64, String)>),
    }

    #[derive(Archive, Serialize, Deserialize, Debug, PartialEq)]
    enum Tomorrow {
        V1(Box<(u64, String)>),
        V2(Box<[u128; 8]>),
    }

    fn contents() -> Box<(u64, String)> {
        Box::new((7, "long enough to be stored out of line".into()))
    }

    #[test]
    fn a_value_is_read_at_any_alignment() {
        let bytes = encode(&Today::V1(contents()));
        for shift in 0..ALIGNMENT {
            let shifted = [&vec![0; shift][..], &bytes].concat();
            assert_eq!(
                decode::<Today>(&shifted[shift..]).unwrap(),
                Today::V1(contents())
            );
        }
    }

    #[test]
    fn a_larger_boxed_variant_leaves_old_data_readable_and_is_refused_by_old_code() {
        let old = encode(&Today::V1(contents()));
        assert_eq!(decode::<Tomorrow>(&old).unwrap(), Tomorrow::V1(contents()));
        let error = decode::<Today>(&encode(&Tomorrow::V2(Box::default()))).unwrap_err();
        assert_eq!(
            error.to_string(),
            "its contents are damaged, or were written by a newer ringwake"
        );
    }

    #[test]
    fn damaged_bytes_never_panic_or_pass_for_the_original() {
        let original = Today::V1(contents());
        let bytes = encode(&original);
        for length in 0..bytes.len() {
            assert!(decode::<Today>(&bytes[..length]).ok().as_ref() != Some(&original));
            let mut damaged = bytes.clone();
            damaged[length] ^= 0xFF;
            decode::<Today>(&damaged).ok();
        }
    }
}
