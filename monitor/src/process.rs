//! What the kernel knows of this process, under the names that Prometheus and Java use for it.

use std::{fs, sync::LazyLock};

use rustix::{
    process::{Resource, getrlimit},
    time::{ClockId, clock_gettime},
};
use serde_json::json;
use staddle_rpc::wall_millis;

use crate::{Beans, Metrics, attributes};

const MIB: f64 = 1_048_576.0;

/// When this daemon opened its HTTP port.
pub fn started_millis() -> u64 {
    static STARTED: LazyLock<u64> = LazyLock::new(wall_millis);
    *STARTED
}

pub struct Process {
    cpu_nanos: u64,
    resident_bytes: u64,
    machine_bytes: u64,
    threads: u64,
    open_files: u64,
    max_files: u64,
}

impl Process {
    /// Takes time in proportion to the open files.
    pub fn read() -> Self {
        let [status, machine] =
            ["/proc/self/status", "/proc/meminfo"].map(|path| fs::read_to_string(path).unwrap_or_default());
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        let max_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            cpu_nanos: cpu.tv_sec as u64 * 1_000_000_000 + cpu.tv_nsec as u64,
            resident_bytes: field(&status, "VmRSS:") << 10,
            machine_bytes: field(&machine, "MemTotal:") << 10,
            threads: field(&status, "Threads:"),
            // Listing them fails when there is none to spare.
            open_files: fs::read_dir("/proc/self/fd").map_or(max_files, |files| files.count() as u64),
            max_files,
        }
    }

    pub fn metrics(&self, out: &mut Metrics) {
        out.counter("process_cpu_seconds_total", "User and system time.", self.cpu_nanos as f64 / 1e9);
        out.gauge("process_resident_memory_bytes", "Resident memory.", self.resident_bytes);
        out.gauge("process_threads", "Threads.", self.threads);
        out.gauge("process_open_fds", "Open file descriptors.", self.open_files);
        out.gauge("process_max_fds", "The limit of open file descriptors.", self.max_files);
        out.gauge(
            "process_start_time_seconds",
            "When it started, since 1970.",
            started_millis() as f64 / 1e3,
        );
    }

    /// Resident memory stands for the heap, and the machine's for its limit. Nothing collects garbage.
    pub fn beans(&self, out: &mut Beans) {
        let (used, most) = (self.resident_bytes, self.machine_bytes);
        let jvm = attributes![
            "tag.ProcessName" => out.service(),
            "MemHeapUsedM" => used as f64 / MIB,
            "MemHeapCommittedM" => used as f64 / MIB,
            "MemHeapMaxM" => most as f64 / MIB,
            "MemMaxM" => most as f64 / MIB,
            "MemNonHeapUsedM" => 0.0,
            "MemNonHeapCommittedM" => 0.0,
            "GcCount" => 0,
            "GcTimeMillis" => 0,
        ];
        out.add_source("JvmMetrics", "jvm", jvm);
        let memory = attributes![
            "HeapMemoryUsage" => json!({ "init": 0, "used": used, "committed": used, "max": most }),
            "NonHeapMemoryUsage" => json!({ "init": 0, "used": 0, "committed": 0, "max": -1 }),
        ];
        out.add_named("java.lang:type=Memory", "sun.management.MemoryImpl", memory);
        let system = attributes![
            "OpenFileDescriptorCount" => self.open_files,
            "MaxFileDescriptorCount" => self.max_files,
            "ProcessCpuTime" => self.cpu_nanos,
            "TotalPhysicalMemorySize" => most,
            "AvailableProcessors" => std::thread::available_parallelism().map_or(1, usize::from),
        ];
        out.add_named(
            "java.lang:type=OperatingSystem",
            "com.sun.management.internal.OperatingSystemImpl",
            system,
        );
        let runtime = attributes![
            "StartTime" => started_millis(),
            "Uptime" => wall_millis().saturating_sub(started_millis()),
        ];
        out.add_named("java.lang:type=Runtime", "sun.management.RuntimeImpl", runtime);
        let threads = attributes!["ThreadCount" => self.threads];
        out.add_named("java.lang:type=Threading", "sun.management.ThreadImpl", threads);
    }
}

fn field(text: &str, name: &str) -> u64 {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    value.and_then(|value| value.parse().ok()).unwrap_or_default()
}
