//! One workload's figures, as a line of a table or of JSON.

use clap::ValueEnum;
use serde::Serialize;

use super::{args::Workload, meter::Measured};

pub const HEADING: &str =
    "workload             operations     ops/s    MiB/s    p50 µs    p99 µs  p99.9 µs    max µs  own CPU µs";

#[derive(Serialize)]
pub struct Report {
    workload: Workload,
    operations: u64,
    seconds: f64,
    per_second: f64,
    /// Zero for a metadata workload.
    bytes: u64,
    p50_us: f64,
    p99_us: f64,
    p999_us: f64,
    max_us: f64,
    /// This process's, for each operation.
    own_cpu_us: f64,
}

impl Report {
    pub fn new(workload: Workload, measured: &Measured, bytes_each: u64) -> Self {
        let (operations, seconds) = (measured.nanoseconds.len(), measured.elapsed.as_secs_f64());
        let quantile = |quantile| measured.nanoseconds.value_at_quantile(quantile) as f64 / 1e3;
        Self {
            workload,
            operations,
            seconds,
            per_second: operations as f64 / seconds,
            bytes: operations * bytes_each,
            p50_us: quantile(0.5),
            p99_us: quantile(0.99),
            p999_us: quantile(0.999),
            max_us: quantile(1.0),
            own_cpu_us: measured.cpu.as_secs_f64() * 1e6 / operations as f64,
        }
    }

    pub fn table_line(&self) -> String {
        let Self { operations, per_second, p50_us, p99_us, p999_us, max_us, own_cpu_us, .. } = self;
        let workload = self.workload.to_possible_value().expect("no workload is hidden");
        let mebibytes = match self.bytes {
            0 => String::new(),
            bytes => format!("{:.1}", bytes as f64 / f64::from(1 << 20) / self.seconds),
        };
        format!(
            "{:<20}{operations:>11}{per_second:>10.0}{mebibytes:>9}\
             {p50_us:>10.0}{p99_us:>10.0}{p999_us:>10.0}{max_us:>10.0}{own_cpu_us:>12.2}",
            workload.get_name()
        )
    }
}
