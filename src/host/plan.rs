//! Holds a profile against a machine: what each setting is now, and what it should be.

use std::path::{Path, PathBuf};

use super::interrupts::{self, Interrupt};
use super::profile::{Each, Goal, Rule, Setting};
use super::{CpuList, Disk, Profile, Root};

/// An idle state is deep if leaving it takes longer than this.
const MAX_WAKE_MICROSECONDS: u64 = 20;

/// Two forms of one setting. Writing either makes the other read as 0.
const TWINS: [[&str; 2]; 3] = [
    ["/proc/sys/vm/dirty_bytes", "/proc/sys/vm/dirty_ratio"],
    [
        "/proc/sys/vm/dirty_background_bytes",
        "/proc/sys/vm/dirty_background_ratio",
    ],
    [
        "/proc/sys/vm/overcommit_kbytes",
        "/proc/sys/vm/overcommit_ratio",
    ],
];

/// A machine, and the parts of it that a node uses.
pub struct Machine {
    pub root: Root,
    /// Not empty.
    pub online: CpuList,
    pub shard_cpus: CpuList,
    pub disks: Vec<Disk>,
}

/// What one rule of a profile comes to.
pub struct Step {
    pub name: String,
    pub why: String,
    pub knobs: Vec<Knob>,
    /// Why the rule, or a part of it, does not apply here.
    pub skipped: Option<String>,
}

/// One file of /sys or /proc.
pub struct Knob {
    /// What it belongs to, such as `cpu3`, `nvme0n1` or `vm.swappiness`.
    pub subject: String,
    pub file: PathBuf,
    pub now: String,
    pub wanted: String,
}

impl Step {
    pub fn changes(&self) -> impl Iterator<Item = &Knob> {
        self.knobs.iter().filter(|knob| knob.now != knob.wanted)
    }
}

impl Knob {
    /// The value of `file`, in the form in which it can be written back.
    pub fn read(root: &Root, file: &Path) -> Option<String> {
        root.read(file).map(|text| value_in(&text))
    }

    /// The file that the kernel clears when `file` is written.
    pub fn twin_of(file: &Path) -> Option<&'static Path> {
        let mut pairs = TWINS.iter().map(|pair| pair.map(Path::new));
        let pair = pairs.find(|pair| pair.contains(&file))?;
        pair.into_iter().find(|it| *it != file)
    }
}

/// A file with choices shows them all, as in `none [mq-deadline] kyber`.
fn value_in(text: &str) -> String {
    let chosen = text.split_once('[').and_then(|(_, it)| it.split_once(']'));
    let words = chosen.map_or(text, |(it, _)| it).split_whitespace();
    words.collect::<Vec<_>>().join(" ")
}

/// Where a setting applies.
struct Place {
    subject: String,
    directory: PathBuf,
    /// For an interrupt, the CPU that should take it.
    cpu: Option<usize>,
}

impl Place {
    fn new(subject: String, directory: PathBuf) -> Self {
        Self {
            subject,
            directory,
            cpu: None,
        }
    }
}

impl Machine {
    pub fn plan(&self, profile: &Profile) -> Vec<Step> {
        profile.rules.iter().map(|rule| self.step(rule)).collect()
    }

    fn step(&self, rule: &Rule) -> Step {
        let (mut knobs, mut skipped) = (Vec::new(), None);
        for setting in &rule.set {
            let is_interrupt = setting.each == Some(Each::NetworkInterrupt);
            if is_interrupt && interrupts::is_irqbalance_running(&self.root) {
                skipped = Some("irqbalance is running, and would undo it".to_owned());
                continue;
            }
            for place in self.places(setting) {
                match self.knob(setting, place) {
                    Ok(knob) => knobs.extend(knob),
                    Err(reason) => skipped = Some(reason),
                }
            }
        }
        if knobs.is_empty() {
            skipped.get_or_insert_with(|| "this host has no such setting".to_owned());
        }
        Step {
            name: rule.name.clone(),
            why: rule.why.clone(),
            knobs,
            skipped,
        }
    }

    fn places(&self, setting: &Setting) -> Vec<Place> {
        let cpus = self.online.ids().iter().map(|cpu| {
            let directory = format!("/sys/devices/system/cpu/cpu{cpu}");
            Place::new(format!("cpu{cpu}"), directory.into())
        });
        match setting.each {
            None => vec![Place::new(sysctl_name(&setting.file), "/".into())],
            Some(Each::Cpu) => cpus.collect(),
            Some(Each::DeepIdleState) => cpus.flat_map(|it| self.deep_idle_states(&it)).collect(),
            Some(kind @ (Each::Ssd | Each::Hdd)) => (self.disks.iter())
                .filter(|disk| disk.spins == (kind == Each::Hdd))
                .map(|disk| Place::new(disk.name.clone(), disk.directory.clone()))
                .collect(),
            Some(Each::NetworkInterrupt) => {
                let all = Interrupt::of_network_cards(&self.root);
                let cpus = interrupts::spread(&all, &self.online, &self.shard_cpus);
                let places = all.into_iter().zip(cpus).map(|(interrupt, cpu)| Place {
                    cpu: Some(cpu),
                    ..Place::new(interrupt.name, interrupt.directory)
                });
                places.collect()
            }
        }
    }

    fn deep_idle_states(&self, cpu: &Place) -> Vec<Place> {
        let states = cpu.directory.join("cpuidle");
        let if_deep = |state: String| {
            let directory = states.join(&state);
            let wake: u64 = self.root.read(directory.join("latency"))?.parse().ok()?;
            let subject = format!("{} {state}", cpu.subject);
            (wake > MAX_WAKE_MICROSECONDS).then(|| Place::new(subject, directory))
        };
        let names = self.root.list(&states);
        names.into_iter().filter_map(if_deep).collect()
    }

    /// `None` if the kernel has no such file, and an error if the file cannot take the value.
    fn knob(&self, setting: &Setting, place: Place) -> Result<Option<Knob>, String> {
        let Place { subject, .. } = place;
        let file = place.directory.join(&setting.file);
        let Some(text) = self.root.read(&file) else {
            return Ok(None);
        };
        let now = value_in(&text);
        let wanted = match &setting.to {
            Goal::Exactly(value) if !self.offers(&file, &text, value) => {
                return Err(format!("{subject} does not offer {value}"));
            }
            Goal::Exactly(value) => Some(value_in(value)),
            Goal::AtLeast(bounds) => bounded(&now, bounds, u64::max),
            Goal::AtMost(bounds) => bounded(&now, bounds, u64::min),
            Goal::Spread => place.cpu.map(|cpu| cpu.to_string()),
        };
        let wanted =
            wanted.ok_or_else(|| format!("{subject} is {now}, which the bounds do not fit"))?;
        Ok(Some(Knob {
            subject,
            file,
            now,
            wanted,
        }))
    }

    fn offers(&self, file: &Path, text: &str, value: &str) -> bool {
        let choices = match file.ends_with("scaling_governor") {
            true => (self.root).read(file.with_file_name("scaling_available_governors")),
            false => text.contains('[').then(|| text.replace(['[', ']'], "")),
        };
        choices.is_none_or(|choices| choices.split_whitespace().any(|choice| choice == value))
    }
}

fn bounded(now: &str, bounds: &[u64], bound: fn(u64, u64) -> u64) -> Option<String> {
    let numbers: Vec<u64> = now
        .split(' ')
        .map(|it| it.parse().ok())
        .collect::<Option<_>>()?;
    let wanted = numbers.iter().zip(bounds);
    let wanted: Vec<_> = wanted.map(|(&a, &b)| bound(a, b).to_string()).collect();
    (numbers.len() == bounds.len()).then(|| wanted.join(" "))
}

/// The name that `sysctl` has for `file`, or else its path.
fn sysctl_name(file: &Path) -> String {
    match file.strip_prefix("/proc/sys") {
        Ok(name) => name.to_string_lossy().replace('/', "."),
        Err(_) => file.to_string_lossy().into_owned(),
    }
}
