//! The writer's view of the node at one address. All of it is forgotten when the session ends, because the next
//! one may reach another node, or the same with a shorter log.

use std::{collections::VecDeque, time::Duration};

use staddle_proto::{
    TxId,
    peer::{JournalAck, JournalState},
};

use crate::{history::Position, lease::Time};

/// A node that has not acknowledged this much is sent no more, so a slow one costs no memory.
const WINDOW_BYTES: usize = 4 << 20;
const WINDOW_APPENDS: usize = 64;
const RECONNECT_DELAY: Duration = Duration::from_millis(50);

pub(super) struct Link {
    pub address: String,
    /// When the session began or last delivered anything.
    pub heard: Time,
    pub session: Session,
    /// Why the last session ended.
    pub failure: String,
}

pub(super) enum Session {
    Down {
        retry_at: Time,
    },
    /// A state has been asked for.
    Asking,
    /// The node has answered, and the election goes on.
    Answered(Box<JournalState>),
    Live(Replica),
}

/// A node that has promised this epoch, after the election.
pub(super) struct Replica {
    pub id: u64,
    /// Its log is durable, and equal to the writer's, through here.
    pub matched: TxId,
    pub sent: Position,
    pub sent_at: Option<Time>,
    /// The commit that it has been told of.
    pub told: TxId,
    /// When the last append that it acknowledged was sent.
    pub renewed: Option<Time>,
    /// The link that has been asked for its next batches.
    pub source: Option<usize>,
    pub nearly_full: bool,
    pub has_image: bool,
    /// The time and size of each unacknowledged append.
    in_flight: VecDeque<(Time, usize)>,
    /// How long it took to acknowledge the last append that had batches.
    sync_time: Duration,
}

impl Link {
    pub fn new(address: String, now: Time) -> Self {
        Self { address, heard: now, session: Session::Down { retry_at: now }, failure: "no answer".into() }
    }

    pub fn fail(&mut self, failure: String, now: Time) {
        self.session = Session::Down { retry_at: now + RECONNECT_DELAY };
        self.failure = failure;
    }

    pub fn state(&self) -> Option<&JournalState> {
        if let Session::Answered(state) = &self.session { Some(state) } else { None }
    }

    pub fn replica(&self) -> Option<&Replica> {
        if let Session::Live(replica) = &self.session { Some(replica) } else { None }
    }

    pub fn replica_mut(&mut self) -> Option<&mut Replica> {
        if let Session::Live(replica) = &mut self.session { Some(replica) } else { None }
    }
}

impl Replica {
    pub fn new(id: u64, shared: Position) -> Self {
        Self {
            id,
            matched: shared.txid,
            sent: shared,
            sent_at: None,
            told: TxId(0),
            renewed: None,
            source: None,
            nearly_full: false,
            has_image: false,
            in_flight: VecDeque::new(),
            sync_time: Duration::ZERO,
        }
    }

    pub fn has_room(&self) -> bool {
        self.in_flight.len() < WINDOW_APPENDS
            && self.in_flight.iter().map(|(_, bytes)| bytes).sum::<usize>() < WINDOW_BYTES
    }

    pub fn note_sent(&mut self, bytes: usize, now: Time) {
        self.in_flight.push_back((now, bytes));
        self.sent_at = Some(now);
    }

    /// How long a batch that is sent now can be expected to take.
    pub fn delay(&self, now: Time) -> Duration {
        self.in_flight
            .front()
            .map_or(Duration::ZERO, |&(sent_at, _)| now.saturating_sub(sent_at))
            .max(self.sync_time)
    }

    pub fn note_ack(&mut self, ack: JournalAck, now: Time) {
        let answered = self.in_flight.pop_front();
        if let Some((sent_at, 1..)) = answered {
            self.sync_time = now.saturating_sub(sent_at);
        }
        self.renewed = answered.map(|(sent_at, _)| sent_at);
        self.matched = TxId(ack.matched);
        self.nearly_full = ack.nearly_full;
        self.has_image = ack.has_image;
    }
}
