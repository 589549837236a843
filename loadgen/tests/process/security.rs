//! Logins, the admin commands, and the benchmark of security.

use std::process::Output;

use crate::harness::{Broker, Loadgen, program};

const PASSWORD: &str = "open sesame";

/// Every user has the same password.
fn as_user(broker: &Broker, user: &str, subcommand: &str, options: &str) -> Output {
    let mut command = program();
    command.args([
        subcommand,
        "--bootstrap",
        &broker.address,
        "--sasl-user",
        user,
    ]);
    command.args(options.split_whitespace());
    command.current_dir(broker.directory.path());
    command.env("RINGWAKE_SASL_PASSWORD", PASSWORD);
    command.output().unwrap()
}

#[track_caller]
fn expect(output: Output, code: i32) -> String {
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    assert!(!text.contains(PASSWORD), "{text}");
    text
}

#[test]
fn a_user_made_with_the_admin_commands_runs_a_load_for_as_long_as_it_is_allowed() {
    let broker = Broker::with_superuser("root", PASSWORD);
    let admin = |options| expect(as_user(&broker, "root", "admin", options), 0);
    let load = "--duration 200ms --warm-up 0s --rate 100 --partitions 1 --sasl-mechanism plain";
    let run = |code| expect(as_user(&broker, "ann", "run", load), code);
    assert!(run(3).contains("cannot log in"));

    admin("users set ann --password-file password");
    assert!(admin("users list").contains("\"ann\": SCRAM-SHA-256"));
    assert!(run(3).contains("TOPIC_AUTHORIZATION_FAILED"));
    admin("acls add --user ann --operation create,write,read,delete --topic ringwake- --prefixed");
    assert_eq!(
        admin("acls list --operation read"),
        "Allow \"User:ann\" to Read Topic prefix \"ringwake-\" from \"*\"\n"
    );
    admin("quotas set --user User:ann --default-client-id --produce 1MB/s");
    assert_eq!(
        admin("quotas list"),
        "user \"ann\", default client id: producer_byte_rate=1000000\n"
    );
    run(0);

    expect(as_user(&broker, "root", "admin", "acls delete"), 2);
    assert_eq!(admin("acls delete --user ann").lines().count(), 4);
    admin("quotas delete --user ann --default-client-id");
    assert_eq!(admin("quotas list"), "no quota matches\n");
    admin("users delete ann");
    assert!(run(3).contains("cannot log in"));
}

#[test]
fn a_password_file_is_one_line_less_what_editors_add() {
    let broker = Broker::with_superuser("root", PASSWORD);
    let log_in = |contents: &str, code| {
        std::fs::write(broker.directory.path().join("edited"), contents).unwrap();
        let options = "--sasl-password-file edited users list";
        expect(as_user(&broker, "root", "admin", options), code)
    };
    log_in(&format!("\u{feff}{PASSWORD}\r\n"), 0);
    assert!(log_in("\n", 2).contains("edited: it is empty"));
    assert!(log_in(&format!("root\n{PASSWORD}\n"), 2).contains("more than one line"));
}

#[test]
fn each_tls_option_is_needed_to_get_in_and_its_lack_is_explained() {
    let broker = Broker::with_mutual_tls();
    let run = |options: &[&str], code| {
        let mut command = program();
        command.args(["run", "--bootstrap", &broker.address]);
        command.args(["--duration=200ms", "--warm-up=0s", "--rate=100"]);
        command.args(options).current_dir(broker.directory.path());
        expect(command.output().unwrap(), code)
    };
    let options = [
        "--tls-ca=both.pem",
        "--tls-server-name=broker.invalid",
        "--tls-cert=both.pem",
        "--tls-key=both.key",
    ];
    assert!(run(&[], 3).contains("requires TLS"));
    assert!(run(&options[..1], 3).contains("not valid for the name"));
    assert!(run(&options[..2], 3).contains("requires a client certificate"));
    run(&options, 0);
}

#[test]
fn connection_options_are_refused_for_temporary_brokers() {
    let outcome = Loadgen::local("--tls").expect_exit(2);
    assert!(outcome.stderr.contains("need --bootstrap"));
}

#[test]
fn the_benchmark_compares_tls_and_acls_and_measures_both_quotas() {
    let mut loadgen = Loadgen::security(
        "--rounds 1 --duration 200ms --warm-up 0s --acls 20 --quota 200kB/s --quota-duration 200ms",
    );
    let outcome = loadgen.expect_exit(0);
    let comparisons = outcome.json["comparisons"].as_array().unwrap();
    let features = comparisons.iter().map(|it| &it["feature"]);
    assert!(features.eq(["TLS", "TLS", "20 ACLs", "20 ACLs"]));
    for comparison in comparisons {
        assert!(comparison["pairs"][0]["with"]["records_per_second"].is_f64());
    }
    let quotas = outcome.json["quotas"].as_array().unwrap();
    let kinds = quotas.iter().map(|it| &it["kind"]);
    assert!(kinds.eq(["producer_byte_rate", "consumer_byte_rate"]));
    assert!(loadgen.broker_files().is_empty());
}
