//! The `report` subcommand, and the files and table that it and `matrix` make of results.
//!
//! [`load`] reads results, [`sheet`] arranges their [`row`]s, and [`table`], [`draw`] and [`hgrm`]
//! turn those into text. Only this file writes anything.

mod draw;
mod facts;
mod hgrm;
mod load;
mod row;
mod sheet;
mod table;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::error::{Error, Exit};
use crate::output;
use row::Measure;
pub use sheet::Source;
use sheet::{Entry, Sheet};
use table::Table;

const HISTOGRAMS: &str = "histograms";

#[derive(Args)]
pub struct ReportOptions {
    /// Results of `matrix` or `run --json`
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Directory for the report
    #[arg(long, short, value_name = "DIR", default_value = "ringwake-comparison")]
    out: PathBuf,

    /// What to call a file in the report; give it once for each [default: from its path]
    #[arg(long, value_name = "NAME")]
    label: Vec<String>,

    /// Heading of the report
    #[arg(long, value_name = "TEXT", default_value = "Throughput and latency")]
    title: String,
}

pub fn report(options: &ReportOptions) -> Result<Exit, Error> {
    let files = options.files.len();
    if files > draw::MAX_SERIES {
        let most = draw::MAX_SERIES;
        return Err(Error::Options(format!(
            "a report takes at most {most} files, not {files}"
        )));
    }
    let names = match options.label.len() {
        0 => options.files.iter().map(|path| name_of(path)).collect(),
        labels if labels == files => options.label.clone(),
        _ => {
            return Err(Error::Options(
                "give --label once for each file, or not at all".into(),
            ));
        }
    };
    let mut sources = Vec::new();
    for (path, name) in options.files.iter().zip(tell_apart(&names)) {
        let results = load::read(path)?;
        sources.push(Source { name, results });
    }
    prepare(&options.out)?;
    publish(&sources, &options.title, &options.out)?;
    Ok(Exit::Success)
}

/// Makes the directory, and finds out whether it takes files.
pub fn prepare(directory: &Path) -> Result<(), Error> {
    let created = fs::create_dir_all(directory.join(HISTOGRAMS));
    match created.and_then(|()| tempfile::tempfile_in(directory)) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::Options(format!(
            "cannot write to --out {}: {error}",
            directory.display()
        ))),
    }
}

/// Prints the table, and writes the page, the chart and the histograms into a prepared directory.
pub fn publish(sources: &[Source], title: &str, directory: &Path) -> Result<(), Error> {
    let sheet = Sheet::new(sources);
    let table = Table::new(&sheet);
    output::print(&table.to_markdown(&sheet.warnings()));

    let page = directory.join("report.html");
    write(&page, &draw::page(&sheet, &table, title))?;
    write(&directory.join("chart.svg"), &draw::chart(&sheet, title))?;
    for entry in sheet.entries() {
        for (measure, suffix) in [
            (Measure::Acknowledgement, "ack"),
            (Measure::EndToEnd, "e2e"),
        ] {
            if let Some(micros) = entry.row.latency(measure).and_then(|of| of.to_histogram()) {
                let name = format!("{}-{suffix}.hgrm", file_stem(&sheet, entry));
                write(
                    &directory.join(HISTOGRAMS).join(name),
                    &hgrm::render(&micros),
                )?;
            }
        }
    }
    output::note(&format!("\nOpen {} for the charts", page.display()));
    Ok(())
}

pub fn write(path: &Path, text: &str) -> Result<(), Error> {
    fs::write(path, text).map_err(Error::io(format!("write {}", path.display())))
}

/// Has no text of the user's in it.
fn file_stem(sheet: &Sheet, entry: &Entry) -> String {
    let (row, workload) = (&entry.row, entry.row.workload);
    let stem = format!(
        "rf{}-acks{}-{}p-{}b-{}",
        row.replication_factor,
        workload.acks,
        workload.partitions,
        workload.value_bytes,
        workload.compression
    );
    match sheet.is_comparison() {
        true => format!("run{}-{stem}", row.source + 1),
        false => stem,
    }
}

/// Every matrix writes a results.json, so there the directory says more.
fn name_of(path: &Path) -> String {
    let directory = path.parent().and_then(Path::file_name);
    let name = match path.file_stem() {
        Some(stem) if stem == "results" => directory.unwrap_or(stem),
        stem => stem.unwrap_or_default(),
    };
    name.to_string_lossy().into_owned()
}

/// Numbers the names that occur more than once.
fn tell_apart(names: &[String]) -> Vec<String> {
    let is_shared = |name| names.iter().filter(|other| *other == name).count() > 1;
    (names.iter().zip(1..))
        .map(|(name, number)| match is_shared(name) {
            true => format!("{name} ({number})"),
            false => name.clone(),
        })
        .collect()
}
