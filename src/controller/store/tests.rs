use futures_lite::future::block_on;

use super::*;
use crate::controller::decide::tests::{activate, create, delete, register};
use crate::controller::group::{Asker, Charter, Group, GroupEvent};
use crate::controller::{Change, Reason, Request};
use crate::metadata::Image;
use crate::protocol::NodeId;
use crate::storage::disk::{BLOCK_BYTES, SimulatedDisk};

const LOG: &str = "/controller/log";

struct Controller {
    store: Store<SimulatedDisk>,
    group: Group,
}

impl Controller {
    fn open(disk: &SimulatedDisk, has_joined: bool) -> Result<Self, StorageError> {
        let (store, stored) = block_on(Store::open(
            disk.clone(),
            Path::new("/controller"),
            has_joined,
        ))?;
        let group = match stored.is_empty() {
            true => Group::found(1, vec![1], 7),
            false => Group::resume(1, stored, 7),
        };
        let group = group.map_err(|error| StorageError::corrupt(LOG, error.to_string()))?;
        let mut controller = Self { store, group };
        controller.persist()?;
        Ok(controller)
    }

    fn persist(&mut self) -> Result<(), StorageError> {
        while let Some(write) = self.group.poll_write().unwrap() {
            let written = block_on(self.store.write(&write));
            written.inspect_err(|_| self.group.handle_write_failed())?;
            self.group.handle_written().unwrap();
            if self.store.wants_compaction() {
                self.group.compact();
            }
        }
        block_on(self.store.replenish())
    }

    fn with_a_topic(disk: &SimulatedDisk) -> Self {
        let mut controller = Self::open(disk, false).unwrap();
        assert_eq!(controller.ask(register(1, None)).unwrap(), None);
        assert_eq!(controller.ask(activate(1, 1)).unwrap(), None);
        assert_eq!(controller.ask(create("first", 2, 1)).unwrap(), None);
        controller
    }

    /// Why the change was refused, if it was.
    fn ask(&mut self, change: Change) -> Result<Option<Reason>, StorageError> {
        let request = Request::from(change);
        let asker = Asker {
            node: NodeId(1),
            start_id: 1,
            sequence: 1,
        };
        block_on(self.store.measure())?;
        let room = self.store.room().bytes_for(&request);
        self.group.handle_request(Some(asker), &request, room);
        self.persist()?;
        let mut events = std::iter::from_fn(|| self.group.poll_event());
        let verdict = events.find_map(|event| match event {
            GroupEvent::Decided(_, mut answer) => answer.verdicts.pop(),
            _ => None,
        });
        Ok(verdict.unwrap().err().map(|refusal| refusal.reason))
    }

    fn image(&self) -> Image {
        self.group.image().advanced(0, []).unwrap()
    }
}

/// Runs until the disk fails, and notes the image after each acknowledged change.
fn run_history(disk: &SimulatedDisk, images: &mut Vec<Image>) -> Result<(), StorageError> {
    images.push(Image::default());
    let mut controller = Controller::open(disk, false)?;
    let changes = [
        register(1, None),
        activate(1, 1),
        create("a", 3, 1),
        Change::AllocateProducerIds,
        create("large", 200, 1),
        delete("a"),
        create("a", 1, 1),
    ];
    for (position, change) in changes.into_iter().enumerate() {
        if position % 3 == 2 {
            controller.store.compact_at_bytes = 0;
        }
        assert_eq!(controller.ask(change)?, None);
        images.push(controller.image());
    }
    Ok(())
}

/// Whether recovery gives the last acknowledged image, or the one that was on its way.
fn keeps_its_promises(disk: &SimulatedDisk, acknowledged: &[Image], all: &[Image]) -> bool {
    let Ok(recovered) = Controller::open(disk, acknowledged.len() > 1) else {
        return false;
    };
    let mut allowed = all.iter().skip(acknowledged.len() - 1).take(2);
    allowed.any(|image| *image == recovered.image())
}

/// How many power cuts, of one at each step for several seeds, break a promise.
fn broken_promises(prepare: impl Fn(&SimulatedDisk)) -> usize {
    let (whole, mut all) = (SimulatedDisk::new(0), Vec::new());
    run_history(&whole, &mut all).unwrap();
    let cuts = (0..=whole.steps()).flat_map(|step| (0..6).map(move |seed| (step, seed)));
    let broken = cuts.filter(|&(step, seed)| {
        let (disk, mut acknowledged) = (SimulatedDisk::new(step * 6 + seed), Vec::new());
        prepare(&disk);
        disk.cut_power_at(step);
        let finished = run_history(&disk, &mut acknowledged);
        assert!(finished.is_ok() || disk.power_is_cut());
        // Half the time the power fails again, during recovery.
        let mut disk = disk.reboot();
        if seed % 2 == 1 {
            disk.cut_power_at((step + seed) % 12);
            let _ = Controller::open(&disk, acknowledged.len() > 1);
            disk = disk.reboot();
        }
        !keeps_its_promises(&disk, &acknowledged, &all)
    });
    broken.count()
}

#[test]
fn power_loss_at_any_step_keeps_every_acknowledged_change() {
    assert_eq!(broken_promises(|_| {}), 0);
}

#[test]
fn without_syncs_of_the_log_or_its_directory_changes_are_lost() {
    for unsynced in ["/controller", "/"] {
        let ignore = |disk: &SimulatedDisk| disk.ignore_syncs(move |it| it == Path::new(unsynced));
        assert!(broken_promises(ignore) > 0, "{unsynced}");
    }
    assert!(broken_promises(|disk| disk.ignore_syncs(|it| it == Path::new(LOG))) > 0);
}

#[test]
fn a_failed_sync_is_an_error_and_loses_nothing_acknowledged() {
    let (whole, mut all) = (SimulatedDisk::new(0), Vec::new());
    run_history(&whole, &mut all).unwrap();
    for nth in 1..whole.flush_count() {
        let (disk, mut acknowledged) = (SimulatedDisk::new(nth), Vec::new());
        disk.fail_sync_at(nth);
        assert!(run_history(&disk, &mut acknowledged).is_err());
        assert!(keeps_its_promises(&disk.reboot(), &acknowledged, &all));
    }
}

#[test]
fn wherever_the_power_fails_a_log_that_gives_way_to_a_rebuilt_one_is_kept_until_it_is_forgotten() {
    let open = |disk: &SimulatedDisk| {
        block_on(Store::open(disk.clone(), Path::new("/controller"), true)).unwrap()
    };
    let charter = Charter {
        founders: vec![2],
        recoveries: 1,
    };
    let mut rebuilt = Group::found(1, charter, 7).unwrap();
    let write = rebuilt.poll_write().unwrap().unwrap();
    for step in 0.. {
        let disk = SimulatedDisk::new(step);
        let mut controller = Controller::with_a_topic(&disk);
        let void = controller.group.image().clone();
        disk.cut_power_at(disk.steps() + step);
        let is_written = block_on(controller.store.write(&write)).is_ok();

        let disk = disk.reboot();
        let (mut store, stored) = open(&disk);
        if stored[0].recoveries() == Some(0) {
            assert!(!is_written);
            block_on(store.write(&write)).unwrap();
        }
        assert_eq!(block_on(store.void_image()).unwrap(), Some(void));
        block_on(store.forget_void_log()).unwrap();
        assert_eq!(block_on(open(&disk.reboot()).0.void_image()).unwrap(), None);
        if is_written {
            assert!(step > 0);
            break;
        }
    }
}

#[test]
fn a_missing_log_is_an_error_and_not_an_empty_cluster() {
    let disk = SimulatedDisk::new(1);
    drop(Controller::with_a_topic(&disk));
    disk.delete(LOG);
    let error = Controller::open(&disk, true).err().unwrap();
    assert!(matches!(error, StorageError::Corrupt { .. }), "{error}");
    assert!(!disk.exists(LOG));
}

#[test]
fn damage_to_any_block_is_reported_or_costs_no_change() {
    let disk = SimulatedDisk::new(1);
    let image = Controller::with_a_topic(&disk).image();
    let blocks = disk.contents(LOG).len() / BLOCK_BYTES;
    for block in 0..blocks {
        let damaged = disk.reboot();
        damaged.overwrite(LOG, (block * BLOCK_BYTES + 40) as u64, b"damage");
        match Controller::open(&damaged, true) {
            Ok(recovered) => assert!(block == blocks - 1 && recovered.image() == image),
            Err(error) => assert!(matches!(error, StorageError::Corrupt { .. }), "{error}"),
        }
    }
}

#[test]
fn a_full_disk_refuses_a_new_topic_but_allows_a_restart_and_a_deletion() {
    let disk = SimulatedDisk::new(1);
    let mut controller = Controller::with_a_topic(&disk);
    disk.set_capacity(disk.used_bytes());
    let refusal = controller.ask(create("second", 1, 1)).unwrap();
    assert_eq!(refusal, Some(Reason::DiskFull));

    let disk = disk.restart();
    let mut controller = Controller::open(&disk, true).unwrap();
    assert_eq!(controller.ask(register(1, None)).unwrap(), None);
    assert_eq!(controller.ask(delete("first")).unwrap(), None);

    disk.set_capacity(1 << 30);
    assert_eq!(controller.ask(create("second", 1, 1)).unwrap(), None);
    assert!(disk.exists("/controller/reserve"));
}

#[test]
fn a_change_that_finds_the_disk_full_after_all_is_stored_once_there_is_space() {
    let disk = SimulatedDisk::new(1);
    let mut controller = Controller::with_a_topic(&disk);
    let request = create("second", 1, 1).into();
    controller.group.handle_request(None, &request, u64::MAX);
    disk.set_capacity(0);
    for _ in 0..2 {
        assert!(controller.persist().unwrap_err().is_disk_full());
        assert!(controller.store.is_behind() && controller.group.poll_event().is_none());
    }

    disk.set_capacity(1 << 30);
    controller.persist().unwrap();
    let recovered = Controller::open(&disk.reboot(), true).unwrap();
    assert!(controller.image().topic("second").is_some());
    assert_eq!(recovered.image(), controller.image());
}

#[test]
fn the_log_stays_small_however_many_changes_it_takes() {
    let disk = SimulatedDisk::new(1);
    let mut controller = Controller::with_a_topic(&disk);
    for _ in 0..700 {
        controller.ask(Change::AllocateProducerIds).unwrap();
        assert!(controller.store.file.size_bytes() < MIN_COMPACTION_BYTES);
    }
    let recovered = Controller::open(&disk.reboot(), true).unwrap();
    assert_eq!(recovered.image().next_producer_id().0, 700_000);
    assert!(recovered.store.file.size_bytes() <= 2 * BLOCK_BYTES as u64);
}
