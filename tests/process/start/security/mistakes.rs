//! What a node refuses to start with, and what it warns of.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::certificates::Authority;
use crate::start::site::{Process, Site, assert_refused};

#[test]
fn a_flag_that_would_have_no_effect_is_refused_with_what_it_lacks() {
    let site = Site::new();
    let refused = |flags: &str, cause, remedy| {
        let flags: Vec<_> = flags.split(' ').collect();
        assert_refused(&mut site.bare(&flags), 2, cause, remedy);
    };
    let with_tls = |flags, cause, remedy| {
        refused(&format!("--tls-cert=c --tls-key=k {flags}"), cause, remedy);
    };
    refused("--tls-cert=c", "needs --tls-key", "key");
    for flag in [
        "--tls-key=k",
        "--tls-client-ca=a",
        "--tls-peer-ca=a",
        "--http-tls",
    ] {
        refused(flag, "needs --tls-cert", "--tls-key");
    }
    refused("--listener=a=SSL://localhost:0", "listener a", "--tls-cert");
    refused("--superuser=root", "authenticates", "--sasl");
    refused(
        "--sasl --superuser-password-file=p",
        "needs --superuser",
        "name",
    );
    refused(
        "--superuser=root --superuser-password-file=p",
        "passwords",
        "--sasl",
    );
    with_tls("--peer-tls=accept", "needs --tls-peer-ca", "authority");
    with_tls("--tls-peer-ca=a", "needs --peer-listen", "--tls-client-ca");
    with_tls(
        "--listener=default=PLAINTEXT://localhost:0",
        "uses TLS",
        "SASL_SSL",
    );
    with_tls(
        "--tls-client-ca=a --listener=default=SSL://localhost:0,client-cert=none",
        "asks for certificates",
        "client-cert=none",
    );
    for flag in [
        "--sasl",
        "--listen=localhost:0",
        "--advertise=front.invalid",
    ] {
        let flags = format!("--listener=default=PLAINTEXT://localhost:0 {flag}");
        refused(&flags, "the default listener", "another name");
    }
    refused(
        "--listener=a=PLAINTEXT://localhost:0 --listener=A=PLAINTEXT://localhost:0",
        "named a",
        "its own",
    );
    let many = (0..16).map(|index| format!("--listener=l{index}=PLAINTEXT://localhost:0"));
    refused(&many.collect::<Vec<_>>().join(" "), "17 listeners", "16");
    assert!(!site.path("data").exists());

    let further = "--listener=a=PLAINTEXT://localhost:0,advertise=front.invalid:1";
    let mut command = site.start(&["--advertise=front.invalid:1", further]);
    assert_refused(&mut command, 2, "advertise front.invalid:1", "each");
}

#[test]
fn a_file_that_cannot_be_used_is_named_before_anything_is_written() {
    let (site, authority) = (Site::new(), Authority::create());
    let (good, other, expired) = (
        authority.server(),
        authority.server(),
        authority.expired_server(),
    );
    let refused = |certificate: &str, key: &str, cause, remedy| {
        let mut command = site.start(&["--tls-cert", certificate, "--tls-key", key]);
        assert_refused(&mut command, 1, cause, remedy);
    };
    refused("missing.pem", &good.key, "missing.pem", "path");
    refused(&good.certificate, &other.key, "does not match", "key");
    refused(
        &expired.certificate,
        &expired.key,
        "expired at 2020",
        "renew",
    );
    refused(&good.key, &good.certificate, "no PEM", "PEM file");

    fs::write(site.path("empty"), "\n").unwrap();
    fs::write(site.path("two"), "s3cret\ns3cret\n").unwrap();
    for (file, cause) in [
        ("missing", "missing"),
        ("empty", "is empty"),
        ("two", "one line"),
    ] {
        let flags = [
            "--sasl",
            "--superuser=root",
            "--superuser-password-file",
            file,
        ];
        assert_refused(&mut site.start(&flags), 1, cause, "put the password");
    }
    assert!(!site.path("data").exists());
}

#[test]
fn a_node_says_what_its_ports_beyond_loopback_leave_open() {
    let (site, authority) = (Site::new(), Authority::create());
    let server = authority.server();
    let warnings = |listen: &str, flags: &[&str]| {
        let node = Process::serve(&mut site.start(&[&["--listen", listen], flags].concat()));
        let log = node.log();
        let lines: Vec<_> = log.lines().filter(|line| line.contains("WARN")).collect();
        lines.join("\n")
    };
    let (local, everywhere) = ("127.0.0.1:0", "0.0.0.0:0");
    let tls = ["--tls-cert", &server.certificate, "--tls-key", &server.key];
    assert!(!warnings(local, &[]).contains("listening on"));
    for flags in [&[][..], &tls] {
        let said = warnings(everywhere, flags);
        assert!(
            said.contains("without authentication") && said.contains("everything"),
            "{said}"
        );
    }

    let said = warnings(everywhere, &["--sasl"]);
    for expected in [
        "without TLS",
        "PLAIN",
        "no --superuser",
        "nobody can log in",
    ] {
        assert!(said.contains(expected), "{said}");
    }
    let said = warnings(everywhere, &["--listener=a=SASL_PLAINTEXT://127.0.0.1:0"]);
    assert!(
        said.contains("what the ACLs allow User:ANONYMOUS"),
        "{said}"
    );

    fs::write(site.path("password"), "s3cret").unwrap();
    fs::set_permissions(site.path("password"), Permissions::from_mode(0o644)).unwrap();
    let sasl = [
        "--sasl",
        "--superuser=root",
        "--superuser-password-file=password",
    ];
    let said = warnings(everywhere, &[&sasl[..], &tls].concat());
    assert!(said.contains("any user may read password"), "{said}");
    assert!(
        !said.contains("listening on") && !said.contains("user exists"),
        "{said}"
    );
}
