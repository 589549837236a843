//! Logins, the admin commands, and the benchmark of security.

use std::process::Output;

use crate::harness::{Broker, Loadgen, program};

const PASSWORD: &str = "a password";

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
    admin("quotas set --user ann --default-client-id --produce 1MB/s");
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
