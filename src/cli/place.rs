//! A place in a partition as people name it: an end, an offset, a distance from an end, or a time.

use std::str::FromStr;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::command::CommandError;
use crate::client::{self, Admin, OffsetQuery};

pub(super) const HELP: &str = "\
A PLACE is one of these, in each partition:
  start, end          its first offset, or the one after its last
  1500                that offset
  -10, +10            so many offsets before the end, or after the start
  @2026-03-01T09:30   the first record at or after that time, in UTC unless you add +01:00
  @1772357400000      likewise, in milliseconds since 1970
  @-15m, @-2d         likewise, so long ago";

const EXPECTED: &str =
    "expected start, end, an offset, -N, +N, or a time such as @2026-03-01T09:30 or @-15m";
/// So many digits of seconds reach from 2001 to 2286, and of milliseconds only to April 1970.
const DIGITS_OF_SECONDS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    AfterStart(i64),
    BeforeEnd(i64),
    Offset(i64),
    /// In milliseconds since the Unix epoch.
    Time(i64),
}

/// The offsets that a partition holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub partition: i32,
    pub start: i64,
    pub end: i64,
}

impl Extent {
    /// `end` says which end is meant.
    pub(super) async fn of_each(
        admin: &Admin,
        topic: &str,
        partitions: &[i32],
        end: OffsetQuery,
    ) -> client::Result<Vec<Self>> {
        let list = |at| admin.list_offsets(topic, partitions.iter().copied(), at);
        // In this order, so that no start is past its end.
        let (starts, ends) = (list(OffsetQuery::Earliest).await?, list(end).await?);
        let extents = starts.iter().zip(ends).map(|(first, last)| {
            let start = first.offset.unwrap_or(0);
            Self {
                partition: first.partition,
                start,
                end: last.offset.unwrap_or(0).max(start),
            }
        });
        Ok(extents.collect())
    }

    pub(super) fn nearest(&self, offset: i64) -> i64 {
        offset.clamp(self.start, self.end)
    }
}

impl Place {
    pub(super) const START: Self = Self::AfterStart(0);
    pub(super) const END: Self = Self::BeforeEnd(0);

    /// Its offset in each partition. Only a plain offset can be outside the extent.
    pub(super) async fn locate(
        self,
        admin: &Admin,
        topic: &str,
        extents: &[Extent],
    ) -> client::Result<Vec<i64>> {
        let each = extents.iter();
        Ok(match self {
            Self::Offset(offset) => vec![offset; extents.len()],
            Self::BeforeEnd(count) => each.map(|it| it.nearest(it.end - count)).collect(),
            Self::AfterStart(count) => {
                let after = |it: &Extent| it.nearest(it.start.saturating_add(count));
                each.map(after).collect()
            }
            Self::Time(millis) => {
                let partitions = extents.iter().map(|it| it.partition);
                let found = admin.list_offsets(topic, partitions, OffsetQuery::Timestamp(millis));
                let found = each.zip(found.await?);
                let found = found.map(|(it, found)| it.nearest(found.offset.unwrap_or(it.end)));
                found.collect()
            }
        })
    }

    fn parse(text: &str, now: Timestamp) -> Result<Self, &'static str> {
        let text = text.trim();
        match &*text.to_ascii_lowercase() {
            "start" | "beginning" | "earliest" | "oldest" => return Ok(Self::START),
            "end" | "latest" | "newest" => return Ok(Self::END),
            _ => {}
        }
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        if !is_number(digits) {
            let time = parse_time(text.strip_prefix('@').unwrap_or(text), now).ok_or(EXPECTED)?;
            return Ok(Self::Time(time.max(0)));
        }
        let number = digits.parse().map_err(|_| "no offset is so large")?;
        Ok(match text.as_bytes()[0] {
            b'-' => Self::BeforeEnd(number),
            b'+' => Self::AfterStart(number),
            _ => Self::Offset(number),
        })
    }
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text, Timestamp::now())
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn parse_time(text: &str, now: Timestamp) -> Option<i64> {
    if is_number(text) {
        let is_seconds = text.len() == DIGITS_OF_SECONDS;
        return Some(text.parse::<i64>().ok()? * if is_seconds { 1000 } else { 1 });
    }
    let time = if text.starts_with('-') {
        let ago: Span = text.parse().ok()?;
        let then = now.to_zoned_datetime(TimeZone::UTC).checked_add(ago);
        then.ok()?.timestamp()
    } else if let Ok(time) = text.parse() {
        time
    } else if text.contains('[') {
        // A zone's name, which would be passed over below.
        return None;
    } else {
        let time: DateTime = text.parse().ok()?;
        time.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp()
    };
    Some(time.as_millisecond())
}

/// Those of the topic's partitions that `--partitions` names, in order, or all if it names none.
pub(super) async fn choose_partitions(
    admin: &Admin,
    topic: &str,
    named: &[i32],
) -> Result<Vec<i32>, CommandError> {
    let count = admin.describe_topic(topic).await?.partitions.len() as i32;
    if let Some(missing) = named.iter().find(|it| !(0..count).contains(*it)) {
        return Err(CommandError::Failed(format!(
            "topic {topic:?} has no partition {missing}\n  give --partitions numbers from 0 to {}",
            count - 1
        )));
    }
    let is_chosen = |partition: &i32| named.is_empty() || named.contains(partition);
    Ok((0..count).filter(is_chosen).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_772_357_400_000;

    fn parse(text: &str) -> Result<Place, &'static str> {
        Place::parse(text, Timestamp::from_millisecond(NOW).unwrap())
    }

    #[test]
    fn a_place_is_an_end_an_offset_a_distance_or_a_time() {
        for (text, place) in [
            ("Beginning", Place::START),
            ("end", Place::END),
            ("1500", Place::Offset(1500)),
            ("-10", Place::BeforeEnd(10)),
            ("+10", Place::AfterStart(10)),
            ("@1772357400000", Place::Time(NOW)),
            ("@1772357400", Place::Time(NOW)),
            ("@2026-03-01T09:30", Place::Time(NOW)),
            ("2026-03-01 09:30:00.25Z", Place::Time(NOW + 250)),
            ("@2026-03-01T10:30+01:00", Place::Time(NOW)),
            ("@2026-03-01", Place::Time(NOW - 34_200_000)),
            ("@-1h30m", Place::Time(NOW - 5_400_000)),
            ("-2d", Place::Time(NOW - 172_800_000)),
            ("@1900-01-01", Place::Time(0)),
        ] {
            assert_eq!(parse(text), Ok(place), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let large = "99999999999999999999";
        for text in ["", "-", "@", "1h", "@-5", "1.5", "@01/02/2026", "é", large] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
