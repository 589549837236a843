//! Decides which replicas should move. Pure. docs/balancing.md gives the rules.
//!
//! The goals are ranked, and each edit gains on one without losing on any above it. So planning
//! ends, and it ends only where no goal finds an edit: after its own plan it plans nothing.

mod counts;
mod disk;
mod layout;
mod leader_swaps;
mod needs;
mod plan;
#[cfg(test)]
mod tests;
mod wave;

use self::counts::{Measure, Scope};
use self::layout::Layout;
pub use self::plan::{Holding, NodeOutlook, Obstacle, Plan, Step, Stranded, Usage, Why};
pub use self::wave::next_changes;
use crate::metadata::{BrokerSettings, Image};

/// Everything that the balancer would do, whether or not it is switched on.
pub fn plan(image: &Image, usage: &Usage, settings: &BrokerSettings) -> Plan {
    let mut layout = Layout::new(image, usage);
    loop {
        rearrange(&mut layout, settings, Scope::All);
        if !swap(&mut layout, settings, &mut |_, _| true) {
            break;
        }
    }
    Plan {
        steps: layout.steps(),
        nodes: layout.outlooks(),
        stranded: needs::stranded(&layout),
    }
}

/// Pursues the goals whose steps are worth taking one by one.
fn rearrange(layout: &mut Layout<'_>, settings: &BrokerSettings, scope: Scope) {
    loop {
        let mut has_gained = needs::empty_leaving_nodes(layout);
        has_gained |= needs::raise_internal_topics(layout, settings);
        if scope == Scope::All {
            has_gained |= needs::spread_over_racks(layout);
        }
        for measure in [Measure::Replicas, Measure::Leaders] {
            while counts::even_out(layout, measure, Scope::Planned) {
                has_gained = true;
            }
            while scope == Scope::All && counts::even_out(layout, measure, scope) {
                has_gained = true;
            }
        }
        if !has_gained {
            return;
        }
    }
}

/// Hears of the partitions of each swap once it is made, and says whether to look for another.
type OnSwap<'f> = dyn FnMut(&Layout<'_>, &[usize]) -> bool + 'f;

/// Pursues the goals whose steps come in pairs. Returns whether it found any.
fn swap(layout: &mut Layout<'_>, settings: &BrokerSettings, on_swap: &mut OnSwap<'_>) -> bool {
    // A swap copies data to gain what the partitions now out of reach may give for nothing.
    layout.is_calm
        && (leader_swaps::even_out(layout, on_swap)
            || disk::even_out(layout, &settings.balancer, on_swap))
}
