//! A cluster under its clients' load, and what must be true of it between faults and at the end.

use std::{collections::BTreeSet, env, fs, str::FromStr, sync::atomic::Ordering::SeqCst, time::Duration};

use futures::future::try_join_all;
use staddle_config::login_name;
use staddle_proto::{
    hadoop::HdfsFileStatusProto,
    peer::{Empty, JournalState, journal_service_client::JournalServiceClient},
};
use staddle_rpc::{Connection, Login, RpcError, peer, protocol};
use staddle_zkfc::ZkfcClient;
use tokio::time::timeout;

use crate::{
    harness::{PATIENCE, wait_for},
    history::{Call, check},
    network::deployment::{Deployment, Plan, Role},
    wire,
    workload::Workload,
};

const QUESTION_TIMEOUT: Duration = Duration::from_secs(1);
const CALLS_SHOWN: usize = 30;

pub fn from_environment<T: FromStr>(name: &str) -> Option<T> {
    env::var(name)
        .ok()
        .map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number: {text:?}")))
}

pub struct Trial {
    workload: Workload,
    pub cluster: Deployment,
}

impl Trial {
    /// Returns once the cluster is whole and serves.
    pub fn start(plan: &Plan<'_>, seed: u64) -> Self {
        let cluster = Deployment::start(plan);
        let namenodes = cluster.with_role(Role::NameNode).map(|node| node.rpc.public.to_string()).collect();
        let mut trial = Self { workload: Workload::start(&cluster.runtime, namenodes, seed), cluster };
        trial.wait_until_whole();
        trial.wait_until_serving();
        trial
    }

    pub fn names(&self, role: Role) -> Vec<String> {
        self.cluster.with_role(role).map(|node| node.name.clone()).collect()
    }

    /// The number of the NameNode that last acknowledged a change.
    pub fn active(&self) -> usize {
        self.workload.shared.active.load(SeqCst) + 1
    }

    /// The history's clock.
    pub fn tick(&self) -> i64 {
        self.workload.shared.tick()
    }

    /// Fails at once if a process or a client does.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, probe: impl Fn(&Self) -> Option<T>) -> T {
        wait_for(what, || {
            self.cluster.assert_none_exited();
            assert!(!self.workload.has_failed(), "a client failed");
            probe(self)
        })
    }

    #[track_caller]
    pub fn wait_until_serving(&mut self) {
        let now = self.tick();
        self.wait_for("a new change to be acknowledged", |trial| {
            (trial.workload.shared.newest_change.load(SeqCst) > now).then_some(())
        });
    }

    /// Whole enough to lose any one machine.
    #[track_caller]
    pub fn wait_until_whole(&mut self) {
        self.wait_for("every JournalNode to be an intact member", |trial| {
            let states = trial.journal_states()?;
            let ids: BTreeSet<_> = states.iter().map(|state| state.member_id).collect();
            let knows_all = |state: &JournalState| ids == state.members.iter().map(|it| it.id).collect();
            let is_intact = |state: &JournalState| state.lost_through.or(state.doubt_through).is_none();
            states.iter().all(|state| is_intact(state) && knows_all(state)).then_some(())
        });
        for name in self.names(Role::Zkfc) {
            self.wait_for(&format!("{name} to have a fit NameNode and to know the active"), |trial| {
                trial.cluster.status(&name).filter(|status| status.detail.is_none())
            });
        }
    }

    /// Each takeover, and each attempt at one, raises it.
    pub fn epoch(&mut self) -> u64 {
        let states = self.wait_for("the JournalNodes to answer", Self::journal_states);
        states.iter().map(|state| state.promised).max().unwrap()
    }

    fn journal_states(&self) -> Option<Vec<JournalState>> {
        let states = self.cluster.with_role(Role::JournalNode).map(|node| async {
            let mut client =
                JournalServiceClient::new(peer::channel(&node.rpc.public.to_string(), &self.cluster.trust));
            client.state(Empty {}).await.map(|response| response.into_inner())
        });
        self.cluster
            .runtime
            .block_on(async { timeout(QUESTION_TIMEOUT, try_join_all(states)).await.ok()?.ok() })
    }

    /// Asks for a graceful failover to the NameNode with this number.
    pub fn request_failover(&self, number: usize) -> impl Future<Output = Result<(), RpcError>> + use<> {
        let address = self.cluster.node(&Role::Zkfc.name(number)).rpc.public.to_string();
        async move {
            ZkfcClient::new(&address, &Login::simple(login_name()))
                .graceful_failover(PATIENCE)
                .await
                .map(drop)
        }
    }

    pub fn fail_over(&mut self, number: usize) {
        self.wait_for("a graceful failover", |trial| {
            trial.cluster.runtime.block_on(trial.request_failover(number)).ok()
        });
    }

    /// Reads the whole namespace from each NameNode, and again after all processes were killed. Judges the history,
    /// and describes it.
    pub fn finish(mut self) -> String {
        self.workload.stop(&self.cluster.runtime);
        let namenodes = 1..=self.names(Role::NameNode).len();
        let mut ends: Vec<_> = namenodes.map(|number| self.read_everything(number)).collect();
        let staddle = [Role::Zkfc, Role::NameNode, Role::JournalNode].map(|role| self.names(role)).concat();
        self.cluster.kill(&staddle);
        self.cluster.start_all();
        ends.push(self.read_everything(1));

        let history = self.workload.shared.history.lock().unwrap().clone();
        if let Err(violation) = check(&history) {
            let lines: Vec<_> = violation.events.iter().map(|event| format!("{event:?}")).collect();
            fs::write(self.cluster.log("history"), lines.join("\n")).unwrap();
            let last = lines[lines.len().saturating_sub(CALLS_SHOWN)..].join("\n");
            panic!(
                "the verdict is {:?} on these calls, which are all in history.log:\n{last}",
                violation.verdict
            );
        }
        // The model knows neither inode ids nor the NameNode's own times. An open call might land between readings.
        let open: Vec<_> = history.iter().filter(|it| it.ended.is_none()).map(|it| it.directory).collect();
        for directory in (0..ends[0].len()).filter(|&directory| !open.contains(&(directory as u64))) {
            ends.iter().for_each(|end| assert_eq!(end[directory], ends[0][directory], "in /{directory}"));
        }
        let resends = self.workload.shared.resends.load(SeqCst);
        format!("{} calls are linearizable ({resends} resends, {} left open)", history.len(), open.len())
    }

    fn read_everything(&mut self, number: usize) -> Vec<Vec<HdfsFileStatusProto>> {
        let address = self.cluster.node(&Role::NameNode.name(number)).rpc.public.to_string();
        self.wait_for(&format!("nn{number} to take over and list every directory"), |trial| {
            let shared = &trial.workload.shared;
            let read = async {
                trial.request_failover(number).await?;
                let connection = &Connection::open(&address, protocol::CLIENT, &login_name()).await?;
                try_join_all((0..=shared.directory()).map(|directory| async move {
                    let began = shared.tick();
                    let statuses = wire::list(connection, directory).await?;
                    shared.record(directory, Call::List, began, Some(wire::listing(&statuses)));
                    Ok::<_, RpcError>(statuses)
                }))
                .await
            };
            trial.cluster.runtime.block_on(async { timeout(PATIENCE, read).await.ok()?.ok() })
        })
    }
}
