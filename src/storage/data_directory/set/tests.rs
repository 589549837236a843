use std::fs;

use tempfile::TempDir;

use super::*;
use crate::protocol::{PartitionId, TopicId};
use crate::runtime::block_on;
use crate::storage::disk::DirectDisk;
use crate::storage::disk::tests::directory_on_disk;

const PARTITION: PartitionId = PartitionId {
    topic: TopicId([1; 16]),
    index: 0,
};

/// Directories with one-letter names.
struct Host(TempDir);

impl Host {
    /// Has served from `a` and `b`, with a partition on `b`.
    fn with_two_drives() -> (Self, [u64; 2]) {
        let host = Self(directory_on_disk());
        let mut set = host.open("ab").unwrap();
        set.roster.as_mut().unwrap().drives[1].partitions = vec![PARTITION];
        let ids = [set.drives[0].id, set.drives[1].id];
        serve(set);
        (host, ids)
    }

    fn path(&self, name: char) -> PathBuf {
        self.0.path().join(name.to_string())
    }

    fn open(&self, names: &str) -> Result<DriveSet, DirectoryFault> {
        self.open_with(names, Losses::default())
    }

    fn open_with(&self, names: &str, losses: Losses<'_>) -> Result<DriveSet, DirectoryFault> {
        let paths: Vec<_> = names.chars().map(|name| self.path(name)).collect();
        DriveSet::open(&paths, NodeId(1), losses).map_err(|error| error.fault)
    }
}

/// Leaves what a run would.
fn serve(mut set: DriveSet) {
    set.roster.iter_mut().for_each(|roster| roster.serial += 1);
    for directory in set.drives.iter().flat_map(|drive| &drive.directory) {
        directory.record_cluster_id("ours").unwrap();
        if let Some(roster) = &set.roster {
            assert!(block_on(roster.save(&DirectDisk::default(), directory.root())).unwrap());
        }
    }
}

/// Each drive's name, in capitals if it is out of use.
fn shape(set: &DriveSet) -> String {
    let name = |drive: &FoundDrive| {
        let name = drive.root.file_name().unwrap().to_string_lossy();
        match drive.directory {
            Ok(_) => name.into_owned(),
            Err(_) => name.to_uppercase(),
        }
    };
    set.drives.iter().map(name).collect()
}

#[test]
fn the_first_drive_stays_the_home_in_any_order_and_at_any_path() {
    let host = Host(directory_on_disk());
    let alone = host.open("a").unwrap();
    assert!(alone.roster.is_none());
    serve(alone);
    let grown = host.open("ba").unwrap();
    assert_eq!(shape(&grown), "ab");
    serve(grown);
    fs::rename(host.path('a'), host.path('z')).unwrap();
    assert_eq!(shape(&host.open("cbz").unwrap()), "zbc");
}

#[test]
fn a_drive_with_partitions_is_remembered_however_it_goes_and_is_known_when_it_returns() {
    let (host, _) = Host::with_two_drives();
    assert_eq!(shape(&host.open("a").unwrap()), "aB");
    fs::rename(host.path('b'), host.path('z')).unwrap();
    fs::write(host.path('b'), "no directory").unwrap();
    assert_eq!(shape(&host.open("ab").unwrap()), "aB");
    fs::remove_file(host.path('b')).unwrap();
    let mut replaced = host.open("ab").unwrap();
    assert_eq!(shape(&replaced), "aBb");

    replaced.roster.as_mut().unwrap().drives[1].partitions = Vec::new();
    serve(replaced);
    let forgotten = host.open("ab").unwrap();
    assert_eq!(shape(&forgotten), "ab");
    serve(forgotten);
    // Its own copy of the roster, which lists the partition, is outdated.
    let returned = host.open("zab").unwrap();
    assert_eq!(shape(&returned), "abz");
    assert_eq!(returned.roster.unwrap().drives[2].partitions, []);
}

#[test]
fn a_missing_home_is_replaced_only_on_the_operators_word_by_a_new_directory_in_a_cluster() {
    use DirectoryFault::*;
    let (host, [home, _]) = Host::with_two_drives();
    fs::rename(host.path('a'), host.path('z')).unwrap();
    assert!(matches!(host.open("ab"), Err(HomeMissing { id }) if id == home));
    let mut losses = Losses {
        drives: &[home],
        has_peers: false,
    };
    assert!(matches!(host.open_with("ab", losses), Err(HomeLostAlone)));
    losses.has_peers = true;
    assert!(matches!(host.open_with("b", losses), Err(NoNewHome)));
    assert!(matches!(host.open_with("zb", losses), Err(GivenUp { .. })));

    let rehomed = host.open_with("cba", losses).unwrap();
    assert_eq!(shape(&rehomed), "abc");
    let kept = &rehomed.roster.as_ref().unwrap().drives[1];
    assert_eq!(kept.partitions, [PARTITION]);
    serve(rehomed);
    assert_eq!(shape(&host.open("zab").unwrap()), "abz");
}

#[test]
fn directories_that_do_not_belong_together_are_refused() {
    use DirectoryFault::*;
    let (host, _) = Host::with_two_drives();
    assert!(matches!(host.open("aba"), Err(Overlaps { .. })));
    serve(host.open("c").unwrap());
    assert!(matches!(host.open("abc"), Err(Stranger { .. })));
    serve(host.open("d").unwrap());
    assert!(matches!(host.open("cd"), Err(Stranger { .. })));

    fs::create_dir(host.path('e')).unwrap();
    let identity = |name| host.path(name).join("identity");
    fs::copy(identity('b'), identity('e')).unwrap();
    assert!(matches!(host.open("abe"), Err(Copy { .. })));
    // It never was a drive, so this is a mistake and no failure.
    fs::write(host.path('f'), "no directory").unwrap();
    assert!(matches!(host.open("abf"), Err(NotADirectory)));
}

#[test]
fn only_the_homes_roster_must_be_whole() {
    let (host, _) = Host::with_two_drives();
    let roster = |name| host.path(name).join("drives");
    let whole = fs::read(roster('b')).unwrap();
    fs::write(roster('b'), "damaged").unwrap();
    assert_eq!(shape(&host.open("ab").unwrap()), "ab");

    fs::write(roster('b'), whole).unwrap();
    let is_refused = |names| matches!(host.open(names), Err(DirectoryFault::DamagedRoster(_)));
    fs::write(roster('a'), "damaged").unwrap();
    assert!(is_refused("a") && is_refused("ab"));
    fs::remove_file(roster('a')).unwrap();
    assert!(is_refused("ab"));
    fs::copy(roster('b'), roster('a')).unwrap();
    assert_eq!(shape(&host.open("ab").unwrap()), "ab");
}
