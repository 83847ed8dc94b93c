//! Puts a NameNode together, and runs it until it is told to stop or cannot go on.

use std::sync::Arc;

use staddle_config::{
    BlockSettings, Config, JournalSettings, NameNodeSettings, Nameservice, journal_addresses,
};
use staddle_journalnode::Journal;
use staddle_rpc::status::{self, Status};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::ha::{Order, Phase, Roles};
use crate::image::{Checkpointer, ImageStore};
use crate::node::NameNode;
use crate::rpc::Edge;
use crate::{blocks, housekeeping};

const MAX_QUEUED_ORDERS: usize = 8;

pub async fn run(config: Config, shutdown: CancellationToken) -> anyhow::Result<()> {
    let nameservice = Nameservice::from_config(&config)?;
    let own = nameservice.local(&config)?;
    let node = Arc::new(NameNode::new(
        NameNodeSettings::from_config(&config)?,
        BlockSettings::from_config(&config)?,
    ));
    let journal = Journal::new(journal_addresses(&config)?, JournalSettings::from_config(&config)?);
    let images = Arc::new(ImageStore::open(&node.settings.directory)?);
    let rpc_listener = staddle_rpc::listen(&own.rpc, "dfs.namenode.rpc-address").await?;
    let http_listener = staddle_rpc::listen(&own.http, "dfs.namenode.http-address").await?;

    let (orders, received_orders) = mpsc::channel(MAX_QUEUED_ORDERS);
    let automatic_failover = nameservice.automatic_failover;
    let others: Vec<_> =
        nameservice.namenodes.iter().filter(|it| *it != own).map(|it| it.rpc.clone()).collect();
    let roles = Roles {
        node: node.clone(),
        journal: journal.clone(),
        images: images.clone(),
        orders: received_orders,
        is_lone: others.is_empty() && !automatic_failover,
    };
    let rank = nameservice.namenodes.iter().take_while(|it| *it != own).count() as u32;
    let checkpointer =
        Checkpointer { node: node.clone(), journal, images, rank, namenodes: others.len() as u32 + 1 };
    let edge = Arc::new(Edge { node: node.clone(), orders: orders.clone(), automatic_failover });

    // Dropping the set ends the tasks, after the handover below.
    let (mut tasks, never) = (JoinSet::<anyhow::Result<()>>::new(), CancellationToken::new());
    tasks.spawn(staddle_rpc::serve(rpc_listener, edge, Some(blocks::routes(node.clone())), never.clone()));
    let shared = node.clone();
    tasks.spawn(status::serve(http_listener, axum::Router::new(), move || status(&shared), never.clone()));
    tasks.spawn(async { match roles.run().await? {} });
    tasks.spawn(async { match checkpointer.run().await {} });
    let shared = node.clone();
    tasks.spawn(
        async move { match shared.probe.run(others, &shared.settings.permissions.superuser).await {} },
    );
    let shared = node.clone();
    tasks.spawn(async { match housekeeping::free_deleted_trees(shared).await {} });
    let shared = node.clone();
    tasks.spawn(async { match housekeeping::expire_leases(shared).await {} });
    let shared = node.clone();
    tasks.spawn(async {
        blocks::drive(shared, never).await;
        Ok(())
    });

    tokio::select! {
        Some(ended) = tasks.join_next() => return ended?,
        () = shutdown.cancelled() => {}
    }
    // Releasing the journal spares the next active the wait for this one's lease.
    let (done, released) = oneshot::channel();
    if *node.phase.borrow() == Phase::Active && orders.try_send(Order { become_active: false, done }).is_ok()
    {
        drop(released.await);
    }
    Ok(())
}

/// An active without `detail` accepts writes.
fn status(node: &NameNode) -> Status {
    let phase = node.phase.borrow().clone();
    let guarded = node.guarded.read();
    let blocks = &guarded.state.blocks;
    let obstacle = || {
        let refusal =
            guarded.writer.as_ref().and_then(|writer| writer.admit().err()).map(|it| it.to_string());
        let safe_mode = || blocks.safe_mode().map(|mode| format!("safe mode: {}", mode.reason));
        refusal
            .or_else(safe_mode)
            .or_else(|| (blocks.live_datanodes() == 0).then(|| "no DataNode is live".into()))
    };
    let (state, detail) = match phase {
        Phase::Starting(activity) => ("starting", Some(activity)),
        Phase::Standby => ("standby", obstacle()),
        Phase::Active => ("active", obstacle()),
    };
    Status { detail, ..Status::new(state) }
}
