//! Reads results files, and refuses those that could not be drawn truthfully.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;

use crate::error::Error;
use crate::results::{FORMAT, Results, VERSION};
use crate::units::{MIB, count, size};

const MAX_FILE_BYTES: u64 = 1024 * MIB;
const MAX_RUNS: usize = 2 * crate::matrix::MAX_CELLS;

/// The fields that every version has.
#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<u64>,
}

pub fn read(path: &Path) -> Result<Results, Error> {
    let mut json = Vec::new();
    let opened = File::open(path);
    let read = opened.and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut json));
    let parsed = match read {
        Err(error) => Err(error.to_string()),
        Ok(bytes) if bytes as u64 > MAX_FILE_BYTES => {
            Err(format!("it is larger than {}", size(MAX_FILE_BYTES)))
        }
        Ok(_) => parse(&json),
    };
    parsed.map_err(|reason| Error::Options(format!("cannot read {}: {reason}", path.display())))
}

fn parse(json: &[u8]) -> Result<Results, String> {
    const REMEDY: &str = "give the results.json of `matrix`, or a file from `run --json`";
    let header = match serde_json::from_slice::<Header>(json) {
        Ok(header) if header.format.as_deref() == Some(FORMAT) => header,
        Err(error) if !error.is_data() => {
            return Err(format!("it is not valid JSON ({error})\n  {REMEDY}"));
        }
        _ => return Err(format!("it is not a results file\n  {REMEDY}")),
    };
    if let Some(version) = header.version.filter(|version| *version > VERSION.into()) {
        return Err(format!(
            "it is of version {version}, and this release reads version {VERSION}\n  use a newer ringwake-loadgen"
        ));
    }
    let results =
        serde_json::from_slice(json).map_err(|error| format!("it is damaged: {error}"))?;
    check(&results)?;
    Ok(results)
}

fn check(results: &Results) -> Result<(), String> {
    match results.runs.len().max(results.cells.len()) {
        0 => return Err("it holds no runs".into()),
        1..=MAX_RUNS => {}
        _ => {
            return Err(format!(
                "it holds more than {} runs",
                count(MAX_RUNS as u64)
            ));
        }
    }
    let references = results
        .cells
        .iter()
        .flat_map(|cell| [cell.throughput_run, cell.latency_run]);
    if let Some(index) = references
        .flatten()
        .find(|index| *index >= results.runs.len())
    {
        return Err(format!(
            "it is damaged: a cell refers to run {index}, which is missing"
        ));
    }
    for (index, run) in results.runs.iter().enumerate() {
        let latencies = [&run.latency.acknowledgement, &run.latency.end_to_end];
        if (latencies.into_iter().flatten()).any(|latency| latency.to_histogram().is_none()) {
            return Err(format!(
                "it is damaged: a histogram of run {index} does not decode"
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::golden;
    use crate::results::{Cell, to_json};

    fn refusal(change: impl FnOnce(&mut Results)) -> String {
        let mut results = golden();
        change(&mut results);
        parse(to_json(&results).as_bytes()).unwrap_err()
    }

    #[test]
    fn other_json_is_not_taken_for_results() {
        for json in ["{}", "7", r#"{"format": 3}"#] {
            assert!(
                parse(json.as_bytes())
                    .unwrap_err()
                    .contains("not a results file")
            );
        }
    }

    #[test]
    fn a_file_with_nothing_to_draw_is_refused() {
        assert!(refusal(|results| results.runs.clear()).contains("no runs"));
    }

    #[test]
    fn a_cell_whose_run_is_missing_is_refused() {
        let message = refusal(|results| {
            let mut cell = Cell::new(results.runs[0].workload.clone());
            cell.latency_run = Some(1);
            results.cells.push(cell);
        });
        assert!(message.contains("run 1"), "{message}");
    }

    #[test]
    fn a_histogram_that_was_cut_short_is_refused() {
        let message = refusal(|results| {
            let latency = results.runs[0].latency.end_to_end.as_mut().unwrap();
            latency.histogram.truncate(200);
        });
        assert!(message.contains("histogram"), "{message}");
    }
}
