//! `ringwake log repair`: says what it would drop, and with `--yes` drops it.

use std::collections::BTreeMap;

use clap::Args;
use jiff::Timestamp;

use super::LogError;
use super::catalog::Catalog;
use super::report::{check_all, say_damage};
use super::selection::{Purpose, Selection, Site, title};
use crate::cli::output::{counted, say};
use crate::storage::Printable;
use crate::storage::offline::{Findings, Inventory, PlainDisk, Trust, repair};

const EXAMPLES: &str = "\
A replica that has a healthy copy on another node needs no repair: start its node, and it fetches
what is damaged. This command is for records that no node has any more.

Examples:
  ringwake log repair ./data           # says what it would drop
  ringwake log repair ./data --yes
  ringwake log repair ./data --topic orders --partition 3 --yes

It exits with 0 if nothing is left to repair, and with 1 otherwise.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Flags {
    #[command(flatten)]
    selection: Selection,

    /// Make the changes
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(flags: Flags) -> Result<(), LogError> {
    let (sites, catalog) = flags.selection.open(Purpose::Change).await?;
    if let Some(site) = (sites.iter()).find(|it| !it.is_whole && !inventory(it).faults.is_empty()) {
        let root = site.path.clone();
        return Err(LogError::PartOfDamagedDirectory { root });
    }
    let mut outcome = Ok(());
    for mut site in sites {
        let findings = check_all(&site).await?;
        let path = site.path.clone();
        if let Some(fault) = catalog.fault_of(&path) {
            say(fault)?;
            outcome = Err(LogError::DamagedMetadata);
        }
        if inventory(&site).faults.is_empty() && findings.iter().all(Findings::is_sound) {
            say(format_args!("{}: no log needs repair", Printable(&path)))?;
            continue;
        }
        for (log, found) in site.logs().zip(&findings) {
            if log.topic.is_none() && !found.is_sound() {
                return Err(LogError::Unnamed(title(log)));
            }
        }
        say_plan(&site, &findings, &catalog)?;
        let mut lost = counted(
            findings.iter().map(Findings::lost_offsets).sum::<u64>(),
            "offset",
        );
        let mut damage = findings.iter().flat_map(|it| &it.damage);
        if inventory(&site).is_partial || damage.any(|it| it.is_open_ended) {
            lost += ", and perhaps later ones that no file tells of";
        }
        let path = Printable(&path);
        if !flags.yes {
            say(format_args!("{path}: a repair would drop {lost}"))?;
            outcome = outcome.and(Err(LogError::NotConfirmed));
            continue;
        }
        let findings: BTreeMap<_, _> = site.logs().map(|log| log.id).zip(findings).collect();
        let inventory = site.inventory.take().expect("it is a data directory");
        let now_ms = Timestamp::now().as_millisecond();
        let originals = repair(&PlainDisk::Writable, inventory, &findings, now_ms).await?;
        let originals = Printable(&originals);
        say(format_args!(
            "{path}: repaired; dropped {lost}; the originals are in {originals}"
        ))?;
    }
    outcome
}

fn inventory(site: &Site) -> &Inventory {
    site.inventory.as_ref().expect("loose files are refused")
}

fn say_plan(site: &Site, findings: &[Findings], catalog: &Catalog) -> Result<(), LogError> {
    let inventory = inventory(site);
    inventory.faults.iter().try_for_each(say)?;
    if inventory.is_partial {
        say("  what only damaged files held is lost: any log here may lack its latest records")?;
    }
    let rebuilt = site.logs().filter(|log| log.trust == Trust::FilesAlone);
    if let rebuilt @ 1.. = rebuilt.count() {
        say(format_args!(
            "  the state of {} is rebuilt from the segments, so deleted records may return",
            counted(rebuilt, "log")
        ))?;
    }
    let mut may_have_copies = false;
    for (log, found) in site.logs().zip(findings) {
        let replicas = catalog.replicas_of(log.id);
        let loses = inventory.is_partial || !found.damage.is_empty();
        may_have_copies |= loses && replicas.is_none_or(|count| count > 1);
        if !found.is_sound() {
            let replicas = replicas.map(|it| format!(" ({})", counted(it, "replica")));
            say(format_args!(
                "{}{}:",
                title(log),
                replicas.unwrap_or_default()
            ))?;
            say_damage(log, found)?;
        }
    }
    if may_have_copies {
        say(
            "warning: if another node has a healthy replica, start this node without a repair: it \
             then fetches what is damaged, and nothing is lost. After a repair, a replica that has \
             lost records waits to be refilled, and leads only after an unclean election",
        )?;
    }
    Ok(())
}
