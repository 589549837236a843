//! Why a command failed: the cause, and the remedy on a second line.

use std::io;
use std::process::ExitCode;

use super::address::Address;
use super::cluster::OperationError;
use super::command::CommandError;
use super::config::ConfigError;
use super::cores::CoresError;
use super::dev_cluster::DevClusterError;
use super::join::JoinError;
use super::listeners::ListenerError;
use super::log::LogError;
use super::membership::ClusterError;
use super::recover::RecoverError;
use super::security::SecurityError;
use super::size::Size;
use super::tune::HostError;
use crate::broker::StartError;
use crate::metadata::SettingError;
use crate::runtime::LaunchError;
use crate::security::tls::TlsError;
use crate::storage::DataDirectoryError;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}\n  correct that --set; docs/configuration.md lists every setting")]
    Setting(#[from] SettingError),
    #[error(
        "--memory {given} is too little for --shards {shards}\n  give it at least {needed}, or \
         use fewer --shards"
    )]
    MemoryFlagTooSmall {
        given: Size,
        needed: Size,
        shards: usize,
    },
    #[error(
        "--shards {shards} needs {needed} of memory, and this process may use {available}\n  use \
         fewer --shards, or raise its memory limit"
    )]
    HostMemoryTooSmall {
        available: Size,
        needed: Size,
        shards: usize,
    },
    #[error("cannot tell how much memory this host has\n  set --memory, such as --memory 1GiB")]
    HostMemoryUnknown,
    #[error(
        "too few open files: the limit is {limit}, and --shards {shards} needs {needed}\n  raise \
         it with `ulimit -n`, systemd's LimitNOFILE or Docker's --ulimit nofile"
    )]
    TooFewFiles {
        limit: u64,
        needed: u64,
        shards: usize,
    },
    #[error("cannot listen on {address}: {}", explain_listen(flag, source))]
    Listen {
        flag: &'static str,
        address: Address,
        source: io::Error,
    },
    #[error(
        "cannot {action}: {source}\n  check this user's limits on files and threads (`ulimit -a`)"
    )]
    System {
        action: &'static str,
        source: io::Error,
    },
    #[error("{failure}{places}")]
    Located { failure: Box<Self>, places: String },
    /// The log has it, so it is not printed again.
    #[error("{0}")]
    Logged(Box<Self>),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Listener(#[from] ListenerError),
    #[error(transparent)]
    Security(#[from] SecurityError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error(transparent)]
    DevCluster(#[from] DevClusterError),
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Operation(#[from] OperationError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Recover(#[from] RecoverError),
    #[error(transparent)]
    Cores(#[from] CoresError),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    DataDirectory(#[from] DataDirectoryError),
    #[error(transparent)]
    Broker(#[from] StartError),
}

impl Failure {
    pub(super) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::System { action, source }
    }

    pub(super) fn exit_code(&self) -> ExitCode {
        match self {
            Self::Located { failure, .. } | Self::Logged(failure) => failure.exit_code(),
            Self::Command(error) => error.exit_code(),
            Self::Operation(error) => error.exit_code(),
            Self::Host(error) => error.exit_code(),
            Self::Cluster(ClusterError::Secret { .. } | ClusterError::NoFreePort)
            | Self::Security(SecurityError::Password { .. }) => ExitCode::FAILURE,
            Self::Setting(_)
            | Self::Config(_)
            | Self::MemoryFlagTooSmall { .. }
            | Self::Cores(_)
            | Self::Listener(_)
            | Self::Security(_)
            | Self::Cluster(_)
            | Self::DevCluster(DevClusterError::NoRoomForPorts { .. }) => ExitCode::from(2),
            Self::Log(error) if error.is_usage() => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }
}

fn explain_listen(flag: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::AddrInUse => {
            format!("the port is in use\n  stop the program that has it, or choose another {flag}")
        }
        io::ErrorKind::AddrNotAvailable => format!(
            "it is not an address of this host\n  give {flag} one that is, or 0.0.0.0 for all of them"
        ),
        io::ErrorKind::PermissionDenied => {
            format!("this user may not\n  give {flag} a port of 1024 or above")
        }
        _ => format!("{error}\n  give {flag} an address of this host, such as 127.0.0.1"),
    }
}
