//! The goals that come before evenness: no replica on a leaving node, enough replicas of the
//! internal topics, and each partition spread over the racks.
//!
//! Each function returns whether it changed the layout.

use super::layout::{Layout, Standing};
use super::{Obstacle, Stranded, Why};
use crate::metadata::{BrokerSettings, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, is_internal_topic};

const DEFAULT_INTERNAL_REPLICAS: usize = 3;

pub fn empty_leaving_nodes(layout: &mut Layout<'_>) -> bool {
    let leaving = replicas_on_leaving_nodes(layout);
    let (share, staying) = (share_with(layout, leaving.len()), staying_count(layout));
    let mut has_changed = false;
    for (partition, from) in leaving {
        let placed = &layout.partitions[partition];
        if placed.state.leader.is_none() {
            continue;
        }
        let is_internal = is_internal_topic(&layout.topics[placed.topic].topic.name);
        if is_internal && placed.hosts.len() > staying.max(1) {
            layout.edit(partition, Why::Leaving, |it| it.retain(|it| *it != from));
        } else if let Some(to) = former_host(layout, partition, from)
            .or_else(|| best_host(layout, partition, Some(from), share))
        {
            layout.relocate(partition, from, to, Why::Leaving);
        } else {
            continue;
        }
        has_changed = true;
    }
    has_changed
}

/// What [`empty_leaving_nodes`] has had to leave.
pub fn stranded(layout: &Layout<'_>) -> Vec<Stranded> {
    let describe = |(partition, host): (usize, usize)| Stranded {
        id: layout.id_of(partition),
        node: layout.hosts[host].id,
        obstacle: match layout.partitions[partition].state.leader {
            None => Obstacle::NoLeader,
            Some(_) => Obstacle::NoDestination,
        },
    };
    let left = replicas_on_leaving_nodes(layout);
    left.into_iter().map(describe).collect()
}

pub fn raise_internal_topics(layout: &mut Layout<'_>, settings: &BrokerSettings) -> bool {
    let mut has_changed = false;
    for (name, settings) in [
        (OFFSETS_TOPIC, settings.offsets_topic),
        (TRANSACTIONS_TOPIC, settings.transactions_topic),
    ] {
        let Ok(topic) = (layout.topics).binary_search_by(|span| (*span.topic.name).cmp(name))
        else {
            continue;
        };
        let wanted = settings.replication_factor.map(|count| count as usize);
        let wanted = (wanted.unwrap_or(DEFAULT_INTERNAL_REPLICAS)).min(staying_count(layout));
        let partitions = layout.topics[topic].partitions.clone();
        let lacking = |layout: &Layout<'_>, partition: usize| {
            let placed = &layout.partitions[partition];
            let state = placed.state;
            match state.is_pinned || state.moving.is_some() || state.leader.is_none() {
                true => 0,
                false => wanted.saturating_sub(placed.hosts.len()),
            }
        };
        let total = partitions.clone().map(|it| lacking(layout, it)).sum();
        let share = share_with(layout, total);
        for partition in partitions {
            while lacking(layout, partition) > 0
                && let Some(to) = best_host(layout, partition, None, share)
            {
                layout.edit(partition, Why::InternalTopic, |hosts| hosts.push(to));
                has_changed = true;
            }
        }
    }
    has_changed
}

pub fn spread_over_racks(layout: &mut Layout<'_>) -> bool {
    let share = share_with(layout, 0);
    let mut has_changed = false;
    for partition in 0..layout.partitions.len() {
        while let Some((from, to)) = move_to_emptier_rack(layout, partition, share) {
            layout.relocate(partition, from, to, Why::Racks);
            has_changed = true;
        }
    }
    has_changed
}

fn move_to_emptier_rack(
    layout: &Layout<'_>,
    partition: usize,
    share: u32,
) -> Option<(usize, usize)> {
    let placed = &layout.partitions[partition];
    if !placed.is_movable {
        return None;
    }
    let givers = (placed.hosts.iter().copied()).filter(|&it| layout.hosts[it].may_give());
    let crowding = |host| layout.rack_mates(partition, Some(host), host);
    let from = givers.max_by_key(|&it| (crowding(it), layout.hosts[it].holding.replicas))?;
    let mates = crowding(from);
    let is_emptier = |host| layout.rack_mates(partition, Some(from), host) < mates;
    // With fewer racks than replicas every partition gets here, and need not try every host.
    if mates == 0 || !layout.open_racks.iter().any(|rack| is_emptier(rack[0])) {
        return None;
    }
    let to = best_host(layout, partition, Some(from), share)?;
    is_emptier(to).then_some((from, to))
}

/// The host for a replica that is new, or `replaces` another. Among those that are short of their
/// `share` of replicas anyway, the choice is free to spread the topic.
fn best_host(
    layout: &Layout<'_>,
    partition: usize,
    replaces: Option<usize>,
    share: u32,
) -> Option<usize> {
    let mut best: Option<((usize, u32), u32, u32, usize)> = None;
    for rack in &layout.open_racks {
        let mates = layout.rack_mates(partition, replaces, rack[0]);
        for &host in rack {
            let replicas = layout.hosts[host].holding.replicas;
            let rank = (mates, share.max(replicas + 1));
            if best.is_none_or(|(best, ..)| rank <= best) && layout.can_take(host, partition) {
                let found = (
                    rank,
                    layout.of_topic(partition, host).replicas,
                    replicas,
                    host,
                );
                best = Some(best.map_or(found, |best| found.min(best)));
            }
        }
    }
    best.map(|(.., host)| host)
}

/// A host that a running move was to take the partition from, and that can keep it after all.
fn former_host(layout: &Layout<'_>, partition: usize, replaces: usize) -> Option<usize> {
    layout.partitions[partition].state.moving.as_ref()?;
    let keepers = (0..layout.hosts.len()).filter(|&host| {
        layout.hosts[host].standing != Standing::Leaving
            && layout.has_copy(host, partition)
            && !layout.holds(host, partition)
    });
    keepers.min_by_key(|&host| layout.rack_mates(partition, Some(replaces), host))
}

/// Each as its partition and host.
fn replicas_on_leaving_nodes(layout: &Layout<'_>) -> Vec<(usize, usize)> {
    let mut found = Vec::new();
    if staying_count(layout) < layout.hosts.len() {
        for (partition, placed) in layout.partitions.iter().enumerate() {
            let hosts = placed.hosts.iter().copied();
            let leaving = hosts.filter(|&it| layout.hosts[it].standing == Standing::Leaving);
            found.extend(leaving.map(|host| (partition, host)));
        }
    }
    found
}

fn staying_count(layout: &Layout<'_>) -> usize {
    let hosts = layout.hosts.iter();
    hosts.filter(|it| it.standing != Standing::Leaving).count()
}

/// The replicas that each open host would have if they got `more` and shared evenly.
fn share_with(layout: &Layout<'_>, more: usize) -> u32 {
    let open = layout.hosts.iter().filter(|host| host.is_open());
    let held: u32 = open.clone().map(|host| host.holding.replicas).sum();
    (held + more as u32) / open.count().max(1) as u32
}
