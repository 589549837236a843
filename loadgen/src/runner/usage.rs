//! What brokers on this machine cost, as `/proc` tells it. A reading is `None` if there are no
//! such brokers, or one has gone.

use std::fs;

use crate::units::KIB;

#[derive(Default)]
pub struct Processes(pub Vec<u32>);

impl Processes {
    /// Of all their threads, in user space and in the kernel.
    pub fn cpu_seconds(&self) -> Option<f64> {
        let ticks: u64 = self.read_each("stat", cpu_ticks)?.iter().sum();
        Some(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
    }

    /// Of the largest, since [`Self::forget_peaks`].
    pub fn peak_resident_bytes(&self) -> Option<u64> {
        self.read_each("status", peak_bytes)?.into_iter().max()
    }

    pub fn forget_peaks(&self) {
        for id in &self.0 {
            // If this fails the peak is that of the process's whole life, which is no lower.
            let _ = fs::write(format!("/proc/{id}/clear_refs"), "5");
        }
    }

    fn read_each(&self, file: &str, parse: fn(&str) -> Option<u64>) -> Option<Vec<u64>> {
        let read = |id| parse(&fs::read_to_string(format!("/proc/{id}/{file}")).ok()?);
        let values: Option<Vec<u64>> = self.0.iter().map(read).collect();
        values.filter(|values| !values.is_empty())
    }
}

fn cpu_ticks(stat: &str) -> Option<u64> {
    // The name before the fields may itself hold spaces and brackets.
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    let user_and_system = fields.skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<u64>().ok()).sum()
}

fn peak_bytes(status: &str) -> Option<u64> {
    let mut words = status.split_once("VmHWM:")?.1.split_whitespace();
    Some(words.next()?.parse::<u64>().ok()? * KIB)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn user_and_system_time_are_found_behind_an_awkward_name() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 120 34 5 6 20 0 3";
        assert_eq!(cpu_ticks(stat), Some(154));
    }

    #[test]
    fn the_peak_is_not_the_present_size() {
        let status = "VmHWM:\t    2048 kB\nVmRSS:\t    1024 kB\n";
        assert_eq!(peak_bytes(status), Some(2048 * KIB));
    }

    #[test]
    fn brokers_elsewhere_have_no_readings() {
        assert_eq!(Processes::default().cpu_seconds(), None);
    }
}
