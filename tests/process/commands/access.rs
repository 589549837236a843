//! `user`, `acl` and `quota`, and the ways to give a login.

use std::fs;

use serde_json::json;

use super::{Cli, expect_output};
use crate::harness::{Broker, SUPERUSER, SUPERUSER_PASSWORD, scratch_directory};

#[test]
fn a_user_is_created_allowed_limited_and_deleted() {
    let broker = Broker::stopped(&[]).with_sasl().started();
    let directory = scratch_directory();
    let logged_in = |user: &str, password: &str| {
        let path = directory.path().join(format!("{user}-{}", password.len()));
        let text = format!(
            "bootstrap.servers={}\r\nsecurity.protocol=SASL_PLAINTEXT\r\n\
             sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\r\n  \
             username=\"{user}\" password=\"{password}\";\r\n",
            broker.address()
        );
        fs::write(&path, text).unwrap();
        let flags = vec![format!("--client-config={}", path.display())];
        Cli { flags }
    };
    let (root, ann) = (
        logged_in(SUPERUSER, SUPERUSER_PASSWORD),
        logged_in("ann", "first"),
    );

    expect_output(
        root.feed("user create ann", b"first\n"),
        0,
        "user ann: created",
    );
    expect_output(root.feed("user create User:ann", b"other\n"), 1, "exists");
    root.expect("user create bob", 2, "standard input: it is empty");
    root.expect("user ls", 0, "ann   SCRAM-SHA-256,SCRAM-SHA-512");
    assert_eq!(root.json("user list")["users"][1]["name"], SUPERUSER);
    ann.expect("user list", 1, "AUTHORIZATION_FAILED");
    root.expect(
        "acl create --user ann --operation describe --cluster",
        0,
        "created 1 ACL:",
    );
    ann.expect("user list", 0, "ann");

    manage_acls(&root);
    manage_quotas(&root);

    let file = directory.path().join("password");
    fs::write(&file, "second\r\n").unwrap();
    let mut change = root.command("user set ann --json");
    change.arg("--password-file").arg(&file);
    expect_output(change.output().unwrap(), 0, "\"changed\"");
    ann.expect("user list", 1, "cannot log in");
    logged_in("ann", "second").expect("user list", 0, "ann");

    // Variables beat the file, and connection flags may come first.
    let mut command = ann.command(&format!("--sasl-user {SUPERUSER} user delete ann"));
    command.env("RINGWAKE_SASL_PASSWORD", SUPERUSER_PASSWORD);
    command.env("RINGWAKE_SASL_USER", "nobody");
    expect_output(command.output().unwrap(), 0, "user ann: deleted");
    root.expect("user delete ann", 1, "there is no user");
}

fn manage_acls(root: &Cli) {
    let count = |line| root.json(line)["acls"].as_array().unwrap().len();
    assert_eq!(
        count("acl add -u ann -u bob -o read,WRITE -t a-,b- --prefixed"),
        8
    );
    let denial = json!([{
        "principal": "User:*", "permission": "deny", "operation": "alter-configs",
        "resource": "topic", "name": "a-1", "pattern": "literal", "host": "192.0.2.1",
    }]);
    let line = "acl create --principal User:* -o AlterConfigs -t a-1 --deny --host 192.0.2.1";
    assert_eq!(root.json(line)["acls"], denial);
    assert_eq!(root.json("acl list --topic a-1")["acls"], denial);
    assert_eq!(count("acl list --topic a-1 --matching"), 5);
    assert_eq!(count("acl list --topic a-1 --matching --allow"), 4);
    let row = "User:bob   allow       read       topic     b-    prefixed  *";
    root.expect("acl ls --user bob", 0, row);

    root.expect(
        "acl create --user ann --topic a",
        2,
        "needs a user, an operation",
    );
    root.expect("acl delete --operation read", 2, "every user");
    root.expect("acl delete --user bob --dry-run", 0, "would delete 4 ACLs");
    root.expect("acl delete --user bob", 0, "deleted 4 ACLs");
    root.expect("acl list --user bob", 0, "no ACL matches");
    assert_eq!(count("acl list"), 6);

    let literal = root.json("acl create -u ann -o read -t a-");
    assert_eq!(count("acl list -u ann -o read -t a-"), 2);
    assert_eq!(
        root.json("acl delete -u ann -o read -t a- --literal"),
        literal
    );
    assert_eq!(count("acl list"), 6);
}

fn manage_quotas(root: &Cli) {
    root.expect(
        "quota set --user ann --produce 10MB/s --fetch 2MiB",
        0,
        "10MB/s  2MiB/s",
    );
    root.expect("quota set --user ann --fetch 2MiB", 0, "set these limits:");
    root.expect(
        "quota set --user ann --default-client-id --request-percentage 12.5",
        0,
        "12.5%",
    );
    root.expect("quota set --default-user --fetch 1001", 0, "<default>");
    root.expect("quota set --produce 1MB/s", 2, "--user");
    root.expect("quota set --user ann", 2, "--produce");
    root.expect("quota set --user ann --produce 0", 2, "above 0");
    root.expect("quota delete", 2, "--user");
    root.expect("quota delete --user ann --only fetch", 0, "2MiB/s");
    let (id, none) = ("default_client_id", json!(null));
    assert_eq!(
        root.json("quota list --user ann")["quotas"],
        json!([
            {"user": "ann", "default_user": false, "client_id": none, id: false, "producer_byte_rate": 10_000_000},
            {"user": "ann", "default_user": false, "client_id": none, id: true, "request_percentage": 12.5},
        ])
    );
    root.expect("quota rm --user ann", 0, "10MB/s");
    root.expect("quota rm --user ann", 0, "no quota matches");
    assert_eq!(
        root.json("quota list")["quotas"].as_array().unwrap().len(),
        2
    );
}
