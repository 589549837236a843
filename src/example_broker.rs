//! A broker in this process, for the examples in the client's documentation to run against.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use crate::broker::session::ANONYMOUS;
use crate::broker::{self, ClientListener, FirstUser, Options, Policy};
use crate::client;
use crate::metadata::{DEFAULT_LISTENER, NodeSettings};
use crate::protocol::NodeId;
use crate::runtime::net::Listener;
use crate::security::tls::{ServerFiles, ServerTls};
use crate::storage::{DriveSet, Losses};

const NODE: NodeId = NodeId(1);
const SETTINGS: [(&str, &str); 4] = [
    ("group.initial.rebalance.delay.ms", "0"),
    ("log.journal.bytes", "4194304"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
];

/// Runs `example` with the address of a new broker, and panics if either fails.
pub fn with_broker(example: impl AsyncFnOnce(&str) -> client::Result<()>) {
    let directory = new_directory();
    run(&directory, options(&directory), example);
}

/// Likewise, for a broker that requires TLS and a login. `pem` is its certificate and its key.
pub fn with_secure_broker(
    pem: &str,
    (user, password): (&str, &str),
    example: impl AsyncFnOnce(&str) -> client::Result<()>,
) {
    let directory = new_directory();
    let path = directory.join("broker.pem");
    std::fs::write(&path, pem).expect("the certificate can be written");
    let tls = ServerTls::load(ServerFiles {
        certificate: path.clone(),
        key: path,
        client_ca: None,
    });

    let mut options = options(&directory);
    options.listeners[0].tls = Some(tls.expect("the certificate is usable"));
    options.listeners[0].requires_sasl = true;
    options.first_user = Some(FirstUser {
        name: user.into(),
        password: password.into(),
    });
    run(&directory, options, example);
}

fn new_directory() -> PathBuf {
    // Beside the build, because /tmp is often a tmpfs, which has no direct IO.
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    let directory = PathBuf::from(target).join(format!("tmp/example-{}", std::process::id()));
    std::fs::create_dir_all(&directory).expect("a directory can be made");
    directory
}

fn run(directory: &Path, options: Options, example: impl AsyncFnOnce(&str) -> client::Result<()>) {
    let bootstrap = options.listeners[0].socket.local_addr().to_string();
    let broker = broker::start(options).expect("the broker starts");

    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build().expect("the runtime starts");
    let outcome = runtime.block_on(example(&bootstrap));
    drop(runtime);

    broker.stop().expect("the broker stops");
    std::fs::remove_dir_all(directory).expect("its directory can be removed");
    outcome.expect("the example works");
}

fn options(directory: &Path) -> Options {
    let socket = Listener::bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a port is free");
    let drives = DriveSet::open(&[directory.join("data")], NODE, Losses::default());
    let address = socket.local_addr();
    Options {
        drives: drives.expect("a new directory opens"),
        listeners: vec![ClientListener {
            name: DEFAULT_LISTENER.into(),
            socket,
            tls: None,
            requires_sasl: false,
        }],
        advertised_host: address.ip().to_string(),
        advertised_port: address.port(),
        endpoints: Vec::new(),
        // So that an example may manage ACLs.
        policy: Policy {
            is_enforced: true,
            superusers: vec![ANONYMOUS.to_owned()],
        },
        first_user: None,
        node: NODE,
        shards: 1,
        memory_bytes: 64 << 20,
        max_open_files: 1024,
        settings: NodeSettings::parse(SETTINGS).expect("the settings are known"),
        rack: None,
        peers: None,
    }
}
