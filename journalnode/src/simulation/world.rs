//! The simulated machines, and the ordered streams between them.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use staddle_config::JournalSettings;
use staddle_disk::{Disk, SimulatedDisk};
use staddle_proto::{
    TxId,
    peer::{
        JournalCluster, JournalImage, JournalJoin, JournalMember, JournalState, from_journal::Response,
        to_journal::Request,
    },
};

use super::oracle::{self, Oracle};
use crate::{
    batch::{Kind, SealedBatch},
    lease::Time,
    members,
    node::acceptor::{Acceptor, AcceptorError},
    writer::{
        backlog::Backlog,
        core::{Standing, Work, WriterCore},
    },
};

const SEGMENT_BYTES: u64 = 4 << 10;

/// A machine's clock runs up to 4% fast or slow.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    percent: u32,
}

impl Clock {
    fn read(self, time: Time) -> Time {
        Duration::from_secs(100) + time * self.percent / 100
    }
}

pub(super) struct Node {
    pub disk: SimulatedDisk,
    pub acceptor: Option<Acceptor>,
    pub down_until: Time,
    /// Its disk has damage that it may not have noticed.
    pub unchecked: bool,
    clock: Clock,
    followed: TxId,
}

pub(super) struct Writer {
    pub id: u64,
    pub core: WriterCore,
    pub paused_until: Time,
    backlog: Arc<Mutex<Backlog>>,
    clock: Clock,
    pub standing: Standing,
    unacknowledged: VecDeque<(TxId, Bytes)>,
}

/// It outlives its writer's interest, so that late requests still arrive.
pub(super) struct Session {
    pub writer: u64,
    pub node: usize,
    /// The node's end is gone.
    pub broken: bool,
    abandoned: bool,
    requests: VecDeque<Request>,
    responses: VecDeque<Response>,
}

pub(super) struct World {
    pub random: SmallRng,
    pub time: Time,
    pub nodes: Vec<Node>,
    pub writers: Vec<Writer>,
    pub sessions: Vec<Session>,
    /// A writer, a node, and whether it is the requests or the responses that are held up.
    pub cuts: BTreeSet<(u64, usize, bool)>,
    pub oracle: Oracle,
    /// The chance that a stream moves in a step.
    pub promptness: f64,
    cluster: JournalCluster,
    settings: JournalSettings,
    last_id: u64,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let count = [3, 3, 5][random.random_range(0..3)];
        let founders = (0..count).map(|index| JournalMember { name: format!("jn{index}"), id: index + 1 });
        let retained_bytes = [0, 8 << 10, 1 << 20][random.random_range(0..3)];
        let mut world = Self {
            time: Time::ZERO,
            nodes: Vec::new(),
            writers: Vec::new(),
            sessions: Vec::new(),
            cuts: BTreeSet::new(),
            oracle: Oracle::default(),
            promptness: random.random_range(0.4..1.0),
            cluster: JournalCluster { token: 1, founders: founders.collect(), ..Default::default() },
            settings: JournalSettings { quorum_timeout: Duration::from_millis(700), retained_bytes },
            last_id: 0,
            random,
        };
        for index in 0..count as usize {
            let (disk, clock) = (SimulatedDisk::default(), world.new_clock());
            let (down_until, followed) = Default::default();
            world.nodes.push(Node { disk, acceptor: None, down_until, unchecked: false, clock, followed });
            world.start_node(index);
            let join = JournalJoin { cluster: Some(world.cluster.clone()), decide: false };
            world.on_node(index, |acceptor| acceptor.join(join)).unwrap();
            world.store_image(index, 0);
        }
        world
    }

    pub fn step(&mut self) {
        self.time += Duration::from_millis(self.random.random_range(1..25));
        for index in 0..self.nodes.len() {
            if self.nodes[index].acceptor.is_none() && self.nodes[index].down_until <= self.time {
                self.start_node(index);
            }
        }
        if self.writers.is_empty() {
            self.start_writer();
        }
        (0..self.sessions.len()).for_each(|index| self.deliver_requests(index));
        (0..self.writers.len()).for_each(|index| self.run_writer(index));
        (0..self.nodes.len()).for_each(|index| self.follow(index));
        if self.random.random_bool(0.2) {
            self.upkeep();
        }
        let leased =
            self.writers.iter().filter(|writer| writer.clock.read(self.time) < writer.standing.lease_until);
        self.oracle.check_leases(&leased.map(|writer| writer.standing.epoch).collect::<Vec<_>>());
        let is_over = |Writer { standing, .. }: &Writer| {
            standing.end.is_some() || (standing.stalled && standing.start.is_none())
        };
        while let Some(index) = self.writers.iter().position(is_over) {
            self.kill_writer(index);
        }
        self.sessions
            .retain(|session| !session.abandoned || !(session.broken || session.requests.is_empty()));
    }

    pub fn start_writer(&mut self) {
        let (id, clock, backlog) = (self.new_id(), self.new_clock(), Arc::<Mutex<Backlog>>::default());
        let addresses: Vec<_> = self.cluster.founders.iter().map(|member| member.name.clone()).collect();
        let (cluster, settings) = (self.cluster.clone(), self.settings.clone());
        let core = WriterCore::new(&addresses, cluster, id, settings, backlog.clone(), clock.read(self.time));
        let (paused_until, standing, unacknowledged) = Default::default();
        self.writers.push(Writer { id, core, paused_until, backlog, clock, standing, unacknowledged });
    }

    pub fn kill_writer(&mut self, index: usize) {
        let id = self.writers.remove(index).id;
        self.sessions.iter_mut().for_each(|session| session.abandoned |= session.writer == id);
    }

    pub fn stop_node(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        node.acceptor = None;
        node.down_until = self.time + Duration::from_millis(self.random.random_range(0..400));
        if self.random.random_bool(0.7) {
            node.disk.lose_power(&mut self.random)
        } else {
            node.disk.recover()
        }
        self.sessions.iter_mut().for_each(|session| session.broken |= session.node == index);
    }

    /// Whether every node is up, undamaged and a member, and knows it of the others.
    pub fn is_whole(&self) -> bool {
        let states = self.states();
        let knows_all = |state: &JournalState| {
            state.members.len() == states.len()
                && states.iter().all(|other| members::includes(&state.members, other.member_id))
        };
        states.len() == self.nodes.len()
            && states.iter().all(|state| state.lost_through.is_none() && knows_all(state))
            && !self.nodes.iter().any(|node| node.unchecked)
    }

    pub fn describe(&self) -> String {
        let writers = self.writers.iter().map(|writer| (writer.standing, writer.core.shortfall()));
        let states =
            self.states().into_iter().map(|state| format!("\n{:?}", JournalState { cluster: None, ..state }));
        format!("{:?}{}", writers.collect::<Vec<_>>(), states.collect::<String>())
    }

    fn states(&self) -> Vec<JournalState> {
        let state = |node: &Node| Some(node.acceptor.as_ref()?.state(node.clock.read(self.time)));
        self.nodes.iter().filter_map(state).collect()
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn new_clock(&mut self) -> Clock {
        Clock { percent: self.random.random_range(96..=104) }
    }

    fn start_node(&mut self, index: usize) {
        let (id, node) = (self.new_id(), &mut self.nodes[index]);
        match Acceptor::open(Arc::new(node.disk.clone()), SEGMENT_BYTES, id, node.clock.read(self.time)) {
            // Its whole log is followed and checked again.
            Ok(acceptor) => (node.acceptor, node.unchecked, node.followed) = (Some(acceptor), false, TxId(0)),
            Err(error) => {
                assert_eq!(error.to_string(), "the simulated disk failed");
                self.stop_node(index);
            }
        }
    }

    fn on_node<T>(
        &mut self,
        index: usize,
        work: impl FnOnce(&mut Acceptor) -> Result<T, AcceptorError>,
    ) -> Option<T> {
        let result = work(self.nodes[index].acceptor.as_mut()?);
        if let Err(error) = &result
            && error.is_fatal()
        {
            assert_eq!(error.to_string(), "the simulated disk failed");
            self.stop_node(index);
        }
        result.ok()
    }

    fn moves(&mut self, session: usize, requests: bool) -> bool {
        let Session { writer, node, .. } = self.sessions[session];
        !self.cuts.contains(&(writer, node, requests)) && self.random.random_bool(self.promptness)
    }

    fn deliver_requests(&mut self, index: usize) {
        if self.sessions[index].broken || self.sessions[index].requests.is_empty() || !self.moves(index, true)
        {
            return;
        }
        let session = &mut self.sessions[index];
        let held_back = self.random.random_range(0..session.requests.len().min(2));
        let requests = session.requests.drain(..session.requests.len() - held_back).collect();
        let (node, now) = (session.node, self.nodes[session.node].clock.read(self.time));
        match self.on_node(node, |acceptor| acceptor.serve(requests, now)) {
            Some(responses) => self.sessions[index].responses.extend(responses),
            None => self.sessions[index].broken = true,
        }
    }

    fn run_writer(&mut self, index: usize) {
        let Writer { id, paused_until, clock, .. } = self.writers[index];
        if paused_until > self.time {
            return;
        }
        let now = clock.read(self.time);
        for place in 0..self.sessions.len() {
            if self.sessions[place].writer == id
                && !self.sessions[place].abandoned
                && self.moves(place, false)
            {
                let (session, core) = (&mut self.sessions[place], &mut self.writers[index].core);
                session.responses.drain(..).for_each(|response| core.receive(session.node, response, now));
                if session.broken {
                    core.disconnected(session.node, "broken".into(), now);
                    session.abandoned = true;
                }
            }
        }
        if self.writers[index].standing.start.is_some() {
            for _ in 0..self.random.random_range(-2..3) {
                let edit = oracle::edit(self.new_id(), [1, 1, 2, 90][self.random.random_range(0..4)]);
                let writer = &mut self.writers[index];
                let txid = writer.backlog.lock().push(Kind::Edits, |bytes| bytes.extend_from_slice(&edit));
                writer.unacknowledged.push_back((txid, edit));
            }
        }
        let (writer, mut work) = (&mut self.writers[index], Vec::new());
        writer.core.poll(now, &mut work);
        writer.standing = writer.core.standing(now);
        let Standing { epoch, start, committed, .. } = writer.standing;
        start.into_iter().for_each(|start| self.oracle.started(id, epoch, start));
        while let Some((txid, edit)) = writer.unacknowledged.pop_front_if(|(txid, _)| *txid <= committed) {
            self.oracle.acknowledged(epoch, txid, edit);
        }
        work.into_iter().for_each(|work| self.perform(id, work));
    }

    fn perform(&mut self, writer: u64, work: Work) {
        let (Work::Connect(node) | Work::Send(node, _)) = work;
        let current =
            self.sessions.iter_mut().find(|it| (it.writer, it.node, it.abandoned) == (writer, node, false));
        match work {
            Work::Send(_, request) => {
                current.into_iter().zip([request]).for_each(|(it, request)| it.requests.push_back(request))
            }
            Work::Connect(_) => {
                current.into_iter().for_each(|session| session.abandoned = true);
                let (requests, responses, broken) =
                    (VecDeque::new(), VecDeque::new(), self.nodes[node].acceptor.is_none());
                self.sessions.push(Session { writer, node, broken, abandoned: false, requests, responses });
            }
        }
    }

    fn follow(&mut self, index: usize) {
        let after = self.nodes[index].followed;
        let Some(read) = self.on_node(index, |acceptor| acceptor.follow(after)) else { return };
        if let Some(base) = read.purged {
            self.nodes[index].followed = TxId(base.position.unwrap().txid);
        }
        for batch in SealedBatch::verify_run(after, read.batches).expect("a follower got a damaged batch") {
            self.nodes[index].followed = batch.last().txid;
            self.oracle.followed(batch);
        }
    }

    pub fn store_image(&mut self, index: usize, txid: u64) {
        let disk = self.nodes[index].disk.clone();
        self.on_node(index, |acceptor| {
            acceptor.check_cluster(1)?;
            disk.create("incoming_0")?;
            Ok(acceptor.add_image(JournalImage { txid, ..Default::default() }, "incoming_0")?)
        });
    }

    /// One node copies the newest image, and purges.
    fn upkeep(&mut self) {
        let (index, states) = (self.random.random_range(0..self.nodes.len()), self.states());
        if let Some(&newest) = states.iter().flat_map(|state| &state.images).max() {
            self.store_image(index, newest);
        }
        self.on_node(index, |acceptor| Ok(acceptor.purge(&states)?));
    }
}
