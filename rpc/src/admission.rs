//! Bounds a server's connections, and the bytes that they hold together.
//!
//! A newcomer is never turned away, since whoever filled the server could then keep everybody out. Others are shed
//! to make room. Nothing here reads a clock: a connection's idleness is how many have arrived since it last stirred.

use std::{
    cmp::Reverse,
    collections::HashMap,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio_util::sync::CancellationToken;

use crate::Throttle;

/// While strangers have no more than one part in this many, they are taken for clients in mid-handshake, and spared.
const STRANGERS_SHARE: usize = 8;
/// Being busy spares an address no more than one part in this many.
const BUSY_SHARE: usize = 8;
/// One part in this many is shed at a time, so that choosing whom costs little for each newcomer.
const SHED_SHARE: usize = 32;
/// Bytes are counted in these, so that a connection with little to hold touches no shared counter.
const GRAIN_BYTES: usize = 4 << 10;
/// The bytes of a connection that no longer counts.
const GONE: usize = usize::MAX;

/// That share of the files which this process may have open.
pub fn descriptors(percent: usize) -> usize {
    let limit = getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
    (limit.unwrap_or(usize::MAX).saturating_mul(percent) / 100).max(1)
}

#[derive(Clone)]
pub struct Admission(Arc<Hall>);

struct Hall {
    what: &'static str,
    max_connections: usize,
    max_bytes: usize,
    arrivals: AtomicU64,
    /// Signed, as a departure may be subtracted just before its last growth is added.
    bytes: AtomicIsize,
    seated: Mutex<HashMap<u64, Arc<Occupant>>>,
    warnings: Throttle,
}

struct Occupant {
    arrival: u64,
    address: IpAddr,
    last_active: AtomicU64,
    is_proven: AtomicBool,
    is_busy: AtomicBool,
    bytes: AtomicUsize,
    shed: CancellationToken,
    on_shed: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

/// One connection's place, which is free again when this is dropped.
pub struct Seat {
    hall: Arc<Hall>,
    occupant: Arc<Occupant>,
}

impl Admission {
    /// `what` names the connections in the log, such as "RPC".
    pub fn new(what: &'static str, max_connections: usize, max_bytes: usize) -> Self {
        Self(Arc::new(Hall {
            what,
            max_connections,
            max_bytes,
            arrivals: AtomicU64::new(0),
            bytes: AtomicIsize::new(0),
            seated: Mutex::default(),
            warnings: Throttle::new(),
        }))
    }

    /// Seats a stranger, and sheds others if there is no room.
    pub fn admit(&self, address: IpAddr) -> Seat {
        let hall = &self.0;
        let arrival = hall.arrivals.fetch_add(1, Relaxed) + 1;
        let occupant = Arc::new(Occupant {
            arrival,
            address,
            last_active: AtomicU64::new(arrival),
            is_proven: AtomicBool::new(false),
            is_busy: AtomicBool::new(false),
            bytes: AtomicUsize::new(0),
            shed: CancellationToken::new(),
            on_shed: Mutex::new(None),
        });
        let mut seated = hall.seated.lock();
        let is_full = seated.len() >= hall.max_connections;
        let chosen = if is_full { idlest(&seated, hall.max_connections) } else { Vec::new() };
        chosen.iter().for_each(|occupant| hall.unseat(&mut seated, occupant));
        seated.insert(arrival, occupant.clone());
        drop(seated);
        hall.dismiss(&chosen, hall.max_connections, "connections");
        Seat { hall: hall.clone(), occupant }
    }

    pub fn len(&self) -> usize {
        self.0.seated.lock().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What the connections hold together.
    pub fn bytes(&self) -> usize {
        self.0.bytes.load(Relaxed).try_into().unwrap_or(0)
    }
}

type Seated = HashMap<u64, Arc<Occupant>>;

/// Strangers if they are many, and else the others. Among those, an address loses connections only once no
/// other has more, and it loses its idlest.
fn idlest(seated: &Seated, limit: usize) -> Vec<Arc<Occupant>> {
    let (mut candidates, proven): (Vec<_>, Vec<_>) =
        seated.values().partition(|it| !it.is_proven.load(Relaxed));
    if candidates.len() <= limit / STRANGERS_SHARE {
        candidates = proven;
    }
    // The keys are read once, since the connections change them meanwhile.
    candidates.sort_by_cached_key(|it| Reverse((it.last_active.load(Relaxed), it.arrival)));
    let mut livelier = HashMap::<IpAddr, usize>::new();
    let ranked = candidates.into_iter().enumerate().map(|(idleness, it)| {
        let rank = livelier.entry(it.address).or_default();
        *rank += 1;
        let is_spared = it.is_busy.load(Relaxed) && *rank <= limit / BUSY_SHARE;
        ((!is_spared, *rank, idleness), it)
    });
    let mut ranked = Vec::from_iter(ranked);
    ranked.sort_unstable_by_key(|(key, _)| Reverse(*key));
    ranked.into_iter().take((limit / SHED_SHARE).max(1)).map(|(_, it)| it.clone()).collect()
}

/// Those that hold most, until the rest leave some room. Strangers go first, as far as they are over their share.
fn largest(seated: &Seated, limit: usize) -> Vec<Arc<Occupant>> {
    let mut holders =
        Vec::from_iter(seated.values().map(|it| (it.bytes.load(Relaxed), it.is_proven.load(Relaxed), it)));
    let mut total: usize = holders.iter().map(|(bytes, ..)| bytes).sum();
    if total <= limit {
        return Vec::new();
    }
    let mut strangers: usize =
        holders.iter().filter(|(_, is_proven, _)| !is_proven).map(|(bytes, ..)| bytes).sum();
    holders.sort_unstable_by_key(|&(bytes, is_proven, it)| (is_proven, Reverse(bytes), it.arrival));
    let mut chosen = Vec::new();
    for (bytes, is_proven, occupant) in holders {
        if total <= limit - limit / SHED_SHARE {
            break;
        }
        if !is_proven {
            if strangers <= limit / STRANGERS_SHARE {
                continue;
            }
            strangers -= bytes;
        }
        total -= bytes;
        chosen.push(occupant.clone());
    }
    chosen
}

impl Hall {
    fn unseat(&self, seated: &mut Seated, occupant: &Occupant) {
        if seated.remove(&occupant.arrival).is_some() {
            self.bytes.fetch_sub(occupant.bytes.swap(GONE, Relaxed).cast_signed(), Relaxed);
        }
    }

    /// Tells those that were unseated. Their callbacks run outside the lock.
    fn dismiss(&self, occupants: &[Arc<Occupant>], limit: usize, unit: &str) {
        let Some(first) = occupants.first() else { return };
        let (what, count, address) = (self.what, occupants.len(), first.address);
        self.warnings.warn(format_args!(
            "{what} is at its limit of {limit} {unit}: closing {count} connections, the first from {address}"
        ));
        for occupant in occupants {
            occupant.shed.cancel();
            let callback = occupant.on_shed.lock().take();
            callback.into_iter().for_each(|callback| callback());
        }
    }
}

impl Seat {
    /// The connection made progress. A byte of an unfinished request is none.
    #[inline]
    pub fn touch(&self) {
        self.occupant.last_active.store(self.hall.arrivals.load(Relaxed), Relaxed);
    }

    /// It is no longer a stranger.
    pub fn prove(&self) {
        self.occupant.is_proven.store(true, Relaxed);
        self.touch();
    }

    /// While the server works for it, it is shed last.
    #[inline]
    pub fn set_busy(&self, is_busy: bool) {
        self.occupant.is_busy.store(is_busy, Relaxed);
    }

    /// Says how much it buffers now. That may shed it, or others.
    #[inline]
    pub fn hold(&self, bytes: usize) {
        let bytes = bytes - bytes % GRAIN_BYTES;
        if bytes != self.occupant.bytes.load(Relaxed) {
            self.hold_anew(bytes);
        }
    }

    fn hold_anew(&self, bytes: usize) {
        let (hall, held) = (&self.hall, &self.occupant.bytes);
        let Ok(before) = held.try_update(Relaxed, Relaxed, |before| (before != GONE).then_some(bytes)) else {
            return;
        };
        let growth = bytes.cast_signed() - before.cast_signed();
        let total = hall.bytes.fetch_add(growth, Relaxed) + growth;
        if growth > 0 && usize::try_from(total).is_ok_and(|total| total > hall.max_bytes) {
            let mut seated = hall.seated.lock();
            let chosen = largest(&seated, hall.max_bytes);
            chosen.iter().for_each(|occupant| hall.unseat(&mut seated, occupant));
            drop(seated);
            hall.dismiss(&chosen, hall.max_bytes, "buffered bytes");
        }
    }

    pub fn is_shed(&self) -> bool {
        self.occupant.bytes.load(Relaxed) == GONE
    }

    /// Returns once the connection must close.
    pub async fn shed(&self) {
        self.occupant.shed.cancelled().await;
    }

    /// `None` if the connection is shed first.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.occupant.shed.run_until_cancelled(work).await
    }

    /// For a connection that a thread serves. `close` must not block, and runs at once if it is too late.
    pub fn on_shed(&self, close: impl FnOnce() + Send + 'static) {
        let mut callback = self.occupant.on_shed.lock();
        if self.occupant.shed.is_cancelled() {
            drop(callback);
            close();
        } else {
            *callback = Some(Box::new(close));
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.hall.unseat(&mut self.hall.seated.lock(), &self.occupant);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(number: u8) -> IpAddr {
        [127, 0, 0, number].into()
    }

    fn proven(admission: &Admission, address: IpAddr) -> Seat {
        let seat = admission.admit(address);
        seat.prove();
        seat
    }

    fn shed(seats: &[Seat]) -> Vec<usize> {
        (0..seats.len()).filter(|&at| seats[at].is_shed()).collect()
    }

    #[test]
    fn a_flood_of_strangers_sheds_only_strangers() {
        let admission = Admission::new("test", 16, usize::MAX);
        let clients = Vec::from_iter((0..8).map(|_| proven(&admission, host(1))));
        let strangers = Vec::from_iter((0..100).map(|_| admission.admit(host(1))));
        assert!(shed(&clients).is_empty());
        assert_eq!(shed(&strangers), Vec::from_iter(0..92));
        drop((clients, strangers));
        assert!(admission.is_empty());
    }

    #[test]
    fn newcomers_displace_the_idlest_and_not_each_other() {
        let admission = Admission::new("test", 16, usize::MAX);
        let clients = Vec::from_iter((0..16).map(|_| proven(&admission, host(1))));
        clients[0].touch();
        clients[1].touch();
        let newcomers = [admission.admit(host(1)), admission.admit(host(1))];
        assert_eq!(shed(&clients), [2, 3]);
        assert!(shed(&newcomers).is_empty());
    }

    #[test]
    fn the_address_with_most_connections_pays() {
        let admission = Admission::new("test", 16, usize::MAX);
        let modest = Vec::from_iter((0..3).map(|_| proven(&admission, host(1))));
        let greedy = Vec::from_iter((0..100).map(|_| proven(&admission, host(2))));
        assert!(shed(&modest).is_empty());
        assert_eq!(shed(&greedy).len(), 87);
    }

    #[test]
    fn being_busy_spares_only_a_share() {
        let admission = Admission::new("test", 16, usize::MAX);
        let mut seats = Vec::from_iter((0..16).map(|number| proven(&admission, host(number.min(2)))));
        seats.iter().for_each(|seat| seat.set_busy(true));
        seats[1].set_busy(false);
        seats.push(proven(&admission, host(3)));
        assert_eq!(shed(&seats), [2]);
    }

    #[test]
    fn past_the_budget_the_largest_holder_goes_and_stops_counting() {
        let admission = Admission::new("test", 16, 10 << 20);
        let seats = [3, 6, 2].map(|mebibytes| {
            let seat = proven(&admission, host(1));
            seat.hold(mebibytes << 20);
            seat
        });
        assert_eq!(shed(&seats), [1]);
        seats[1].hold(9 << 20);
        assert_eq!(admission.bytes(), 5 << 20);
        drop(seats);
        assert_eq!(admission.bytes(), 0);
    }

    #[test]
    fn many_small_strangers_do_not_cost_a_client_its_large_reply() {
        let admission = Admission::new("test", 1000, 10 << 20);
        let client = proven(&admission, host(1));
        client.hold(5 << 20);
        let strangers = Vec::from_iter((0..500).map(|_| admission.admit(host(1))));
        strangers.iter().for_each(|seat| seat.hold(64 << 10));
        assert!(!client.is_shed() && admission.bytes() <= 10 << 20);
    }

    #[test]
    fn a_callback_runs_whether_it_came_before_or_after() {
        let admission = Admission::new("test", 1, usize::MAX);
        let (closed, heard) = std::sync::mpsc::channel();
        let (first, early) = (admission.admit(host(1)), closed.clone());
        first.on_shed(move || early.send("early").unwrap());
        let _second = admission.admit(host(1));
        first.on_shed(move || closed.send("late").unwrap());
        assert_eq!(Vec::from_iter(heard), ["early", "late"]);
    }
}
