//! Amounts of bytes as people write them.

use std::fmt;
use std::str::FromStr;

use crate::metadata::settings::parse_bytes;

const PREFIXES: [char; 4] = ['K', 'M', 'G', 'T'];

/// `GiB` is a power of 1024, and so is a bare `G`, as in Docker and the JVM. `GB` is one of 1000.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Size(pub(super) u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match parse_bytes(text).ok_or("expected a size such as 512MiB or 1.5GiB")? {
            bytes if bytes > 1 << 50 => Err("the most is 1024TiB"),
            bytes => Ok(Self(bytes)),
        }
    }
}

/// To one decimal place, in a form that `--memory` takes.
impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog(1024) as usize).min(PREFIXES.len());
        if power == 0 {
            return write!(formatter, "{}B", self.0);
        }
        // Rounded up, so that a size shown as a minimum is enough.
        let tenths = (self.0 as f64 * 10.0 / 1024f64.powi(power as i32)).ceil();
        write!(formatter, "{}{}iB", tenths / 10.0, PREFIXES[power - 1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in [
            ("4096", 4096),
            ("1GiB", 1 << 30),
            ("1g", 1 << 30),
            ("2Gi", 2 << 30),
            ("1.5 GiB", 3 << 29),
            ("500MB", 500_000_000),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "", "GiB", "-1G", "1e9", "inf", "1.2.3M", "1GiBs", "1é", "50%", "9999TiB",
        ] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_is_shown_as_it_would_be_typed() {
        for text in ["0B", "512B", "32MiB", "1.5GiB", "1024TiB"] {
            assert_eq!(text.parse::<Size>().unwrap().to_string(), text);
        }
    }
}
