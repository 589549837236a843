//! Starting from a file and from variables.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use super::advertised_by;
use super::site::{Process, Site, assert_refused, outcome};
use crate::certificates::Authority;
use crate::commands::{Cli, expect_output};
use crate::harness::{Port, ringwake};

const SMALL: [&str; 6] = [
    "--shards",
    "1",
    "--memory",
    "64MiB",
    "--http-listen",
    "127.0.0.1:0",
];

fn with_file(site: &Site, name: &str, text: &str, flags: &[&str]) -> Command {
    fs::write(site.path(name), text).unwrap();
    site.bare(&[&["--config", name], flags].concat())
}

#[track_caller]
fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    text.lines().map(parse).collect()
}

#[test]
fn a_node_runs_by_flags_over_variables_over_a_file() {
    let site = Site::new();
    let text = "\u{feff}Listen = '127.0.0.1:0'\r\nadvertise = 'file.invalid:1'\r\n\
                data_dir = 'of-file'\r\nrack = 'x'\r\n[settings]\r\nlog.journal.bytes = '4 MiB'\r\n";
    fs::write(site.path("r.toml"), text).unwrap();
    let mut command = site.bare(&[&SMALL[..], &["--advertise", "flag.invalid:1"]].concat());
    command.envs([
        ("RINGWAKE_CONFIG", "r.toml"),
        ("RINGWAKE_ADVERTISE", "variable.invalid:1"),
        ("RINGWAKE_DATA_DIR", " of-variable\r"),
        ("RINGWAKE_LISTEN", ""),
    ]);
    let broker = Process::serve(&mut command);
    assert_eq!(advertised_by(&broker), "flag.invalid:1");
    assert!(site.path("of-variable").exists() && !site.path("of-file").exists());
}

#[test]
fn a_secured_file_of_kafkas_starts_a_secured_node() {
    let (site, authority, port) = (Site::new(), Authority::create(), Port::claim());
    let identity = authority.server();
    let both = [identity.key_pem(), identity.certificate_pem()].concat();
    fs::write(site.path("node.pem"), both).unwrap();
    let text = format!(
        "num.io.threads=8\nlisteners=SSL://{}\nssl.keystore.type=PEM\n\
         ssl.keystore.location=node.pem\nssl.truststore.location={}\nssl.client.auth=required\n\
         super.users=User:CN=root\nlog.journal.bytes=4MiB\n",
        port.address(),
        authority.file
    );
    let broker = Process::serve(&mut with_file(&site, "server.properties", &text, &SMALL));
    assert!(
        broker
            .log()
            .contains("server.properties, line 1: num.io.threads does not apply")
    );

    let client = |name| {
        let identity = authority.client(name);
        let inline = |pem| {
            String::from_utf8(pem)
                .unwrap()
                .trim()
                .replace('\n', " \\\n  ")
        };
        let text = format!(
            "bootstrap.servers={}\nsecurity.protocol=SSL\nssl.truststore.certificates={}\n\
             ssl.keystore.certificate.chain={}\nssl.key.location={}\nacks=all\n",
            port.address(),
            inline(authority.pem()),
            inline(identity.certificate_pem()),
            identity.key,
        );
        fs::write(site.path(name), text).unwrap();
        let flags = vec!["-F".to_owned(), site.path(name).display().to_string()];
        Cli { flags }
    };
    client("root").expect("acl list", 0, "not used here: acks");
    client("ann").expect("acl list", 1, "AUTHORIZATION_FAILED");
}

#[test]
fn a_mistake_stops_the_start_before_anything_is_written() {
    let site = Site::new();
    for (name, text, cause, remedy) in [
        (
            "r.toml",
            "\nmemory = 'lots'",
            "r.toml, line 2: memory",
            "512MiB",
        ),
        ("r.toml", "a\0", "UTF-16", "UTF-8"),
        (
            "k.properties",
            "listeners=SSL://127.0.0.1:0",
            "line 1: listeners",
            "--tls-cert",
        ),
    ] {
        assert_refused(&mut with_file(&site, name, text, &[]), 2, cause, remedy);
    }
    assert_refused(
        &mut site.bare(&["-c", "none"]),
        2,
        "none: cannot read",
        "path",
    );
    let mut command = site.bare(&[]);
    assert_refused(
        command.env("RINGWAKE_SHARDS", "x"),
        2,
        "$RINGWAKE_SHARDS",
        "digit",
    );

    let (code, log) = outcome(&mut with_file(&site, "r.toml", "\ntls-key = 'k'", &[]));
    assert!(
        code == Some(2) && log.contains("--tls-key comes from r.toml, line 2"),
        "{log}"
    );
    assert!(!site.path("data").exists());
}

#[test]
fn a_check_turns_kafkas_file_into_toml_and_starts_nothing() {
    let site = Site::new();
    let check = |name, text: &str, code, shown| {
        let output = with_file(&site, name, text, &["--check"]).output().unwrap();
        expect_output(output, code, shown)
    };
    let text = "broker.id=7\nlog.retention.hours=24\nnum.io.threads=8\nlog.dirs=logs";
    let listing = check(
        "k.properties",
        text,
        0,
        "line 3: num.io.threads does not apply",
    );
    check("r.toml", &listing, 0, "\"log.retention.hours\" = 24");
    check("r.toml", "tls-cert = 'c'\ntls-key = 'k'", 1, "error: ");
    assert!(!site.path("logs").exists());

    fs::create_dir(site.path("logs")).unwrap();
    fs::write(site.path("logs/meta.properties"), "").unwrap();
    check("k.properties", text, 2, "holds Kafka's own data");
}

#[test]
fn every_line_of_a_json_log_is_json_even_from_a_cluster_or_about_a_failure() {
    let (site, ports) = (Site::new(), Port::claim_run(2));
    let text = format!(
        "dev-cluster = 2\nlisten = '{}'\nlog-format = 'JSON'\nshards = 1\nmemory = '64MiB'\n\
         [settings]\nlog.journal.bytes = '4MiB'",
        ports[0].address()
    );
    fs::write(site.path("r.toml"), text).unwrap();
    // Its nodes would each start a cluster if they read this too.
    let mut cluster = Process::serve(site.bare(&[]).env("RINGWAKE_CONFIG", "r.toml"));
    assert!(cluster.stop(Signal::TERM).success(), "{}", cluster.log());
    assert_eq!(json_lines(&cluster.banner).len(), 1);
    let lines = json_lines(&cluster.log());
    let is_last_of_node =
        |line: &Value| line["dev_cluster_node"] == 2 && line["message"] == "stopped cleanly";
    assert!(lines.iter().any(is_last_of_node), "{lines:?}");

    let (code, log) = outcome(&mut site.bare(&["--log-format", "json", "--http-tls"]));
    assert_eq!(
        (code, &json_lines(&log)[0]["level"]),
        (Some(2), &"ERROR".into())
    );
}

#[test]
fn a_mistake_in_the_configuration_is_json_if_the_log_is() {
    let site = Site::new();
    fs::write(site.path("r.toml"), "memroy = '1G'\nlog-format = 'json'").unwrap();
    for (flags, complaint) in [
        ("--config r.toml", "r.toml, line 1: unknown key"),
        ("--log-format json --config absent.toml", "cannot read it"),
        ("--log-format JSON --tls-cert node.pem", "--tls-key"),
    ] {
        let flags: Vec<_> = flags.split(' ').collect();
        let (code, log) = outcome(&mut site.bare(&flags));
        assert_eq!(code, Some(2), "{log}");
        let message = &json_lines(&log)[0]["message"];
        assert!(message.as_str().unwrap().contains(complaint), "{log}");
    }
}

#[test]
fn completions_know_the_commands_and_mind_no_closed_pipe() {
    for shell in ["bash", "zsh", "fish"] {
        let output = ringwake().args(["completions", shell]).output().unwrap();
        expect_output(output, 0, "sasl-user");
    }
    let (_, closed) = std::io::pipe().unwrap();
    let output = ringwake()
        .args(["completions", "bash"])
        .stdout(closed)
        .output();
    assert_eq!(expect_output(output.unwrap(), 0, ""), "");
}
