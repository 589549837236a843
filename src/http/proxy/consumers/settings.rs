//! What an instance is made with.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::client::OffsetReset;
use crate::http::proxy::fault::{Code, Fault};
use crate::http::proxy::format::Format;

/// The longest that a read waits for records.
pub const MAX_WAIT: Duration = Duration::from_secs(30);
const DEFAULT_WAIT: Duration = Duration::from_secs(1);
const MAX_NAME_BYTES: usize = 255;

/// Confluent's examples quote numbers and booleans, and its clients often do not.
type Scalar = Option<Box<RawValue>>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object of settings")]
pub struct Wanted {
    /// The older word for `name`, which it overrides.
    id: Option<String>,
    name: Option<String>,
    format: Scalar,
    #[serde(rename = "auto.offset.reset")]
    offset_reset: Scalar,
    #[serde(rename = "auto.commit.enable", alias = "enable.auto.commit")]
    auto_commit: Scalar,
    #[serde(rename = "fetch.min.bytes", alias = "responseMinBytes")]
    min_bytes: Scalar,
    #[serde(rename = "consumer.request.timeout.ms", alias = "requestWaitMs")]
    wait: Scalar,
    #[serde(rename = "isolation.level")]
    isolation: Scalar,
}

pub struct Settings {
    pub name: String,
    pub format: Format,
    pub offset_reset: OffsetReset,
    pub auto_commit: bool,
    pub read_committed: bool,
    pub min_bytes: usize,
    /// For a read that gives no timeout.
    pub wait: Duration,
}

impl Settings {
    pub fn check(wanted: Wanted) -> Result<Self, Fault> {
        let formats = [("binary", Format::Binary), ("json", Format::Json)];
        let resets = [
            ("latest", OffsetReset::Latest),
            ("earliest", OffsetReset::Earliest),
            ("none", OffsetReset::Fail),
        ];
        let booleans = [("true", true), ("false", false)];
        let isolations = [("read_uncommitted", false), ("read_committed", true)];
        let min_bytes = count("fetch.min.bytes", wanted.min_bytes)?;
        let wait = count("consumer.request.timeout.ms", wanted.wait)?;
        Ok(Self {
            name: (wanted.id.or(wanted.name)).map_or_else(random_name, check_name)?,
            format: choose("format", wanted.format, &formats)?,
            offset_reset: choose("auto.offset.reset", wanted.offset_reset, &resets)?,
            auto_commit: choose("auto.commit.enable", wanted.auto_commit, &booleans)?,
            read_committed: choose("isolation.level", wanted.isolation, &isolations)?,
            min_bytes: min_bytes.map_or(1, |bytes| bytes as usize),
            wait: wait.map_or(DEFAULT_WAIT, |millis| Duration::from_millis(millis.into())),
        })
    }
}

/// The first choice is the default.
fn choose<T: Copy>(setting: &str, given: Scalar, choices: &[(&str, T)]) -> Result<T, Fault> {
    let Some(given) = given else {
        return Ok(choices[0].1);
    };
    let is_given = |(word, _): &&(&str, T)| word.eq_ignore_ascii_case(unquote(&given));
    let chosen = choices.iter().find(is_given).map(|(_, choice)| *choice);
    chosen.ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        refuse(setting, given.get(), &words.join(" or "))
    })
}

/// -1 stands for the default.
fn count(setting: &str, given: Scalar) -> Result<Option<u32>, Fault> {
    let Some(given) = given.filter(|given| unquote(given) != "-1") else {
        return Ok(None);
    };
    let wanted = || format!("a whole number from -1 to {}", u32::MAX);
    let parsed = unquote(&given).parse().map(Some);
    parsed.map_err(|_| refuse(setting, given.get(), &wanted()))
}

fn unquote(given: &RawValue) -> &str {
    given.get().trim_matches('"').trim()
}

fn check_name(name: String) -> Result<String, Fault> {
    // HTTP clients take dots out of a path.
    if name.len() > MAX_NAME_BYTES || matches!(&*name, "" | "." | "..") {
        let wanted = format!("1 to {MAX_NAME_BYTES} bytes, and not \".\" or \"..\"");
        return Err(refuse("name", &format!("{name:?}"), &wanted));
    }
    Ok(name)
}

fn random_name() -> Result<String, Fault> {
    let number = getrandom::u64();
    let number = number.map_err(|error| Fault::new(Code::Kafka, error.to_string()))?;
    Ok(format!("rest-consumer-{number:016x}"))
}

fn refuse(setting: &str, given: &str, wanted: &str) -> Fault {
    let message = format!("{setting} is {given}, but must be {wanted}");
    Fault::new(Code::BadSetting, message)
}
