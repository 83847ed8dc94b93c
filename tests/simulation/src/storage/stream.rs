//! Both ends of a DataNode's stream to a NameNode.

use std::{convert::Infallible, future::poll_fn, pin::pin, rc::Rc};

use staddle_datanode::{Reporter, deletions, is_outranked};
use staddle_namenode::blocks::{Session, SessionError, rests_on_edits};
use staddle_proto::{
    Block, BlockId, Epoch, GenStamp,
    peer::{
        CopyReplica, CopyResult, DeleteReplicas, Heartbeat, Registered, ToDataNode, VerifyReplica,
        VerifyResult, from_data_node::Message as Up, to_data_node::Message as Down,
    },
};

use super::{
    Sabotage,
    cluster::{Cluster, SETTINGS},
    datanode::DataNode,
    namenode::NameNode,
    recovery, transfer,
};
use crate::engine::{Receiver, Sender, millis, pipe};

/// Serves one NameNode for ever, reconnecting as needed.
pub async fn attach(cluster: Rc<Cluster>, node: Rc<DataNode>, namenode: usize) {
    loop {
        serve_namenode(&cluster, &node, cluster.name_hosts[namenode].node()).await;
        node.process.sleep(cluster.sim().span(10..2_000)).await;
    }
}

async fn serve_namenode(
    cluster: &Rc<Cluster>,
    node: &Rc<DataNode>,
    namenode: Rc<NameNode>,
) -> Option<Infallible> {
    let (process, volumes) = (&node.process, node.store.map().working());
    let storage_ids = volumes.iter().map(|&volume| node.store.volume(volume).storage_id.clone()).collect();
    let (outbox, inbound) = pipe(process.machine(), namenode.process.machine());
    let (shared, address) = (cluster.clone(), node.address.clone());
    let incoming = process.request(&namenode.process.clone(), |outbound| async move {
        let (stream, now) = (shared.next_number().into(), namenode.process.now());
        let session = namenode.with_blocks(|blocks, _| blocks.register(stream, address, storage_ids, now));
        let session = session.expect("the registration is valid");
        outbound.send(ToDataNode { epoch: 0, message: Some(Down::Registered(Registered::default())) });
        tokio::select! {
            biased;
            _ = listen(&shared, &namenode, session, inbound) => {}
            _ = command(&shared, &namenode, session, outbound) => {}
        }
        namenode.with_blocks(|blocks, _| blocks.disconnect(session));
    });
    incoming.receive().await.ok()?;

    let outbox = Rc::new(outbox);
    let send = |messages: Vec<Up>| messages.into_iter().for_each(|message| outbox.send(message));
    let mut reporter = Some(Reporter::new(&node.store, &volumes)).filter(Reporter::has_same_volumes)?;
    let mut beat = pin!(process.sleep(millis(0)));
    loop {
        let ToDataNode { epoch, message } = tokio::select! {
            biased;
            () = &mut beat => {
                let disks = volumes.iter().map(|&volume| node.store.usage(volume)).collect();
                outbox.send(Up::Heartbeat(Heartbeat { disks, transfers: 0 }));
                beat.set(process.sleep(SETTINGS.datanode.heartbeat_interval));
                continue;
            }
            message = incoming.receive() => message.ok()?,
            changes = reporter.changes() => {
                send(changes?);
                continue;
            }
            () = async { process.sleep(cluster.disk_time()).await }, if reporter.is_reporting() => {
                send(reporter.continue_report());
                continue;
            }
        };
        let epoch = Epoch(epoch);
        node.highest_epoch.update(|highest| highest.max(epoch));
        // A job that outlives the stream does not keep it open.
        let (cluster, node, results) = (cluster.clone(), node.clone(), Rc::downgrade(&outbox));
        let answer = move |result| _ = results.upgrade().map(|outbox| outbox.send(result));
        match message? {
            Down::SendDigests(_) => {
                while node.running_deletions.get() > 0 {
                    process.sleep(millis(20)).await;
                }
                send(reporter.digests(node.highest_epoch.get()));
            }
            Down::SendReport(request) => {
                process.note("report: asked for, since digests differed");
                reporter.start_report(request);
            }
            _ if is_outranked(epoch, node.highest_epoch.get()) => {
                process.note("order: dropped for its epoch")
            }
            Down::Delete(_) if cluster.sabotage == Some(Sabotage::Deletion) => {}
            Down::Delete(order) => {
                node.running_deletions.update(|count| count + 1);
                process.spawn(delete(cluster, node, epoch, order));
            }
            Down::Copy(order) => {
                process.spawn(async move { answer(Up::CopyResult(copy(&cluster, &node, order).await)) })
            }
            Down::Recover(order) => {
                process.spawn(async move {
                    answer(Up::RecoveryResult(recovery::lead(&cluster, &node, order).await))
                });
            }
            Down::Verify(VerifyReplica { block_id }) => process.spawn(async move {
                let corrupt = node.work(&cluster, || node.store.proves_corrupt(BlockId(block_id))).await;
                answer(Up::VerifyResult(VerifyResult { block_id, corrupt }))
            }),
            other => unreachable!("nothing here sends {other:?}"),
        }
    }
}

async fn delete(cluster: Rc<Cluster>, node: Rc<DataNode>, epoch: Epoch, order: DeleteReplicas) {
    for (id, expected) in deletions(order) {
        let delete = || {
            if !is_outranked(epoch, node.highest_epoch.get()) {
                node.process.trace(format_args!("deletes {id} if it is {expected:?}"));
                cluster.sim().count(if expected.is_some() {
                    "order: delete a surplus or bad replica"
                } else {
                    "order: delete a removed block"
                });
                _ = node.store.delete(id, expected);
            }
        };
        node.work(&cluster, delete).await;
    }
    node.running_deletions.update(|count| count - 1);
}

async fn copy(cluster: &Rc<Cluster>, node: &DataNode, order: CopyReplica) -> CopyResult {
    let block = Block { id: BlockId(order.block_id), stamp: GenStamp(order.stamp), length: order.length };
    let targets =
        order.targets.into_iter().filter_map(|target| Some(target.address?.transfer_port)).collect();
    let copied =
        transfer::copy(cluster, node, block, targets, |replica| replica.check_is(block).is_ok()).await;
    node.process.note(if copied.is_some() { "repair: copied" } else { "repair: a copy failed" });
    CopyResult { block_id: order.block_id, error: if copied.is_some() { "" } else { "failed" }.into() }
}

async fn listen(cluster: &Rc<Cluster>, namenode: &Rc<NameNode>, session: Session, inbound: Receiver<Up>) {
    while let Ok(message) = inbound.receive().await {
        if let Up::Changes(changes) = &message {
            namenode.process.trace(format_args!("hears from {session:?}: {:?}", changes.changes));
        }
        let clocks = (namenode.process.now(), 0);
        match namenode.with_blocks(|blocks, namespace| blocks.receive(session, message, namespace, clocks)) {
            Ok(None) => {}
            Ok(Some((block, disks))) => namenode.maintain(cluster, |tx| tx.finish_recovery(block, &disks)),
            Err(error) => return assert_eq!(error, SessionError::Ended),
        }
    }
}

async fn command(cluster: &Cluster, namenode: &NameNode, session: Session, outbound: Sender<ToDataNode>) {
    while let Ok(message) =
        poll_fn(|context| namenode.state.borrow_mut().blocks.poll_message(session, context.waker())).await
    {
        if rests_on_edits(&message) && namenode.settle(cluster).await != Some(Epoch(message.epoch)) {
            return;
        }
        outbound.send(message);
    }
}
