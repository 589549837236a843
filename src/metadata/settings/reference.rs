//! The table as Markdown, for docs/configuration.md.

use super::{Fallback, Kind, Scope, Setting, TABLE};

pub fn reference() -> String {
    let section = |title: &str, first_column: &str, belongs: fn(&Setting) -> bool| {
        let settings = TABLE.iter().filter(|setting| belongs(setting));
        let rows: String = settings.map(|setting| row(setting)).collect();
        format!(
            "### {title}\n\n| {first_column} | Type | Values | Default | Meaning |\n\
             |---|---|---|---|---|\n{rows}"
        )
    };
    [
        section("Node settings (fixed at start)", "Name", |setting| {
            setting.scope == Scope::Node
        }),
        section("Cluster settings (live)", "Name", |setting| {
            setting.scope == Scope::Cluster
        }),
        section(
            "Topic settings (live)",
            "Name (broker-level names)",
            |setting| setting.is_per_topic() && setting.not_needed.is_none(),
        ),
        section(
            "Topic settings that are accepted but not needed",
            "Name (broker-level names)",
            |setting| setting.is_per_topic() && setting.not_needed.is_some(),
        ),
    ]
    .join("\n")
}

fn row(setting: &Setting) -> String {
    let mut names = format!("`{}`", setting.name);
    if let Scope::Topic(synonyms @ [_, ..]) = setting.scope {
        let synonyms: Vec<_> = synonyms.iter().map(|it| format!("`{}`", it.name)).collect();
        names += &format!(" ({})", synonyms.join(", "));
    }
    let kind = match setting.kind {
        Kind::Boolean | Kind::Off(_) => "boolean",
        Kind::Int(..) => "int",
        Kind::Long(..) => "long",
        Kind::Ratio => "double",
        Kind::OneOf(_) | Kind::Text => "string",
        Kind::ListOf(_) => "list",
    };
    let default = match setting.default {
        Fallback::Fixed("") => String::new(),
        Fallback::Fixed(value) => format!("`{value}`"),
        Fallback::Derived(rule, _) => rule.to_owned(),
    };
    let (range, meaning) = (setting.kind.range(), setting.documentation());
    format!("| {names} | {kind} | {range} | {default} | {meaning} |\n")
}
