//! Checks of what callers pass in, so that it is refused where it is given and by name.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Error, Result};

/// The protocol carries durations as 32-bit milliseconds, which is nearly 25 days.
pub(super) const MAX_DURATION: Duration = Duration::from_millis(i32::MAX as u64);
pub(super) const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(1)..=MAX_DURATION;

const MAX_TOPIC_NAME_BYTES: usize = 249;

pub(super) fn check_range<T: PartialOrd + Debug>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    Err(Error::invalid(format!(
        "{name} is {value:?}, but must be from {low:?} to {high:?}"
    )))
}

/// Older versions of the protocol give a string a 16-bit length.
pub(super) fn check_string(name: &str, text: &str) -> Result<()> {
    let name = format!("the length of {name}");
    check_range(&name, text.len(), 0..=i16::MAX as usize)
}

pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    let what = format!("the length of {what}");
    check_range(&what, name.len(), 1..=i16::MAX as usize)
}

pub(super) fn check_topic_name(name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.len() <= MAX_TOPIC_NAME_BYTES
        && !matches!(name, "" | "." | "..")
        && name.bytes().all(allowed)
    {
        return Ok(());
    }
    let shown: String = name.chars().take(MAX_TOPIC_NAME_BYTES + 1).collect();
    Err(Error::invalid(format!(
        "{shown:?} is not a topic name: use 1 to {MAX_TOPIC_NAME_BYTES} ASCII letters, digits, \
         '.', '_' and '-'"
    )))
}

pub(super) fn wire_millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}
