//! Tasks, deadlines, mailboxes and shards. The tests of glommio's faults name the fault.

use std::cell::{Cell, RefCell};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::Command;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use futures_lite::future::{poll_once, yield_now, zip};
use futures_util::future::join_all;
use glommio::io::BufferedFile;

use super::shard::Shard;
use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const MILLISECOND: Duration = Duration::from_millis(1);

/// Fails instead of hanging.
pub(super) fn within_a_minute(test: impl FnOnce() + Send + 'static) {
    let (finished, wait) = mpsc::channel();
    thread::spawn(move || {
        test();
        finished.send(())
    });
    wait.recv_timeout(Duration::from_secs(60)).unwrap();
}

fn deadline_count() -> usize {
    Shard::with(|shard| shard.deadlines.count())
}

#[test]
fn a_computation_keeps_its_turn_when_its_caller_gives_up() {
    block_on(async {
        let ((begin, begun), (release, released)) = (reply(), mpsc::channel::<()>());
        let abandoned = compute(move || {
            begin.send(());
            released.recv().ok()
        });
        futures_lite::future::or(begun, abandoned).await;

        let mut next = pin!(compute(|| 7));
        let soon = Instant::now() + 50 * MILLISECOND;
        assert_eq!(timeout_at(soon, &mut next).await, None);
        drop(release);
        assert_eq!(next.await, 7);
    });
}

#[test]
fn a_spawned_task_does_not_run_under_its_spawners_borrow() {
    block_on(async {
        let log = Rc::new(RefCell::new(Vec::new()));
        let (done, finished) = reply();
        {
            let mut borrowed = log.borrow_mut();
            let log = Rc::clone(&log);
            spawn(async move {
                log.borrow_mut().push("task");
                done.send(());
            });
            borrowed.push("spawner");
        }
        finished.await;
        assert_eq!(*log.borrow(), ["spawner", "task"]);
    });
}

#[test]
fn a_task_may_still_use_the_runtime_as_its_shard_ends() {
    block_on(async { spawn(async { spawn(sleep(HOUR)) }) });
}

/// With glommio's preemption timer at a millisecond, this hangs on a busy machine.
#[test]
fn no_wake_up_is_lost_when_shards_are_descheduled() {
    within_a_minute(|| {
        let (busy, stop) = (usable_cores().min(4), Instant::now() + 1500 * MILLISECOND);
        for _ in 0..busy {
            thread::spawn(move || while Instant::now() < stop {});
        }
        let pairs = (0..busy).map(|_| {
            let (ask, questions) = mailbox::<ReplySender<()>>();
            thread::spawn(move || {
                block_on(async {
                    while let Some(answer) = questions.recv().await {
                        answer.send(());
                    }
                });
            });
            thread::spawn(move || {
                block_on(async {
                    while Instant::now() < stop {
                        let (answer, answered) = reply();
                        ask.send(answer);
                        assert_eq!(answered.await, Some(()));
                    }
                });
            })
        });
        for asker in pairs.collect::<Vec<_>>() {
            asker.join().unwrap();
        }
    });
}

#[test]
fn busy_tasks_of_every_priority_starve_neither_io_nor_each_other() {
    within_a_minute(|| {
        block_on(async {
            let mut counters = Vec::new();
            for priority in [Priority::Urgent, Priority::Normal, Priority::Background] {
                for always_yields in [false, false, true] {
                    let rounds = Rc::new(Cell::new(0u64));
                    counters.push(Rc::clone(&rounds));
                    spawn_in(priority, async move {
                        loop {
                            rounds.set(rounds.get() + 1);
                            match always_yields {
                                true => yield_now().await,
                                false => yield_if_needed().await,
                            }
                        }
                    });
                }
            }
            // Each sleep ends only if the reactor gets to run.
            while counters.iter().any(|rounds| rounds.get() < 20) {
                sleep(MILLISECOND).await;
            }
        });
    });
}

#[test]
fn an_idle_shard_is_never_woken() {
    let sleeps_so_far = || {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = status
            .lines()
            .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    block_on(async {
        sleep(MILLISECOND).await;
        let before = sleeps_so_far();
        sleep(500 * MILLISECOND).await;
        let sleeps = sleeps_so_far() - before;
        assert!((1..10).contains(&sleeps), "it slept {sleeps} times");
    });
}

#[test]
fn sleepers_wake_in_order_and_never_early() {
    block_on(async {
        let start = Instant::now() + 200 * MILLISECOND;
        let (woke, order) = mailbox();
        spawn(sleep(Duration::MAX));
        for delay in [30, 10, 20, 10] {
            let (woke, deadline) = (woke.clone(), start + delay * MILLISECOND);
            spawn(async move {
                sleep_until(deadline).await;
                assert!(Instant::now() >= deadline);
                woke.send(delay);
            });
        }
        for delay in [10, 10, 20, 30] {
            assert_eq!(order.recv().await, Some(delay));
        }
    });
}

/// glommio's timer leaks an entry on every poll.
#[test]
fn a_sleep_holds_one_entry_however_often_it_is_polled_and_none_once_dropped() {
    block_on(async {
        let mut nap = sleep(HOUR);
        for _ in 0..1000 {
            assert_eq!(poll_once(&mut nap).await, None);
        }
        assert_eq!(deadline_count(), 1);
        drop(nap);
        assert_eq!(deadline_count(), 0);
    });
}

#[test]
fn a_dropped_sleep_does_not_hide_a_later_one() {
    within_a_minute(|| {
        block_on(async {
            poll_once(sleep(5 * MILLISECOND)).await;
            sleep(20 * MILLISECOND).await;
        });
    });
}

#[test]
fn a_timeout_ends_a_wait_but_not_a_finished_future() {
    block_on(async {
        let now = Instant::now();
        assert_eq!(timeout_at(now + MILLISECOND, sleep(HOUR)).await, None);
        assert_eq!(timeout_at(now, async { 7 }).await, Some(7));
        assert_eq!(timeout_at(now + HOUR, sleep(MILLISECOND)).await, Some(()));
        assert_eq!(deadline_count(), 0);
    });
}

#[test]
fn a_mailbox_keeps_each_shards_order_and_ends_with_its_senders() {
    const SHARDS: usize = 3;
    let (sender, receiver) = mailbox();
    let shards = launch(SHARDS, 1, move |shard| {
        let sender = sender.clone();
        async move { (0..10_000).for_each(|number| sender.send((shard, number))) }
    });
    let mut next = [0; SHARDS];
    block_on(async {
        while let Some((shard, number)) = receiver.recv().await {
            assert_eq!(number, next[shard.index()]);
            next[shard.index()] += 1;
        }
    });
    assert_eq!(next, [10_000; SHARDS]);
    shards.unwrap().join();
}

/// glommio's channel spins for ever here.
#[test]
fn requests_to_a_receiver_that_is_gone_are_answered_with_none() {
    block_on(async {
        let (sender, receiver) = mailbox();
        let (early, late) = (reply::<()>(), reply());
        sender.send(early.0);
        drop(receiver);
        sender.send(late.0);
        assert_eq!((early.1.await, late.1.await), (None, None));
    });
}

#[test]
fn a_cancelled_receive_loses_nothing() {
    block_on(async {
        let (sender, receiver) = mailbox();
        {
            let mut receive = pin!(receiver.recv());
            assert_eq!(poll_once(&mut receive).await, None);
            sender.send(1);
        }
        assert_eq!(receiver.try_recv(), Some(1));
    });
}

#[test]
fn shards_are_pinned_to_a_core_each_unless_there_are_too_many() {
    let cores_of = |count| {
        let (sender, receiver) = mpsc::channel();
        let report = move |_| {
            sender.send(core_affinity::get_core_ids().unwrap()).unwrap();
            async {}
        };
        launch(count, 1, report).unwrap().join();
        let mut cores: Vec<_> = receiver.iter().collect();
        cores.sort();
        cores
    };
    let all = core_affinity::get_core_ids().unwrap();
    let best = host::own_cores().into_iter().take(2);
    let mut one_each: Vec<_> = best.map(|id| vec![core_affinity::CoreId { id }]).collect();
    one_each.sort();
    assert_eq!(cores_of(one_each.len()), one_each);
    // Rings take locked memory, so this half is left to small machines.
    if all.len() <= 8 {
        assert_eq!(cores_of(all.len() + 1), vec![all.clone(); all.len() + 1]);
    }
}

/// Opening a named pipe for writing waits for a reader, as a write does for a drive that is stuck.
fn a_file_is_made_while_others_wait(drives: usize, waiting: usize) {
    let main = move |_| async move {
        let root = tempfile::tempdir().unwrap();
        let pipe = root.path().join("pipe");
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
        let stuck = join_all((0..waiting).map(|_| BufferedFile::create(&pipe)));
        let other = async {
            let made = BufferedFile::create(root.path().join("file")).await;
            let reader = fs::File::options().read(true).write(true).open(&pipe);
            (made.unwrap(), reader.unwrap())
        };
        zip(stuck, other).await;
    };
    within_a_minute(move || launch(1, drives, main).unwrap().join());
}

/// glommio's probe, which only a process's first executor makes, leaves that thread one worker.
#[test]
fn the_first_shard_waits_for_several_operations_at_once() {
    const IS_CHILD: &str = "RINGWAKE_TEST_FIRST_SHARD_CHILD";
    if env::var_os(IS_CHILD).is_some() {
        return a_file_is_made_while_others_wait(1, 3);
    }
    let child = Command::new(env::current_exe().unwrap())
        .arg("the_first_shard_waits_for_several_operations_at_once")
        .env(IS_CHILD, "1")
        .output();
    assert!(child.as_ref().unwrap().status.success(), "{child:?}");
}

#[test]
fn a_stuck_drive_leaves_workers_for_another() {
    a_file_is_made_while_others_wait(2, 64);
}

/// glommio ends only the thread.
#[test]
fn a_panic_in_any_task_aborts_the_process() {
    const IS_CHILD: &str = "RINGWAKE_TEST_PANICKING_CHILD";
    if env::var_os(IS_CHILD).is_some() {
        let no_core_dump = rustix::process::DumpableBehavior::NotDumpable;
        rustix::process::set_dumpable_behavior(no_core_dump).unwrap();
        let main = |_| async {
            spawn(async { panic!("a broken invariant") });
            sleep(HOUR).await;
        };
        let _shards = launch(1, 1, main).unwrap();
        return thread::sleep(Duration::from_secs(30));
    }
    let child = Command::new(env::current_exe().unwrap())
        .arg("a_panic_in_any_task_aborts_the_process")
        .env(IS_CHILD, "1")
        .output();
    assert_eq!(child.unwrap().status.signal(), Some(libc::SIGABRT));
}
