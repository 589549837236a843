//! Sizes, durations, counts and rates as people write and read them.

use std::time::Duration;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// Keeps every time of a run, in nanoseconds, exact in an `f64`.
const MAX_DURATION: Duration = Duration::from_secs(30 * 24 * 3600);

/// A rate as given, before the record size is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    RecordsPerSecond(f64),
    BytesPerSecond(f64),
}

impl Rate {
    pub fn records_per_second(self, record_bytes: u64) -> f64 {
        match self {
            Self::RecordsPerSecond(records) => records,
            Self::BytesPerSecond(bytes) => bytes / record_bytes as f64,
        }
    }
}

/// Splits `1.5GiB` into its number and its unit, in lower case.
fn split(text: &str) -> Option<(f64, String)> {
    let text = text.trim().replace('_', "");
    let unit_start = text
        .find(|character: char| !character.is_ascii_digit() && character != '.')
        .unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    Some((number.parse().ok()?, unit.trim().to_ascii_lowercase()))
}

/// As for the broker, a bare `G` is a power of 1024.
fn bytes_in(unit: &str) -> Option<f64> {
    Some(match unit {
        "b" => 1.0,
        "kb" => 1e3,
        "mb" => 1e6,
        "gb" => 1e9,
        "tb" => 1e12,
        "k" | "ki" | "kib" => KIB as f64,
        "m" | "mi" | "mib" => MIB as f64,
        "g" | "gi" | "gib" => GIB as f64,
        "t" | "ti" | "tib" => (KIB * GIB) as f64,
        _ => return None,
    })
}

fn things_in(unit: &str) -> Option<f64> {
    match unit {
        "" => Some(1.0),
        "k" => Some(1e3),
        "m" => Some(1e6),
        _ => None,
    }
}

fn whole(number: f64) -> Option<u64> {
    (number < u64::MAX as f64).then(|| number.round() as u64)
}

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    split(text)
        .and_then(|(number, unit)| match unit.as_str() {
            "" => whole(number),
            unit => whole(number * bytes_in(unit)?),
        })
        .ok_or("expected a size such as 100, 16kB, 256KiB or 1GiB")
}

pub fn parse_count(text: &str) -> Result<u64, &'static str> {
    split(text)
        .and_then(|(number, unit)| whole(number * things_in(&unit)?))
        .ok_or("expected a number such as 500, 10k or 1M")
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let nanos = split(text).and_then(|(number, unit)| {
        let nanos_in_unit = match unit.as_str() {
            "" if number == 0.0 => 0.0,
            "us" | "µs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" | "min" => 60e9,
            "h" => 3600e9,
            "d" => 24.0 * 3600e9,
            _ => return None,
        };
        Some((number * nanos_in_unit).round() as u64)
    });
    match nanos.map(Duration::from_nanos) {
        None => Err("expected a duration with its unit, such as 500us, 5ms, 30s, 10m or 2h"),
        Some(duration) if duration > MAX_DURATION => Err("the most is 30d"),
        Some(duration) => Ok(duration),
    }
}

pub fn parse_rate(text: &str) -> Result<Rate, &'static str> {
    split(text.strip_suffix("/s").unwrap_or(text))
        .and_then(|(number, unit)| match things_in(&unit) {
            Some(records) => Some(Rate::RecordsPerSecond(number * records)),
            // `1M` is records, so `1G` must not pass for bytes.
            None if !unit.ends_with('b') => None,
            None => Some(Rate::BytesPerSecond(number * bytes_in(&unit)?)),
        })
        .ok_or("expected records a second, such as 5000 or 100k, or bytes, such as 50MB/s")
}

/// Reads `75%` or `0.75`.
pub fn parse_fraction(text: &str) -> Result<f64, &'static str> {
    split(text)
        .and_then(|(number, unit)| match unit.as_str() {
            "" => Some(number),
            "%" => Some(number / 100.0),
            _ => None,
        })
        .filter(|fraction| *fraction <= 1.0)
        .ok_or("expected a share from 0% to 100%, such as 75% or 0.75")
}

/// In the largest unit that divides it, so that it reads as it was given.
pub fn size(bytes: u64) -> String {
    let units = [
        (GIB, "GiB"),
        (1_000_000_000, "GB"),
        (MIB, "MiB"),
        (1_000_000, "MB"),
        (KIB, "KiB"),
        (1_000, "kB"),
    ];
    units
        .into_iter()
        .find(|(unit, _)| bytes > 0 && bytes.is_multiple_of(*unit))
        .map_or_else(
            || format!("{} B", count(bytes)),
            |(unit, name)| format!("{} {name}", bytes / unit),
        )
}

/// With commas between the thousands.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `1 producer`, `2 producers`.
pub fn counted(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{} {noun}s", count(number)),
    }
}

/// With at least three significant digits, down to 0.1.
pub fn figure(number: f64) -> String {
    match number {
        0.0 => "0".into(),
        ..0.9995 => format!("{number:.3}"),
        ..9.995 => format!("{number:.2}"),
        ..99.95 => format!("{number:.1}"),
        _ => count(number.round() as u64),
    }
}

pub fn latency(micros: u64) -> String {
    match micros {
        ..1_000 => format!("{micros} µs"),
        1_000..999_500 => format!("{} ms", figure(micros as f64 / 1e3)),
        _ => format!("{} s", figure(micros as f64 / 1e6)),
    }
}

/// A length of time, without needless zeros.
pub fn span(seconds: f64) -> String {
    let short = |number: f64| -> f64 { figure(number).parse().unwrap_or(number.round()) };
    if seconds > 0.0 && seconds < 1.0 {
        format!("{} ms", short(seconds * 1e3))
    } else {
        format!("{} s", short(seconds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        assert_eq!(parse_size("100"), Ok(100));
        assert_eq!(parse_size("16kB"), Ok(16_000));
        assert_eq!(parse_size("1.5 MiB"), Ok(3 * MIB / 2));
        for (text, bytes) in [
            ("1K", KIB),
            ("2m", 2 * MIB),
            ("1G", GIB),
            ("1Ti", KIB * GIB),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for bad in ["", "-1", "1X", "KiB", "1.2.3", "99999999999TiB"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_duration_needs_a_unit_unless_it_is_zero() {
        assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
        assert_eq!(parse_duration("250us"), Ok(Duration::from_micros(250)));
        assert_eq!(parse_duration("1.5m"), Ok(Duration::from_secs(90)));
        for bad in ["10", "s", "31d", "99999999999999999999h"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_rate_is_in_records_unless_its_unit_is_bytes() {
        assert_eq!(parse_rate("1M"), Ok(Rate::RecordsPerSecond(1e6)));
        assert_eq!(parse_rate("2_500/s"), Ok(Rate::RecordsPerSecond(2500.0)));
        assert_eq!(parse_rate("1MB/s"), Ok(Rate::BytesPerSecond(1e6)));
        assert!(parse_rate("fast").is_err());
        assert!(parse_rate("1G").is_err());
    }

    #[test]
    fn a_bare_percentage_is_refused_and_not_guessed_at() {
        assert_eq!(parse_fraction("75%"), Ok(0.75));
        assert_eq!(parse_fraction("0.75"), Ok(0.75));
        assert!(parse_fraction("75").is_err());
    }

    #[test]
    fn figures_are_written_for_reading() {
        assert_eq!(count(1_002_003), "1,002,003");
        assert_eq!(size(256 * KIB), "256 KiB");
        assert_eq!(size(1_001), "1,001 B");
        assert_eq!(latency(999), "999 µs");
        assert_eq!(latency(12_345), "12.3 ms");
        assert_eq!(latency(999_999), "1.00 s");
        assert_eq!(span(0.001), "1 ms");
        assert_eq!(span(0.44185), "442 ms");
        assert_eq!(span(3600.0), "3600 s");
    }
}
