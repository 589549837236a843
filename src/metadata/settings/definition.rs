//! What the table says of each setting.

use crate::metadata::{Image, Topic};

const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub struct Setting {
    pub name: &'static str,
    pub scope: Scope,
    pub kind: Kind,
    pub default: Fallback,
    pub meaning: &'static str,
    /// For one that only tunes Kafka's internals, and is accepted for the sake of existing tools:
    /// why it is not needed, as a clause.
    pub not_needed: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Given with `--set`, and fixed until the node restarts.
    Node,
    /// One value for the whole cluster, which changes live.
    Cluster,
    /// Each topic may have its own, which changes live. These broker-level names, in order of
    /// precedence, set it for the topics that have none. The first is in the setting's own unit.
    Topic(&'static [BrokerName]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BrokerName {
    pub name: &'static str,
    /// How many of the setting's units one of this name's makes: 60,000 for minutes.
    pub scale: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    /// A whole number from the first bound to the second, which Kafka holds in 32 bits.
    Int(i64, i64),
    /// The same in 64 bits.
    Long(i64, i64),
    /// A fraction from 0 to 1.
    Ratio,
    OneOf(&'static [&'static str]),
    /// One or more of these, with commas between.
    ListOf(&'static [&'static str]),
    /// A switch for a missing feature, so it can only be false. Holds the reason, as a clause.
    Off(&'static str),
    /// Up to [`MAX_TEXT_BYTES`] of printable ASCII.
    Text,
}

#[derive(Clone, Copy, Debug)]
pub enum Fallback {
    Fixed(&'static str),
    /// Depends on the cluster or the topic: the rule in words, and in code.
    Derived(&'static str, fn(&Image, Option<&Topic>) -> usize),
}

impl Setting {
    pub fn is_live(&self) -> bool {
        self.scope != Scope::Node
    }

    pub fn is_per_topic(&self) -> bool {
        matches!(self.scope, Scope::Topic(_))
    }

    /// Whether its `--set` value is agreed between the nodes.
    pub fn is_shared(&self) -> bool {
        super::table::SHARED.iter().any(|it| it.name == self.name)
    }

    /// Whether an edit that names one node counts for the whole cluster.
    pub fn is_throttle(&self) -> bool {
        (super::table::THROTTLES.iter()).any(|it| it.name == self.name)
    }

    /// Its names in `--set` and in broker resources, in order of precedence.
    pub fn broker_names(&self) -> impl Iterator<Item = BrokerName> {
        let (own, synonyms) = match self.scope {
            Scope::Topic(synonyms) => (None, synonyms),
            Scope::Node | Scope::Cluster => (Some(self.name), &[][..]),
        };
        let own = own.map(|name| BrokerName { name, scale: 1 });
        own.into_iter().chain(synonyms.iter().copied())
    }

    /// The first of [`Self::broker_names`].
    pub fn broker_name(&self) -> &'static str {
        let first = self.broker_names().next();
        first.map_or(self.name, |synonym| synonym.name)
    }

    /// Its meaning, and whether it takes effect.
    pub fn documentation(&self) -> String {
        match self.not_needed {
            Some(reason) => format!("{} Not needed here: {reason}.", self.meaning),
            None => self.meaning.to_owned(),
        }
    }
}

impl Kind {
    /// The canonical spelling of `text`, if it is a valid value.
    pub(super) fn canonical(self, text: &str) -> Option<String> {
        let text = text.trim();
        match self {
            Self::Boolean => ["true", "false"]
                .into_iter()
                .find(|word| word.eq_ignore_ascii_case(text))
                .map(str::to_owned),
            Self::Off(_) => Self::Boolean.canonical(text).filter(|word| word == "false"),
            Self::Text => {
                let is_printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
                (is_printable && text.len() <= MAX_TEXT_BYTES).then(|| text.to_owned())
            }
            Self::Int(min, max) | Self::Long(min, max) => {
                let number: i64 = text.parse().ok()?;
                (min..=max).contains(&number).then(|| number.to_string())
            }
            Self::Ratio => {
                let ratio: f64 = text.parse().ok()?;
                (0.0..=1.0)
                    .contains(&ratio)
                    .then(|| ratio.abs().to_string())
            }
            Self::OneOf(choices) => choices.contains(&text).then(|| text.to_owned()),
            Self::ListOf(choices) => {
                let mut items = Vec::new();
                for item in text.split(',').map(str::trim) {
                    if !choices.contains(&item) {
                        return None;
                    }
                    if !items.contains(&item) {
                        items.push(item);
                    }
                }
                Some(items.join(","))
            }
        }
    }

    /// `text`, with each word that is one of the choices in the case that the table has.
    pub(super) fn in_own_case(self, text: &str) -> String {
        let (Self::OneOf(choices) | Self::ListOf(choices)) = self else {
            return text.to_owned();
        };
        let words = text.split(',').map(str::trim).map(|word| {
            let choice = choices.iter().find(|it| it.eq_ignore_ascii_case(word));
            choice.copied().unwrap_or(word)
        });
        words.collect::<Vec<_>>().join(",")
    }

    /// The valid values, in words.
    pub fn range(self) -> String {
        match self {
            Self::Boolean => "true or false".to_owned(),
            Self::Int(min, i64::MAX) | Self::Long(min, i64::MAX) => format!("{min} or more"),
            Self::Int(min, max) | Self::Long(min, max) => format!("{min} to {max}"),
            Self::Ratio => "0.0 to 1.0".to_owned(),
            Self::Off(reason) => format!("only false, as {reason}"),
            Self::Text => format!("up to {MAX_TEXT_BYTES} printable ASCII characters"),
            Self::OneOf(choices) => choices.join(" or "),
            Self::ListOf(choices) => format!("a list of {}", choices.join(" and/or ")),
        }
    }
}
