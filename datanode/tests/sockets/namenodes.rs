//! What a DataNode tells its NameNodes, and which of their orders it obeys.

use std::time::{Duration, Instant};

use staddle_proto::{
    digest::{self, BUCKETS, Digest},
    peer::{
        CopyReplica, CopyTarget, DeleteReplicas, DiskBuckets, ReplicaStatus, ReportedReplica, SendDigests,
        SendReport, SetBalancerBandwidth, from_data_node::Message as From, to_data_node::Message as To,
    },
};
use staddle_rpc::status;

use crate::{
    client::{Client, contents, create},
    harness::{Daemon, DataNode, Link, NO_SCANNER, NameNode, PATIENCE, token, until, until_unlocked},
};

pub fn finalized(block_id: u64, length: u64) -> ReportedReplica {
    ReportedReplica { block_id, stamp: 1, length, status: ReplicaStatus::Finalized.into() }
}

/// Everything that the DataNode holds, checked against its digests.
pub async fn full_report(link: &mut Link, epoch: u64) -> Vec<ReportedReplica> {
    link.order(epoch, To::SendDigests(SendDigests {})).await;
    let digests =
        link.until(|message| if let From::Digests(digests) = message { Some(digests) } else { None }).await;
    assert!(digests.epoch >= epoch);
    let count = digests.disks.len();
    let disks =
        (0..count as u32).map(|disk| DiskBuckets { disk, buckets: (0..BUCKETS as u32).collect() }).collect();
    link.order(epoch, To::SendReport(SendReport { disks })).await;
    let (mut sums, mut replicas) = (vec![Digest::default(); count], Vec::<ReportedReplica>::new());
    link.until(|message| {
        if let From::ReportChunk(chunk) = &message {
            for replica in digest::unpack(chunk).unwrap() {
                sums[chunk.disk as usize].add(&replica);
                replicas.push(replica.into());
            }
        }
        matches!(message, From::ReportEnd(_)).then_some(())
    })
    .await;
    assert_eq!(digests.disks, sums.iter().map(Into::into).collect::<Vec<_>>());
    replicas.sort_by_key(|replica| replica.block_id);
    replicas
}

pub async fn copy(source: &mut DataNode, length: u64, targets: &[&DataNode]) -> String {
    let target = |node: &&DataNode| CopyTarget { address: Some(node.address.clone()), storage_type: 1 };
    let targets = targets.iter().map(target).collect();
    let order =
        CopyReplica { block_id: 1, stamp: 1, length, targets, balancing: false, token: Some(token(1)) };
    source.link.order(1, To::Copy(order)).await;
    source
        .link
        .until(|message| if let From::CopyResult(result) = message { Some(result.error) } else { None })
        .await
}

#[tokio::test]
async fn a_restarted_datanode_keeps_its_ids_and_reports_what_its_disks_hold() {
    let mut node = DataNode::start(&[]).await;
    for id in [1, 2, 257, 1 << 40] {
        Client::put(&[&node], id, &contents(10)).await;
    }
    let _open = Client::write(&[&node], create(3, 1)).await;
    let open = ReportedReplica { status: ReplicaStatus::Receiving.into(), ..finalized(3, 0) };
    let expected = [finalized(1, 10), finalized(2, 10), open, finalized(257, 10), finalized(1 << 40, 10)];
    assert_eq!(full_report(&mut node.link, 1).await, expected);

    drop(node.link);
    let (before, link) = node.namenode.register().await;
    node.link = link;
    let (root, mut namenode) = (node.stop().await, NameNode::start().await);
    let _daemon = Daemon::start(root.path(), &namenode, &[("dfs.datanode.hostname", "dn1.example")]);
    let (after, mut link) = namenode.register().await;
    assert_eq!((&*after.cluster_id, &after.storage_ids), ("CID-test", &before.storage_ids));
    let address = after.address.unwrap();
    assert_eq!((address.uuid, &*address.host_name), (before.address.unwrap().uuid, "dn1.example"));
    assert_eq!(full_report(&mut link, 1).await, expected);
}

#[tokio::test]
async fn every_namenode_hears_of_changes_and_only_the_highest_epoch_is_obeyed() {
    let (mut old, mut new) = (NameNode::start().await, NameNode::start().await);
    let root = tempfile::tempdir().unwrap();
    let pair = [
        ("dfs.nameservices", "ns"),
        ("dfs.ha.namenodes.ns", "old,new"),
        ("dfs.namenode.rpc-address.ns.old", &old.address),
        ("dfs.namenode.rpc-address.ns.new", &new.address),
    ];
    let daemon = Daemon::start(root.path(), &old, &pair);
    let ((_, mut deposed), (registration, link)) = (old.register().await, new.register().await);
    let mut node = DataNode { address: registration.address.unwrap(), link, namenode: new, daemon, root };
    for id in 1..=4 {
        Client::put(&[&node], id, &contents(10)).await;
    }
    assert_eq!(full_report(&mut node.link, 2).await.len(), 4);
    deposed.order(1, To::Delete(DeleteReplicas { block_ids: vec![1], replicas: vec![] })).await;
    assert_eq!(full_report(&mut deposed, 1).await.len(), 4);

    let replicas = vec![finalized(3, 9), finalized(4, 10)];
    node.link.order(2, To::Delete(DeleteReplicas { block_ids: vec![2], replicas })).await;
    deposed.reported(4, ReplicaStatus::Deleted).await;
    assert_eq!(full_report(&mut node.link, 2).await, [finalized(1, 10), finalized(3, 10)]);
    until(|| node.file("blk_2").or(node.file("blk_2_1.meta")).is_none()).await;
}

#[tokio::test]
async fn a_copy_reaches_every_target() {
    let [mut source, first, mut second] = DataNode::several().await;
    Client::put(&[&source], 1, &contents(10_000_001)).await;
    assert_eq!(copy(&mut source, 10_000_001, &[&first, &second]).await, "");
    assert_eq!(second.link.reported(1, ReplicaStatus::Finalized).await, (1, 10_000_001));
    first.assert_holds(1, 1, 10_000_001).await;
    second.assert_holds(1, 1, 10_000_001).await;
}

#[tokio::test]
async fn repairs_and_balancing_each_keep_to_their_own_bandwidth() {
    let limits = [
        ("dfs.datanode.data.transfer.bandwidthPerSec", "200k"),
        ("dfs.datanode.balance.bandwidthPerSec", "1k"),
    ];
    let (mut source, [repaired, mut balanced]) = (DataNode::start(&limits).await, DataNode::several().await);
    Client::put(&[&source], 1, &contents(200 << 10)).await;
    let targets = vec![CopyTarget { address: Some(balanced.address.clone()), storage_type: 1 }];
    let order = CopyReplica {
        block_id: 1,
        stamp: 1,
        length: 200 << 10,
        targets,
        balancing: true,
        token: Some(token(1)),
    };
    source.link.order(1, To::Copy(order)).await;

    // A busy machine can only make it slower.
    let began = Instant::now();
    assert_eq!(copy(&mut source, 200 << 10, &[&repaired]).await, "");
    assert!(began.elapsed() >= Duration::from_millis(900));
    assert_eq!(full_report(&mut balanced.link, 1).await, []);

    source.link.order(1, To::SetBalancerBandwidth(SetBalancerBandwidth { bytes_per_second: 1 << 30 })).await;
    assert_eq!(balanced.link.reported(1, ReplicaStatus::Finalized).await, (1, 200 << 10));
}

#[tokio::test]
async fn a_copy_of_a_damaged_replica_fails_and_reports_it() {
    let (mut source, mut target) = (DataNode::start(&[NO_SCANNER]).await, DataNode::start(&[]).await);
    Client::put(&[&source], 1, &contents(1_000_000)).await;
    source.flip_byte("blk_1", 900_000);
    let error = copy(&mut source, 1_000_000, &[&target]).await;
    assert_eq!(
        error,
        "block 1: the replica is damaged: the chunk at byte 899584 does not match its checksum"
    );
    let corrupt = ReportedReplica { status: ReplicaStatus::Corrupt.into(), ..finalized(1, 0) };
    assert_eq!(full_report(&mut source.link, 1).await, [corrupt]);
    assert_eq!(full_report(&mut target.link, 1).await, []);
}

#[tokio::test]
async fn another_cluster_is_refused_and_the_data_kept() {
    let node = DataNode::start(&[]).await;
    Client::put(&[&node], 1, &contents(10)).await;
    assert_eq!(status::fetch(&format!("127.0.0.1:{}", node.address.http_port)).await.unwrap().state, "up");
    let (root, mut stranger) = (node.stop().await, NameNode::start().await);
    let daemon = Daemon::start(root.path(), &stranger, &[]);
    let (registration, link) = stranger.answer("CID-other").await;
    link.order(9, To::Delete(DeleteReplicas { block_ids: vec![1], replicas: vec![] })).await;

    let http = format!("127.0.0.1:{}", registration.address.unwrap().http_port);
    let explained = async {
        loop {
            let status = status::fetch(&http).await.unwrap();
            assert_eq!(status.state, "starting");
            if let Some(detail) = status.detail {
                return detail;
            }
        }
    };
    let detail = tokio::time::timeout(PATIENCE, explained).await.unwrap();
    assert!(["CID-other", "CID-test", "keeps its data"].iter().all(|part| detail.contains(part)), "{detail}");
    daemon.stop().await.unwrap();
    until_unlocked(root.path()).await;
    DataNode::start_in(root, &[]).await.assert_holds(1, 1, 10).await;
}

#[tokio::test]
async fn a_locked_or_foreign_directory_stops_the_start() {
    let [node, other] = DataNode::several().await;
    let error = Daemon::start(node.root.path(), &node.namenode, &[]).stop().await.unwrap_err();
    assert!(error.to_string().contains("is locked by datanode process"), "{error}");

    let (ours, theirs, namenode) = (node.stop().await, other.stop().await, NameNode::start().await);
    let mixed = format!("{}/a,{}/a", ours.path().display(), theirs.path().display());
    let error =
        Daemon::start(ours.path(), &namenode, &[("dfs.datanode.data.dir", &mixed)]).stop().await.unwrap_err();
    assert!(error.to_string().contains("has datanode_uuid"), "{error}");
}
