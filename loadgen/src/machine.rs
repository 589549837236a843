//! The machine and build that a result came from.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: Option<String>,
    /// Those this process may use.
    pub cores: usize,
    pub memory_bytes: u64,
    pub kernel: String,
    pub debug_build: bool,
}

impl Machine {
    pub fn describe() -> Self {
        let memory = rustix::system::sysinfo();
        let system = rustix::system::uname();
        Self {
            cpu: cpu_model(),
            cores: cores(),
            memory_bytes: memory.totalram as u64 * u64::from(memory.mem_unit),
            kernel: format!(
                "{} {}",
                system.sysname().to_string_lossy(),
                system.release().to_string_lossy()
            ),
            debug_build: cfg!(debug_assertions),
        }
    }
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn cpu_model() -> Option<String> {
    let text = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = text.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}
