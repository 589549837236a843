//! The interrupts of network cards, and which CPU should take each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{CpuList, Root};

/// CPUs without a shard take all interrupts if they are at least one in this many. Fewer would be
/// overrun.
const SPARE_SHARE: usize = 8;

pub(super) struct Interrupt {
    /// Such as `eth0 IRQ 38`.
    pub(super) name: String,
    pub(super) directory: PathBuf,
    /// Those on its card's NUMA node.
    near: CpuList,
    affinity: CpuList,
}

impl Interrupt {
    /// Of the cards that are not down, and without those that the kernel places by itself.
    pub(super) fn of_network_cards(root: &Root) -> Vec<Self> {
        let list = |path: PathBuf| root.read(path)?.parse::<CpuList>().ok();
        let mut interrupts = BTreeMap::new();
        for card in root.list("/sys/class/net") {
            let Some(device) = bus_device(root, &Path::new("/sys/class/net").join(&card)) else {
                continue;
            };
            let near = list(device.join("local_cpulist")).unwrap_or_default();
            let numbers = root.list(device.join("msi_irqs"));
            for number in numbers.iter().filter_map(|it| it.parse::<u32>().ok()) {
                let directory = PathBuf::from(format!("/proc/irq/{number}"));
                let file = directory.join("smp_affinity_list");
                let metadata = root.locate(&file).metadata();
                let is_movable = metadata.is_ok_and(|it| !it.permissions().readonly());
                if let Some(affinity) = list(file).filter(|_| is_movable) {
                    interrupts.entry(number).or_insert(Self {
                        name: format!("{card} IRQ {number}"),
                        directory,
                        near: near.clone(),
                        affinity,
                    });
                }
            }
        }
        interrupts.into_values().collect()
    }
}

fn bus_device(root: &Root, card: &Path) -> Option<PathBuf> {
    if root.read(card.join("operstate"))? == "down" {
        return None;
    }
    let device = root.resolve(card.join("device")).ok()?;
    // A virtio card is a child of the PCI device that has the interrupts.
    let mut candidates = device.ancestors().take(2);
    let found = candidates.find(|it| root.locate(it.join("msi_irqs")).is_dir());
    found.map(Path::to_owned)
}

pub(super) fn is_irqbalance_running(root: &Root) -> bool {
    let is_it =
        |id: &String| root.read(format!("/proc/{id}/comm")).as_deref() == Some("irqbalance");
    root.list("/proc").iter().any(is_it)
}

/// A CPU for each interrupt: near its card, away from the shards where there is room, and evenly.
/// One that is well placed stays. `online` is not empty.
pub(super) fn spread(interrupts: &[Interrupt], online: &CpuList, shards: &CpuList) -> Vec<usize> {
    let mut load = BTreeMap::<usize, usize>::new();
    let mut placed = vec![0; interrupts.len()];
    let mut misplaced = Vec::new();
    for (index, interrupt) in interrupts.iter().enumerate() {
        let fit = fit_cpus(interrupt, online, shards);
        let rivals = interrupts.iter().filter(|it| it.near == interrupt.near);
        let fair_share = rivals.count().div_ceil(fit.len());
        match *interrupt.affinity.ids() {
            [cpu] if fit.contains(&cpu) && *load.entry(cpu).or_default() < fair_share => {
                *load.entry(cpu).or_default() += 1;
                placed[index] = cpu;
            }
            _ => misplaced.push((index, fit)),
        }
    }
    for (index, fit) in misplaced {
        let idlest = (fit.into_iter()).min_by_key(|cpu| load.get(cpu).copied().unwrap_or(0));
        placed[index] = idlest.expect("some CPU is online");
        *load.entry(placed[index]).or_default() += 1;
    }
    placed
}

fn fit_cpus(interrupt: &Interrupt, online: &CpuList, shards: &CpuList) -> Vec<usize> {
    let mut near = online.ids().to_vec();
    if near.iter().any(|&cpu| interrupt.near.contains(cpu)) {
        near.retain(|&cpu| interrupt.near.contains(cpu));
    }
    let mut spare = near.clone();
    spare.retain(|&cpu| !shards.contains(cpu));
    match spare.len() * SPARE_SHARE >= near.len() {
        true => spare,
        false => near,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a host with CPUs 0 to 31.
    fn spread_from(affinities: &[&str], near: &str, shards: &str) -> Vec<usize> {
        let interrupt = |affinity: &&str| Interrupt {
            name: String::new(),
            directory: PathBuf::new(),
            near: near.parse().unwrap(),
            affinity: affinity.parse().unwrap(),
        };
        let interrupts: Vec<_> = affinities.iter().map(interrupt).collect();
        spread(&interrupts, &(0..32).collect(), &shards.parse().unwrap())
    }

    #[test]
    fn interrupts_take_turns_on_the_spare_cpus_near_their_card() {
        assert_eq!(spread_from(&["0-31"; 3], "8-15", "0-13"), [14, 15, 14]);
    }

    #[test]
    fn too_few_spare_cpus_do_not_get_them_all() {
        assert_eq!(spread_from(&["0-31"; 3], "0-31", "0-30"), [0, 1, 2]);
    }

    #[test]
    fn only_those_that_crowd_a_cpu_move() {
        assert_eq!(spread_from(&["7", "7", "0"], "0-31", "0-31"), [7, 1, 0]);
        assert_eq!(spread_from(&["7", "1", "0"], "0-31", "0-31"), [7, 1, 0]);
    }

    #[test]
    fn a_card_whose_cpus_are_offline_uses_the_others() {
        assert_eq!(spread_from(&["40"], "32-63", "0-15"), [16]);
    }
}
