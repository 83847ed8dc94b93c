//! How a DataNode stops without failing a client's call.
//!
//! The NameNodes are told first, so that they send clients elsewhere, and transfers get a moment to end. Writers
//! and readers that are cut off then go on with their other DataNodes. A writer that has no other is told to wait.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use staddle_proto::{
    hadoop::Status,
    packet::{Ack, UNKNOWN_SEQNO},
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::transfer::Outlet;

/// For clients that were sent here just before the NameNodes knew.
const NOTICE: Duration = Duration::from_millis(250);
const TRANSFER_PATIENCE: Duration = Duration::from_secs(2);
/// A WebHDFS transfer counts as over just before its last bytes leave.
const LAST_BYTES: Duration = Duration::from_millis(50);
/// A connection that is closed under a writer may be reset before it has read why.
const HANG_UP_PATIENCE: Duration = Duration::from_millis(500);
const POLL_PERIOD: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Drain {
    /// Each stream to a NameNode holds a receiver.
    has_begun: watch::Sender<bool>,
    requests: AtomicUsize,
    lone_writers: Mutex<LoneWriters>,
}

#[derive(Default)]
struct LoneWriters {
    all: Vec<Weak<LoneWriter>>,
    are_dismissed: bool,
}

/// Counts as a transfer in progress until it is dropped.
pub struct Request<'a>(&'a AtomicUsize);

impl Drop for Request<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The connection of a writer whose pipeline has only this DataNode.
pub struct LoneWriter(Outlet);

impl LoneWriter {
    fn dismiss(&self, deadline: Instant) {
        let mut bytes = Vec::new();
        Ack { seqno: UNKNOWN_SEQNO, statuses: vec![Status::OobRestart] }.encode(&mut bytes);
        self.0.interject(&bytes, deadline);
    }
}

impl Drain {
    pub fn request(&self) -> Request<'_> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        Request(&self.requests)
    }

    /// For as long as the result is kept.
    pub fn lone_writer(&self, outlet: Outlet) -> Arc<LoneWriter> {
        let (writer, mut writers) = (Arc::new(LoneWriter(outlet)), self.lone_writers.lock());
        writers.all.retain(|other| other.strong_count() > 0);
        writers.all.push(Arc::downgrade(&writer));
        if writers.are_dismissed {
            writer.dismiss(Instant::now());
        }
        writer
    }

    pub async fn begun(&self) {
        self.has_begun.subscribe().wait_for(|begun| *begun).await.expect("the sender is borrowed");
    }

    /// The first step, while the DataNode still serves.
    pub async fn finish_transfers(&self, is_web_idle: impl Fn() -> bool) {
        let has_namenode = self.has_begun.receiver_count() > 0;
        self.has_begun.send_replace(true);
        if has_namenode {
            sleep(NOTICE).await;
            until(TRANSFER_PATIENCE - NOTICE, || self.requests.load(Ordering::Relaxed) == 0 && is_web_idle())
                .await;
            sleep(LAST_BYTES).await;
        }
    }

    /// The second, once its ports are closed.
    pub async fn dismiss_lone_writers(&self) {
        {
            let (mut writers, deadline) = (self.lone_writers.lock(), Instant::now() + HANG_UP_PATIENCE);
            writers.are_dismissed = true;
            writers.all.iter().filter_map(Weak::upgrade).for_each(|writer| writer.dismiss(deadline));
        }
        until(HANG_UP_PATIENCE, || self.lone_writers.lock().all.iter().all(|it| it.strong_count() == 0))
            .await;
    }
}

async fn until(patience: Duration, holds: impl Fn() -> bool) {
    let poll = async {
        while !holds() {
            sleep(POLL_PERIOD).await;
        }
    };
    _ = timeout(patience, poll).await;
}
