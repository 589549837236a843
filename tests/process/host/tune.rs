//! `ringwake tune`, on a made-up host.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::fake::{FakeHost, ORIGINALS, Outcome, SCHEDULER, SWAPPINESS};
use crate::harness::scratch_directory;

const CPU: &str = "sys/devices/system/cpu/cpu15";

#[test]
fn the_plan_says_what_would_change_and_why_and_changes_nothing() {
    let host = FakeHost::new();
    let before = host.snapshot();
    let phrases = [
        "CPU governor cpu0 and 15 more powersave performance",
        "IO scheduler nvme1n1 mq-deadline none",
        "swapping: A shard that touches",
        "TCP slow start is skipped",
        "add --apply, as root, to make 24 changes",
    ];
    host.run("tune").expect(0, &phrases);
    let plan = host.run("tune --json").expect(0, &[]).json();
    assert_eq!(
        plan["changes"][17]["file"],
        "/proc/irq/41/smp_affinity_list"
    );
    assert_eq!(plan["changes"][17]["to"], "9");
    assert_eq!(host.snapshot(), before);
}

#[test]
fn undo_restores_what_was_there_before_the_first_apply() {
    let host = FakeHost::new();
    let before = host.snapshot();
    host.run("tune --apply").expect(0, &["made 24 changes"]);
    for (path, value) in [
        (&*format!("{CPU}/cpufreq/scaling_governor"), "performance"),
        (&format!("{CPU}/cpuidle/state2/disable"), "0"),
        (SCHEDULER, "none"),
        ("sys/devices/pci/block/sda/queue/scheduler", "mq-deadline"),
        // It holds no data directory.
        ("sys/devices/pci/block/nvme0n1/queue/scheduler", "kyber"),
        ("proc/irq/40/smp_affinity_list", "8"),
        // What is larger already stays.
        ("proc/sys/net/ipv4/tcp_rmem", "4096 262144 16777216"),
        ("proc/sys/net/core/somaxconn", "65535"),
    ] {
        assert_eq!(host.read(path), value, "{path}");
    }
    host.run("tune --apply").expect(0, &["matches the profile"]);

    host.write(SWAPPINESS, "30");
    host.run("tune --apply --profile latency --cpus 8-15")
        .expect(0, &["made 19 changes"]);
    assert_eq!(host.read("proc/irq/40/smp_affinity_list"), "0");
    assert_eq!(host.read(&format!("{CPU}/cpuidle/state1/disable")), "0");
    assert_eq!(host.read(&format!("{CPU}/cpuidle/state2/disable")), "1");

    host.run("tune --undo").expect(0, &["restored 40 settings"]);
    assert_eq!(host.snapshot(), before);
    host.run("tune --undo").expect(0, &["nothing to restore"]);
}

#[test]
fn undo_restores_a_setting_that_the_kernel_cleared_when_its_twin_was_set() {
    let (bytes, ratio) = ("proc/sys/vm/dirty_bytes", "proc/sys/vm/dirty_ratio");
    let host = FakeHost::new();
    host.write(bytes, "0");
    host.write(ratio, "20");
    for (file, value, cleared) in [(bytes, "268435456", ratio), (ratio, "5", bytes)] {
        let set = format!("{{ file = '/{file}', to.exactly = '{value}' }}");
        let rule = format!("[[rule]]\nname = 'writeback'\nwhy = 'Stalls.'\nset = [{set}]");
        host.write("own.toml", &rule);
        let mut apply = host.command("tune --apply");
        apply.arg("--profile").arg(host.path("own.toml"));
        Outcome::of(&mut apply).expect(0, &["made 1 change"]);
        host.write(cleared, "0");
    }
    host.run("tune --undo").expect(0, &["restored 1 setting"]);
    assert_eq!([host.read(bytes), host.read(ratio)], ["0", "20"]);
}

#[test]
fn an_undo_that_fails_in_part_keeps_the_rest_for_the_next() {
    let host = FakeHost::new();
    host.run("tune --apply").expect(0, &[]);
    fs::remove_dir_all(host.path("proc/irq/41")).unwrap();
    fs::remove_file(host.path(SWAPPINESS)).unwrap();
    fs::create_dir(host.path(SWAPPINESS)).unwrap();
    let phrases = [
        "cannot set /proc/sys/vm/swappiness to 60",
        "1 setting could not be restored",
    ];
    host.run("tune --undo").expect(1, &phrases);
    assert_eq!(host.read(SCHEDULER), "mq-deadline");

    fs::remove_dir(host.path(SWAPPINESS)).unwrap();
    host.write(SWAPPINESS, "1");
    let undone = host.run("tune --undo --json").expect(0, &[]).json();
    assert_eq!(undone["changes"].as_array().unwrap().len(), 1);
    assert_eq!(host.read(SWAPPINESS), "60");
    assert!(!host.path(ORIGINALS).exists());
}

#[test]
fn a_link_out_of_the_root_is_not_written_and_stops_no_other_change() {
    let (host, elsewhere) = (FakeHost::new(), scratch_directory());
    let outside = elsewhere.path().join("swappiness");
    fs::rename(host.path(SWAPPINESS), &outside).unwrap();
    symlink(&outside, host.path(SWAPPINESS)).unwrap();
    let phrases = ["leads out of --root", "1 setting could not be changed"];
    host.run("tune --apply").expect(1, &phrases);
    assert_eq!(
        [host.read(SWAPPINESS), host.read(SCHEDULER)],
        ["60", "none"]
    );
    host.run("tune --undo").expect(0, &["restored 23 settings"]);
}

#[test]
fn nothing_changes_unless_the_old_values_are_safe() {
    let host = FakeHost::new();
    let draft = host.path(ORIGINALS).with_extension("new");
    fs::create_dir_all(&draft).unwrap();
    host.run("tune --apply")
        .expect(1, &["cannot keep the old values"]);
    fs::remove_dir(&draft).unwrap();

    let other_run = File::open(draft.parent().unwrap()).unwrap();
    other_run.lock().unwrap();
    host.run("tune --apply")
        .expect(1, &["another `ringwake tune`"]);
    other_run.unlock().unwrap();

    let stray = r#"{"version":1,"boot":"first","values":[
        {"setting":"a","subject":"b","file":"/mnt/data/lost+found/nothing","value":"c"}]}"#;
    for damaged in ["{\"version\":", stray] {
        host.write(ORIGINALS, damaged);
        host.run("tune --apply").expect(1, &["are damaged"]);
        host.run("tune --undo").expect(1, &["are damaged"]);
    }
    assert_eq!(host.read(SWAPPINESS), "60");
}

#[test]
fn values_saved_before_a_restart_of_the_host_are_not_restored() {
    let host = FakeHost::new();
    host.run("tune --apply").expect(0, &[]);
    host.write("proc/sys/kernel/random/boot_id", "second");
    host.write(SWAPPINESS, "10");
    host.run("tune --apply").expect(0, &["made 1 change,"]);
    host.run("tune --undo").expect(0, &["restored 1 setting"]);
    assert_eq!(
        [host.read(SWAPPINESS), host.read(SCHEDULER)],
        ["10", "none"]
    );
}

#[test]
fn what_the_host_does_not_offer_or_manages_itself_is_left_alone() {
    let host = FakeHost::new();
    host.write(SCHEDULER, "[mq-deadline] kyber");
    let managed = host.path("proc/irq/40/smp_affinity_list");
    fs::set_permissions(managed, Permissions::from_mode(0o444)).unwrap();
    let plan = host.run("tune");
    plan.expect(0, &["nvme1n1 does not offer none", "IRQ 41"]);
    assert!(!plan.output.contains("IRQ 40"));

    host.write("proc/812/comm", "irqbalance");
    host.run("tune --apply")
        .expect(0, &["irqbalance is running"]);
    assert_eq!(host.read("proc/irq/41/smp_affinity_list"), "0-15");
}

#[test]
fn the_drives_and_cpus_come_from_the_nodes_configuration_unless_flags_name_them() {
    let host = FakeHost::new();
    host.write(
        "node.toml",
        "data-dir = '/mnt/data/ringwake'\ncpus = '0-11'",
    );
    let from_file = ["nvme1n1", "IRQ 40 0-15 12"];
    host.run("tune --config node.toml").expect(0, &from_file);
    let from_flags = "tune --config node.toml --data-dir /srv --cpus 4-15";
    host.run(from_flags)
        .expect(0, &["nvme0n1 kyber none", "IRQ 40 0-15 0"]);
    host.run("doctor --config node.toml --no-measure")
        .expect(0, &["12 shards on 0-11"]);

    host.write("node.toml", "\ncpus = 'all'");
    host.run("tune --apply --config node.toml")
        .expect(2, &["node.toml", "such as 0-7"]);
    assert_eq!(host.read(SWAPPINESS), "60");
}

#[test]
fn a_profile_of_ones_own_replaces_rules_and_a_mistake_is_named() {
    let host = FakeHost::new();
    let profile = "extends = 'throughput'\n[[rule]]\nname = 'swapping'\nwhy = 'ours'\n\
        set = [{ file = '/proc/sys/vm/swappiness', to.exactly = '5' }]";
    host.write("own.toml", profile);
    host.run("tune --apply --profile own.toml").expect(0, &[]);
    assert_eq!([host.read(SWAPPINESS), host.read(SCHEDULER)], ["5", "none"]);

    host.write("own.toml", &profile.replace("why", "wy"));
    host.run("tune --profile own.toml")
        .expect(2, &["line 4", "`wy`"]);
    host.run("tune --profile latancy")
        .expect(2, &["throughput, latency or a file"]);
    host.run("tune --cpus 14-17")
        .expect(2, &["--cpus names 16-17"]);
    host.run("tune --apply --undo")
        .expect(2, &["cannot be used with"]);
    fs::remove_dir_all(host.path("sys")).unwrap();
    host.run("tune --apply").expect(2, &["lacks proc/ or sys/"]);
}
