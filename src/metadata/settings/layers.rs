//! Finds a setting's value among the levels that may give one.

use std::borrow::Cow;
use std::str::FromStr;

use super::{Fallback, NodeSettings, Setting};
use crate::metadata::{Image, Topic};

/// Everywhere a value can come from, for one node and perhaps one topic.
#[derive(Clone, Copy, Debug)]
pub struct Layers<'a> {
    pub node: &'a NodeSettings,
    pub image: &'a Image,
    pub topic: Option<&'a Topic>,
}

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Topic,
    Cluster,
    Node,
    Default,
}

/// One value given to a setting, under the name and in the unit that it was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment<'a> {
    pub source: Source,
    pub name: &'static str,
    pub value: Cow<'a, str>,
    scale: i64,
}

impl<'a> Assignment<'a> {
    /// The value in the setting's own unit.
    pub fn scaled_value(&self) -> Cow<'a, str> {
        match self.value.parse::<i64>() {
            // A negative count means "no limit" in any unit.
            Ok(count) if self.scale > 1 && count > 0 => {
                count.saturating_mul(self.scale).to_string().into()
            }
            _ => self.value.clone(),
        }
    }
}

impl<'a> Layers<'a> {
    /// Every value that `setting` has, from the one in force down to the default.
    pub fn assignments(self, setting: &'static Setting) -> impl Iterator<Item = Assignment<'a>> {
        let own = self.topic.and_then(|it| it.overrides.get(setting.name));
        let own = own.map(|value| Assignment {
            source: Source::Topic,
            name: setting.name,
            value: value.into(),
            scale: 1,
        });
        let inherited = [Source::Cluster, Source::Node]
            .into_iter()
            .flat_map(move |source| {
                setting.broker_names().filter_map(move |synonym| {
                    let value = match source {
                        Source::Cluster => self.image.overrides().get(synonym.name),
                        _ if setting.is_shared() => self.most_cautious(synonym.name),
                        _ => self.node.overrides.get(synonym.name),
                    };
                    Some(Assignment {
                        source,
                        name: synonym.name,
                        value: value?.into(),
                        scale: synonym.scale,
                    })
                })
            });
        let default = Assignment {
            source: Source::Default,
            name: setting.broker_name(),
            value: match setting.default {
                Fallback::Fixed(value) => value.into(),
                Fallback::Derived(_, rule) => rule(self.image, self.topic).to_string().into(),
            },
            scale: 1,
        };
        own.into_iter().chain(inherited).chain([default])
    }

    pub fn in_force(self, setting: &'static Setting) -> Assignment<'a> {
        let first = self.assignments(setting).next();
        first.expect("every setting has a default")
    }

    /// Of the values that nodes have registered for `name`: the highest number, or false.
    fn most_cautious(self, name: &str) -> Option<&'a String> {
        let registered = self.image.nodes().flat_map(|node| &node.shared_settings);
        let values = registered.filter(|it| it.0 == name).map(|it| &it.1);
        values.max_by_key(|value| (value.parse::<i64>().ok(), *value == "false"))
    }

    /// The value in force, unless that is the default.
    pub(super) fn given<T: FromStr>(self, setting: &'static Setting) -> Option<T> {
        (self.in_force(setting).source != Source::Default).then(|| self.parse(setting))
    }

    pub(super) fn parse<T: FromStr>(self, setting: &'static Setting) -> T {
        self.assignments(setting)
            .find_map(|assignment| assignment.scaled_value().parse().ok())
            .expect("a setting's default is of its type")
    }
}
