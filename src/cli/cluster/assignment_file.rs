//! Reads the JSON file that `kafka-reassign-partitions.sh` takes.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::cli::output::printable;

/// Room for half a million partitions.
const MAX_FILE_MIB: u64 = 128;
const EXAMPLE: &str =
    r#"{"partitions": [{"topic": "orders", "partition": 0, "replicas": [1, 2]}]}"#;

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Assignment {
    pub topic: String,
    pub partition: i32,
    pub replicas: Vec<i32>,
    #[serde(default)]
    log_dirs: Vec<String>,
}

#[derive(Deserialize)]
struct Contents {
    version: Option<i32>,
    partitions: Vec<Assignment>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {path:?}: {fault}")]
pub(in crate::cli) struct FileError {
    path: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}\n  give --file a file that this user can read")]
    Io(#[from] io::Error),
    #[error("it has more than {MAX_FILE_MIB} MiB\n  split it")]
    TooLarge,
    #[error("{}\n  write it as {EXAMPLE}", printable(&.0.to_string()))]
    Syntax(#[from] serde_json::Error),
    #[error("it has version {0}\n  only version 1 exists")]
    Version(i32),
    #[error("it lists no partitions\n  write it as {EXAMPLE}")]
    Empty,
    #[error("it lists partition {1} of {0:?} twice\n  keep one of them")]
    Repeated(String, i32),
    #[error(
        "it names a drive for partition {1} of {0:?}\n  nodes choose their own drives; leave \
         \"log_dirs\" out, or give \"any\""
    )]
    Drive(String, i32),
}

impl Assignment {
    pub(super) fn new(topic: String, partition: i32, replicas: Vec<i32>) -> Self {
        Self {
            topic,
            partition,
            replicas,
            log_dirs: Vec::new(),
        }
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<Assignment>, FileError> {
    let assignments = load(path).and_then(|text| parse(&text));
    assignments.map_err(|fault| FileError {
        path: path.to_owned(),
        fault,
    })
}

fn load(path: &Path) -> Result<Vec<u8>, Fault> {
    let limit = MAX_FILE_MIB << 20;
    let mut text = Vec::new();
    match File::open(path)?.take(limit + 1).read_to_end(&mut text)? as u64 > limit {
        true => Err(Fault::TooLarge),
        false => Ok(text),
    }
}

fn parse(text: &[u8]) -> Result<Vec<Assignment>, Fault> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let contents: Contents = serde_json::from_slice(text)?;
    if let Some(version) = contents.version.filter(|version| *version != 1) {
        return Err(Fault::Version(version));
    }
    let mut listed = HashSet::new();
    for it in &contents.partitions {
        if !listed.insert((&it.topic, it.partition)) {
            return Err(Fault::Repeated(it.topic.clone(), it.partition));
        }
        if it.log_dirs.iter().any(|drive| drive != "any") {
            return Err(Fault::Drive(it.topic.clone(), it.partition));
        }
    }
    match contents.partitions.is_empty() {
        true => Err(Fault::Empty),
        false => Ok(contents.partitions),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_kafkas_tool_generates_is_read() {
        let text = r#"{"version":1,"partitions":[
            {"topic":"a","partition":3,"replicas":[2,1],"log_dirs":["any","any"]}]}"#;
        let read = &parse(text.as_bytes()).unwrap()[0];
        assert_eq!((&*read.topic, read.partition), ("a", 3));
        assert_eq!(read.replicas, [2, 1]);
        let expected = Assignment::new("orders".into(), 0, vec![1, 2]);
        assert_eq!(parse(EXAMPLE.as_bytes()).unwrap(), [expected]);
    }

    #[test]
    fn each_mistake_is_named() {
        let entry = r#""topic":"a","partition":0,"replicas":[1]"#;
        let listing = |entries: String| format!(r#"{{"partitions":[{entries}]}}"#);
        for (text, complaint) in [
            ("{".to_owned(), "line 1"),
            (listing(r#"{"topic":"a"}"#.into()), "missing field"),
            (r#"{"version":2,"partitions":[]}"#.into(), "version 2"),
            (listing(String::new()), "no partitions"),
            (listing(format!("{{{entry}}},{{{entry}}}")), "twice"),
            (
                listing(format!(r#"{{{entry},"log_dirs":["/a"]}}"#)),
                "drive",
            ),
        ] {
            let fault = parse(text.as_bytes()).unwrap_err().to_string();
            assert!(fault.contains(complaint), "{text}: {fault}");
        }
    }
}
