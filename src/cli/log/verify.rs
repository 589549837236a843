//! `ringwake log verify`: reads everything, changes nothing, and says what is damaged.

use clap::Args;
use serde_json::{Value, json};

use super::LogError;
use super::report::{check_all, damage_json, offsets, say_damage};
use super::selection::{Purpose, Selection, Site, title};
use crate::cli::output::{counted, json_line, say};
use crate::cli::size::Size;
use crate::storage::Printable;
use crate::storage::offline::{Findings, StoredLog};

const EXAMPLES: &str = "\
Examples:
  ringwake log verify ./data
  ringwake log verify /mnt/a/ringwake /mnt/b/ringwake --json
  ringwake log verify ./data --topic orders --partition 3 --all

It exits with 0 if all is sound, and with 1 if anything is damaged or cannot be checked.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Flags {
    #[command(flatten)]
    selection: Selection,

    /// List the sound logs too
    #[arg(long)]
    all: bool,

    /// Print one JSON object, which lists every log
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(flags: Flags) -> Result<(), LogError> {
    let (sites, catalog) = flags.selection.open(Purpose::Check).await?;
    let (mut is_sound, mut directories) = (true, Vec::new());
    for site in &sites {
        let findings = check_all(site).await?;
        let faults = site.inventory.iter().flat_map(|it| &it.faults);
        let faults = faults.map(ToString::to_string);
        let faults: Vec<_> = faults.chain(catalog.fault_of(&site.path)).collect();
        is_sound &= faults.is_empty() && findings.iter().all(Findings::is_sound);
        if flags.json {
            let logs: Vec<_> = site.logs().zip(&findings).map(log_json).collect();
            let path = site.path.to_string_lossy();
            directories.push(json!({ "path": path, "faults": faults, "logs": logs }));
        } else {
            say_findings(site, &faults, &findings, flags.all)?;
        }
    }
    if flags.json {
        say(json_line(
            &json!({ "sound": is_sound, "directories": directories }),
        ))?;
    }
    is_sound.then_some(()).ok_or(LogError::Damaged)
}

fn say_findings(
    site: &Site,
    faults: &[String],
    findings: &[Findings],
    lists_all: bool,
) -> Result<(), LogError> {
    faults.iter().try_for_each(say)?;
    for (log, found) in site.logs().zip(findings) {
        if lists_all || !found.is_sound() {
            let verdict = if found.is_sound() { "sound" } else { "damaged" };
            let (title, offsets) = (title(log), offsets(&found.offsets));
            let records = counted(found.records, "intact record");
            say(format_args!("{title}: {verdict}; {offsets}, {records}"))?;
            say_damage(log, found)?;
        }
    }
    let sum = |count: fn(&Findings) -> u64| findings.iter().map(count).sum::<u64>();
    if let journaled @ 1.. = sum(|it| it.journaled) {
        let batches = counted(journaled, "batch");
        say(format_args!(
            "note: the journals hold {batches} that a start will move to the segments"
        ))?;
    }
    if let leftovers @ 1.. = sum(|it| it.leftovers.len() as u64) {
        let files = counted(leftovers, "file");
        say(format_args!(
            "note: a start will cut unfinished writes off {files}"
        ))?;
    }
    if site.inventory.as_ref().is_some_and(|it| it.is_torn) {
        say(
            "note: a journal's last round is torn or was dropped, so logs may lack their latest records",
        )?;
    }
    let verdict = match (sum(|it| u64::from(!it.is_sound())), faults.len()) {
        (0, 0) => "no damage".into(),
        (0, files) => format!("damage to {}", counted(files, "file")),
        (logs, _) => format!("damage to {}", counted(logs, "log")),
    };
    say(format_args!(
        "{}: {verdict}; checked {}, {}, {}, {}",
        Printable(&site.path),
        counted(findings.len(), "log"),
        counted(sum(|it| it.segments), "segment"),
        counted(sum(|it| it.batches), "batch"),
        Size(sum(|it| it.bytes)),
    ))?;
    Ok(())
}

fn log_json((log, found): (&StoredLog, &Findings)) -> Value {
    let damage: Vec<_> = found.damage.iter().map(|it| damage_json(log, it)).collect();
    let indexes = found.bad_indexes.iter().map(|path| path.to_string_lossy());
    json!({
        "topic": log.topic,
        "topic_id": log.id.topic.to_string(),
        "partition": log.id.index,
        "start_offset": found.offsets.start.0,
        "end_offset": found.offsets.end.0,
        "segments": found.segments,
        "batches": found.batches,
        "journaled_batches": found.journaled,
        "records": found.records,
        "bytes": found.bytes,
        "damage": damage,
        "damaged_indexes": indexes.collect::<Vec<_>>(),
    })
}
