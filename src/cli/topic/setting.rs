//! A topic's setting as an argument: `NAME=VALUE`.

use std::str::FromStr;

use crate::metadata::settings::without_unit;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Setting {
    pub name: String,
    pub value: String,
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected NAME=VALUE, such as cleanup.policy=compact";
        let (name, value) = text.split_once('=').ok_or(EXPECTED)?;
        let name = name.trim().to_owned();
        // Apache Kafka takes only bare numbers.
        let value = without_unit(&name, value.trim());
        Ok(Self { name, value })
    }
}

#[cfg(test)]
mod tests {
    use super::Setting;

    #[test]
    fn units_are_expanded_and_all_else_is_left_to_the_broker() {
        for (text, value) in [
            ("retention.ms = 7d", "604800000"),
            ("segment.bytes=1GiB", "1073741824"),
            ("local.retention.ms=1h", "3600000"),
            ("retention.ms=-1", "-1"),
            ("retention.ms=1GiB", "1GiB"),
            ("flush.messages=1k", "1k"),
            ("cleanup.policy=compact,delete", "compact,delete"),
        ] {
            assert_eq!(text.parse::<Setting>().unwrap().value, value, "{text}");
        }
    }
}
