//! A histogram as the percentile table that HdrHistogram's plotters read, in milliseconds. Pure.

use hdrhistogram::Histogram;

/// As in HdrHistogram's own output.
const TICKS_PER_HALF_DISTANCE: u32 = 5;

pub fn render(micros: &Histogram<u64>) -> String {
    let mut text = String::from("       Value     Percentile TotalCount 1/(1-Percentile)\n\n");
    let mut total: u64 = 0;
    for step in micros.iter_quantiles(TICKS_PER_HALF_DISTANCE) {
        total = total.saturating_add(step.count_since_last_iteration());
        let value = step.value_iterated_to() as f64 / 1e3;
        let quantile = step.quantile_iterated_to();
        text += &format!("{value:12.3} {quantile:.12} {total:10}");
        if quantile < 1.0 {
            text += &format!(" {:14.2}", 1.0 / (1.0 - quantile));
        }
        text.push('\n');
    }
    let [mean, deviation, max] =
        [micros.mean(), micros.stdev(), micros.max() as f64].map(|micros| micros / 1e3);
    text += &format!("#[Mean    = {mean:12.3}, StdDeviation   = {deviation:12.3}]\n");
    text += &format!("#[Max     = {max:12.3}, Total count    = {total:12}]\n");
    let buckets = micros.buckets();
    let sub_buckets = 2 * micros.distinct_values() / (usize::from(buckets) + 1);
    text + &format!("#[Buckets = {buckets:12}, SubBuckets     = {sub_buckets:12}]\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_runs_from_the_least_value_to_the_greatest() {
        let mut micros = Histogram::new(3).unwrap();
        (1..=1000).for_each(|value| micros.record(value).unwrap());
        let text = render(&micros);
        let lines = text.lines().map(|line| line.split_whitespace().collect());
        let lines: Vec<Vec<&str>> = lines.collect();
        assert_eq!(lines[2], ["0.001", "0.000000000000", "1", "1.00"]);
        assert_eq!(lines[7], ["0.500", "0.500000000000", "500", "2.00"]);
        assert_eq!(lines[lines.len() - 4], ["1.000", "1.000000000000", "1000"]);
        assert!(text.ends_with("SubBuckets     =         2048]\n"), "{text}");
    }
}
