//! A TOML file: the flags by their long names, and the settings under `[settings]`.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::reading::{Reading, nearest};
use crate::cli::origin::{Mistake, Origin, Source};
use crate::cli::output::printable;
use crate::metadata::quoted;
use crate::metadata::settings::Level;

const MAX_KEYS: usize = 2000;

/// A key with the tables around it, as words, and its value.
struct Leaf<'a> {
    words: Vec<String>,
    value: &'a DeValue<'a>,
    offset: usize,
}

pub(super) fn read(mut source: Source, reading: &mut Reading) {
    mend(&mut source.text);
    let table = match DeTable::parse(&source.text) {
        Ok(table) => table.into_inner(),
        Err(error) => return reading.refuse(syntax_mistake(&source, &error)),
    };
    let mut leaves = Vec::new();
    flatten(&table, &[], &mut leaves);
    leaves.sort_by_key(|leaf| leaf.offset);
    if let Some(leaf) = leaves.get(MAX_KEYS) {
        let cause = format!("the file has more than {MAX_KEYS} keys");
        let origin = origin_at(&source, leaf.offset);
        return reading.refuse(origin.mistake(cause, "check that it is the right file"));
    }
    for leaf in leaves {
        let origin = origin_at(&source, leaf.offset);
        if let Err(mistake) = read_leaf(&leaf, &origin, reading) {
            reading.refuse(mistake);
        }
    }
}

/// Forgives what TOML does not, and can mean only one thing: `True`, and no-break spaces.
fn mend(text: &mut String) {
    let errors = DeTable::parse_recoverable(text).1;
    if !errors.is_empty() && text.contains('\u{a0}') {
        *text = text.replace('\u{a0}', " ");
        return mend(text);
    }
    for span in errors.iter().filter_map(toml::de::Error::span) {
        let is_boolean = |word: &&mut str| {
            word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false")
        };
        if let Some(word) = text.get_mut(span).filter(is_boolean) {
            word.make_ascii_lowercase();
        }
    }
}

fn origin_at(source: &Source, offset: usize) -> Origin {
    let before = source.text.bytes().take(offset);
    source.line(1 + before.filter(|&byte| byte == b'\n').count())
}

fn syntax_mistake(source: &Source, error: &toml::de::Error) -> Mistake {
    let remedy = match error.message().contains("dotted key") {
        true => "put quotes around a name that starts with another, as in \"max.connections\"",
        false => {
            "write key = \"value\", with quotes around text and units; a file of Kafka's needs a \
             name that ends in .properties"
        }
    };
    let origin = origin_at(source, error.span().map_or(0, |span| span.start));
    let cause = format!("this is not TOML: {}", printable(error.message()));
    origin.mistake(cause, remedy)
}

/// TOML reads `num.partitions = 3` as a table in a table. The parser limits their depth.
fn flatten<'a>(table: &'a DeTable<'a>, around: &[String], leaves: &mut Vec<Leaf<'a>>) {
    for (key, value) in table {
        let own = key.get_ref().trim().split(['-', '_', '.']);
        let mut words = around.to_vec();
        words.extend(own.map(str::to_ascii_lowercase));
        match value.get_ref() {
            _ if leaves.len() > MAX_KEYS => return,
            DeValue::Table(inner) => flatten(inner, &words, leaves),
            other => leaves.push(Leaf {
                words,
                value: other,
                offset: value.span().start,
            }),
        }
    }
}

fn read_leaf(leaf: &Leaf<'_>, origin: &Origin, reading: &mut Reading) -> Result<(), Mistake> {
    let (is_setting, words) = match &leaf.words[..] {
        [table, words @ ..] if table == "settings" && !words.is_empty() => (true, words),
        words => (false, words),
    };
    let (flag, setting) = (words.join("-"), words.join("."));
    let values = texts(leaf.value).ok_or_else(|| {
        let remedy = "give it text in quotes, a number, true or false, or a list of those";
        origin.mistake(
            format!("{} has a value of another kind", quoted(&flag)),
            remedy,
        )
    });
    match (is_setting, reading.catalog.find(&flag).is_some()) {
        (false, true) => reading.flag(&flag, &values?, origin),
        (true, false) => reading.setting(&setting, &values?.join(","), origin),
        (true, true) => {
            let cause = format!("{flag} is a flag, not a setting");
            return Err(origin.mistake(cause, "move it above [settings]"));
        }
        (false, false) if Level::Node.find(&setting).is_ok() => {
            let cause = format!("{setting} is a setting, not a flag");
            return Err(origin.mistake(cause, "move it under [settings]"));
        }
        (false, false) => {
            let (_, nearest) = nearest(&flag, reading.catalog.names());
            return Err(origin.mistake(
                format!("unknown key {}; the nearest is {nearest}", quoted(&flag)),
                "the keys are the flags in `ringwake start --help`, and settings go under \
                 [settings]",
            ));
        }
    }
    Ok(())
}

fn texts(value: &DeValue<'_>) -> Option<Vec<String>> {
    match value {
        DeValue::Array(items) => items.iter().map(Spanned::get_ref).map(text).collect(),
        other => Some(vec![text(other)?]),
    }
}

fn text(value: &DeValue<'_>) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Boolean(is_on) => is_on.to_string(),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string()),
        DeValue::Datetime(_) | DeValue::Array(_) | DeValue::Table(_) => return None,
    })
}
