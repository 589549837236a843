//! `ringwake doctor`: checks whether a host suits a node, and says what to change and why.
//!
//! It changes nothing. Kernel settings are held against the profile that `tune` would apply.

mod drive;
mod finding;
mod measure;
mod system;

use serde_json::json;

use self::finding::{Finding, Status};
use super::failure::Failure;
use super::output::{counted, printable, say, say_json};
use super::size::Size;
use super::table::Column::Left;
use super::table::Table;
use super::tune::{HostError, HostFlags, Survey};
use crate::host::{Knob, Step};
use crate::metadata::{BrokerSettings, Image, NodeSettings};

const OR_TUNE: &str = ", or run `ringwake tune --apply` for the same node and profile";

const EXAMPLES: &str = "\
Examples:
  Check this host for a node with its data in ./data
    ringwake doctor

  Check it for the node that a file describes
    ringwake doctor --config /etc/ringwake/ringwake.toml

  Check two drives
    ringwake doctor --data-dir /mnt/a/ringwake --data-dir /mnt/b/ringwake

  From a script, beside a node that is serving
    ringwake doctor --no-measure --strict --json

Exit codes: 0 a node can run, 1 the checks could not be made, 2 a mistake in the arguments, 3 a \
check failed, or with --strict warned.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    #[command(flatten)]
    host: HostFlags,

    /// Do not measure the drives, which keeps each busy for up to 6 s
    #[arg(long)]
    no_measure: bool,

    /// The most to write to each drive while measuring it
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    #[arg(value_parser = parse_measure_size, conflicts_with = "no_measure")]
    measure_size: Size,

    /// Exit with 3 on a warning too
    #[arg(long)]
    strict: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_measure_size(text: &str) -> Result<Size, &'static str> {
    let size = Some(text.parse::<Size>()?).filter(|size| size.0 >= measure::CHUNK_BYTES);
    size.ok_or("the least is 1MiB")
}

pub(super) fn run(flags: Flags) -> Result<(), Failure> {
    let node = flags.host.node()?;
    let survey = flags.host.survey(&node)?;
    let settings = BrokerSettings::resolve(&NodeSettings::parse(node.set)?, &Image::default());
    let reserve = Size(settings.disk_reserve_bytes);
    Ok(examine(&flags, &survey, node.memory, reserve)?)
}

fn examine(
    flags: &Flags,
    survey: &Survey,
    memory: Option<Size>,
    reserve: Size,
) -> Result<(), HostError> {
    let mut findings = system::check(survey, memory);
    findings.extend(survey.steps.iter().map(judge));
    let most_bytes = (!flags.no_measure).then_some(flags.measure_size.0);
    let mut drives = Vec::new();
    for drive in &survey.drives {
        let (found, figures) = drive::check(&survey.machine.root, drive, reserve, most_bytes);
        findings.extend(found);
        let directory = drive.data_directory.to_string_lossy();
        drives.push(json!({ "data_dir": directory, "measured": figures }));
    }

    let count = |status| findings.iter().filter(|it| it.status == status).count();
    let (failures, warnings) = (count(Status::Fail), count(Status::Warn));
    if flags.json {
        say_json(&json!({ "checks": findings, "drives": drives }))?;
    } else {
        report(&findings)?;
        let [failures, warnings] = [counted(failures, "failure"), counted(warnings, "warning")];
        say(format_args!("\n{failures}, {warnings}"))?;
    }
    match failures + if flags.strict { warnings } else { 0 } {
        0 => Ok(()),
        count => Err(HostError::Unfit(count)),
    }
}

fn judge(step: &Step) -> Finding {
    let summary = |first: String, count: usize| match count {
        1 => first,
        _ => format!("{first} (and {} more)", count - 1),
    };
    let state = |knob: &Knob| format!("{} is {}", knob.subject, knob.now);
    match (step.changes().next(), &step.skipped) {
        (Some(knob), _) => {
            let found = summary(state(knob), step.changes().count());
            let set = format!("set {} to {}", knob.subject, knob.wanted);
            let fix = summary(set, step.changes().count()) + OR_TUNE;
            Finding::new(&step.name, found).warn(&step.why, &fix)
        }
        (None, Some(reason)) => Finding::skipped(&step.name, reason),
        (None, None) => Finding::new(&step.name, summary(state(&step.knobs[0]), step.knobs.len())),
    }
}

fn report(findings: &[Finding]) -> Result<(), HostError> {
    let mut table = Table::new([Left("STATUS"), Left("CHECK"), Left("FOUND")]);
    for finding in findings {
        table.push([&finding.status.label(), &finding.check, &finding.found]);
    }
    say(table)?;
    for status in [Status::Fail, Status::Warn] {
        for finding in findings.iter().filter(|it| it.status == status) {
            let text = |text: &Option<String>| printable(text.as_deref().unwrap_or_default());
            let (check, why, fix) = (
                printable(&finding.check),
                text(&finding.why),
                text(&finding.fix),
            );
            let label = status.label();
            say(format_args!(
                "\n{label} {check}\n  why: {why}\n  fix: {fix}"
            ))?;
        }
    }
    Ok(())
}
