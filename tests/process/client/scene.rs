//! A topic and a group that reads it, for tests that hold under every protocol.

use std::time::Duration;

use ringwake::client::{Assignor, ConsumerBuilder, GroupProtocol};

use super::*;
use crate::cluster::trio::Trio;

pub const BRISK_GROUPS: [&str; 5] = [
    "--set=group.initial.rebalance.delay.ms=0",
    "--set=group.min.session.timeout.ms=500",
    "--set=group.consumer.heartbeat.interval.ms=100",
    "--set=offsets.topic.num.partitions=1",
    "--set=transaction.state.log.num.partitions=1",
];
pub const PARTITIONS: i32 = 4;
pub const TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Eager,
    Cooperative,
    ServerAssigned,
}

pub const STYLES: [Style; 3] = [Style::Eager, Style::Cooperative, Style::ServerAssigned];

pub struct Scene {
    pub client: Client,
    pub style: Style,
    /// Of both the topic and the group.
    pub name: String,
}

pub async fn in_every_style(test: impl AsyncFn(Scene)) {
    let broker = Broker::start_with(&BRISK_GROUPS);
    for style in STYLES {
        soon(test(Scene::new(broker.client().await, style).await)).await;
    }
}

pub fn brisk_trio() -> Trio {
    let mut trio = Trio::stopped();
    for id in 1..=3 {
        trio[id].flags.extend(BRISK_GROUPS.map(String::from));
    }
    trio.heal();
    trio
}

/// Until they have every partition between them, and each has some.
pub async fn settle(members: &[&Consumer]) {
    until(async || {
        let counts = || members.iter().map(|it| it.assignment().len() as i32);
        counts().all(|count| count > 0) && counts().sum::<i32>() == PARTITIONS
    })
    .await;
}

impl Scene {
    pub async fn new(client: Client, style: Style) -> Self {
        let name = format!("{style:?}-{:08x}", fastrand::u32(..));
        println!("{name}");
        let topic = NewTopic::new(&name).partitions(PARTITIONS);
        client.admin().create_topic(topic).await.unwrap();
        Self {
            client,
            style,
            name,
        }
    }

    pub fn builder(&self) -> ConsumerBuilder {
        let builder = self.client.consumer().group(&self.name);
        let classic = builder.clone().heartbeat_interval(5 * TICK);
        match self.style {
            Style::Eager => classic,
            Style::Cooperative => classic.assignors([Assignor::CooperativeSticky]),
            Style::ServerAssigned => builder.group_protocol(GroupProtocol::Consumer),
        }
    }

    pub fn join(&self, builder: ConsumerBuilder) -> Consumer {
        let mut consumer = builder.build().unwrap();
        consumer.subscribe([&self.name]).unwrap();
        consumer
    }

    pub fn member(&self) -> Consumer {
        self.join(self.builder())
    }

    pub async fn write(&self, partitions: Range<i32>, count: usize) {
        let producer = self.client.producer().batch_bytes(1024).build().unwrap();
        for partition in partitions {
            for _ in 0..count {
                let record = Record::new(&self.name).partition(partition).value("value");
                drop(producer.send(record).await.unwrap());
            }
        }
        producer.close().await.unwrap();
    }

    pub async fn committed(&self, partition: i32) -> Option<i64> {
        let offsets = self.client.admin().list_group_offsets(&self.name).await;
        let mut offsets = offsets.unwrap().into_iter();
        let found = offsets.find(|it| it.partition.partition() == partition);
        found.map(|it| it.offset)
    }
}
