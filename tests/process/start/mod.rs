//! Starting and stopping the real binary: each fault is one clear error, never a panic.

mod configuration;
pub mod host;
mod security;
pub mod site;

use std::fs::{self, Permissions};
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use ringwake::internals::protocol::messages::metadata::MetadataRequest;
use rustix::process::{Resource, Signal};

use site::{Process, Site, assert_refused, outcome};

use crate::harness::{eventually, frames};

/// Where the broker's Metadata response sends clients.
fn advertised_by(broker: &Process) -> String {
    let listening: SocketAddr = broker.shown("listening on").parse().unwrap();
    let mut socket = frames::connect(&format!("127.0.0.1:{}", listening.port())).unwrap();
    let response = frames::ask(&mut socket, 9, &MetadataRequest::default()).unwrap();
    format!("{}:{}", response.brokers[0].host, response.brokers[0].port)
}

#[test]
fn an_ordinary_user_starts_it_and_either_signal_stops_it_cleanly() {
    let site = Site::unprivileged();
    for signal in [Signal::TERM, Signal::INT] {
        let mut broker = Process::serve(&mut site.start(&["--shards", "2"]));
        assert!(broker.is_healthy());
        assert_eq!(advertised_by(&broker), broker.shown("listening on"));
        assert!(broker.stop(signal).success(), "{}", broker.log());
        assert!(broker.log().contains("stopped cleanly"));
    }
}

#[test]
fn a_second_signal_ends_a_broker_that_is_slow_to_stop() {
    // With its output full, the broker gets no further than printing the banner.
    let (_unread, mut output) = UnixStream::pair().unwrap();
    output.set_nonblocking(true).unwrap();
    while output.write(&[0; 4096]).is_ok() {}
    output.set_nonblocking(false).unwrap();

    let site = Site::new();
    let mut broker = Process::spawn(site.start(&[]).stdout(OwnedFd::from(output)));
    eventually("its data", || {
        site.path("data/controller").exists().then_some(())
    });
    let status = eventually("it to exit", || {
        broker.signal(Signal::TERM);
        broker.exit_status()
    });
    assert_eq!(status.code(), Some(128 + libc::SIGTERM));
}

#[test]
fn a_killed_broker_restarts_at_once_on_the_same_port_and_directory() {
    let site = Site::new();
    let mut broker = Process::serve(&mut site.start(&[]));
    let address = broker.shown("listening on").to_owned();
    for _ in 0..3 {
        broker.stop(Signal::KILL);
        broker = Process::serve(&mut site.start(&["--listen", &address]));
    }
    assert_eq!(advertised_by(&broker), address);
}

#[test]
fn listening_everywhere_advertises_a_real_address_or_the_one_given() {
    let site = Site::new();
    let broker = Process::serve(&mut site.start(&["--listen", "0.0.0.0:0"]));
    let advertised: SocketAddr = advertised_by(&broker).parse().unwrap();
    assert!(!advertised.ip().is_unspecified() && advertised.port() != 0);
    assert_eq!(advertised.to_string(), broker.shown("advertised"));
    drop(broker);

    let broker = Process::serve(&mut site.start(&["--advertise", "front.invalid:19092"]));
    assert_eq!(advertised_by(&broker), "front.invalid:19092");
}

#[test]
fn two_brokers_that_leave_the_http_port_unset_both_get_one() {
    let sites = [Site::new(), Site::new()];
    let flags = ["--listen", "127.0.0.1:0", "--shards", "1"];
    let [first, second] = sites
        .each_ref()
        .map(|site| Process::serve(&mut site.bare(&flags)));
    assert_ne!(first.shown("health"), second.shown("health"));
    assert!(first.is_healthy() && second.is_healthy());
}

#[test]
fn soft_limits_are_raised_to_the_hard_ones() {
    let site = Site::new();
    let mut command = site.start(&[]);
    host::limit(&mut command, Resource::Nofile, 32, 1000);
    host::limit(&mut command, Resource::Memlock, 0, 8 << 20);
    assert!(Process::serve(&mut command).is_healthy());
}

#[test]
fn blocked_io_uring_is_explained_before_anything_is_written() {
    let site = Site::new();
    for errno in [libc::EPERM, libc::ENOSYS] {
        let mut command = site.start(&[]);
        host::block_io_uring(&mut command, errno);
        assert_refused(&mut command, 1, "io_uring is blocked", "seccomp");
    }
    assert!(!site.path("data").exists());
}

#[test]
fn too_little_locked_memory_is_explained() {
    let site = Site::unprivileged();
    let mut command = site.start(&[]);
    host::limit(&mut command, Resource::Memlock, 64 << 10, 64 << 10);
    assert_refused(&mut command, 1, "locked memory", "ulimit -l");
}

#[test]
fn too_few_files_are_explained_and_the_number_asked_for_is_enough() {
    let site = Site::new();
    let with_files = |count| {
        let mut command = site.start(&["--shards", "4"]);
        host::limit(&mut command, Resource::Nofile, count, count);
        command
    };
    assert_refused(
        &mut with_files(40),
        1,
        "is 40, and --shards 4 needs 192",
        "ulimit -n",
    );
    let mut broker = Process::serve(&mut with_files(192));
    assert!(broker.is_healthy() && broker.stop(Signal::TERM).success());
}

#[test]
fn a_file_system_without_direct_io_is_refused() {
    let (site, in_memory) = (Site::new(), tempfile::tempdir_in("/dev/shm").unwrap());
    let data = in_memory.path().join("data");
    let mut command = site.start(&["--data-dir", data.to_str().unwrap()]);
    assert_refused(&mut command, 1, "no direct IO", "ext4");
    assert!(!data.exists());
}

#[test]
fn a_port_in_use_is_named_with_its_flag() {
    let (site, taken) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    let cause = format!("{address}: the port is in use");
    for flag in ["--listen", "--http-listen"] {
        assert_refused(&mut site.start(&[flag, &address]), 1, &cause, flag);
    }
}

#[test]
fn a_directory_in_use_names_the_process_and_leaves_it_serving() {
    let site = Site::new();
    let broker = Process::serve(&mut site.start(&[]));
    let cause = format!("cannot open ./data: process {} is using it", broker.id());
    assert_refused(&mut site.start(&[]), 1, &cause, "--data-dir");
    assert!(broker.is_healthy());
}

#[test]
fn another_nodes_directory_is_refused() {
    let site = Site::new();
    Process::serve(&mut site.start(&["--node-id", "3"])).stop(Signal::TERM);
    assert_refused(
        &mut site.start(&["--node-id=1"]),
        1,
        "belongs to node 3",
        "--node-id 3",
    );
}

#[test]
fn a_directory_of_a_newer_format_is_refused() {
    let site = Site::new();
    fs::create_dir(site.path("data")).unwrap();
    fs::write(site.path("data/identity"), "ringwake.format=99\n").unwrap();
    assert_refused(
        &mut site.start(&[]),
        1,
        "format version 99",
        "newer ringwake",
    );
}

#[test]
fn a_directory_that_is_not_writable_is_refused() {
    let site = Site::unprivileged();
    fs::create_dir(site.path("data")).unwrap();
    fs::set_permissions(site.path("data"), Permissions::from_mode(0o555)).unwrap();
    for directory in ["data", "data/below"] {
        let mut command = site.start(&["--data-dir", directory]);
        let remedy = "write access to it (under systemd, also with ReadWritePaths=)";
        assert_refused(&mut command, 1, "not writable", remedy);
    }
}

#[test]
fn a_directory_of_other_files_is_refused_and_left_alone() {
    let site = Site::new();
    fs::create_dir_all(site.path("data/lost+found")).unwrap();
    fs::write(site.path("data/notes.txt"), "mine").unwrap();
    assert_refused(
        &mut site.start(&[]),
        1,
        "\"notes.txt\"",
        "empty or new --data-dir",
    );
    assert_eq!(fs::read_dir(site.path("data")).unwrap().count(), 2);

    fs::remove_file(site.path("data/notes.txt")).unwrap();
    assert!(Process::serve(&mut site.start(&[])).is_healthy());
}

#[test]
fn a_bad_setting_or_too_little_memory_is_refused_with_what_would_do() {
    let site = Site::new();
    let refused =
        |flags: &[&str], cause, remedy| assert_refused(&mut site.start(flags), 2, cause, remedy);
    refused(
        &["--set", "num.partition=3"],
        "the nearest is num.partitions",
        "--set",
    );
    refused(
        &["--set", "num.partitions=0"],
        "num.partitions cannot be",
        "--set",
    );
    refused(
        &["--shards", "4", "--memory", "32MiB"],
        "too little",
        "at least 64MiB",
    );
    assert!(!site.path("data").exists());
}

#[test]
fn a_malformed_flag_is_named() {
    let site = Site::new();
    for [flag, value] in [
        ["--shards", "0"],
        ["--node-id", "-1"],
        ["--memory", "lots"],
        ["--listen", "9092"],
        ["--advertise", "0.0.0.0:9092"],
        ["--set", "num.partitions"],
    ] {
        let (code, log) = outcome(&mut site.start(&[flag, value]));
        assert!(
            code == Some(2) && log.lines().next().unwrap().contains(flag),
            "{log}"
        );
    }
    let (code, log) = outcome(&mut site.start(&["--memory", "\x1b[2J"]));
    assert!(
        code == Some(2) && log.contains(r"\u{1b}") && !log.contains('\x1b'),
        "{log}"
    );
}
