//! A ZKFC's process: the shipping controller and candidate, joined to a NameNode and the JournalNodes.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::LazyLock,
    time::{Duration, Instant},
};

use staddle_proto::peer::LockClaim;
use staddle_zkfc::{
    Role,
    cores::{Candidate, Controller},
};

use super::{cluster::Cluster, namenode::Target};
use crate::engine::{Broken, Process, Sender, millis, pipe};

const HEALTH_INTERVAL: Duration = millis(200);
const UNFIT_INTERVAL: Duration = millis(60);
const HEALTH_TIMEOUT: Duration = millis(400);
const TRANSITION_TIMEOUT: Duration = millis(2_500);
const RECONNECT_DELAY: Duration = millis(50);

/// Only differences from it are ever used.
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Zkfc {
    pub process: Process,
    cluster: Rc<Cluster>,
    index: usize,
    started: Duration,
    controller: RefCell<Controller>,
    candidate: RefCell<Candidate>,
    claim: RefCell<LockClaim>,
    streams: RefCell<Vec<Option<Sender<LockClaim>>>>,
    is_in_transition: Cell<bool>,
}

impl Zkfc {
    pub fn start(cluster: &Rc<Cluster>, index: usize) {
        let (host, journalnodes) = (&cluster.name_hosts[index], cluster.name_hosts[index].listed.get());
        let process = Process::start(&host.machine, &format!("zkfc{index}"));
        let zkfc = Rc::new(Self {
            started: process.now(),
            process: process.clone(),
            cluster: cluster.clone(),
            index,
            controller: RefCell::new(Controller::new(*ORIGIN)),
            candidate: RefCell::new(Candidate::new(&host.name, journalnodes, cluster.lock_lease)),
            claim: RefCell::default(),
            streams: RefCell::new((0..journalnodes).map(|_| None).collect()),
            is_in_transition: Cell::new(false),
        });
        host.zkfc.set(zkfc.clone());
        process.spawn(zkfc.clone().renew());
        (0..journalnodes).for_each(|node| process.spawn(zkfc.clone().listen(node)));
        process.spawn(zkfc.watch_health());
    }

    pub fn cede(self: &Rc<Self>, length: Duration) {
        self.update(|controller| controller.cede(self.instant() + length));
    }

    pub fn describe(&self) -> String {
        let controller = self.controller.borrow();
        format!("{:?}, {:?}", controller.standing(), controller.detail("its NameNode"))
    }

    fn elapsed(&self) -> Duration {
        self.process.now() - self.started
    }

    fn instant(&self) -> Instant {
        *ORIGIN + self.elapsed()
    }

    /// Tells the controller of an event, and carries out all that follows from it.
    fn update(self: &Rc<Self>, event: impl FnOnce(&mut Controller)) {
        let (controller, candidate) = (&mut *self.controller.borrow_mut(), &mut *self.candidate.borrow_mut());
        let now = self.elapsed();
        event(controller);
        loop {
            controller.decide(*ORIGIN + now);
            candidate.set_candidacy(controller.candidacy());
            if let Some(claim) = candidate.poll_claim(now) {
                self.streams.borrow().iter().flatten().for_each(|stream| stream.send(claim.clone()));
                self.claim.replace(claim);
            }
            let standing = candidate.standing(now);
            if standing == *controller.standing() {
                break;
            }
            self.process.trace(format_args!("{standing:?}"));
            controller.handle_standing(standing);
        }
        if let Some(role) = controller.transition()
            && !self.is_in_transition.replace(true)
        {
            self.process.spawn(self.clone().make_transition(role));
        }
    }

    async fn renew(self: Rc<Self>) {
        let _streams = CloseStreams(self.clone());
        loop {
            self.update(|_| {});
            let due =
                Duration::from_micros(self.claim.borrow().sent_at) + self.candidate.borrow().renewal_period();
            self.process.sleep_until(self.started + due).await;
        }
    }

    async fn listen(self: Rc<Self>, index: usize) {
        loop {
            let node = self.cluster.journal_hosts[index].node.get();
            let (claims, received) = pipe(self.process.machine(), node.process.machine());
            let states =
                self.process.request(&node.process, |reply| node.clone().serve_zkfc(received, reply));
            claims.send(self.claim.borrow().clone());
            self.streams.borrow_mut()[index] = Some(claims);
            while let Ok(state) = states.receive().await {
                self.candidate.borrow_mut().handle_state(index, state, self.elapsed());
                self.update(|_| {});
            }
            self.streams.borrow_mut()[index] = None;
            self.candidate.borrow_mut().handle_disconnect(index);
            self.update(|_| {});
            self.process.sleep(RECONNECT_DELAY).await;
        }
    }

    async fn watch_health(self: Rc<Self>) {
        loop {
            let (namenode, asked_at) = (self.cluster.name_hosts[self.index].namenode.get(), self.instant());
            let check = self.process.call(&namenode.process.clone(), async move { namenode.health() });
            let outcome = self.process.timeout(HEALTH_TIMEOUT, check).await.and_then(Result::ok);
            let outcome = outcome.unwrap_or_else(|| Err("is unreachable".into()));
            let pause = if matches!(outcome, Ok(Ok(_))) { HEALTH_INTERVAL } else { UNFIT_INTERVAL };
            self.update(|controller| match outcome {
                Ok(health) => controller.handle_health(health, asked_at),
                Err(cause) => controller.handle_failed_check(cause),
            });
            self.process.sleep(pause).await;
        }
    }

    async fn make_transition(self: Rc<Self>, role: Role) {
        let namenode = self.cluster.name_hosts[self.index].namenode.get();
        let target = if role == Role::Active { Target::Active } else { Target::Standby };
        let answers = self.process.request(&namenode.process, |done| namenode.clone().obey(target, done));
        let outcome = match self.process.timeout(TRANSITION_TIMEOUT, answers.receive()).await {
            Some(Ok(outcome)) => outcome,
            Some(Err(Broken)) | None => Err("did not answer".into()),
        };
        self.process.trace(format_args!("asked for {role:?}: {outcome:?}"));
        self.is_in_transition.set(false);
        self.update(|controller| controller.handle_transition_end(outcome, self.instant()));
    }
}

/// Closes the streams when the process dies.
struct CloseStreams(Rc<Zkfc>);

impl Drop for CloseStreams {
    fn drop(&mut self) {
        self.0.streams.take();
    }
}
