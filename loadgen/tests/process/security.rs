//! Logins, and the benchmark of security.

use std::process::Output;

use ringwake::client::{Acl, AclOperation, ResourceType};

use crate::harness::{Broker, Loadgen, program};

const PASSWORD: &str = "open sesame";

/// Every user has the same password.
fn as_user(broker: &Broker, user: &str, options: &str) -> Output {
    let mut command = program();
    command.args(["run", "--bootstrap", &broker.address, "--sasl-user", user]);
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
fn a_user_runs_a_load_for_as_long_as_it_is_allowed() {
    let broker = Broker::with_superuser("root", PASSWORD);
    let (admin, runtime) = (broker.client.admin(), &broker.runtime);
    let load = "--duration 200ms --warm-up 0s --rate 100 --partitions 1 --sasl-mechanism plain";
    let run = |code| expect(as_user(&broker, "ann", load), code);
    assert!(run(3).contains("cannot log in"));

    runtime
        .block_on(admin.set_password("ann", PASSWORD))
        .unwrap();
    assert!(run(3).contains("TOPIC_AUTHORIZATION_FAILED"));
    let needed = [
        AclOperation::Create,
        AclOperation::Write,
        AclOperation::Read,
        AclOperation::Delete,
    ];
    let acls =
        needed.map(|it| Acl::allow("User:ann", it, ResourceType::Topic, "ringwake-").prefixed());
    runtime.block_on(admin.create_acls(acls)).unwrap();
    run(0);

    runtime.block_on(admin.delete_user("ann")).unwrap();
    assert!(run(3).contains("cannot log in"));
}

#[test]
fn a_password_file_is_one_line_less_what_editors_add() {
    let broker = Broker::with_superuser("root", PASSWORD);
    let log_in = |contents: &str, code| {
        std::fs::write(broker.directory.path().join("edited"), contents).unwrap();
        let options = "--sasl-password-file edited --duration 200ms --warm-up 0s --rate 100";
        expect(as_user(&broker, "root", options), code)
    };
    log_in(&format!("\u{feff}{PASSWORD}\r\n"), 0);
    assert!(log_in("\n", 2).contains("edited: it is empty"));
    assert!(log_in(&format!("root\n{PASSWORD}\n"), 2).contains("more than one line"));
    assert!(log_in(&"x".repeat(1025), 2).contains("more than 1024 bytes"));
}

#[test]
fn the_passwords_variable_is_read_as_the_ringwake_command_reads_it() {
    let broker = Broker::with_superuser("root", PASSWORD);
    let log_in = |value: &str, code| {
        let mut command = program();
        command.args(["run", "--bootstrap", &broker.address, "--sasl-user=root"]);
        command.args(["--duration=200ms", "--warm-up=0s", "--rate=100"]);
        command.env("RINGWAKE_SASL_PASSWORD", value);
        expect(command.output().unwrap(), code)
    };

    log_in(&format!("{PASSWORD}\r"), 0);
    assert!(log_in("", 2).contains("needs a password"));
}

#[test]
fn a_quota_that_cannot_be_measured_is_refused_by_its_own_name() {
    for quota in ["1", "1TB/s"] {
        let outcome = Loadgen::security(&format!("--quota {quota}")).expect_exit(2);
        assert!(outcome.stderr.contains("--quota"), "{}", outcome.stderr);
    }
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
