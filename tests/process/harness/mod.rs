//! Runs the real `ringwake` binary on loopback, with its data on a real disk.
//!
//! A [`Broker`] keeps its ports and data directory across restarts. Dropping it kills the process,
//! and prints its log if the test is failing. Tests talk to it through the client, in single
//! [`frames`] or over [`http`].

pub mod frames;
pub mod http;

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use ringwake::client::Client;
use ringwake::internals::cli::withhold_variables;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::certificates::{Authority, Identity};

/// The first user of a broker [`with_sasl`](Broker::with_sasl).
pub const SUPERUSER: &str = "root";
pub const SUPERUSER_PASSWORD: &str = "root-password";

/// How long anything may take that should take a moment. Generous, for busy machines.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The binary under test, with no arguments yet and none of the user's `RINGWAKE_*` variables.
pub fn ringwake() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringwake"));
    withhold_variables(&mut command);
    command.stdin(Stdio::null());
    command
}

/// An empty directory under `target/`, since `/tmp` may have no direct IO.
pub fn scratch_directory() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a scratch directory")
}

/// Returns the first `Some` that `check` gives.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.expect("it to happen soon")
}

pub async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    soon(async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// A free TCP port on loopback that no other test takes while this lives.
pub struct Port {
    pub number: u16,
    /// The UDP port of the same number is the lock, and works across processes.
    _claim: UdpSocket,
}

impl Port {
    /// It is below the ephemeral range, so no outgoing connection takes it during a restart.
    pub fn claim() -> Self {
        Self::claim_run(1).remove(0)
    }

    /// Likewise, `count` consecutive ones.
    pub fn claim_run(count: u16) -> Vec<Self> {
        let claim = |number| {
            let _claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim })
        };
        eventually("free ports", || {
            let first = fastrand::u16(12_000..22_000 - count);
            (first..first + count).map(claim).collect()
        })
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }
}

pub struct Broker {
    /// Flags besides the directory and the addresses. A change counts from the next start.
    pub flags: Vec<String>,
    pub shards: usize,
    pub memory: &'static str,
    port: Port,
    http_port: Port,
    directory: TempDir,
    process: Option<Child>,
}

impl Broker {
    /// A broker that is serving.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Likewise, with more flags, such as `["--set", "num.partitions=3"]`.
    pub fn start_with(flags: &[&str]) -> Self {
        let mut broker = Self::stopped(flags);
        broker.restart();
        broker
    }

    /// A broker that has not run yet. [`restart`](Self::restart) starts it.
    pub fn stopped(flags: &[&str]) -> Self {
        Self {
            flags: flags.iter().map(|flag| flag.to_string()).collect(),
            shards: 2,
            memory: "256MiB",
            port: Port::claim(),
            http_port: Port::claim(),
            directory: scratch_directory(),
            process: None,
        }
    }

    /// Requires a login, and creates the [`SUPERUSER`]. Like the other `with_` methods, it is for a
    /// [`stopped`](Self::stopped) broker: `Broker::stopped(&[]).with_sasl().started()`.
    pub fn with_sasl(mut self) -> Self {
        self.require_sasl();
        self
    }

    pub fn require_sasl(&mut self) {
        let file = self.directory.path().join("superuser-password");
        fs::write(&file, format!("{SUPERUSER_PASSWORD}\n")).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        let password = format!("--superuser-password-file={}", file.display());
        let flags = ["--sasl", "--superuser", SUPERUSER, &password];
        self.flags.extend(flags.map(String::from));
    }

    pub fn with_tls(self, server: &Identity) -> Self {
        self.with_flags(&["--tls-cert", &server.certificate, "--tls-key", &server.key])
    }

    /// Requires a certificate of `authority`. Its client `root` is a superuser.
    pub fn with_mutual_tls(self, authority: &Authority) -> Self {
        self.with_tls(&authority.server())
            .with_flags(&["--tls-client-ca", &authority.file])
            .with_flags(&["--superuser", &format!("CN={SUPERUSER}")])
    }

    pub fn with_flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    pub fn started(mut self) -> Self {
        self.restart();
        self
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    pub fn http_address(&self) -> String {
        self.http_port.address()
    }

    pub fn data_directory(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    pub async fn client(&self) -> Client {
        Client::connect(&self.address()).await.expect("a client")
    }

    /// The command that starts it.
    pub fn command(&self) -> Command {
        let mut command = ringwake();
        command.arg("start");
        command.arg("--data-dir").arg(self.data_directory());
        command.args(["--listen", &self.address()]);
        command.args(["--http-listen", &self.http_address()]);
        command.args(["--shards", &self.shards.to_string()]);
        command.args(["--memory", self.memory]).args(&self.flags);
        command
    }

    /// Starts it on the same ports and data, after killing it if it runs. Returns once it serves.
    pub fn restart(&mut self) {
        self.spawn();
        self.wait_until_serving();
    }

    /// Like [`restart`](Self::restart), but returns at once: a node may need its peers to start.
    pub fn spawn(&mut self) {
        self.kill();
        let stdout = File::create(self.directory.path().join("stdout")).unwrap();
        let log = self.directory.path().join("stderr");
        let stderr = File::options().create(true).append(true).open(log).unwrap();
        let spawned = self.command().stdout(stdout).stderr(stderr).spawn();
        self.process = Some(spawned.expect("the broker's binary"));
    }

    pub fn wait_until_serving(&mut self) {
        eventually("the broker to serve", || {
            assert!(self.is_running(), "the broker exited");
            // It prints its banner once it serves.
            (!self.stdout().is_empty()).then_some(())
        });
    }

    /// Ends it as a crash would.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().ok();
            process.wait().ok();
        }
    }

    /// Ends it as a service manager would.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        let process = self.process.as_mut().expect("a started broker");
        let status = eventually("the broker to exit", || process.try_wait().unwrap());
        self.process = None;
        status
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        // The signal stops each thread in its own time.
        eventually("the broker to freeze", || {
            let mut threads = fs::read_dir(format!("/proc/{}/task", self.pid())).ok()?;
            let is_stopped = |thread: fs::DirEntry| {
                let status = fs::read_to_string(thread.path().join("status"));
                status.is_ok_and(|status| status.contains("State:\tT"))
            };
            threads
                .all(|thread| thread.is_ok_and(is_stopped))
                .then_some(())
        });
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    pub fn signal(&self, signal: Signal) {
        let process = self.process.as_ref().expect("a started broker");
        kill_process(Pid::from_child(process), signal).expect("a signal to the broker");
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("a started broker").id()
    }

    pub fn is_running(&mut self) -> bool {
        self.process
            .take_if(|process| process.try_wait().unwrap().is_some());
        self.process.is_some()
    }

    /// What the latest run has printed.
    pub fn stdout(&self) -> String {
        fs::read_to_string(self.directory.path().join("stdout")).unwrap_or_default()
    }

    /// What all runs have logged.
    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("stderr")).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_until_logged(&self, words: &str) {
        eventually(words, || self.log().contains(words).then_some(()));
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the broker's log ---\n{}", self.log());
        }
    }
}
