//! A NameNode's shared parts: its state and role under one lock, and the signals around them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{Mutex, RwLock, RwLockWriteGuard};
use staddle_config::{BlockSettings, NameNodeSettings, ServiceRule};
use staddle_proto::{Block, ClusterIdentity, Epoch};
use staddle_rpc::Gate;
use staddle_rpc::audit::Refused;
use tokio::sync::{Notify, Semaphore, watch};

use crate::audit::{AuditLog, Via};
use crate::blocks::{BlockManager, DiskId, Host};
use crate::clock;
use crate::guarded::{Guarded, Role};
use crate::ha::{DiskHealth, Phase, Probe};
use crate::ledger::Ledger;
use crate::monitor::Notes;
use crate::namespace::Namespace;
use crate::ops::{Request, User};
use crate::serving::MAX_WAITING_BYTES;
use crate::state::State;
use crate::users::Users;

pub struct NameNode {
    pub guarded: RwLock<Guarded>,
    pub phase: watch::Sender<Phase>,
    pub settings: Arc<NameNodeSettings>,
    /// How callers authenticate, and how this NameNode does when it calls another.
    pub gate: Gate,
    pub users: Users,
    pub audit: Option<Arc<AuditLog>>,
    pub probe: Probe,
    pub disk: DiskHealth,
    pub notes: Notes,
    /// The highest txid that an answer has rested on.
    pub shown: AtomicU64,
    /// Rung when a waiting call may be able to go on.
    pub progress: Notify,
    pub waiting_bytes: Semaphore,
    pub garbage_pending: Notify,
    /// Stands for the NameNode in the operations that it starts itself.
    pub own_request: Request,
    /// Locked before `guarded`.
    block_settings: Mutex<BlockSettings>,
    block_work_pending: Notify,
}

impl NameNode {
    pub fn new(
        settings: NameNodeSettings,
        block_settings: BlockSettings,
        gate: Gate,
        services: Option<Vec<ServiceRule>>,
        audit: Option<AuditLog>,
    ) -> Self {
        let settings = Arc::new(settings);
        let permissions = &settings.permissions;
        let user = Arc::new(User::new(&permissions.superuser, Vec::new(), permissions));
        let (ledger, identity) = (empty_ledger(&settings), ClusterIdentity::default());
        let state = State::new(ledger, identity, settings.clone(), block_settings.clone(), clock::now());
        Self {
            guarded: RwLock::new(Guarded { state, role: Role::Unsettled }),
            phase: watch::Sender::new(Phase::Starting("starting".into())),
            gate,
            users: Users::new(permissions.clone(), settings.users.clone(), services),
            audit: audit.map(Arc::new),
            settings,
            probe: Probe::default(),
            disk: DiskHealth::default(),
            notes: Notes::default(),
            shown: AtomicU64::new(0),
            progress: Notify::new(),
            waiting_bytes: Semaphore::new(MAX_WAITING_BYTES),
            garbage_pending: Notify::new(),
            own_request: Request::new(user),
            block_settings: Mutex::new(block_settings),
            block_work_pending: Notify::new(),
        }
    }

    pub fn new_state(&self, ledger: Ledger, identity: ClusterIdentity) -> State {
        let block_settings = self.block_settings.lock().clone();
        State::new(ledger, identity, self.settings.clone(), block_settings, clock::now())
    }

    /// Changes the block manager's settings, in this state and in those that replace it.
    pub fn reconfigure(&self, settings: BlockSettings) {
        let mut kept = self.block_settings.lock();
        self.guarded.write().state.blocks.reconfigure(settings.clone());
        *kept = settings;
    }

    /// Replaces the whole state, and returns the old one so that it is freed outside the lock.
    pub fn install(&self, mut state: State) -> State {
        let settings = self.block_settings.lock();
        state.blocks.reconfigure(settings.clone());
        let mut guarded = self.guarded.write();
        state.blocks.inherit_keys(&mut guarded.state.blocks, clock::wall_millis() as u64);
        std::mem::replace(&mut *guarded, Guarded { state, role: Role::Unsettled }).state
    }

    pub fn issues_tokens(&self) -> bool {
        self.gate.uses_kerberos() || self.settings.tokens.always_used
    }

    /// Tells the audit log and the daemon's own log, each at a bounded rate.
    pub fn audit_refusal(&self, refused: &Refused<'_>, via: Via) {
        refused.log();
        self.audit.iter().for_each(|log| log.record_refusal(refused, via));
    }

    /// Wakes the background work that applied edits have made.
    pub fn announce_work(&self, state: &State) {
        if state.blocks.has_work() {
            self.block_work_pending.notify_one();
        }
        if state.namespace().has_garbage() {
            self.garbage_pending.notify_one();
        }
    }
}

pub fn empty_ledger(settings: &NameNodeSettings) -> Ledger {
    Ledger::new(Namespace::new(&settings.permissions.superuser, &settings.permissions.supergroup))
}

impl Host for NameNode {
    type Catalog = Namespace;

    fn identity(&self) -> Option<ClusterIdentity> {
        let is_starting = matches!(*self.phase.borrow(), Phase::Starting(_));
        (!is_starting).then(|| self.guarded.read().state.identity.clone())
    }

    fn with_blocks<T>(&self, work: impl FnOnce(&mut BlockManager, &Namespace) -> T) -> T {
        let mut guarded = self.guarded.write();
        let state = &mut guarded.state;
        let result = work(&mut state.blocks, &state.ledger.namespace);
        // Slices follow each other closely, and would take the lock again before a waiting call woke.
        RwLockWriteGuard::unlock_fair(guarded);
        result
    }

    async fn settled(&self) -> Option<Epoch> {
        let (writer, txid, epoch) = {
            let guarded = self.guarded.read();
            let (writer, ledger) = (guarded.role.writer()?.clone(), &guarded.state.ledger);
            let epoch = ledger.namespace.epoch_for_datanodes(writer.epoch());
            (writer, ledger.txid, epoch)
        };
        writer.settled(txid).await.ok().map(|()| epoch)
    }

    fn replicas_changed(&self) {
        self.progress.notify_waiters();
    }

    fn block_recovered(&self, block: Block, disks: Vec<DiskId>) {
        self.maintain(|writing| writing.finish_recovery(block, &disks));
    }

    fn work_pending(&self) -> &Notify {
        &self.block_work_pending
    }
}
