//! The arguments of `ringwake produce`.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};

use super::input::{Framing, Header, Layout, Syntax};
use crate::cli::connection::ConnectionFlags;
use crate::cli::escapes::Delimiter;
use crate::cli::size::Size;
use crate::client::{Acks, Compression};

const EXAMPLES: &str = r#"Each line of standard input is a record's value. With --json, each line is an object like those that `ringwake consume --json` prints, of which only "value" is needed:
  {"key":"ada","value":{"base64":"/wA="},"headers":{"trace":"7"},"timestamp":1772357400000}

Examples:
  echo hello | ringwake produce greetings
  ringwake produce prices -K : -H source=import -z zstd < prices.txt
  ringwake produce pictures --whole -k logo < logo.png
  ringwake consume orders -e --json | ringwake produce orders-copy --json --keep-partitions"#;

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Flags {
    /// The topic to write to. With --json and no topic, each line names its own
    #[arg(required_unless_present = "json")]
    pub(super) topic: Option<String>,

    /// Read JSON Lines, with keys, headers, timestamps and binary data
    #[arg(long, conflicts_with_all = ["key", "key_delimiter", "delimiter", "whole", "tombstone"])]
    json: bool,

    /// With --json, write each record to the partition that its line names
    #[arg(long, requires = "json")]
    #[arg(conflicts_with_all = ["partition", "key", "key_delimiter", "delimiter", "whole", "tombstone"])]
    pub(super) keep_partitions: bool,

    /// Give every record this key
    #[arg(short, long)]
    pub(super) key: Option<String>,

    /// Take what comes before this on each line as the key, such as : or '\t'
    #[arg(short = 'K', long, value_name = "TEXT", conflicts_with = "key")]
    key_delimiter: Option<Delimiter>,

    /// End each record with this instead of a line end, such as '\0'
    #[arg(short = 'D', long, value_name = "TEXT")]
    delimiter: Option<Delimiter>,

    /// Write the whole input as one record
    #[arg(long, conflicts_with = "delimiter")]
    whole: bool,

    /// Write an empty value as null, which deletes its key from a compacted topic
    #[arg(short = 'Z', long)]
    pub(super) tombstone: bool,

    /// Add this header to every record. May be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = header)]
    pub(super) headers: Vec<Header>,

    /// Write to this partition [default: by the key's hash, as the Java client does]
    #[arg(short, long, value_parser = value_parser!(i32).range(0..))]
    pub(super) partition: Option<i32>,

    /// How to compress batches
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none")]
    #[arg(ignore_case = true, value_parser = compression())]
    pub(super) compression: Compression,

    /// Which replicas must have a record before it counts as written
    #[arg(long, default_value = "all", allow_negative_numbers = true)]
    #[arg(ignore_case = true, value_parser = acks())]
    pub(super) acks: Acks,

    /// The largest record or batch to send
    #[arg(long, value_name = "SIZE", default_value = "8MiB", value_parser = message_bytes)]
    pub(super) max_message_bytes: usize,

    #[command(flatten)]
    pub(super) connection: ConnectionFlags,
}

impl Flags {
    pub(super) fn syntax(&self) -> Syntax {
        Syntax {
            framing: match (&self.delimiter, self.whole) {
                (Some(delimiter), _) => Framing::Delimited(delimiter.0.clone()),
                (None, true) => Framing::Whole,
                (None, false) => Framing::Lines,
            },
            layout: match (&self.key_delimiter, self.json) {
                (Some(delimiter), _) => Layout::KeyThenValue(delimiter.0.clone()),
                (None, true) => Layout::Json,
                (None, false) => Layout::Value,
            },
            max_record_bytes: self.max_message_bytes,
        }
    }
}

/// With no `=`, also `NAME:VALUE`, as rpk has it. A name alone has a null value.
fn header(text: &str) -> Result<Header, &'static str> {
    let parts = text.split_once('=').or_else(|| text.split_once(':'));
    let (name, value) = parts.map_or((text, None), |(name, value)| (name, Some(value.into())));
    match name {
        "" => Err("expected NAME=VALUE, such as source=import"),
        _ => Ok(Header {
            name: name.into(),
            value,
        }),
    }
}

fn compression() -> impl TypedValueParser<Value = Compression> {
    let names = PossibleValuesParser::new(["none", "gzip", "snappy", "lz4", "zstd"]);
    names.map(|name| match &*name.to_ascii_lowercase() {
        "gzip" => Compression::Gzip,
        "snappy" => Compression::Snappy,
        "lz4" => Compression::Lz4,
        "zstd" => Compression::Zstd,
        _ => Compression::None,
    })
}

fn acks() -> impl TypedValueParser<Value = Acks> {
    let names = [
        PossibleValue::new("all").alias("-1"),
        "1".into(),
        "0".into(),
    ];
    PossibleValuesParser::new(names).map(|name| match &*name {
        "0" => Acks::None,
        "1" => Acks::Leader,
        _ => Acks::All,
    })
}

fn message_bytes(text: &str) -> Result<usize, String> {
    let Size(bytes) = text.parse::<Size>().map_err(|error| error.to_string())?;
    match (1 << 10..=99 << 20).contains(&bytes) {
        true => Ok(bytes as usize),
        false => Err("it must be from 1KiB to 99MiB".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::header;

    #[test]
    fn a_headers_name_ends_at_the_first_equals_sign_if_there_is_one() {
        for (text, name, value) in [
            ("app:trace=a=b:c", "app:trace", Some("a=b:c")),
            ("trace:a:b", "trace", Some("a:b")),
            ("trace", "trace", None),
        ] {
            let header = header(text).unwrap();
            assert_eq!(header.name, name);
            assert_eq!(header.value.as_deref(), value.map(str::as_bytes));
        }
    }
}
