//! Changing the settings of a topic or of the cluster.

use super::Draft;
use crate::controller::{Edit, Operation, Outcome, Reason, Refusal, Target, Verdict};
use crate::metadata::settings::{Kind, Layers, Level};
use crate::metadata::{NodeSettings, Overrides, Record, is_internal_topic};

/// With any other values an internal topic could lose what its coordinator has acknowledged.
const PINNED_SETTINGS: [(&str, &str); 2] =
    [("cleanup.policy", "compact"), ("write.caching", "false")];

pub(super) fn with_pinned_settings(
    topic: &str,
    mut overrides: Overrides,
) -> Result<Overrides, Refusal> {
    for (name, value) in PINNED_SETTINGS.iter().filter(|_| is_internal_topic(topic)) {
        if overrides.entry((*name).into()).or_insert((*value).into()) != value {
            let message = format!("{topic} is internal, and its {name} is always {value}");
            return Err(Reason::InvalidConfig.because(message));
        }
    }
    Ok(overrides)
}

impl Draft<'_> {
    pub(super) fn configure(&mut self, target: &Target, edits: &[Edit], replace: bool) -> Verdict {
        let (level, topic, old) = match target {
            Target::Cluster => (Level::Cluster, None, self.image.overrides()),
            Target::Topic(name) => {
                let topic = self.topic(name)?;
                (Level::Topic, Some(topic.id), &topic.overrides)
            }
        };
        let start = match replace {
            true => Overrides::new(),
            false => old.clone(),
        };
        let mut new = self.edited(level, start, edits)?;
        if let Target::Topic(name) = target {
            new = with_pinned_settings(name, new)?;
        }
        if new != *old {
            let before = self.image.clone();
            let pairs = new.into_iter().collect();
            self.write(match topic {
                Some(id) => Record::TopicSettings((id, pairs)),
                None => Record::ClusterSettings(pairs),
            });
            self.follow_settings(&before);
        }
        Ok(Outcome::Done)
    }

    pub(super) fn edited(
        &self,
        level: Level,
        mut overrides: Overrides,
        edits: &[Edit],
    ) -> Result<Overrides, Refusal> {
        for (position, Edit { name, operation }) in edits.iter().enumerate() {
            level.find(name)?;
            // The earlier names are valid and distinct, so they are few.
            if edits[..position].iter().any(|edit| edit.name == *name) {
                return Err(Reason::InvalidRequest.because(format!("{name} is given twice")));
            }
            let value = match operation {
                Operation::Delete => {
                    overrides.remove(name);
                    continue;
                }
                Operation::Set(value) => level.check(name, value)?,
                Operation::Append(items) => {
                    let list = self.list(level, &overrides, name)?;
                    level.check(name, &format!("{list},{}", level.check(name, items)?))?
                }
                Operation::Subtract(items) => {
                    let list = self.list(level, &overrides, name)?;
                    let items = level.check(name, items)?;
                    let is_kept = |item: &&str| !items.split(',').any(|gone| gone == *item);
                    let kept: Vec<_> = list.split(',').filter(is_kept).collect();
                    level.check(name, &kept.join(","))?
                }
            };
            overrides.insert(name.clone(), value);
        }
        Ok(overrides)
    }

    /// The list that an append or a subtraction starts from.
    fn list(&self, level: Level, overrides: &Overrides, name: &str) -> Result<String, Refusal> {
        let setting = level.find(name)?;
        if !matches!(setting.kind, Kind::ListOf(_)) {
            let message = format!("{name} is not a list, so it can only be set or deleted");
            return Err(Reason::InvalidConfig.because(message));
        }
        // No node's `--set` counts: the result must not depend on which node leads.
        let inherited = Layers {
            node: &NodeSettings::default(),
            image: &self.image,
            topic: None,
        };
        let own = overrides.get(name).cloned();
        Ok(own.unwrap_or_else(|| inherited.in_force(setting).value.into_owned()))
    }
}
