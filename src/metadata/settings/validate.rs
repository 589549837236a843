//! Checks a name and a value against the table, and says what would have been right.

use super::units::Unit;
use super::{Kind, Setting, TABLE};
use crate::metadata::quoted;

/// Longer names are cut to this before the search for the nearest, which is quadratic.
const MAX_COMPARED_CHARACTERS: usize = 64;

/// Where a value is being given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// With `--set`.
    Node,
    Cluster,
    Topic,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingError {
    /// `name` is already quoted.
    #[error("unknown setting {name}; the nearest is {nearest}")]
    Unknown { name: String, nearest: &'static str },
    #[error("{name} is a topic's setting; to set it for every topic, use {broker_name}")]
    TopicName {
        name: &'static str,
        broker_name: &'static str,
    },
    #[error("{name} does not change while a node runs; restart it with --set {name}=VALUE")]
    NotLive { name: &'static str },
    /// `value` is already quoted.
    #[error("{name} cannot be {value}; it takes {range}")]
    Invalid {
        name: &'static str,
        value: String,
        range: String,
    },
}

/// A setting under one of its names, with the values that this name takes.
#[derive(Clone, Copy)]
struct Spelling {
    setting: &'static Setting,
    name: &'static str,
    kind: Kind,
}

impl Level {
    /// The setting that goes by `name` at this level.
    pub fn find(self, name: &str) -> Result<&'static Setting, SettingError> {
        Ok(self.spelling(name)?.setting)
    }

    /// The canonical spelling of `value`, if `name` may have it at this level.
    pub fn check(self, name: &str, value: &str) -> Result<String, SettingError> {
        let Spelling { name, kind, .. } = self.spelling(name)?;
        let unit = Unit::of(name).filter(|_| value.trim().parse::<i64>().is_err());
        let plain = match unit.and_then(|unit| unit.count(value)) {
            Some(count) => count.to_string(),
            // Over the wire a word's case counts, as it does in Kafka.
            None if self == Self::Node => kind.in_own_case(value),
            None => value.to_owned(),
        };
        kind.canonical(&plain).ok_or_else(|| SettingError::Invalid {
            name,
            value: quoted(value),
            range: match unit {
                Some(unit) => format!("{}, {}", kind.range(), unit.hint()),
                None => kind.range(),
            },
        })
    }

    /// Every name that this level knows.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.spellings().map(|spelling| spelling.name)
    }

    /// What to log when `name` is set, if it is not needed.
    pub fn remark(self, name: &str) -> Option<String> {
        let found = self.spellings().find(|spelling| spelling.name == name)?;
        let reason = found.setting.not_needed?;
        Some(format!("{name} is set but not needed here: {reason}"))
    }

    fn spelling(self, name: &str) -> Result<Spelling, SettingError> {
        match self.spellings().find(|spelling| spelling.name == name) {
            Some(found) if self == Self::Cluster && !found.setting.is_live() => {
                Err(SettingError::NotLive { name: found.name })
            }
            Some(found) => Ok(found),
            None => Err(self.unknown(name)),
        }
    }

    fn spellings(self) -> impl Iterator<Item = Spelling> {
        TABLE.iter().flat_map(move |&setting| {
            let spelled = move |name, scale| Spelling {
                setting,
                name,
                kind: in_units_of(scale, setting.kind),
            };
            let for_topic = self == Self::Topic;
            let own = (for_topic && setting.is_per_topic()).then(|| spelled(setting.name, 1));
            let synonyms = setting.broker_names().filter(move |_| !for_topic);
            own.into_iter()
                .chain(synonyms.map(move |synonym| spelled(synonym.name, synonym.scale)))
        })
    }

    fn unknown(self, name: &str) -> SettingError {
        let mut candidates = TABLE.iter().filter(|setting| setting.is_per_topic());
        if self == Self::Topic {
            // `message.max.bytes` is spelled less like `max.message.bytes` than others are.
            let meant = candidates.find(|it| it.broker_names().any(|synonym| synonym.name == name));
            if let Some(setting) = meant {
                return SettingError::Unknown {
                    name: quoted(name),
                    nearest: setting.name,
                };
            }
        } else if let Some(setting) =
            candidates.find(|it| it.name == name && it.broker_names().next().is_some())
        {
            return SettingError::TopicName {
                name: setting.name,
                broker_name: setting.broker_name(),
            };
        }
        let start: String = name.chars().take(MAX_COMPARED_CHARACTERS).collect();
        let start = start.to_ascii_lowercase();
        let nearest = self
            .names()
            .min_by_key(|candidate| strsim::levenshtein(&start, candidate));
        SettingError::Unknown {
            name: quoted(name),
            nearest: nearest.expect("every level has settings"),
        }
    }
}

/// Kafka's synonyms in minutes and hours are 32-bit, which also keeps scaling from overflowing.
fn in_units_of(scale: i64, kind: Kind) -> Kind {
    match kind {
        Kind::Long(min, _) if scale > 1 => Kind::Int(min, i32::MAX.into()),
        _ => kind,
    }
}
