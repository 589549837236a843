//! What befalls the workers. Pure: it follows from the seed alone.

use std::ops::Range;
use std::time::Duration;

const CALM_MILLIS: Range<u64> = 500..7_000;
/// From well within a worker's session to beyond its transaction's timeout.
const FREEZE_MILLIS: Range<u64> = 0..7_000;

#[derive(Clone, Copy)]
pub struct Mishap {
    pub calm_before: Duration,
    /// The victim's place in the crew.
    pub place: usize,
    /// How long until it returns as a zombie. `None` kills it.
    pub freeze: Option<Duration>,
    /// Whether its successor takes its transactional id, which fences it.
    pub keeps_id: bool,
}

/// Endless. Each four have every way to strike with every way to replace.
pub fn mishaps(seed: u64, workers: usize) -> impl Iterator<Item = Mishap> {
    let mut random = fastrand::Rng::with_seed(!seed);
    let deal = move || {
        let mut round = [(false, false), (false, true), (true, false), (true, true)];
        random.shuffle(&mut round);
        round.map(|(freezes, keeps_id)| Mishap {
            calm_before: Duration::from_millis(random.u64(CALM_MILLIS)),
            place: random.usize(..workers),
            freeze: freezes.then(|| Duration::from_millis(random.u64(FREEZE_MILLIS))),
            keeps_id,
        })
    };
    std::iter::repeat_with(deal).flatten()
}
