//! Axes: where a value goes, and which values are labelled.

use std::ops::Range;

/// From zero, with ticks at round numbers.
pub struct Linear {
    step: f64,
    end: f64,
    pixels: Range<f64>,
}

impl Linear {
    pub fn ending_at(end: f64, pixels: Range<f64>) -> Self {
        let end = end.clamp(1e-3, 1e15);
        let magnitude = 10f64.powf((end / 6.0).log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * magnitude);
        let step = steps
            .find(|step| step * 6.0 >= end)
            .unwrap_or(10.0 * magnitude);
        Self { step, end, pixels }
    }

    pub fn place(&self, value: f64) -> f64 {
        between(&self.pixels, value / self.end)
    }

    pub fn ticks(&self) -> impl Iterator<Item = f64> {
        // Rounded, so that three steps of 0.1 print as 0.3.
        let ticks = (0..).map(|index| (f64::from(index) * self.step * 1e6).round() / 1e6);
        ticks.take_while(|tick| *tick <= self.end)
    }
}

/// Microseconds, from one round number to another.
pub struct Logarithmic {
    /// Every 1, 2 and 5 times a power of ten that it spans, which is at least four.
    marks: Vec<u64>,
    pixels: Range<f64>,
}

impl Logarithmic {
    const MAX_TICKS: usize = 6;

    pub fn covering(micros: impl IntoIterator<Item = u64>, pixels: Range<f64>) -> Self {
        let micros: Vec<u64> = micros.into_iter().collect();
        let least = micros.iter().copied().min().unwrap_or(1000);
        let greatest = micros.iter().copied().fold(least, u64::max);
        let round = (0..=18).flat_map(|decade| [1, 2, 5].map(|digit| digit * 10u64.pow(decade)));
        let round: Vec<u64> = round.collect();
        let first = round
            .partition_point(|mark| *mark <= least)
            .clamp(1, round.len() - 3)
            - 1;
        let last = round
            .partition_point(|mark| *mark < greatest)
            .clamp(first + 3, round.len() - 1);
        Self {
            marks: round[first..=last].to_vec(),
            pixels,
        }
    }

    pub fn place(&self, micros: u64) -> f64 {
        let [start, end] = [self.marks[0], self.marks[self.marks.len() - 1]].map(exponent);
        between(&self.pixels, (exponent(micros) - start) / (end - start))
    }

    /// Positions with their labels: every mark if there is room, or else powers of ten.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let mut labelled = self.marks.clone();
        if labelled.len() >= Self::MAX_TICKS {
            labelled.retain(|mark| *mark == 10u64.pow(mark.ilog10()));
        }
        let stride = labelled.len().div_ceil(Self::MAX_TICKS);
        labelled.into_iter().step_by(stride).map(|micros| {
            let label = match micros {
                ..1_000 => format!("{micros} µs"),
                1_000..1_000_000 => format!("{} ms", micros / 1_000),
                _ => format!("{} s", micros / 1_000_000),
            };
            (self.place(micros), label)
        })
    }

    pub fn minor_ticks(&self) -> impl Iterator<Item = f64> {
        self.marks.iter().map(|mark| self.place(*mark))
    }
}

fn exponent(micros: u64) -> f64 {
    (micros.max(1) as f64).log10()
}

pub fn between(pixels: &Range<f64>, share: f64) -> f64 {
    pixels.start + share.clamp(0.0, 1.0) * (pixels.end - pixels.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linear_axis_has_round_ticks() {
        let ticks = |end| Vec::from_iter(Linear::ending_at(end, 0.0..1.0).ticks());
        assert_eq!(ticks(730.0), [0.0, 200.0, 400.0, 600.0]);
        assert_eq!(ticks(0.38), [0.0, 0.1, 0.2, 0.3]);
        assert!(ticks(0.0).len() > 1);
    }

    #[test]
    fn a_logarithmic_axis_gives_each_decade_the_same_room() {
        let axis = Logarithmic::covering([150, 80_000], 0.0..300.0);
        let (places, labels): (Vec<f64>, Vec<String>) = axis.ticks().unzip();
        assert_eq!(labels, ["100 µs", "1 ms", "10 ms", "100 ms"]);
        assert_eq!(
            Vec::from_iter(places.iter().map(|x| x.round())),
            [0.0, 100.0, 200.0, 300.0]
        );
    }

    #[test]
    fn a_logarithmic_axis_copes_with_one_value_and_with_extremes() {
        let labels = |micros: &[u64]| {
            let axis = Logarithmic::covering(micros.iter().copied(), 0.0..1.0);
            Vec::from_iter(axis.ticks().map(|(_, label)| label))
        };
        assert_eq!(labels(&[3000]), ["2 ms", "5 ms", "10 ms", "20 ms"]);
        assert_eq!(labels(&[0, u64::MAX]).len(), 5);
        assert_eq!(labels(&[u64::MAX]).len(), 4);
    }
}
