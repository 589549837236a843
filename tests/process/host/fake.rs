//! A directory that looks like an untuned server: 8 cores of 2 threads, a network card, an SSD at
//! `/`, and LVM over another SSD and a spinning disk at `/mnt/data`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{ringwake, scratch_directory};

pub const SCHEDULER: &str = "sys/devices/pci/block/nvme1n1/queue/scheduler";
pub const SWAPPINESS: &str = "proc/sys/vm/swappiness";
pub const ORIGINALS: &str = "var/lib/ringwake-tune/originals.json";

const MOUNTS: &str = "\
30 1 259:0 / / rw shared:1 - ext4 /dev/nvme0n1 rw
31 30 253:0 / /mnt/data rw,noatime shared:2 - xfs /dev/mapper/data rw";
const LIMITS: &str = "\
Max open files            1024                 524288               files
Max locked memory         8388608              8388608              bytes";

const FILES: [(&str, &str); 23] = [
    ("proc/meminfo", "MemTotal: 67108864 kB"),
    ("proc/1/comm", "systemd"),
    ("proc/self/limits", LIMITS),
    ("proc/self/mountinfo", MOUNTS),
    ("proc/sys/kernel/numa_balancing", "1"),
    ("proc/sys/kernel/osrelease", "6.1.0-25-amd64"),
    ("proc/sys/kernel/random/boot_id", "first"),
    ("proc/sys/net/core/somaxconn", "65535"),
    ("proc/sys/net/ipv4/tcp_rmem", "4096\t262144\t6291456"),
    ("proc/sys/net/ipv4/tcp_wmem", "4096\t16384\t4194304"),
    (SWAPPINESS, "60"),
    ("sys/class/net/eth0/operstate", "up"),
    ("sys/class/net/lo/operstate", "unknown"),
    ("sys/devices/pci/card/local_cpulist", "0-15"),
    (
        "sys/devices/pci/block/nvme0n1/queue/scheduler",
        "none [kyber]",
    ),
    ("sys/devices/pci/block/nvme1n1/nvme1n1p1/partition", "1"),
    ("sys/devices/pci/block/nvme1n1/queue/rotational", "0"),
    (SCHEDULER, "none [mq-deadline] kyber"),
    ("sys/devices/pci/block/sda/queue/rotational", "1"),
    (
        "sys/devices/pci/block/sda/queue/scheduler",
        "mq-deadline [bfq] none",
    ),
    (
        "sys/devices/system/clocksource/clocksource0/current_clocksource",
        "tsc",
    ),
    ("sys/devices/system/cpu/online", "0-15"),
    ("mnt/data/lost+found/nothing", ""),
];
const LINKS: [(&str, &str); 5] = [
    ("sys/class/net/eth0/device", "../../../devices/pci/card"),
    ("sys/dev/block/259:0", "../../devices/pci/block/nvme0n1"),
    ("sys/dev/block/253:0", "../../devices/dm-0"),
    ("sys/devices/dm-0/slaves/sda", "../../pci/block/sda"),
    (
        "sys/devices/dm-0/slaves/nvme1n1p1",
        "../../pci/block/nvme1n1/nvme1n1p1",
    ),
];

pub struct FakeHost(TempDir);

pub struct Outcome {
    pub code: i32,
    pub output: String,
    pub errors: String,
}

impl FakeHost {
    pub fn new() -> Self {
        let host = Self(scratch_directory());
        for (path, text) in FILES {
            host.write(path, text);
        }
        for (path, target) in LINKS {
            symlink(target, host.make_room_for(path)).unwrap();
        }
        for cpu in 0..16 {
            let siblings = format!("{},{}", cpu % 8, cpu % 8 + 8);
            for (file, text) in [
                ("topology/thread_siblings_list", &*siblings),
                ("cpufreq/scaling_governor", "powersave"),
                (
                    "cpufreq/scaling_available_governors",
                    "performance powersave",
                ),
                ("cpuidle/state1/latency", "2"),
                ("cpuidle/state1/disable", "0"),
                ("cpuidle/state2/latency", "170"),
                ("cpuidle/state2/disable", "0"),
            ] {
                host.write(&format!("sys/devices/system/cpu/cpu{cpu}/{file}"), text);
            }
        }
        for irq in [40, 41] {
            host.write(&format!("sys/devices/pci/card/msi_irqs/{irq}"), "msix");
            host.write(&format!("proc/irq/{irq}/smp_affinity_list"), "0-15");
        }
        host
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn make_room_for(&self, path: &str) -> PathBuf {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        self.path(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::write(self.make_room_for(path), format!("{text}\n")).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        value_of(&self.path(path))
    }

    /// The value of every file.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, String> {
        let (mut values, mut directories) = (BTreeMap::new(), vec![self.path("")]);
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
                let kind = entry.file_type().unwrap();
                if kind.is_dir() {
                    directories.push(entry.path());
                } else if kind.is_file() {
                    values.insert(entry.path(), value_of(&entry.path()));
                }
            }
        }
        values
    }

    /// `ringwake` with the words of `line`, for a node with its data on `/mnt/data`.
    pub fn command(&self, line: &str) -> Command {
        let mut command = ringwake();
        command
            .args(line.split(' '))
            .arg("--root")
            .arg(self.0.path());
        if !line.contains("--undo") && !line.contains("--config") {
            command.args(["--data-dir", "/mnt/data/ringwake"]);
        }
        command.current_dir(&self.0);
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }
}

/// As the kernel would compare it: the chosen one of a list, and tabs as spaces.
fn value_of(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap().trim().replace('\t', " ");
    text.split(['[', ']']).nth(1).unwrap_or(&text).to_owned()
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code().unwrap(),
            output: String::from_utf8(output.stdout).unwrap(),
            errors: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Checks the exit code, and that it printed each phrase, however its columns are padded.
    #[track_caller]
    pub fn expect(&self, code: i32, phrases: &[&str]) -> &Self {
        let printed = format!("{}{}", self.output, self.errors);
        assert_eq!(self.code, code, "{printed}");
        let squeezed = printed.split_whitespace().collect::<Vec<_>>().join(" ");
        for phrase in phrases {
            assert!(squeezed.contains(phrase), "no {phrase:?} in:\n{printed}");
        }
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.output).unwrap()
    }
}
