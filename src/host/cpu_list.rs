//! Sets of CPUs in the notation of the kernel and of `taskset`: `0-3,8,10-11`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

/// The most that Linux can be built for.
const MAX_CPUS: usize = 8192;

/// In ascending order, each once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(Vec<usize>);

impl CpuList {
    pub fn ids(&self) -> &[usize] {
        &self.0
    }

    pub fn contains(&self, cpu: usize) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }
}

impl FromIterator<usize> for CpuList {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        Self(BTreeSet::from_iter(cpus).into_iter().collect())
    }
}

impl FromStr for CpuList {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| match text.trim().parse() {
            Ok(cpu) if cpu < MAX_CPUS => Ok(cpu),
            Ok(_) => Err("CPUs are numbered from 0 to 8191"),
            Err(_) => Err("expected CPU numbers and ranges, such as 0-7,16-23"),
        };
        let mut is_named = vec![false; MAX_CPUS];
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (number(first)?, number(last)?);
            if first > last {
                return Err("a range begins with its lower number, such as 0-7");
            }
            is_named[first..=last].fill(true);
        }
        Ok(Self((0..MAX_CPUS).filter(|&cpu| is_named[cpu]).collect()))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        formatter.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_sorted_and_shown_as_the_kernel_shows_it() {
        let list: CpuList = "8, 0-2,2 - 3,10-11\n".parse().unwrap();
        assert_eq!(list.ids(), [0, 1, 2, 3, 8, 10, 11]);
        assert_eq!(list.to_string(), "0-3,8,10-11");
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "1,", "-1", "3-1", "0-8192", "1-2-3", "0x3", "all"] {
            assert!(text.parse::<CpuList>().is_err(), "{text}");
        }
    }
}
