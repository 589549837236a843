//! Why a command could not do its job, and the exit codes. A message gives the cause, then the
//! remedy on a line of its own.

use std::io;
use std::process::{ExitCode, ExitStatus};

use ringwake::client::ErrorKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    AuditFailed = 1,
    /// The code that clap uses too.
    BadOptions = 2,
    RunFailed = 3,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Options(String),
    #[error(
        "cannot reach a broker at {bootstrap}: {source}\n  check the address, that the broker is running, and the --tls and --sasl options; for a load, leave out --bootstrap to start a temporary one"
    )]
    Unreachable {
        bootstrap: String,
        source: ringwake::client::Error,
    },
    /// A broker refused the certificate or the login, or we refused its certificate.
    #[error("{0}")]
    ShutOut(ringwake::client::Error),
    #[error(
        "topic {0} already exists, and a run trims and deletes its topic\n  choose another --topic, or leave it out"
    )]
    TopicExists(String),
    #[error("cannot {action}: {source}")]
    Client {
        action: &'static str,
        source: ringwake::client::Error,
    },
    #[error("cannot trim the topic: {0}\n  if this broker does not delete records, pass --no-trim")]
    TrimRefused(ringwake::client::Error),
    #[error(
        "cannot finish the audit: {unread} records are in the topic, but none could be read for {waited}\n  a longer --timeout waits longer"
    )]
    ReadingStalled { unread: String, waited: String },
    #[error("no record arrived in the measured time\n  a longer --duration gives the brokers more")]
    NothingArrived,
    /// The consumer found a bad checksum, or that records it had read were taken back.
    #[error("the audit failed: {0}")]
    LogDamaged(ringwake::client::Error),
    #[error("the cluster did not recover in {waited}: {obstacle}")]
    NotRecovered { waited: String, obstacle: String },
    #[error("worker {number} ended with {status}\n  workers.log, beside the nodes' logs, says why")]
    WorkerFailed { number: u32, status: ExitStatus },
    #[error("no transaction was committed\n  a longer --duration gives the workers more time")]
    NothingCommitted,
    #[error("the audit failed: more orders lack their debit or credit than it can track")]
    BooksFull,
    #[error("the audit failed: a run lost, repeated, reordered or damaged records")]
    RecordsWrong,
    #[error("a run could not deliver its records: {0}")]
    RecordsFailed(String),
    #[error("the audit failed: the load's user created a topic that no ACL allows it")]
    AclsIgnored,
    #[error("the backlog {0}")]
    Backlog(String),
    #[error("the temporary broker {0}")]
    LocalBroker(String),
    #[error("cannot {action}: {source}")]
    Io { action: String, source: io::Error },
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub fn client(action: &'static str) -> impl FnOnce(ringwake::client::Error) -> Self {
        move |source| Self::Client { action, source }
    }

    /// A consumer's error, which fails the audit if it tells of damage.
    pub fn consuming(source: ringwake::client::Error) -> Self {
        match source.kind() {
            ErrorKind::CorruptRecord | ErrorKind::LogTruncated => Self::LogDamaged(source),
            _ => Self::client("consume")(source),
        }
    }

    pub fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            action: action.into(),
            source,
        }
    }

    /// Whether we gave up on a request that the broker may still carry out.
    pub fn is_unanswered(&self) -> bool {
        match self {
            Self::Client { source, .. } => source.is_retriable(),
            Self::Interrupted => true,
            _ => false,
        }
    }

    pub fn exit(&self) -> Exit {
        match self {
            Self::Options(_) | Self::TopicExists(_) => Exit::BadOptions,
            Self::Interrupted => Exit::Interrupted,
            Self::LogDamaged(_) | Self::BooksFull | Self::RecordsWrong | Self::AclsIgnored => {
                Exit::AuditFailed
            }
            _ => Exit::RunFailed,
        }
    }
}
