//! `ringwake tune`: shows how the host differs from a profile, changes it, and changes it back.
//!
//! No setting changes before its old value is on disk, and no old value is forgotten before it is
//! back in place. So either command can be interrupted and run again.

mod change;
mod error;
mod originals;
mod survey;

use serde_json::json;

use self::change::Change;
pub(super) use self::error::HostError;
use self::originals::{Original, Originals};
pub(super) use self::survey::{Drive, HostFlags, Survey};
use super::failure::Failure;
use super::output::{counted, printable, remark, say, say_json};
use super::start;
use crate::host::{Knob, Root, Step};

const MATCHES: &str = "the host matches the profile";

const EXAMPLES: &str = "\
Examples:
  Show what would change, and why
    ringwake tune --data-dir /var/lib/ringwake

  Change it, until the host restarts
    sudo ringwake tune --data-dir /var/lib/ringwake --profile latency --apply

  Put everything back
    sudo ringwake tune --undo

Exit codes: 0 done, 1 something could not be changed or restored, 2 a mistake in the arguments.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// Save the old values, then make the changes
    #[arg(long)]
    apply: bool,

    /// Restore all saved values
    #[arg(long, conflicts_with_all = ["apply", "profile"])]
    #[arg(conflicts_with_all = ["config", "data_dir", "cpus", "shards"])]
    undo: bool,

    #[command(flatten)]
    host: HostFlags,

    /// Print JSON, with every file
    #[arg(long)]
    json: bool,
}

pub(super) fn run(flags: Flags) -> Result<(), Failure> {
    let host = &flags.host;
    Ok(match (flags.apply, flags.undo) {
        (true, _) => apply(&flags, &host.node()?),
        (_, true) => undo(&host.root()?, flags.json),
        _ => show_plan(&host.survey(&host.node()?)?.steps, flags.json),
    }?)
}

fn show_plan(steps: &[Step], as_json: bool) -> Result<(), HostError> {
    let changes = Change::all_of(steps);
    if as_json {
        return report_json("plan", &changes, steps);
    }
    report(&changes)?;
    for step in steps.iter().filter(|step| step.changes().next().is_some()) {
        say(printable(&format!("{}: {}", step.name, step.why)))?;
    }
    say_skipped(steps)?;
    Ok(say(match changes.len() {
        0 => MATCHES.to_owned(),
        count => format!(
            "\nnothing was changed; add --apply, as root, to make {}",
            counted(count, "change")
        ),
    })?)
}

fn apply(flags: &Flags, node: &start::Flags) -> Result<(), HostError> {
    // Locked first, so that the survey sees nothing of another run's changes half made.
    let mut originals = Originals::open(&flags.host.root()?)?;
    let Survey { machine, steps, .. } = flags.host.survey(node)?;
    let mut changes = Change::all_of(&steps);
    for change in &changes {
        originals.remember(change, &machine.root);
    }
    originals.save()?;
    changes.iter_mut().for_each(|it| it.make(&machine.root));

    let failed = changes.iter().filter(|it| it.error.is_some()).count();
    if flags.json {
        report_json("apply", &changes, &steps)?;
    } else {
        report(&changes)?;
        say_skipped(&steps)?;
        match (changes.len(), failed) {
            (0, _) => say(MATCHES)?,
            (count, 0) => say(format_args!(
                "made {}, in force until the host restarts or `ringwake tune --undo`",
                counted(count, "change")
            ))?,
            _ => {}
        }
    }
    match failed {
        0 => Ok(()),
        _ => Err(HostError::PartlyApplied(failed)),
    }
}

fn undo(root: &Root, as_json: bool) -> Result<(), HostError> {
    let mut originals = Originals::open(root)?;
    // A disk or a card that has gone took its settings with it.
    let is_gone = |it: &Original| matches!(root.locate(&it.file).try_exists(), Ok(false));
    let present = originals.values.iter().rev().filter(|it| !is_gone(it));
    let changes = present.map(|original| Change {
        setting: original.setting.clone(),
        subject: original.subject.clone(),
        file: original.file.clone(),
        from: Knob::read(root, &original.file).unwrap_or_default(),
        to: original.value.clone(),
        error: None,
    });
    let mut changes: Vec<_> = changes.filter(|it| it.from != it.to).collect();
    changes.iter_mut().for_each(|it| it.make(root));
    changes.reverse();
    let has_failed =
        |saved: &Original| (changes.iter()).any(|it| it.file == saved.file && it.error.is_some());
    originals.values.retain(has_failed);
    originals.save()?;

    let failed = originals.values.len();
    if as_json {
        report_json("undo", &changes, &[])?;
    } else {
        report(&changes)?;
        match (changes.len(), failed) {
            (0, _) => say("nothing to restore: no change made since the host started is in force")?,
            (count, 0) => say(format_args!("restored {}", counted(count, "setting")))?,
            _ => {}
        }
    }
    match failed {
        0 => Ok(()),
        _ => Err(HostError::PartlyUndone(failed)),
    }
}

fn report(changes: &[Change]) -> Result<(), HostError> {
    let table = change::table(changes.iter().filter(|it| it.error.is_none()));
    if !table.is_empty() {
        say(format_args!("{table}\n"))?;
    }
    for Change {
        file, to, error, ..
    } in changes
    {
        if let Some(error) = error {
            let file = file.display();
            remark(printable(&format!("cannot set {file} to {to}: {error}")));
        }
    }
    Ok(())
}

fn say_skipped(steps: &[Step]) -> Result<(), HostError> {
    for Step { name, skipped, .. } in steps {
        if let Some(reason) = skipped {
            say(printable(&format!("{name} is skipped: {reason}")))?;
        }
    }
    Ok(())
}

fn report_json(action: &str, changes: &[Change], steps: &[Step]) -> Result<(), HostError> {
    let skipped = steps.iter().filter_map(|step| {
        let reason = step.skipped.as_ref()?;
        Some(json!({ "setting": step.name, "reason": reason }))
    });
    let skipped: Vec<_> = skipped.collect();
    let report = json!({ "action": action, "changes": changes, "skipped": skipped });
    Ok(say_json(&report)?)
}
