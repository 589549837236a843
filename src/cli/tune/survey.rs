//! What `tune` and `doctor` both begin with: the host, the parts of it that a node would use, and
//! how they differ from a profile.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};

use clap::{Args, Command, FromArgMatches, value_parser};

use super::error::HostError;
use crate::cli::config::StartArguments;
use crate::cli::cores::{self, CoresError, MAX_SHARDS};
use crate::cli::failure::Failure;
use crate::cli::start;
use crate::host::{CpuList, Disk, Machine, Mount, Profile, Root, Step, Topology};
use crate::runtime;

const MAX_PROFILE_BYTES: u64 = 1 << 20;

#[derive(Args)]
pub(in crate::cli) struct HostFlags {
    /// The node's configuration, for its drives, CPUs, shards and memory
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Where the node keeps its data, once for each drive [default: ./data]
    #[arg(long, value_name = "DIR")]
    data_dir: Vec<PathBuf>,

    /// The node's --cpus
    #[arg(long, value_name = "LIST")]
    cpus: Option<CpuList>,

    /// The node's --shards
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(MAX_SHARDS)))]
    shards: Option<u16>,

    /// throughput, latency, or a file with a profile of your own
    #[arg(long, value_name = "PROFILE", default_value = "throughput")]
    profile: PathBuf,

    /// Take /sys, /proc, the data directories and the saved values from under this directory
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

pub(in crate::cli) struct Survey {
    pub(in crate::cli) machine: Machine,
    /// Of the CPUs that the node may use.
    pub(in crate::cli) topology: Topology,
    pub(in crate::cli) shards: usize,
    pub(in crate::cli) drives: Vec<Drive>,
    pub(in crate::cli) steps: Vec<Step>,
}

pub(in crate::cli) struct Drive {
    /// As it was given.
    pub(in crate::cli) data_directory: PathBuf,
    /// The data directory, or the directory in which it would be created.
    pub(in crate::cli) nearest: PathBuf,
    pub(in crate::cli) mount: Option<Mount>,
    pub(in crate::cli) disks: Vec<Disk>,
}

impl HostFlags {
    pub(super) fn root(&self) -> Result<Root, HostError> {
        Root::at(&self.root).map_err(|source| HostError::Root {
            path: self.root.clone(),
            source,
        })
    }

    /// The node's flags, gathered as `start` gathers them: from these, variables and the file.
    pub(in crate::cli) fn node(&self) -> Result<start::Flags, Failure> {
        let mut line = vec![OsString::from("start")];
        let mut add =
            |flag: &str, value: &OsStr| line.push([flag.as_ref(), value].join("=".as_ref()));
        self.config
            .iter()
            .for_each(|it| add("--config", it.as_ref()));
        self.data_dir
            .iter()
            .for_each(|it| add("--data-dir", it.as_ref()));
        self.cpus
            .iter()
            .for_each(|it| add("--cpus", it.to_string().as_ref()));
        self.shards
            .iter()
            .for_each(|it| add("--shards", it.to_string().as_ref()));
        let matches =
            StartArguments::augment_args(Command::new("start")).try_get_matches_from(line);
        let arguments = matches.and_then(|it| StartArguments::from_arg_matches(&it));
        Ok(arguments
            .expect("`start` takes the same values")
            .gather()?
            .flags()?)
    }

    pub(in crate::cli) fn survey(&self, node: &start::Flags) -> Result<Survey, HostError> {
        let (root, profile) = (self.root()?, self.profile()?);
        let online = root.read("/sys/devices/system/cpu/online");
        let online: CpuList = (online.and_then(|it| it.parse().ok())).ok_or(HostError::NoCpus)?;
        let usable = match &node.cpus {
            Some(cpus) => check_online(cpus, &online)?,
            None if root.is_real() => runtime::allowed_cores(),
            None => online.clone(),
        };
        let topology = Topology::read(&root, &usable);
        // Only on the real host can a cgroup's quota be asked for.
        let default = || match root.is_real() {
            true => runtime::default_shards(),
            false => topology.default_shards(),
        };
        let shards = cores::count(node.cpus.as_ref(), node.shards, default)?;

        let drives = node.data_dir.iter().map(|it| Drive::find(&root, it));
        let drives = drives.collect::<Result<Vec<_>, _>>()?;
        let mut disks: Vec<_> = drives.iter().flat_map(|it| it.disks.clone()).collect();
        disks.sort();
        disks.dedup();
        let machine = Machine {
            root,
            online,
            shard_cpus: topology.ranked().into_iter().take(shards).collect(),
            disks,
        };
        Ok(Survey {
            steps: machine.plan(&profile),
            machine,
            topology,
            shards,
            drives,
        })
    }

    fn profile(&self) -> Result<Profile, HostError> {
        let path = self.profile.clone();
        if let Some(profile) = path.to_str().and_then(Profile::built_in) {
            return Ok(profile);
        }
        match read_profile(&path) {
            Ok(text) => Profile::parse(&text).map_err(|source| HostError::Profile { path, source }),
            Err(source) => Err(HostError::NoProfile { path, source }),
        }
    }
}

fn read_profile(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    let mut file = File::open(path)?.take(MAX_PROFILE_BYTES + 1);
    match file.read_to_string(&mut text)? as u64 {
        ..=MAX_PROFILE_BYTES => Ok(text),
        _ => Err(io::Error::other("it is larger than 1 MiB")),
    }
}

fn check_online(cpus: &CpuList, online: &CpuList) -> Result<CpuList, CoresError> {
    let missing = cpus.ids().iter().filter(|&&cpu| !online.contains(cpu));
    match missing.copied().collect::<CpuList>() {
        missing if missing.ids().is_empty() => Ok(cpus.clone()),
        missing => Err(CoresError::Unavailable(missing)),
    }
}

impl Drive {
    fn find(root: &Root, data_directory: &Path) -> Result<Self, HostError> {
        let nearest = path::absolute(data_directory).and_then(|it| root.resolve_nearest(&it));
        let nearest = nearest.map_err(|source| HostError::DataDirectory {
            path: data_directory.to_owned(),
            source,
        })?;
        let mount = Mount::holding(root, &nearest);
        Ok(Self {
            data_directory: data_directory.to_owned(),
            disks: mount.iter().flat_map(|it| Disk::under(root, it)).collect(),
            nearest,
            mount,
        })
    }
}
