//! From results to the table, the page and the chart.

use super::*;
use crate::audit::Verdict;
use crate::results::tests::golden;
use crate::results::{Cell, Results};
use crate::workload::Acks;

/// Replication factors 1 and 2 with acks 1 and all, each cell made of the golden run.
fn matrix() -> Results {
    let mut results = golden();
    let mut paced = results.runs.remove(0);
    for (factor, acks) in [
        (1, Acks::Leader),
        (1, Acks::All),
        (2, Acks::Leader),
        (2, Acks::All),
    ] {
        (paced.workload.replication_factor, paced.workload.acks) = (Some(factor), acks);
        let mut flat_out = paced.clone();
        flat_out.workload.records_per_second = None;
        results.cells.push(Cell {
            throughput_run: Some(results.runs.len()),
            latency_run: Some(results.runs.len() + 1),
            ..Cell::new(flat_out.workload.clone())
        });
        results.runs.extend([flat_out, paced.clone()]);
    }
    results
}

fn source(name: &str, results: Results) -> Source {
    let name = name.into();
    Source { name, results }
}

fn markdown(sources: &[Source]) -> String {
    let sheet = Sheet::new(sources);
    Table::new(&sheet).to_markdown(&sheet.warnings())
}

fn page(sources: &[Source], title: &str) -> String {
    let sheet = Sheet::new(sources);
    draw::page(&sheet, &Table::new(&sheet), title)
}

/// Each group as `title: label, label`.
fn outline(sources: &[Source]) -> Vec<String> {
    let line = |group: &sheet::Group| {
        let labels: Vec<&str> = group.entries.iter().map(|entry| &*entry.label).collect();
        format!("{}: {}", group.title, labels.join(", "))
    };
    Sheet::new(sources).groups.iter().map(line).collect()
}

#[test]
fn one_matrix_compares_acks_within_each_factor() {
    let expected = [
        "Replication factor 1: acks=1, acks=all",
        "Replication factor 2: acks=1, acks=all",
    ];
    assert_eq!(outline(&[source("a", matrix())]), expected);
}

#[test]
fn an_extra_axis_is_named_only_when_it_varies() {
    let mut results = matrix();
    results.cells[3].workload.value_bytes = 100;
    assert_eq!(
        outline(&[source("a", results)])[2],
        "RF 2 · 100 B: acks=all"
    );
}

#[test]
fn several_matrices_compare_files_within_each_cell() {
    let outline = outline(&[source("old", matrix()), source("new", matrix())]);
    assert_eq!(
        (outline.len(), &*outline[1]),
        (4, "RF 1 · acks=all: old, new")
    );
}

#[test]
fn lone_runs_share_one_group_whatever_their_settings() {
    let mut other = golden();
    other.runs[0].workload.acks = Acks::Leader;
    let outline = outline(&[source("a", golden()), source("b", other)]);
    assert_eq!(outline, ["Replication factor 1: a · acks=all, b · acks=1"]);
}

#[test]
fn the_table_is_markdown_and_marks_percentiles_that_lack_samples() {
    let text = markdown(&[source("a", matrix())]);
    let lines: Vec<String> = text.lines().map(|line| line.replace(' ', "")).collect();
    assert!(lines[1].starts_with("|--|----|----:|"), "{text}");
    assert_eq!(
        lines[2],
        "|1|1|0.515|499|0.516|19.1|158†|20.0|167†|174†|174†|500|passed|"
    );
    assert!(text.contains("† Fewer than 10 samples"), "{text}");
}

#[test]
fn a_curve_is_dotted_only_where_samples_are_lacking() {
    let dotted = r#"class="curve dotted""#;
    assert!(page(&[source("a", golden())], "").contains(dotted));

    let mut micros = hdrhistogram::Histogram::new(3).unwrap();
    micros.record_n(900, 100_000).unwrap();
    let mut results = golden();
    let latency = &mut results.runs[0].latency;
    latency.end_to_end = crate::results::Latency::from_histogram(&micros);
    latency.acknowledgement = None;
    assert!(!page(&[source("a", results)], "").contains(dotted));
}

#[test]
fn cells_that_went_wrong_say_so_everywhere() {
    let mut results = matrix();
    results.runs[0].audit.verdict = Verdict::Failed;
    results.runs[3].unsent_records = 9;
    results.cells[2].latency_run = None;
    results.cells[2].failure = Some("the disk is full".into());
    results.cells[3].skipped = Some("the matrix was interrupted".into());
    let sources = [source("a", results)];
    let chart = draw::chart(&Sheet::new(&sources), "");
    for output in [markdown(&sources), page(&sources, ""), chart] {
        for expected in ["audit failed", "rate not held", " failed", "Skipped 1 cell"] {
            assert!(output.contains(expected), "{expected}: {output}");
        }
        assert!(!output.contains("Audit passed"), "{output}");
    }
    assert!(markdown(&sources).contains("RF 2 · acks=1, failed: the disk is full"));
}

#[test]
fn text_from_users_and_files_stays_text() {
    let text = "<b>\"x\" & y|z\x1b\n</b>";
    let mut results = matrix();
    results.machine.cpu = Some(text.into());
    results.target.local_broker_arguments = Some(vec![text.into()]);
    results.cells[0].failure = Some(text.into());
    results.cells[0]
        .workload
        .topic_settings
        .insert(text.into(), text.into());
    results.cells[1].skipped = Some(text.into());
    let sources = [source(text, results), source("plain", matrix())];
    for output in [
        page(&sources, text),
        draw::chart(&Sheet::new(&sources), text),
    ] {
        assert!(output.contains("&lt;b&gt;&quot;x&quot; &amp; y|z"));
        assert!(!output.contains("\"x\"") && !output.contains('\x1b'));
    }
    assert!(markdown(&sources).contains(r#"| \<b\>"x" \& y\|z\\u{1b}; \</b\> |"#));
}

#[test]
fn the_page_asks_for_nothing_outside_itself() {
    let page = page(&[source("a", matrix())], "");
    for reference in ["://", "<script", "src=", "url(", "@import"] {
        assert!(!page.contains(reference), "{reference}");
    }
}

#[test]
fn files_are_named_for_their_paths_and_told_apart() {
    let paths = ["old/results.json", "new.json", "x/new.json"];
    let names = paths.map(|path| name_of(Path::new(path)));
    assert_eq!(tell_apart(&names), ["old", "new (2)", "new (3)"]);
}
