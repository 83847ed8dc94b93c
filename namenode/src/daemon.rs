//! Puts a NameNode together, and runs it until it is told to stop or cannot go on.

use std::convert::Infallible;
use std::sync::Arc;

use staddle_config::{
    Account, BlockSettings, CheckpointSettings, Config, HttpRole, NameNodeAddress, NameNodeListeners,
    NameNodeSettings, Nameservice, ServiceRule, WebSettings, split_address,
};
use staddle_journalnode::Journal;
use staddle_rpc::http::HttpServer;
use staddle_rpc::{Gate, peer};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::audit::AuditLog;
use crate::backup::Backup;
use crate::events::Events;
use crate::ha::{Order, Peers, Phase, Roles, Startup, Target};
use crate::image::{Checkpointer, ImageStore, Schedule};
use crate::monitor::Monitor;
use crate::node::NameNode;
use crate::rpc::{Edge, reconfiguration};
use crate::{blocks, housekeeping, trash, web};

const MAX_QUEUED_ORDERS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// One of the nameservice's NameNodes.
    Member,
    /// A member that starts as an observer.
    Observer,
    /// A member that first creates the cluster from a backup.
    Rebuild,
    /// Follows the journal to write its checkpoints, and serves no client.
    Checkpoint,
    /// A checkpoint node that also keeps every edit on its own disk.
    Backup,
}

pub async fn run(config: Config, mode: Mode, shutdown: CancellationToken) -> anyhow::Result<()> {
    let nameservice = Nameservice::served(&config)?;
    let is_member = !matches!(mode, Mode::Checkpoint | Mode::Backup);
    let own = is_member.then(|| nameservice.local(&config)).transpose()?;
    let listeners = own.map(|own| NameNodeListeners::from_config(&config, &nameservice, own)).transpose()?;
    let (http_role, http_address) = match &listeners {
        Some(listeners) => (HttpRole::NameNode, listeners.http.clone()),
        None => (HttpRole::BackupNode, CheckpointSettings::node_http(&config)?),
    };
    let trust = peer::Trust::from_config(&config)?;
    let node = Arc::new(new_node(&config, own, own.map_or(&http_address, |own| &own.rpc))?);
    let _closes_audit_log = node.audit.clone().map(AuditLog::closer);
    let settings = node.settings.clone();
    let journal = Journal::from_config(&config, trust.clone())?;
    let images = Arc::new(ImageStore::open(&settings.directory)?);
    let checkpointer =
        Arc::new(Checkpointer { node: node.clone(), journal: journal.clone(), images: images.clone() });
    let (orders, received_orders) = mpsc::channel(MAX_QUEUED_ORDERS);
    let (namenodes, automatic_failover) = (&nameservice.namenodes, nameservice.automatic_failover);
    let monitor = Arc::new(Monitor::new(node.clone(), nameservice.clone(), own.cloned()));

    // Dropping the tasks ends them, after the handover below.
    let (mut tasks, never) = (Tasks(JoinSet::new()), CancellationToken::new());
    let mut pages = web::routes(node.clone(), images.clone(), config.clone());
    if let Some((own, listeners)) = own.zip(listeners) {
        let listener = staddle_rpc::listen(&listeners.rpc, "dfs.namenode.rpc-address").await?;
        let membership = Arc::new(blocks::Membership::load(config.clone()).await?);
        let edge = Arc::new(Edge {
            membership: membership.clone(),
            node: node.clone(),
            orders: orders.clone(),
            checkpointer: checkpointer.clone(),
            automatic_failover,
            events: Events::new(journal.clone()),
            monitor: monitor.clone(),
            config: Arc::new(config.clone().into()),
            reconfiguration: Arc::new(reconfiguration(&config)),
        });
        let webhdfs =
            web::webhdfs::routes(edge.clone(), nameservice.id.clone(), WebSettings::from_config(&config)?);
        pages = pages.merge(webhdfs).merge(web::page::routes(monitor.clone()));
        tasks.forever(edge.clone(), trash::empty_periodically);
        node.audit.iter().for_each(|log| tasks.forever(log.clone(), AuditLog::write_behind));
        if let Some(address) = &listeners.service_rpc {
            let listener = staddle_rpc::listen(address, "dfs.namenode.servicerpc-address").await?;
            tasks.0.spawn(staddle_rpc::serve(listener, edge.clone(), node.gate.clone(), None, never.clone()));
        }
        let datanodes = peer::Server::new(blocks::routes(node.clone(), membership), trust);
        tasks.0.spawn(staddle_rpc::serve(listener, edge, node.gate.clone(), Some(datanodes), never.clone()));
        let driver = blocks::drive(node.clone(), never.clone());
        tasks.0.spawn(async {
            driver.await;
            Ok(())
        });
        let others: Vec<_> = namenodes.iter().filter(|it| *it != own).map(|it| it.rpc.clone()).collect();
        let peers = || Peers::new(&others, &node.gate.login());
        tasks.forever((node.clone(), peers()), |(node, peers)| async move { node.probe.run(peers).await });
        tasks.forever((node.clone(), peers()), |(node, peers)| async move {
            node.disk.watch(&node.settings, peers).await
        });
        tasks.forever(node.clone(), housekeeping::expire_leases_and_tokens);
    }
    let mut http = HttpServer::bind(&config, http_role, &http_address).await?;
    web::audit_refusals(&mut http, node.clone());
    tasks.0.spawn(staddle_monitor::serve(http, pages, monitor.clone(), never));
    tasks.forever(journal.clone(), |journal| monitor.watch(journal));
    tasks.forever(node.clone(), housekeeping::free_deleted_trees);
    tasks.forever(node.clone(), |node| async move { node.users.keep_own_fresh().await });
    let rank = own.map(|own| namenodes.iter().take_while(|it| *it != own).count() as u32);
    let schedule = Schedule::new(settings.checkpoints.clone(), rank, namenodes.len() as u32);
    tasks.forever(checkpointer.clone(), |checkpointer| async move { checkpointer.scrub().await });
    tasks.forever((journal.clone(), config.clone()), |(journal, config)| async move {
        loop {
            journal.relocated(&config).await;
        }
    });
    tasks.forever(schedule, |schedule| async move { checkpointer.run(schedule).await });

    let roles = Roles {
        node: node.clone(),
        journal,
        backup: (mode == Mode::Backup).then(|| Backup::new(images.clone())),
        images,
        orders: received_orders,
        is_lone: is_member && namenodes.len() == 1 && !automatic_failover,
        observes: is_member && (mode == Mode::Observer || settings.starts_as_observer),
    };
    tasks.0.spawn(async move {
        let startup = Startup { node: &roles.node, journal: &roles.journal, images: &roles.images };
        let identity = match mode {
            Mode::Rebuild => startup.rebuild_cluster(&settings.checkpoints.import_directory).await?,
            _ => startup.join_cluster(is_member).await?,
        };
        match roles.run(identity).await? {}
    });

    tokio::select! {
        Some(ended) = tasks.0.join_next() => return ended?,
        () = shutdown.cancelled() => {}
    }
    // Releasing the journal spares the next active the wait for this one's lease.
    let (done, released) = oneshot::channel();
    if *node.phase.borrow() == Phase::Active
        && orders.try_send(Order { target: Target::Standby, done }).is_ok()
    {
        drop(released.await);
    }
    Ok(())
}

/// `address` has the host that `_HOST` stands for. Only a member has an audit log.
fn new_node(config: &Config, own: Option<&NameNodeAddress>, address: &str) -> anyhow::Result<NameNode> {
    let mut settings = NameNodeSettings::from_config(config)?;
    let host = split_address(address).map_or(address, |(host, _)| host);
    let gate = Gate::from_config(config, Account::NameNode, host)?;
    settings.permissions.superuser = gate.login().user().to_owned();
    let audit =
        settings.audit.as_ref().zip(own).map(|(audit, own)| AuditLog::open(audit, &own.id)).transpose()?;
    let (blocks, services) = (BlockSettings::from_config(config)?, ServiceRule::from_config(config)?);
    Ok(NameNode::new(settings, blocks, gate, services, audit))
}

/// The first task to end stops the NameNode.
struct Tasks(JoinSet<anyhow::Result<()>>);

impl Tasks {
    fn forever<T, F: Future<Output = Infallible> + Send + 'static>(
        &mut self,
        input: T,
        task: impl FnOnce(T) -> F,
    ) {
        let task = task(input);
        self.0.spawn(async { match task.await {} });
    }
}
