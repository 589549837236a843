//! What both disks promise, and what only the real one has to get right.

use std::io::ErrorKind;
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::zip;
use futures_util::future::join_all;

use super::*;
use crate::runtime::{block_on, launch, sleep, timeout_at, unblock};

const BLOCK: u64 = BLOCK_BYTES as u64;

/// A directory on a real drive: the system's temporary one may be a tmpfs.
pub(in crate::storage) fn directory_on_disk() -> tempfile::TempDir {
    tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap()
}

pub(super) fn filled<D: Disk>(disk: &D, blocks: usize, byte: u8) -> D::Buffer {
    let mut buffer = disk.buffer(blocks * BLOCK_BYTES);
    buffer.as_mut().fill(byte);
    buffer
}

async fn files_behave<D: Disk>(disk: D, root: &Path) {
    let path = root.join("file");
    let missing = disk.open(&path, OpenMode::Existing).await.err();
    assert_eq!(missing.unwrap().kind(), ErrorKind::NotFound);

    let file = disk.open(&path, OpenMode::Create).await.unwrap();
    disk.write(&file, BLOCK, filled(&disk, 64, 7))
        .await
        .unwrap();
    disk.write(&file, 0, filled(&disk, 0, 0)).await.unwrap();
    disk.sync(&file).await.unwrap();
    drop(file);

    let file = disk.open(&path, OpenMode::WriteThrough).await.unwrap();
    assert_eq!(disk.size(&file).await.unwrap(), 65 * BLOCK);
    disk.write(&file, 2 * BLOCK, filled(&disk, 1, 8))
        .await
        .unwrap();
    disk.truncate(&file, 2 * BLOCK + 3).await.unwrap();
    let expected = [&[0; BLOCK_BYTES][..], &[7; BLOCK_BYTES], &[8; 3]].concat();
    assert_eq!(
        disk.read(&file, 0, 8 * BLOCK_BYTES).await.unwrap(),
        expected
    );
    assert!(
        disk.read(&file, 3 * BLOCK, BLOCK_BYTES)
            .await
            .unwrap()
            .is_empty()
    );
    assert!(disk.read(&file, 0, 0).await.unwrap().is_empty());

    disk.allocate(&file, 2 * BLOCK, 2 * BLOCK).await.unwrap();
    disk.allocate(&file, 0, BLOCK).await.unwrap();
    let grown = disk.read(&file, 0, 8 * BLOCK_BYTES).await.unwrap();
    assert_eq!(grown, [expected, vec![0; 2 * BLOCK_BYTES - 3]].concat());
}

async fn directories_behave<D: Disk>(disk: D, root: &Path) {
    let (outer, inner) = (root.join("outer"), root.join("outer/inner"));
    let orphan = disk.create_directory(&inner).await;
    assert_eq!(orphan.unwrap_err().kind(), ErrorKind::NotFound);
    for directory in [&outer, &inner, &inner] {
        disk.create_directory(directory).await.unwrap();
    }
    for name in ["z", "b", "a", "inner/deep"] {
        disk.open(&outer.join(name), OpenMode::Create)
            .await
            .unwrap();
    }
    let taken = disk.create_directory(&outer.join("a")).await;
    assert_eq!(taken.unwrap_err().kind(), ErrorKind::AlreadyExists);
    disk.rename(&outer.join("b"), &outer.join("z"))
        .await
        .unwrap();
    assert_eq!(disk.list(&outer).await.unwrap(), ["a", "inner", "z"]);

    disk.remove_file(&outer.join("a")).await.unwrap();
    let again = disk.remove_file(&outer.join("a")).await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::NotFound);
    disk.sync_directory(&outer).await.unwrap();
    disk.remove_directory(&outer).await.unwrap();
    assert!(disk.list(root).await.unwrap().is_empty());
    disk.sync_everything(root).await.unwrap();
    assert!(disk.free_bytes(root).await.unwrap() > 0);
}

#[test]
fn the_real_and_the_simulated_disk_treat_files_alike() {
    block_on(files_behave(
        DirectDisk::default(),
        directory_on_disk().path(),
    ));
    block_on(files_behave(SimulatedDisk::new(1), Path::new("/")));
}

#[test]
fn the_real_and_the_simulated_disk_treat_directories_alike() {
    block_on(directories_behave(
        DirectDisk::default(),
        directory_on_disk().path(),
    ));
    block_on(directories_behave(SimulatedDisk::new(1), Path::new("/")));
}

#[test]
fn files_are_direct_and_write_through_only_when_asked() {
    let root = directory_on_disk();
    block_on(async {
        for (mode, expected) in [
            (OpenMode::Create, libc::O_DIRECT),
            (OpenMode::WriteThrough, libc::O_DIRECT | libc::O_DSYNC),
        ] {
            let file = DirectDisk::default()
                .open(&root.path().join("file"), mode)
                .await
                .unwrap();
            let flags = rustix::fs::fcntl_getfl(&file).unwrap().bits() as i32;
            assert_eq!(flags & (libc::O_DIRECT | libc::O_DSYNC), expected);
        }
    });
}

/// glommio's read result must be dropped on its own shard.
#[test]
fn what_was_read_may_be_used_and_dropped_on_any_thread_at_any_time() {
    let root = directory_on_disk();
    let [at_home, abroad] = block_on(async {
        let disk = DirectDisk::default();
        let file = disk
            .open(&root.path().join("file"), OpenMode::Create)
            .await
            .unwrap();
        disk.write(&file, 0, filled(&disk, 1, 9)).await.unwrap();
        let read = async || disk.read(&file, 0, BLOCK_BYTES).await.unwrap();

        let first = read().await;
        let memory = first.as_ptr();
        unblock(move || assert_eq!(first, [9; BLOCK_BYTES][..])).await;
        sleep(Duration::from_millis(5)).await;
        // The shard's few registered blocks come round again only if that one was freed.
        let later = join_all((0..32).map(|_| read())).await;
        assert!(later.iter().any(|bytes| bytes.as_ptr() == memory));
        [read().await, read().await]
    });
    assert_eq!(at_home, [9; BLOCK_BYTES][..]);
    let late = thread::spawn(move || assert_eq!(abroad, [9; BLOCK_BYTES][..]));
    late.join().unwrap();
}

/// glommio panics if a path is unlinked while it is being opened.
#[test]
fn an_open_that_races_a_removal_succeeds_or_finds_nothing() {
    let root = directory_on_disk();
    let (directory, path) = (root.path().join("topic"), root.path().join("topic/segment"));
    block_on(async {
        let disk = DirectDisk::default();
        for round in 0..200 {
            disk.create_directory(&directory).await.unwrap();
            disk.open(&path, OpenMode::Create).await.unwrap();
            let opens = join_all((0..8).map(|_| disk.open(&path, OpenMode::Existing)));
            let removal = async {
                match round % 2 {
                    0 => disk.remove_file(&path).await,
                    _ => disk.remove_directory(&directory).await,
                }
            };
            let (opened, removed) = zip(opens, removal).await;
            removed.unwrap();
            for error in opened.into_iter().filter_map(Result::err) {
                assert_eq!(error.kind(), ErrorKind::NotFound);
            }
        }
    });
}

#[test]
fn more_operations_than_the_ring_holds_all_complete() {
    let root = directory_on_disk();
    block_on(async {
        let disk = DirectDisk::default();
        let file = disk
            .open(&root.path().join("file"), OpenMode::Create)
            .await
            .unwrap();
        let writes =
            (0..1000).map(|block| disk.write(&file, block * BLOCK, filled(&disk, 1, block as u8)));
        assert!(join_all(writes).await.iter().all(Result::is_ok));
        let contents = disk.read(&file, 0, 1000 * BLOCK_BYTES).await.unwrap();
        let firsts = contents.iter().step_by(BLOCK_BYTES).copied();
        assert!(firsts.eq((0..1000).map(|block| block as u8)));
    });
}

/// Opening a named pipe waits for its other end, as a call does for a drive that is stuck.
#[test]
fn a_stuck_drive_leaves_helper_threads_for_another() {
    let (outcome, outcomes) = std::sync::mpsc::channel();
    let main = move |_| {
        let outcome = outcome.clone();
        async move {
            let root = directory_on_disk();
            let (pipe, directory) = (root.path().join("pipe"), root.path().join("topic"));
            rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
            let (stuck, healthy) = (DirectDisk::default(), DirectDisk::default());
            let calls = join_all((0..8).map(|_| stuck.sync_everything(&pipe)));
            let other = async {
                let deadline = Instant::now() + Duration::from_secs(60);
                let made = timeout_at(deadline, healthy.create_directory(&directory)).await;
                outcome.send(made).unwrap();
                let both_ends = std::fs::File::options().read(true).write(true).open(&pipe);
                both_ends.unwrap()
            };
            zip(calls, other).await;
        }
    };
    launch(1, 2, main).unwrap().join();
    assert!(matches!(outcomes.recv(), Ok(Some(Ok(())))));
}

/// A limit on file size cuts a write short the way a full disk does.
#[test]
fn a_short_write_is_an_error_with_its_cause() {
    use rustix::process::{Resource, Rlimit, setrlimit};

    const IS_CHILD: &str = "RINGWAKE_TEST_SHORT_WRITE_CHILD";
    if std::env::var_os(IS_CHILD).is_none() {
        let child = std::process::Command::new(std::env::current_exe().unwrap())
            .arg("a_short_write_is_an_error_with_its_cause")
            .env(IS_CHILD, "1")
            .output();
        return assert!(child.as_ref().unwrap().status.success(), "{child:?}");
    }
    let _caught = signal_hook::iterator::Signals::new([libc::SIGXFSZ]).unwrap();
    let limit = Rlimit {
        current: Some(2 * BLOCK),
        maximum: Some(2 * BLOCK),
    };
    setrlimit(Resource::Fsize, limit).unwrap();
    let root = directory_on_disk();
    block_on(async {
        let disk = DirectDisk::default();
        let file = disk
            .open(&root.path().join("file"), OpenMode::Create)
            .await
            .unwrap();
        let error = disk.write(&file, 0, filled(&disk, 4, 1)).await.unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EFBIG));
        assert_eq!(disk.size(&file).await.unwrap(), 2 * BLOCK);
    });
}
