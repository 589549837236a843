use clap::{CommandFactory, Parser};

use super::catalog::Catalog;
use super::*;
use crate::cli::Arguments;

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    typed: Typed,
}

pub(super) fn merge(
    flags: &str,
    variables: &[(&str, &str)],
    name: &str,
    text: &str,
) -> Result<Configuration, String> {
    let typed = Line::parse_from(["start"].into_iter().chain(flags.split_whitespace())).typed;
    let variables = variables
        .iter()
        .map(|&(name, value)| (name.into(), value.into()));
    let file = Source::new(Path::new(name), text);
    let reading = read(&typed, variables.collect(), Some(Ok(file)));
    reading.finish().map_err(|it| it.to_string())
}

/// As one command line, in order of the alphabet.
pub(super) fn spelled(configuration: &Configuration) -> String {
    configuration.flags().unwrap();
    let arguments = configuration.arguments(&[]).into_iter();
    let mut arguments: Vec<_> = arguments.map(|it| it.into_string().unwrap()).collect();
    arguments.sort();
    arguments.join(" ")
}

fn toml(text: &str) -> Result<String, String> {
    merge("", &[], "r.toml", text).map(|it| spelled(&it))
}

#[test]
fn every_command_is_well_formed() {
    Arguments::command().debug_assert();
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let file = "node-id = 1\nrack = 'a'\nshards = 1\nsasl = true\ndata-dir = ['x', 'y']\n\
                [settings]\nnum.partitions = 1\nlog.retention.ms = 1\nmax.connections = 1";
    let variables = [
        ("RINGWAKE_NODE_ID", "2"),
        ("RINGWAKE_RACK", "b"),
        ("RINGWAKE_SASL", "No"),
        ("RINGWAKE_NUM_PARTITIONS", "2"),
    ];
    let flags = "--node-id 3 --data-dir z --set log.retention.hours=3";
    assert_eq!(
        spelled(&merge(flags, &variables, "r.toml", file).unwrap()),
        "--data-dir=z --node-id=3 --rack=b --set=log.retention.hours=3 --set=max.connections=1 \
         --set=num.partitions=2 --shards=1"
    );
}

#[test]
fn every_flag_has_a_key_and_a_variable() {
    for name in Catalog::new().names() {
        let variable = environment::name_of(name);
        let by_variable = merge("", &[(&variable, "\x01")], "r.toml", "")
            .err()
            .unwrap();
        let by_key = toml(&format!("{name} = \"\\u0001\"")).unwrap_err();
        for refusal in [by_variable, by_key] {
            assert!(refusal.contains(&format!("{name} cannot be")), "{refusal}");
        }
    }
}

#[test]
fn a_variable_gives_several_values() {
    let variables = [
        ("RINGWAKE_DATA_DIR", "a, b;c"),
        ("RINGWAKE_SUPERUSER", "CN=a,O=b; c;"),
        (
            "RINGWAKE_SET",
            "num.partitions=2;log.cleanup.policy=compact,delete",
        ),
    ];
    assert_eq!(
        spelled(&merge("", &variables, "r.toml", "").unwrap()),
        "--data-dir=a --data-dir=b --data-dir=c --set=log.cleanup.policy=compact,delete \
         --set=num.partitions=2 --superuser=CN=a,O=b --superuser=c"
    );
}

#[test]
fn a_variable_that_nothing_reads_is_reported() {
    let names = [
        "RINGWAKE_MEMROY",
        "RINGWAKE_SASL_PASSWORD",
        "RINGWAKE_PORT_9092_TCP",
    ];
    let configuration = merge("", &names.map(|name| (name, "1")), "r.toml", "").unwrap();
    let [note] = &configuration.notes[..] else {
        panic!("{configuration}");
    };
    assert!(note.to_string().ends_with("the nearest is RINGWAKE_MEMORY"));
}

#[test]
fn how_a_file_is_spelled_changes_nothing() {
    for text in [
        "log-format = 'json'\nsasl = true\n[settings]\n'num.partitions' = 1000",
        "\u{feff} Log_Format = ' json '\r\nSASL\u{a0}= TRUE\r\n[Settings]\r\nNum.Partitions=1_000",
        "log.format = 'json'\nsasl = 'True'\nset = ['num.partitions = 1000']",
    ] {
        let expected = "--log-format=json --sasl --set=num.partitions=1000";
        assert_eq!(toml(text).as_deref(), Ok(expected), "{text}");
    }
    assert!(toml("log-format = 'JSON'\nlog-level = 'Warn'").is_ok());
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let deep = format!("\n{}b = 1", "a.".repeat(10_000));
    for (text, complaint) in [
        ("\nmemory = 4GiB", "quotes"),
        ("\nmemory = 'lots'", "expected a size"),
        ("\nmemroy = '1G'", "the nearest is memory"),
        ("\nshards = [1, 2]", "one value"),
        ("\nshards = 0", "1..=1024"),
        ("\nrack = 1979-05-27", "another kind"),
        ("\nlog-format = 'xml'", "text or json"),
        ("\ndata-dir = ''", "empty"),
        ("\nsasl = 'maybe'", "true or false"),
        ("\nnum.partitions = 1", "under [settings]"),
        (
            "node-id = 1\nnode_id = 2",
            "another value in r.toml, line 1",
        ),
        ("[settings]\nsasl = true", "above [settings]"),
        ("[settings]\nnum.partition = 1", "num.partitions"),
        ("[settings]\nlog.segment.bytes = '1KiB'", "1048576"),
    ] {
        let error = toml(text).unwrap_err();
        assert!(error.starts_with("r.toml, line 2: "), "{error}");
        assert!(error.contains(complaint), "{error}");
    }
    assert!(toml(&deep).is_err());
}

#[test]
fn flags_that_conflict_are_traced_to_where_they_were_given() {
    let configuration = merge("--join h:1", &[], "r.toml", "\nvoters = '1@h:1'").unwrap();
    let failure = configuration.flags().err().unwrap();
    let message = configuration.locate(failure.into()).to_string();
    assert!(message.contains("cannot be used with"), "{message}");
    assert!(message.ends_with("--voters comes from r.toml, line 2"));
}

#[test]
fn a_listing_reads_back_as_the_same_configuration() {
    let flags = "--rack 007 --sasl --data-dir a\"b\\ --data-dir é --set max.connections=5 \
                 --set max.connections.per.ip=1";
    let configuration = merge(flags, &[("RINGWAKE_X", "1")], "r.toml", "").unwrap();
    assert_eq!(
        toml(&configuration.to_string()),
        Ok(spelled(&configuration))
    );
}
