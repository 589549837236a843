//! Starts the load generator and brokers for it, each in a directory of its own.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use ringwake::client::{Client, ClientBuilder, Sasl, Tls};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// Reached only by a test that has already failed.
const PATIENCE: Duration = Duration::from_secs(120);

/// Looked up when the test runs: a compiler wrapper in `sh` drops variables named with a hyphen.
pub fn program() -> Command {
    Command::new(std::env::var_os("CARGO_BIN_EXE_ringwake-loadgen").expect("cargo sets it"))
}

fn scratch_directory() -> TempDir {
    let mut builder = tempfile::Builder::new();
    builder.prefix("ringwake-loadgen-");
    builder.tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn signal(process_id: u32, signal: Signal) {
    kill_process(Pid::from_raw(process_id as i32).unwrap(), signal).unwrap();
}

pub fn is_running(process_id: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{process_id}/status"));
    status.is_ok_and(|status| !status.contains("(zombie)"))
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < PATIENCE,
            "timed out waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A running `ringwake-loadgen`.
pub struct Loadgen {
    process: Child,
    lines: Receiver<String>,
    stderr: String,
    directory: TempDir,
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Null if none was written.
    pub json: Value,
}

impl Loadgen {
    /// On a temporary broker.
    pub fn local(options: &str) -> Self {
        Self::start(&format!(
            "--data-dir=broker --shards=1 --memory=256MiB {options}"
        ))
    }

    pub fn against(broker: &Broker, options: &str) -> Self {
        Self::start(&format!("--bootstrap={} {options}", broker.address))
    }

    pub fn verify(options: &str) -> Self {
        let options = format!("--data-dir=broker --shards=1 --memory=256MiB {options}");
        Self::spawn("verify", &options)
    }

    pub fn security(options: &str) -> Self {
        let options = format!("--data-dir=broker --memory=256MiB {options}");
        Self::spawn("security", &options)
    }

    pub fn transactions(broker: &Broker, options: &str) -> Self {
        let options = format!("--bootstrap={} {options}", broker.address);
        Self::spawn("transactions", &options)
    }

    pub fn start(options: &str) -> Self {
        Self::spawn("run", options)
    }

    fn spawn(subcommand: &str, options: &str) -> Self {
        let directory = scratch_directory();
        std::fs::create_dir(directory.path().join("broker")).unwrap();
        let mut process = program()
            .args([subcommand, "--json=results.json"])
            .args(options.split_whitespace())
            .current_dir(directory.path())
            .stdout(std::fs::File::create(directory.path().join("stdout")).unwrap())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stderr = BufReader::new(process.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            (stderr.lines().map_while(Result::ok)).try_for_each(|line| sender.send(line))
        });
        Self {
            process,
            lines,
            stderr: String::new(),
            directory,
        }
    }

    /// The rest of the next line on standard error that contains `text`.
    pub fn wait_for(&mut self, text: &str) -> String {
        loop {
            let Ok(line) = self.lines.recv_timeout(PATIENCE) else {
                panic!("no line with {text:?} after:\n{}", self.stderr);
            };
            self.stderr += &format!("{line}\n");
            if let Some((_, rest)) = line.split_once(text) {
                return rest.to_owned();
            }
        }
    }

    /// Until each of `texts` has been on standard error, in any order.
    pub fn wait_for_all(&mut self, texts: &[&str]) {
        for text in texts {
            if !self.stderr.contains(text) {
                self.wait_for(text);
            }
        }
    }

    pub fn wait_for_broker_process(&mut self) -> u32 {
        let rest = self.wait_for("  process ");
        rest.split(',').next().unwrap().parse().unwrap()
    }

    pub fn signal(&self, kind: Signal) {
        signal(self.process.id(), kind);
    }

    /// What is in the `--data-dir` of [`Self::local`].
    pub fn broker_files(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.directory.path().join("broker")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    #[track_caller]
    pub fn expect_exit(&mut self, code: i32) -> Outcome {
        wait_until("the run ends", || {
            self.process.try_wait().unwrap().is_some()
        });
        self.stderr
            .extend(self.lines.iter().map(|line| line + "\n"));
        let read = |name| std::fs::read_to_string(self.directory.path().join(name));
        let outcome = Outcome {
            code: self.process.wait().unwrap().code(),
            stdout: read("stdout").unwrap(),
            stderr: self.stderr.clone(),
            json: read("results.json").map_or(Value::Null, |text| text.parse().unwrap()),
        };
        assert_eq!(
            outcome.code,
            Some(code),
            "{}{}",
            outcome.stderr,
            outcome.stdout
        );
        outcome
    }
}

impl Drop for Loadgen {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Outcome {
    pub fn run(&self) -> &Value {
        &self.json["runs"][0]
    }

    /// A number in the run's results, by a path such as `/audit/lost`.
    #[track_caller]
    pub fn number(&self, path: &str) -> f64 {
        let number = self.run().pointer(path).and_then(Value::as_f64);
        number.unwrap_or_else(|| panic!("no number at {path} in {:#}", self.json))
    }
}

/// A broker that outlives the runs against it, with a client of the test's own.
pub struct Broker {
    process: Child,
    pub address: String,
    pub client: Client,
    pub runtime: tokio::runtime::Runtime,
    pub directory: TempDir,
}

impl Broker {
    pub fn start() -> Self {
        Self::start_in(scratch_directory(), &[], |builder| builder)
    }

    /// Requires a login. The password is also in the file `password` of its directory.
    pub fn with_superuser(name: &str, password: &str) -> Self {
        let directory = scratch_directory();
        std::fs::write(directory.path().join("password"), format!("{password}\n")).unwrap();
        let flags = [
            "--sasl",
            "--superuser",
            name,
            "--superuser-password-file=password",
        ];
        let login = Sasl::scram_sha_256(name, password);
        Self::start_in(directory, &flags, |builder| builder.sasl(login))
    }

    /// Requires a client certificate. Its directory has a self-signed one for `broker.invalid`,
    /// `both.pem` with `both.key`, which serves both ends and is the superuser's.
    pub fn with_mutual_tls() -> Self {
        let directory = scratch_directory();
        let key = rcgen::KeyPair::generate().unwrap();
        let mut parameters = rcgen::CertificateParams::new(["broker.invalid".into()]).unwrap();
        (parameters.distinguished_name).push(rcgen::DnType::CommonName, "root");
        let (certificate, key) = (
            parameters.self_signed(&key).unwrap().pem(),
            key.serialize_pem(),
        );
        std::fs::write(directory.path().join("both.pem"), &certificate).unwrap();
        std::fs::write(directory.path().join("both.key"), &key).unwrap();
        let flags = [
            "--tls-cert=both.pem",
            "--tls-key=both.key",
            "--tls-client-ca=both.pem",
            "--superuser=CN=root",
        ];
        let tls = Tls::new()
            .ca_pem(&*certificate)
            .server_name("broker.invalid");
        let tls = tls.identity_pem(certificate, key);
        Self::start_in(directory, &flags, |builder| builder.tls(tls))
    }

    fn start_in(
        directory: TempDir,
        flags: &[&str],
        secure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Self {
        let output = directory.path().join("output");
        let process = program()
            .arg("--be-temporary-broker")
            .arg(directory.path())
            .args(["start", "--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0"])
            .args(["--data-dir=data", "--shards=1", "--memory=256MiB"])
            .args(flags)
            .current_dir(directory.path())
            .stdin(Stdio::piped())
            .stdout(std::fs::File::create(&output).unwrap())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut address = String::new();
        wait_until("the broker serves", || {
            let text = std::fs::read_to_string(&output).unwrap();
            let rest = text.split_once("127.0.0.1:").map_or("", |(_, rest)| rest);
            let port = rest.split_once(|character: char| !character.is_ascii_digit());
            port.map(|(port, _)| address = format!("127.0.0.1:{port}"))
                .is_some()
        });
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let builder = secure(Client::builder(&address));
        Self {
            process,
            client: runtime.block_on(builder.connect()).unwrap(),
            address,
            runtime,
            directory,
        }
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
