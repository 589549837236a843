//! Tuning profiles: which of the kernel's settings should have which values, and why.
//!
//! Those in tuning/ are built in. docs/tuning.md describes the format.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

const BUILT_IN: [(&str, &str); 2] = [
    ("throughput", include_str!("../../tuning/throughput.toml")),
    ("latency", include_str!("../../tuning/latency.toml")),
];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    extends: Option<String>,
    #[serde(default, rename = "rule")]
    pub(super) rules: Vec<Rule>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub(super) name: String,
    pub(super) why: String,
    #[serde(default)]
    pub(super) set: Vec<Setting>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Setting {
    /// With this, `file` is relative to the directory of each such thing.
    pub(super) each: Option<Each>,
    pub(super) file: PathBuf,
    pub(super) to: Goal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Each {
    Cpu,
    DeepIdleState,
    Ssd,
    Hdd,
    NetworkInterrupt,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Goal {
    Exactly(String),
    /// A bound for each of the file's numbers.
    AtLeast(Vec<u64>),
    AtMost(Vec<u64>),
    /// One CPU for each interrupt.
    Spread,
}

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("line {line}: {message}")]
    Syntax { line: usize, message: String },
    #[error("it extends {0:?}, which is neither throughput nor latency")]
    UnknownBase(String),
    #[error("it has no rules")]
    Empty,
    #[error("the rule {rule:?} {fault}")]
    Rule { rule: String, fault: &'static str },
}

impl Profile {
    pub fn built_in(name: &str) -> Option<Self> {
        let (_, text) = (BUILT_IN.iter()).find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(Self::parse(text).expect("the built-in profiles are tested"))
    }

    pub fn parse(text: &str) -> Result<Self, ProfileError> {
        let own: Self = toml::from_str(text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            ProfileError::Syntax {
                line: before.filter(|&byte| byte == b'\n').count() + 1,
                message: error.message().to_owned(),
            }
        })?;
        let mut rules = match own.extends {
            Some(base) => (Self::built_in(&base).ok_or(ProfileError::UnknownBase(base))?).rules,
            None => Vec::new(),
        };
        let mut names = HashSet::new();
        for rule in own.rules {
            if !names.insert(rule.name.to_ascii_lowercase()) {
                return Err(rule.mistake("is there twice"));
            }
            let replaced = (rules.iter()).position(|it| it.name.eq_ignore_ascii_case(&rule.name));
            match (replaced, rule.set.is_empty()) {
                (Some(index), true) => drop(rules.remove(index)),
                (Some(index), false) => rules[index] = rule,
                (None, false) => rules.push(rule),
                (None, true) => return Err(rule.mistake("sets nothing, and is not one to drop")),
            }
        }
        check(&rules)?;
        let extends = None;
        Ok(Self { extends, rules })
    }

    /// Whether `file` is one of the kernel's settings, the only files that tuning may write.
    pub fn may_change(file: &Path) -> bool {
        let is_setting = ["/sys", "/proc/sys", "/proc/irq"].map(|top| file.starts_with(top));
        is_setting.contains(&true) && !file.components().any(|it| it == Component::ParentDir)
    }
}

fn check(rules: &[Rule]) -> Result<(), ProfileError> {
    if rules.is_empty() {
        return Err(ProfileError::Empty);
    }
    let mut seen = HashSet::new();
    for rule in rules {
        for setting in &rule.set {
            let is_new = seen.insert((setting.each, &setting.file));
            let repeated = (!is_new).then_some("sets a file that is set already");
            if let Some(fault) = setting.fault().or(repeated) {
                return Err(rule.mistake(fault));
            }
        }
    }
    Ok(())
}

impl Rule {
    fn mistake(&self, fault: &'static str) -> ProfileError {
        let rule = self.name.clone();
        ProfileError::Rule { rule, fault }
    }
}

impl Setting {
    fn fault(&self) -> Option<&'static str> {
        let is_inside = (self.file.components()).all(|it| matches!(it, Component::Normal(_)));
        Some(match (self.each, &self.to) {
            (None, _) if !Profile::may_change(&self.file) => {
                "names a file outside /sys, /proc/sys and /proc/irq"
            }
            (Some(_), _) if !is_inside => "has `each`, so its file must be relative, with no `..`",
            (each, Goal::Spread) if each != Some(Each::NetworkInterrupt) => {
                "can spread only with each = \"network-interrupt\""
            }
            (_, Goal::Exactly(value)) if value.trim().is_empty() => "has an empty value",
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(profile: &Profile) -> Vec<&str> {
        profile.rules.iter().map(|rule| &*rule.name).collect()
    }

    #[test]
    fn latency_adds_to_throughput() {
        let [throughput, latency] = BUILT_IN.map(|(name, _)| Profile::built_in(name).unwrap());
        assert_eq!(
            names(&latency),
            [names(&throughput), vec!["CPU idle states"]].concat()
        );
    }

    #[test]
    fn a_rule_that_sets_nothing_drops_the_one_of_its_name() {
        let text =
            "\u{feff}extends = 'latency'\r\n[[rule]]\r\nname = 'irq affinity'\r\nwhy = 'ours'";
        let profile = Profile::parse(text).unwrap();
        assert!(names(&profile).contains(&"CPU governor"));
        assert!(!names(&profile).join(" ").to_lowercase().contains("irq"));
    }

    #[test]
    fn a_profile_or_rule_that_would_do_nothing_is_refused() {
        let misspelt = "extends = 'latency'\n[[rule]]\nname = 'IRQ afinity'\nwhy = 'ours'";
        assert!(matches!(
            Profile::parse(misspelt),
            Err(ProfileError::Rule { .. })
        ));
        assert!(matches!(Profile::parse(""), Err(ProfileError::Empty)));
    }

    #[test]
    fn a_mistake_is_named() {
        for (setting, expected) in [
            ("file = '/etc/motd', to.exactly = 'x'", "outside /sys"),
            (
                "file = '/sys/../etc/motd', to.exactly = 'x'",
                "outside /sys",
            ),
            (
                "each = 'cpu', file = '/sys/x', to.exactly = 'x'",
                "relative",
            ),
            ("each = 'cpu', file = '../x', to.exactly = 'x'", "relative"),
            ("each = 'cpu', file = 'x', to = 'spread'", "spread only"),
            ("file = '/sys/x', to.exactly = ' '", "empty"),
            (
                "file = '/sys/x', to.roughly = 'x'",
                "line 5: unknown variant",
            ),
            (
                "file = '/proc/sys/vm/swappiness', to.exactly = '5'",
                "already",
            ),
        ] {
            let rule = format!("[[rule]]\nname = 'a'\nwhy = 'b'\nset = [{{ {setting} }}]");
            let error = Profile::parse(&format!("extends = 'throughput'\n{rule}")).unwrap_err();
            assert!(error.to_string().contains(expected), "{setting}: {error}");
        }
    }
}
