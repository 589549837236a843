//! A command that is held up says why.

use super::Cli;
use super::records::Follower;
use crate::harness::Broker;

#[test]
fn a_full_drive_and_a_long_rebalance_are_named() {
    let broker = Broker::start_with(&["--set=group.initial.rebalance.delay.ms=120000"]);
    let full = Broker::start_with(&["--set=log.disk.reserve.bytes=100TiB"]);
    let [cli, full_cli] = [&broker, &full].map(Cli::of);
    cli.stdout("topic create chat");
    let member = Follower::start(&cli, "consume chat -g readers");
    let mut producer = Follower::start(&full_cli, "produce chat");
    producer.feed("one\n");
    producer.await_remark("waiting: partition 0 of \"chat\": the broker's disk is full");
    member.await_remark("waiting: group \"readers\": the rebalance has not ended");
}

#[test]
fn a_broker_that_is_frozen_or_gone_is_named_and_the_commands_go_on_when_it_is_back() {
    let mut broker = Broker::start();
    let cli = Cli::of(&broker);
    cli.stdout("topic create chat");
    let mut consumer = Follower::start(&cli, "consume chat");
    let mut producer = Follower::start(&cli, "produce chat");
    producer.feed("one\n");
    assert_eq!(consumer.line(), "one");

    broker.freeze();
    producer.feed("two\n");
    let creation = Follower::start(&cli, "topic create other");
    creation.await_remark("waiting: the cluster has not answered");
    consumer.await_remark("waiting: broker 1 has not answered");
    producer.await_remark("waiting: partition 0 of \"chat\": broker 1 has not acknowledged");

    broker.kill();
    let refusal = format!("cannot connect to {}", broker.address());
    consumer.await_remark(&refusal);
    producer.await_remark(&refusal);
    broker.restart();
    assert_eq!(consumer.line(), "two");
}
