//! Which members are to vote: the next step towards that, from how each of them stands.
//!
//! A step changes one member, and leaves a majority of the voters present. It follows from the
//! standings alone, so any controller can carry on where the last one stopped.

use std::cmp::Reverse;

use crate::metadata::Duty;

#[derive(Clone, Copy, Debug)]
pub struct Standing<'a> {
    pub id: u64,
    pub is_voter: bool,
    pub is_leader: bool,
    pub rack: Option<&'a str>,
    /// `Leaving` also for a node that has been removed.
    pub duty: Duty,
    pub is_removed: bool,
    pub presence: Presence,
    /// It has the log, its node is known to the cluster, and it is not about to stop.
    pub is_able: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    Away,
    /// Silent for long enough to be replaced.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VoterStep {
    Promote(u64),
    Demote(u64),
}

impl Standing<'_> {
    fn is_present(&self) -> bool {
        self.presence == Presence::Present
    }

    fn stays(&self) -> bool {
        self.duty != Duty::Leaving && self.presence != Presence::Lost
    }
}

/// The leader is never demoted: it passes its place on first.
pub fn next_step(members: &[Standing<'_>], wanted: usize) -> Option<VoterStep> {
    let voters: Vec<_> = members.iter().filter(|it| it.is_voter).collect();
    let is_ready = |it: &&Standing<'_>| !it.is_voter && it.is_able && it.is_present() && it.stays();
    let ready: Vec<_> = members.iter().filter(is_ready).collect();
    let staying = voters.iter().filter(|it| it.stays()).count();
    let present = voters.iter().filter(|it| it.is_present()).count();
    let crowd = |rack| (voters.iter().filter(|it| it.stays() && it.rack == rack)).count();
    let can_spare = |it: &&&Standing<'_>| {
        !it.is_leader && 2 * (present - usize::from(it.is_present())) > voters.len() - 1
    };
    let spare = || voters.iter().filter(can_spare);
    let best = (ready.iter()).min_by_key(|it| (it.duty != Duty::Regular, crowd(it.rack), it.id));

    // Without a replacement it keeps its vote to the end: the others may yet need it for a majority.
    let is_surplus = voters.len() > wanted || voters.len() % 2 == 0;
    let is_released = |it: &Standing<'_>| it.is_removed || (it.duty == Duty::Leaving && is_surplus);

    // Before its replacement votes, so that the majority does not come to need the newcomer.
    let is_replaced = best.is_some() || voters.len() > wanted;
    let mut absent = spare().filter(|it| !it.stays() && !it.is_present());
    if let Some(voter) = absent.find(|it| is_replaced || is_released(it)) {
        return Some(VoterStep::Demote(voter.id));
    }
    // An even count bears no more failures than the one below it.
    let can_reach_odd = staying % 2 == 0 || ready.len() >= 2;
    if let Some(learner) = best.filter(|_| staying < wanted && can_reach_odd) {
        return Some(VoterStep::Promote(learner.id));
    }
    if let Some(voter) = spare().find(|it| is_released(it)) {
        return Some(VoterStep::Demote(voter.id));
    }
    if staying > wanted {
        let worst = spare().min_by_key(|it| (it.is_present(), Reverse((crowd(it.rack), it.id))));
        return worst.map(|voter| VoterStep::Demote(voter.id));
    }
    // One too many for a moment: the next step demotes a voter of the most crowded rack.
    let most = voters.iter().map(|it| crowd(it.rack)).max()?;
    let is_settled = voters.len() == wanted && staying == wanted && present == wanted;
    best.filter(|it| is_settled && it.duty == Duty::Regular && crowd(it.rack) + 1 < most)
        .map(|learner| VoterStep::Promote(learner.id))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word for each member, with ids from 1, of which the first leads: `V` or `L`, its rack, and
    /// `-` if it is leaving, `x` if removed, `?` if away, `!` if lost, or `<` if behind.
    fn members(text: &str) -> Vec<Standing<'_>> {
        let words = (1..).zip(text.split(' '));
        let members = words.map(|(id, word)| Standing {
            id,
            is_voter: word.starts_with('V'),
            is_leader: id == 1,
            rack: Some(&word[1..2]),
            is_removed: word.contains('x'),
            duty: match word.contains(['-', 'x']) {
                true => Duty::Leaving,
                false => Duty::Regular,
            },
            presence: match (word.contains('?'), word.contains('!')) {
                (true, _) => Presence::Away,
                (_, true) => Presence::Lost,
                _ => Presence::Present,
            },
            is_able: !word.contains('<'),
        });
        members.collect()
    }

    /// Each promotion as an id, and each demotion as its negative.
    fn settle(members: &mut [Standing<'_>], wanted: usize) -> Vec<i64> {
        let mut steps = Vec::new();
        while let Some(step) = next_step(members, wanted) {
            let (VoterStep::Promote(id) | VoterStep::Demote(id)) = step;
            let is_voter = step == VoterStep::Promote(id);
            members[id as usize - 1].is_voter = is_voter;
            steps.push(if is_voter { id as i64 } else { -(id as i64) });
            assert!(has_majority(members) && steps.len() < 20, "{members:?}");
        }
        steps
    }

    fn has_majority(members: &[Standing<'_>]) -> bool {
        let voters = || members.iter().filter(|it| it.is_voter);
        2 * voters().filter(|it| it.is_present()).count() > voters().count()
    }

    #[test]
    fn voters_grow_to_an_odd_count_are_replaced_and_spread_over_racks() {
        for (text, wanted, steps) in [
            ("Va La", 3, &[][..]),
            ("Va La La<", 3, &[]),
            ("Va La La La", 3, &[2, 3]),
            ("Va La Lb Lc", 3, &[3, 4]),
            ("Va Va Va La", 5, &[]),
            ("Va Va Va La La La", 5, &[4, 5]),
            ("Va Va Vb Vb Vc", 3, &[-4, -2]),
            ("Va Va", 3, &[]),
            ("Va Va Va? La", 3, &[]),
            ("Va Va Va!", 3, &[]),
            ("Va Va Va! La", 3, &[-3, 4]),
            ("Va Va Va- La", 3, &[4, -3]),
            ("Va Va Va-", 3, &[]),
            ("Va Va Va-?", 3, &[]),
            ("Va Va Vax", 3, &[-3]),
            ("Va Va Vax?", 3, &[-3]),
            ("Va Va Va-? La", 3, &[-3, 4]),
            ("Va Va-", 3, &[-2]),
            ("Va Va? Va-", 3, &[]),
            ("Va- La", 3, &[2]),
            ("Va Va Va Lb Lc", 3, &[4, -3, 5, -2]),
            ("Va Va Vb Lb", 3, &[]),
        ] {
            assert_eq!(settle(&mut members(text), wanted), steps, "{text}");
        }
    }

    #[test]
    fn from_any_standings_the_steps_end_and_none_costs_the_majority() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut text = String::from("Va");
            for _ in 0..random.usize(..9) {
                text.push(' ');
                for choices in ["VL", "abc", "....-x", "....?!<"] {
                    text.extend(choices.chars().nth(random.usize(..choices.len())));
                }
            }
            let mut members = members(&text);
            if has_majority(&members) {
                settle(&mut members, [3, 5][random.usize(..2)]);
            }
        }
    }
}
