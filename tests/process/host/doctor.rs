//! `ringwake doctor`. How full and how fast the real drive is decides no test.

use super::fake::{FakeHost, Outcome};
use crate::harness::{ringwake, scratch_directory};
use crate::start::host::block_io_uring;

#[test]
fn it_warns_of_what_tune_then_mends() {
    let host = FakeHost::new();
    let phrases = [
        "ok CPUs 16 CPUs on 8 cores in 1 NUMA node; 8 shards on 0-7",
        "ok memory 64GiB; --memory defaults to 16GiB",
        "ok file system /mnt/data/ringwake: xfs at /mnt/data on nvme1n1, sda",
        "WARN CPU governor cpu0 is powersave (and 15 more)",
        "WARN IRQ affinity eth0 IRQ 40 is 0-15",
        "WARN network buffers",
        "WARN IO scheduler why: On an SSD",
        "fix: set nvme1n1 to none",
    ];
    host.run("doctor --no-measure").expect(0, &phrases);
    host.run("doctor --no-measure --strict")
        .expect(3, &["did not pass"]);

    host.run("tune --apply").expect(0, &[]);
    let report = host.run("doctor --no-measure --json").expect(0, &[]).json();
    for check in report["checks"].as_array().unwrap() {
        assert!(
            check["status"] != "warn" || check["check"] == "free space",
            "{check}"
        );
    }
    assert!(report["drives"][0]["measured"].is_null());
}

#[test]
fn what_would_stop_a_node_fails_with_its_remedy() {
    let host = FakeHost::new();
    host.write("proc/sys/kernel/osrelease", "4.19.0-27-amd64");
    host.write("proc/sys/kernel/io_uring_disabled", "2");
    host.write("proc/meminfo", "MemTotal: 65536 kB");
    let limits = "Max open files 100 200 files\nMax locked memory 65536 65536 bytes";
    host.write("proc/self/limits", limits);
    host.write("proc/self/mountinfo", "30 1 0:9 / / rw - tmpfs tmpfs rw");
    let phrases = [
        "fix: use Linux 5.8 or later",
        "kernel.io_uring_disabled=0",
        "FAIL memory",
        "A node needs 256 to start",
        "`ulimit -Hl` to 4096",
        "It keeps files in memory",
        "6 checks did not pass",
    ];
    host.run("doctor").expect(3, &phrases);
}

#[test]
fn it_goes_by_the_memory_and_the_reserve_that_the_node_is_given() {
    let host = FakeHost::new();
    for (lines, code, phrase) in [
        ("memory = '1GiB'", 0, "ok memory 64GiB; --memory is 1GiB"),
        ("memory = '65GiB'", 0, "WARN memory"),
        ("memory = '100MiB'", 3, "fix: give it at least 128MiB"),
        (
            "[settings]\n'log.disk.reserve.bytes' = '1000TiB'",
            3,
            "FAIL free space",
        ),
    ] {
        host.write("node.toml", &format!("data-dir = '/mnt/data'\n{lines}"));
        host.run("doctor --config node.toml --no-measure")
            .expect(code, &[phrase]);
    }
}

#[test]
fn the_usual_limit_on_locked_memory_is_no_failure_for_many_shards() {
    let phrases = ["WARN locked memory up to 8MiB", "`ulimit -Hl` to 16384"];
    let host = FakeHost::new();
    host.run("doctor --no-measure --shards 32")
        .expect(0, &phrases);
}

#[test]
fn a_mount_that_can_lose_records_and_a_slow_clock_are_warned_of() {
    let host = FakeHost::new();
    let mounts = "30 1 259:0 / / rw - ext4 /dev/nvme0n1 rw,nobarrier";
    host.write("proc/self/mountinfo", mounts);
    host.write(
        "sys/devices/system/clocksource/clocksource0/current_clocksource",
        "hpet",
    );
    let phrases = ["can lose acknowledged records", "WARN clock source hpet"];
    host.run("doctor --no-measure").expect(0, &phrases);
}

#[test]
fn it_notices_a_seccomp_profile_that_blocks_io_uring() {
    let host = FakeHost::new();
    let mut command = host.command("doctor --no-measure");
    block_io_uring(&mut command, libc::EPERM);
    Outcome::of(&mut command).expect(3, &["FAIL io_uring", "seccomp"]);
}

#[test]
fn on_the_real_host_it_measures_the_drive_and_leaves_nothing_behind() {
    let directory = scratch_directory();
    let mut command = ringwake();
    command.args([
        "doctor",
        "--json",
        "--measure-size",
        "1MiB",
        "--shards",
        "1",
    ]);
    let report = Outcome::of(command.current_dir(&directory))
        .expect(0, &[])
        .json();
    let figures = report["drives"][0]["measured"].as_object().unwrap();
    assert_eq!(figures.len(), 4);
    assert!(
        figures.values().all(|it| it.as_f64() > Some(0.0)),
        "{report}"
    );
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}
