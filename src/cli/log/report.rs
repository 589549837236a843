//! What the `log` commands say of damage, in words and as JSON.

use std::ops::Range;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::LogError;
use super::selection::{DISK, Site};
use crate::cli::output::say;
use crate::protocol::Offset;
use crate::storage::Printable;
use crate::storage::offline::{Damage, Findings, Source, StoredLog, check};

/// Of one log, in text.
const MAX_DAMAGE_LINES: usize = 100;

/// Checks each of a site's logs, with a progress bar if standard error is a terminal.
pub(super) async fn check_all(site: &Site) -> Result<Vec<Findings>, LogError> {
    let template = "{bar:30} {bytes} of {total_bytes}, {eta} left";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bytes = site.logs().map(StoredLog::checkpointed_bytes).sum();
    let bar = ProgressBar::new(bytes).with_style(style);
    let mut all = Vec::new();
    for log in site.logs() {
        all.push(check(&DISK, log, |bytes| bar.inc(bytes)).await?);
    }
    bar.finish_and_clear();
    Ok(all)
}

/// A line for each thing that is wrong with a log.
pub(super) fn say_damage(log: &StoredLog, findings: &Findings) -> Result<(), LogError> {
    for damage in findings.damage.iter().take(MAX_DAMAGE_LINES) {
        say(format_args!("  {}", describe(log, damage)))?;
    }
    if let Some(more @ 1..) = findings.damage.len().checked_sub(MAX_DAMAGE_LINES) {
        say(format_args!(
            "  and {more} more; `log verify --json` lists all"
        ))?;
    }
    for path in &findings.bad_indexes {
        let path = Printable(path);
        say(format_args!(
            "  {path}: the index is damaged; no record is lost"
        ))?;
    }
    Ok(())
}

pub(super) fn describe(log: &StoredLog, damage: &Damage) -> String {
    let place = match (damage.source, &damage.bytes) {
        (Source::Journal, _) => "the journal".into(),
        (Source::Segment(name), None) => Printable(&log.path(name)).to_string(),
        (Source::Segment(name), Some(bytes)) => {
            format!("{}, from byte {}", Printable(&log.path(name)), bytes.start)
        }
    };
    let loss = match damage.lost.end - damage.lost.start {
        _ if damage.is_open_ended => format!("any offsets from {} on are lost", damage.lost.start),
        0 => "no record is lost".into(),
        1 => format!("{} is lost", offsets(&damage.lost)),
        _ => format!("{} are lost", offsets(&damage.lost)),
    };
    format!("{place}: {loss}: {}", damage.cause)
}

pub(super) fn damage_json(log: &StoredLog, damage: &Damage) -> Value {
    json!({
        "file": match damage.source {
            Source::Segment(name) => Some(log.path(name).to_string_lossy().into_owned()),
            Source::Journal => None,
        },
        "start_position": damage.bytes.as_ref().map(|bytes| bytes.start),
        "end_position": damage.bytes.as_ref().map(|bytes| bytes.end),
        "start_offset": damage.lost.start.0,
        "end_offset": (!damage.is_open_ended).then_some(damage.lost.end.0),
        "cause": damage.cause,
    })
}

pub(super) fn offsets(range: &Range<Offset>) -> String {
    match range.end - range.start {
        ..=0 => "no offsets".into(),
        1 => format!("offset {}", range.start),
        _ => format!("offsets {} to {}", range.start, range.end + -1),
    }
}
