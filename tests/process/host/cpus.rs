//! `ringwake start --cpus`.

use std::fs;

use ringwake::internals::runtime::allowed_cores;

use crate::harness::eventually;
use crate::start::site::{Process, Site, assert_refused};

/// The affinities of the broker's threads whose name begins with `name`.
fn affinities(broker: &Process, name: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{}/task", broker.id())).unwrap();
    let affinity = |thread: fs::DirEntry| {
        let status = fs::read_to_string(thread.path().join("status")).ok()?;
        let (_, rest) = status.split_once("Cpus_allowed_list:")?;
        let list = rest.split_whitespace().next()?.to_owned();
        status
            .starts_with(&format!("Name:\t{name}"))
            .then_some(list)
    };
    threads.filter_map(|it| affinity(it.ok()?)).collect()
}

#[test]
fn a_shard_runs_on_the_cpu_that_is_named_and_other_threads_anywhere() {
    let allowed = allowed_cores();
    let last = allowed.ids().last().unwrap().to_string();
    let site = Site::new();
    let mut command = site.bare(&["--cpus", &last, "--set", "log.journal.bytes=4194304"]);
    command.args(["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"]);
    let broker = Process::serve(&mut command);
    assert_eq!(broker.shown("shards"), "1");
    assert!(affinities(&broker, "shard-0").contains(&last));
    assert_eq!(affinities(&broker, "signals"), [allowed.to_string()]);
    eventually("a thread that the shard started to leave its CPU", || {
        (affinities(&broker, "trash") == [allowed.to_string()]).then_some(())
    });
}

#[test]
fn cpus_that_are_missing_or_too_few_are_refused() {
    let site = Site::new();
    let mut missing = site.start(&["--cpus", "1023-1025,8191"]);
    assert_refused(&mut missing, 2, "names 1023-1025,8191", "lscpu");
    let mut too_few = site.start(&["--cpus", "0", "--shards", "2"]);
    assert_refused(
        &mut too_few,
        2,
        "names 1 CPU, too few",
        "leave --shards out",
    );
    assert!(!site.path("data").exists());
}
