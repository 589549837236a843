use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, Parser};

use super::*;
use crate::cli::Arguments;

const JAAS: &str = "sasl.jaas.config=org.apache.kafka.common.security";

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    flags: ConnectionFlags,
}

fn resolve(flags: &str, variables: &[(&str, &str)], file: &str) -> Result<Profile, String> {
    let flags = Line::parse_from(["test"].into_iter().chain(flags.split_whitespace())).flags;
    let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
    let (mut profile, _) = flags.over(variable).map_err(|it| it.to_string())?;
    let source = Source::new(Path::new("c"), file);
    client_file::fill(&mut profile, &source).map_err(|it| it.to_string())?;
    Ok(profile)
}

fn login(profile: &Profile) -> (Option<&str>, Option<&str>, Option<Mechanism>) {
    let (user, password) = (profile.user.as_deref(), profile.password.as_deref());
    (user, password, profile.mechanism)
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let file = "bootstrap.servers=SASL_SSL://file:1, file:2";
    let variables = [("bootstrap", "variable:1")];
    let address = |flags, variables| resolve(flags, variables, file).unwrap().bootstrap.unwrap();
    assert_eq!(address("-b flag:1", &variables), "flag:1");
    assert_eq!(address("", &variables), "variable:1");
    assert_eq!(address("", &[]), "file:1,file:2");
}

#[test]
fn no_variable_of_a_node_is_read() {
    let command = Arguments::command();
    let flags = command.find_subcommand("start").unwrap().get_arguments();
    let of_node: Vec<_> = flags.filter_map(|flag| flag.get_long()).collect();
    assert!(of_node.contains(&"tls-cert"));
    let variable = |name: &str| {
        assert!(!of_node.contains(&name) && has_variable(name), "{name}");
        (name == "client-tls-cert").then(|| "ann.pem".to_owned())
    };
    let (profile, _) = Line::parse_from(["test"]).flags.over(variable).unwrap();
    assert_eq!(profile.certificate, Some(Pem::File("ann.pem".into())));
}

#[test]
fn javas_names_give_a_login_and_a_trust_store() {
    let file = format!(
        "security.protocol=sasl_ssl\nssl.truststore.type=PEM\nssl.truststore.location=ca\n\
         {JAAS}.plain.PlainLoginModule required \\\n  username='ann' \\\n  \
         password=\"a \\\\\"b\\\\\"; c=d\";"
    );
    let profile = resolve("", &[], &file).unwrap();
    let password = Some("a \"b\"; c=d");
    assert_eq!(
        login(&profile),
        (Some("ann"), password, Some(Mechanism::Plain))
    );
    assert_eq!(profile.authorities, Some(Pem::File("ca".into())));
}

#[test]
fn librdkafkas_password_is_literal_and_is_not_sent_for_another_user() {
    let file = "security.protocol=SASL_PLAINTEXT\nsasl.mechanisms=SCRAM-SHA-256\n\
                sasl.username=ann\nsasl.password=a\\tb";
    let mechanism = Some(Mechanism::ScramSha256);
    let profile = resolve("", &[], file).unwrap();
    assert_eq!(login(&profile), (Some("ann"), Some(r"a\tb"), mechanism));
    assert!(!profile.uses_tls());
    let profile = resolve("--sasl-user bob", &[], file).unwrap();
    assert_eq!(login(&profile), (Some("bob"), None, mechanism));
}

#[test]
fn what_cannot_be_honoured_is_named_with_its_line_and_without_its_secret() {
    let sasl = "security.protocol=SASL_SSL\n";
    for (file, complaint) in [
        ("\nsecurity.protocol=TLS".to_owned(), "unknown value"),
        ("\nsasl.password=hunter2".to_owned(), "security.protocol"),
        (format!("{sasl}sasl.mechanism=GSSAPI"), "not supported"),
        (format!("{sasl}ssl.truststore.location=t.jks"), "keytool"),
        (format!("{sasl}ssl.keystore.location=k.p12"), "openssl"),
        (format!("{sasl}{JAAS}.Krb5LoginModule required;"), "module"),
        (
            format!("{sasl}{JAAS}.ScramLoginModule required password=\"hunter2;"),
            "quote",
        ),
        (
            format!("{sasl}{JAAS}.ScramLoginModule required password hunter2;"),
            "read",
        ),
    ] {
        let error = resolve("", &[], &file).err().unwrap();
        assert!(
            error.starts_with("c, line 2: ") && error.contains(complaint),
            "{error}"
        );
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_flag_takes_the_place_of_a_store_that_cannot_be_read() {
    let file = "security.protocol=SSL\nssl.truststore.location=t.jks";
    let profile = resolve("--tls-ca ca.pem", &[], file).unwrap();
    assert_eq!(profile.authorities, Some(Pem::File("ca.pem".into())));
}

#[test]
fn connection_flags_may_come_before_the_subcommand() {
    for (typed, moved) in [
        (
            "r -b user user --tls list --json",
            "r user list -b user --tls --json",
        ),
        (
            "r -bh:1 --brokers=h:2 user ls",
            "r user ls -bh:1 --brokers=h:2",
        ),
        ("r -b h:1 user --help", "r user --help"),
        ("r start --tls-cert c", "r start --tls-cert c"),
    ] {
        let typed = typed.split(' ').map(OsString::from).collect();
        let arguments = move_after_subcommand(typed, &Arguments::command());
        assert_eq!(arguments, moved.split(' ').collect::<Vec<_>>());
    }
}
