//! Sizes and durations with units, for the settings that Kafka takes as bare numbers.

const SECOND_MS: u64 = 1000;
const MINUTE_MS: u64 = 60 * SECOND_MS;
const HOUR_MS: u64 = 60 * MINUTE_MS;
const DAY_MS: u64 = 24 * HOUR_MS;

/// What a setting counts. Its name always says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Bytes,
    BytesPerSecond,
    Time { name: &'static str, ms: u64 },
}

impl Unit {
    pub(super) fn of(setting: &str) -> Option<Self> {
        let time = |name, ms| Some(Self::Time { name, ms });
        match setting.rsplit('.').next()? {
            "bytes" => Some(Self::Bytes),
            "rate" | "second" => Some(Self::BytesPerSecond),
            "ms" => time("milliseconds", 1),
            "seconds" => time("seconds", SECOND_MS),
            "minutes" => time("minutes", MINUTE_MS),
            "hours" => time("hours", HOUR_MS),
            _ => None,
        }
    }

    /// How many of this unit `text` is. A duration is never rounded: that could shorten retention.
    pub(super) fn count(self, text: &str) -> Option<u64> {
        // Without a unit, 1.000 could mean a thousand.
        let text = text.trim().to_ascii_lowercase();
        text.ends_with(char::is_alphabetic).then_some(())?;
        match self {
            Self::Bytes => parse_bytes(&text),
            Self::BytesPerSecond => parse_bytes(text.strip_suffix("/s").unwrap_or(&text)),
            Self::Time { ms, .. } => {
                let (numerator, denominator) = fraction(&text, milliseconds_in)?;
                let denominator = denominator.checked_mul(ms.into())?;
                (numerator % denominator == 0).then_some(())?;
                (numerator / denominator).try_into().ok()
            }
        }
    }

    /// What follows a range in a refusal.
    pub(super) fn hint(self) -> String {
        match self {
            Self::Bytes => "in bytes or with a unit such as 512MiB".to_owned(),
            Self::BytesPerSecond => "in bytes a second or with a unit such as 50MB/s".to_owned(),
            Self::Time { name, .. } => {
                format!("in whole {name} or with a unit such as 30min, 12h or 7d")
            }
        }
    }
}

/// The bare number for a value of `setting` that has a fitting unit, and any other value as it is.
pub fn without_unit(setting: &str, value: &str) -> String {
    let count = Unit::of(setting).and_then(|unit| unit.count(value));
    count.map_or_else(|| value.to_owned(), |count| count.to_string())
}

/// `GiB` is a power of 1024, and so is a bare `G`, as in Docker and the JVM. `GB` is one of 1000.
pub fn parse_bytes(text: &str) -> Option<u64> {
    let (numerator, denominator) = fraction(text, bytes_in)?;
    (numerator / denominator).try_into().ok()
}

/// A decimal number times its unit, exactly.
fn fraction(text: &str, scale_of: fn(&str) -> Option<u64>) -> Option<(u128, u128)> {
    let text = text.trim();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let scale = scale_of(&text[number.len()..].to_ascii_lowercase())?;
    let number = number.trim_end();
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let digits = format!("{whole}{decimals}");
    (digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(())?;
    let numerator = digits.parse::<u128>().ok()?.checked_mul(scale.into())?;
    let denominator = 10u128.checked_pow(decimals.len().try_into().ok()?)?;
    Some((numerator, denominator))
}

fn bytes_in(unit: &str) -> Option<u64> {
    if matches!(unit, "" | "b") {
        return Some(1);
    }
    let power = "kmgt".find(&unit[..1])? as u32 + 1;
    match &unit[1..] {
        "" | "i" | "ib" => Some(1024u64.pow(power)),
        "b" => Some(1000u64.pow(power)),
        _ => None,
    }
}

/// There is no `m`: a retention of `6M` may be meant as months, and minutes would delete the records.
fn milliseconds_in(unit: &str) -> Option<u64> {
    Some(match unit {
        "ms" => 1,
        "s" | "sec" | "second" | "seconds" => SECOND_MS,
        "min" | "minute" | "minutes" => MINUTE_MS,
        "h" | "hour" | "hours" => HOUR_MS,
        "d" | "day" | "days" => DAY_MS,
        "w" | "week" | "weeks" => 7 * DAY_MS,
        _ => return None,
    })
}
