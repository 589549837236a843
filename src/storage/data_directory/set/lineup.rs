//! Works out a node's drives from what its data directories say. Nothing here touches a disk.

use std::collections::BTreeMap;

use super::Losses;
use crate::storage::StorageError;
use crate::storage::data_directory::roster::{KnownDrive, Roster};
use crate::storage::data_directory::{DataDirectoryError, DirectoryFault};

/// A new home's rosters outrank any that the old one may yet turn up with.
const SERIALS_PER_HOME: u64 = 1 << 32;

/// A directory that has opened.
pub(super) struct Sighting {
    pub id: u64,
    pub path: String,
    /// It may hold data, so it cannot simply be added.
    pub is_used: bool,
    pub roster: Result<Option<Roster>, StorageError>,
}

impl Sighting {
    fn readable_roster(&self) -> Option<&Roster> {
        self.roster.as_ref().ok()?.as_ref()
    }

    fn refuse<T>(&self, fault: DirectoryFault) -> Result<T, DataDirectoryError> {
        let path = self.path.clone().into();
        Err(DataDirectoryError { path, fault })
    }

    fn as_new(&self) -> KnownDrive {
        KnownDrive {
            id: self.id,
            path: self.path.clone(),
            partitions: Vec::new(),
        }
    }
}

/// The roster for this run, and which of its drives are those that are `broken` at these paths.
pub(super) fn line_up(
    sightings: &[Sighting],
    broken: Vec<(String, DataDirectoryError)>,
    losses: Losses<'_>,
) -> Result<(Roster, BTreeMap<u64, DirectoryFault>), DataDirectoryError> {
    let rosters = sightings.iter().filter_map(Sighting::readable_roster);
    let mut roster = match rosters.max_by_key(|roster| roster.serial) {
        Some(newest) => newest.clone(),
        None => match (first_roster(sightings)?, broken.is_empty()) {
            (Some(roster), true) => roster,
            _ => return Err(broken.into_iter().next().expect("a path is given").1),
        },
    };
    check_belonging(sightings, &roster, losses)?;

    let is_present = |id| sightings.iter().any(|it| it.id == id);
    let mut faults = BTreeMap::new();
    for (path, error) in broken {
        let was_there = |known: &&KnownDrive| known.path == path && !is_present(known.id);
        match roster.drives.iter().rfind(was_there) {
            Some(known) if known.id != roster.home().id => faults.insert(known.id, error.fault),
            _ => return Err(error),
        };
    }

    let is_new = |sighting: &&Sighting| roster.drive(sighting.id).is_none();
    let mut newcomers: Vec<_> = sightings.iter().filter(is_new).collect();
    if !is_present(roster.home().id) {
        let heir = choose_new_home(roster.home(), &newcomers, losses)?;
        roster.drives[0] = newcomers.remove(heir).as_new();
        roster.serial += SERIALS_PER_HOME;
    }
    (roster.drives).extend(newcomers.into_iter().map(Sighting::as_new));
    roster.drives.retain_mut(|known| {
        let sighting = sightings.iter().find(|it| it.id == known.id);
        if let Some(sighting) = sighting {
            known.path.clone_from(&sighting.path);
        }
        sighting.is_some() || faults.contains_key(&known.id) || !known.partitions.is_empty()
    });
    Ok((roster, faults))
}

/// For a node that has had one drive or none: its home is the directory that has been used.
fn first_roster(sightings: &[Sighting]) -> Result<Option<Roster>, DataDirectoryError> {
    for sighting in sightings {
        if let Err(error) = &sighting.roster {
            return sighting.refuse(DirectoryFault::DamagedRoster(error.clone()));
        }
    }
    let home = sightings.iter().find(|it| it.is_used).or(sightings.first());
    Ok(home.map(|home| Roster {
        lineage: home.id,
        serial: 0,
        drives: vec![home.as_new()],
    }))
}

fn check_belonging(
    sightings: &[Sighting],
    roster: &Roster,
    losses: Losses<'_>,
) -> Result<(), DataDirectoryError> {
    for (place, sighting) in sightings.iter().enumerate() {
        if let Some(other) = sightings[..place].iter().find(|it| it.id == sighting.id) {
            let other = other.path.clone().into();
            return sighting.refuse(DirectoryFault::Copy { other });
        }
        if losses.drives.contains(&sighting.id) {
            return sighting.refuse(DirectoryFault::GivenUp { id: sighting.id });
        }
        let belongs = match sighting.readable_roster() {
            Some(own) => own.lineage == roster.lineage,
            None => !sighting.is_used || roster.drive(sighting.id).is_some(),
        };
        if !belongs {
            let home = roster.home().path.clone().into();
            return sighting.refuse(DirectoryFault::Stranger { home });
        }
        // The home's copy is saved first, and only that is sure to be the latest.
        let is_home = sighting.id == roster.home().id;
        let damage = match &sighting.roster {
            Err(newer @ StorageError::NewerFormat { .. }) => newer.clone(),
            Err(error) if is_home => error.clone(),
            Ok(None) if is_home && roster.serial > 0 => {
                let path = format!("{}/drives", sighting.path);
                StorageError::corrupt(path, "it is missing")
            }
            _ => continue,
        };
        return sighting.refuse(DirectoryFault::DamagedRoster(damage));
    }
    Ok(())
}

/// Only a new directory will do: its id has never voted.
fn choose_new_home(
    old: &KnownDrive,
    newcomers: &[&Sighting],
    losses: Losses<'_>,
) -> Result<usize, DataDirectoryError> {
    let unused = || (0..).zip(newcomers).filter(|(_, it)| !it.is_used);
    let in_its_place = unused().find(|(_, it)| it.path == old.path);
    let fault = match in_its_place.or(unused().next()) {
        _ if !losses.drives.contains(&old.id) => DirectoryFault::HomeMissing { id: old.id },
        _ if !losses.has_peers => DirectoryFault::HomeLostAlone,
        None => DirectoryFault::NoNewHome,
        Some((place, _)) => return Ok(place),
    };
    let path = old.path.clone().into();
    Err(DataDirectoryError { path, fault })
}
