//! What the writer has sent to this node, and how long its syncs took.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use staddle_monitor::Histogram;
use staddle_proto::peer::to_journal::Request;

use crate::batch::Header;

pub(super) static APPENDS: Appends = Appends {
    batches: AtomicU64::new(0),
    records: AtomicU64::new(0),
    bytes: AtomicU64::new(0),
    committed: AtomicU64::new(0),
    syncs: Histogram::new(),
};

pub(super) struct Appends {
    pub batches: AtomicU64,
    pub records: AtomicU64,
    pub bytes: AtomicU64,
    /// The commit that the writer told of last, which may be beyond this log.
    pub committed: AtomicU64,
    pub syncs: Histogram,
}

impl Appends {
    /// Counts the requests that share one sync, and times `serve` if they carry any batch.
    pub fn measure<T>(&self, requests: Vec<Request>, serve: impl FnOnce(Vec<Request>) -> T) -> T {
        let mut began = None;
        for request in &requests {
            let Request::Append(append) = request else { continue };
            self.committed.store(append.committed, Relaxed);
            for header in append.batches.iter().filter_map(|batch| Header::parse(batch)) {
                self.batches.fetch_add(1, Relaxed);
                self.records.fetch_add(header.last.txid.0 - header.first.0 + 1, Relaxed);
                self.bytes.fetch_add(header.length as u64, Relaxed);
                began.get_or_insert_with(Instant::now);
            }
        }
        let outcome = serve(requests);
        if let Some(began) = began {
            self.syncs.record(began.elapsed(), 1);
        }
        outcome
    }
}
