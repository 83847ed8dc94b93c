//! The audit log, in HDFS's format.
//!
//! A line is queued before its call is answered, and written behind, off the NameNode's lock. While the
//! queue is full, new calls wait. A clean stop writes all of it.

mod commands;
mod file;
mod line;
mod refusals;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use staddle_config::AuditSettings;
use staddle_rpc::audit::Refused;
use tokio::sync::Notify;

pub use commands::Audited;
use file::LogFile;
pub use line::{Entry, Via};
use refusals::Allowance;
use refusals::excerpt;

use crate::clock;

const MAX_QUEUED_BYTES: usize = 8 << 20;
/// Lines gather for this long, so that a busy NameNode writes in large pieces.
const WRITE_PAUSE: Duration = Duration::from_millis(10);

pub struct AuditLog {
    settings: AuditSettings,
    queue: Mutex<Vec<u8>>,
    /// With the lines that are being written, in a buffer that takes turns with the queue.
    file: Mutex<(LogFile, Vec<u8>)>,
    queued: Notify,
    is_full: AtomicBool,
    drained: Notify,
    is_closed: AtomicBool,
    allowance: Mutex<Allowance>,
}

impl AuditLog {
    pub fn open(settings: &AuditSettings, namenode: &str) -> anyhow::Result<Self> {
        let path = settings.directory.join(format!("hdfs-audit-{namenode}.log"));
        let file = LogFile::open(path.clone(), settings)
            .with_context(|| format!("cannot open the audit log {path:?} (staddle.namenode.audit.dir)"))?;
        Ok(Self {
            settings: settings.clone(),
            queue: Mutex::default(),
            file: Mutex::new((file, Vec::new())),
            queued: Notify::new(),
            is_full: AtomicBool::new(false),
            drained: Notify::new(),
            is_closed: AtomicBool::new(false),
            allowance: Mutex::default(),
        })
    }

    /// Waits while the queue is full.
    pub async fn room(&self) {
        while self.is_full.load(Ordering::SeqCst) {
            let drained = self.drained.notified();
            if self.is_full.load(Ordering::SeqCst) {
                drained.await;
            }
        }
    }

    pub fn record(&self, entry: &Entry<'_>) {
        if !self.settings.omitted_commands.iter().any(|omitted| omitted == entry.command) {
            self.push(|line| line::push_entry(entry, &self.settings, line));
        }
    }

    /// Within the allowance.
    pub fn record_refusal(&self, refused: &Refused<'_>, via: Via) {
        if self.allows_refusal_of(refused.address.ip()) {
            self.push(|line| line::push_refusal(refused, via, line));
        }
    }

    fn allows_refusal_of(&self, address: IpAddr) -> bool {
        let mut allowance = self.allowance.lock();
        let had_omitted = allowance.has_omitted();
        let is_allowed = allowance.take(address, clock::now(), !self.is_full.load(Ordering::SeqCst));
        if allowance.has_omitted() && !had_omitted {
            self.queued.notify_one();
        }
        is_allowed
    }

    /// Writes how many refusals got no line, if that is due at `now`.
    fn report_omitted(&self, now: Duration) {
        let Some(count) = self.allowance.lock().take_omitted(now) else { return };
        let refused = Refused {
            address: (Ipv4Addr::UNSPECIFIED, 0).into(),
            user: None,
            method: "NONE",
            command: "omittedRefusals",
            source: None,
            reason: &format!("{count} more were refused"),
        };
        self.push(|line| line::push_refusal(&refused, Via::Page, line));
    }

    fn push(&self, fields: impl FnOnce(&mut String)) {
        let was_empty = line::with_line(fields, |line| {
            let mut queue = self.queue.lock();
            queue.extend_from_slice(line.as_bytes());
            if queue.len() >= MAX_QUEUED_BYTES {
                self.is_full.store(true, Ordering::SeqCst);
            }
            queue.len() == line.len()
        });
        if self.is_closed.load(Ordering::SeqCst) {
            self.flush();
        } else if was_empty {
            self.queued.notify_one();
        }
    }

    pub async fn write_behind(self: Arc<Self>) -> Infallible {
        loop {
            self.queued.notified().await;
            self.report_omitted(clock::now());
            if self.allowance.lock().has_omitted() {
                self.queued.notify_one();
            }
            let log = self.clone();
            drop(tokio::task::spawn_blocking(move || log.flush()).await);
            tokio::time::sleep(WRITE_PAUSE).await;
        }
    }

    pub fn closer(self: Arc<Self>) -> Closer {
        Closer(self)
    }

    fn flush(&self) {
        let (file, lines) = &mut *self.file.lock();
        {
            let mut queue = self.queue.lock();
            std::mem::swap(&mut *queue, lines);
            self.is_full.store(false, Ordering::SeqCst);
        }
        self.drained.notify_waiters();
        file.write(lines);
        lines.clear();
        lines.shrink_to(MAX_QUEUED_BYTES / 8);
    }
}

/// When dropped, writes what is queued. From then on, each line is written before `record` returns.
pub struct Closer(Arc<AuditLog>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Ordering::SeqCst);
        self.0.report_omitted(Duration::MAX);
        self.0.flush();
    }
}
