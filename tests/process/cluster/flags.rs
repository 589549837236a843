//! Each mistake in the cluster's flags is one clear error.

use std::fs;
use std::net::TcpListener;

use crate::start::site::{Site, assert_refused, outcome};

const VOTERS: &str = "--voters=1@127.0.0.1:19001,2@127.0.0.1:19002";
const LISTEN: &str = "--peer-listen=127.0.0.1:19001";

#[test]
fn flags_that_do_not_make_a_cluster_are_refused_before_the_data_directory_is_made() {
    let site = Site::new();
    let refused = |flags: &[&str], cause, remedy| {
        assert_refused(&mut site.start(flags), 2, cause, remedy);
    };
    refused(
        &["--peer-advertise=localhost"],
        "needs --peer-listen",
        ":9192",
    );
    refused(
        &["--join=127.0.0.1:19002", "--sasl"],
        "--join needs --peer-listen",
        ":9192",
    );
    refused(&[VOTERS], "needs --peer-listen", "127.0.0.1:19001");
    refused(
        &[LISTEN, VOTERS, "--node-id=3"],
        "node 3, which is not among",
        "--node-id",
    );
    refused(
        &[LISTEN, VOTERS, "--node-id=2"],
        "address of node 1",
        "--node-id 1",
    );
    refused(
        &[LISTEN, VOTERS, "--voters=2@127.0.0.1:19003"],
        "node 2 twice",
        "an id",
    );
    refused(
        &[LISTEN, VOTERS, "--voters=3@127.0.0.1:19002"],
        "19002 twice",
        "an address",
    );
    refused(
        &["--peer-listen=0.0.0.0:19001", VOTERS],
        "in --peer-listen",
        "cluster.secret",
    );
    refused(
        &[LISTEN, VOTERS, "--voters=3@192.0.2.1:1"],
        "in --voters",
        "cluster.secret",
    );
    assert!(!site.path("data").exists());
}

#[test]
fn a_malformed_value_is_explained() {
    let site = Site::new();
    for (flags, explanation) in [
        ("--voters=127.0.0.1:1", "expected ID@HOST:PORT"),
        ("--voters=1@127.0.0.1:1,", "expected ID@HOST:PORT"),
        ("--voters=-1@127.0.0.1:1", "the id before @"),
        ("--voters=1@0.0.0.0:1", "wildcard"),
        ("--peer-listen=127.0.0.1:0", "cannot be 0"),
        ("--join=0.0.0.0:1", "wildcard"),
        (
            "--join=127.0.0.1:1 --voters=1@127.0.0.1:1",
            "cannot be used with",
        ),
        ("--rack=", "1 to 255 bytes"),
        ("--dev-cluster=1", "2..=9"),
        ("--dev-cluster=3 --node-id=2", "cannot be used with"),
        ("--dev-cluster=3", "3 consecutive ports"),
    ] {
        let flags: Vec<_> = flags.split(' ').collect();
        let (code, log) = outcome(&mut site.start(&flags));
        assert!(code == Some(2) && log.contains(explanation), "{log}");
    }
}

#[test]
fn an_unusable_secret_file_is_refused() {
    let site = Site::new();
    let mut command = site.start(&[LISTEN, VOTERS, "--cluster-secret-file=secret"]);
    assert_refused(&mut command, 1, "No such file", "cluster.secret");
    for (contents, cause) in [("\n", "empty"), ("hunter2\n", "at least 16 bytes")] {
        fs::write(site.path("secret"), contents).unwrap();
        assert_refused(&mut command, 1, cause, "cluster.secret");
    }
}

#[test]
fn a_peer_port_that_is_in_use_is_refused() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let flags = [
        "--peer-listen",
        &address,
        "--voters",
        &format!("1@{address}"),
    ];
    assert_refused(&mut Site::new().start(&flags), 1, "in use", "--peer-listen");
}
