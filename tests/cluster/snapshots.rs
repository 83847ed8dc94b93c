//! What only a whole call on a snapshot shows: its slices, its checks and its size.

use futures::{StreamExt, stream};
use prost::Message;
use staddle_client::{Client, ClientError};
use staddle_proto::hadoop::*;
use staddle_rpc::exception;

use crate::harness::{Cluster, block_on};

fn cluster_with_snapshots() -> Cluster {
    // A slow machine takes longer over 64 MiB than the 5 s that a local cluster gives a call.
    let cluster =
        Cluster::start("--namenodes 1 --journalnodes 1 --datanodes 1 -D ipc.client.rpc-timeout.ms=0");
    cluster.staddle("dfsadmin -allowSnapshot /").success();
    cluster
}

async fn mkdirs(client: &Client, src: String) {
    let masked = FsPermissionProto { perm: 0o755 };
    let request = MkdirsRequestProto { src, masked, create_parent: true, unmasked: None };
    client.call::<_, MkdirsResponseProto>("mkdirs", &request).await.unwrap();
}

fn rename(client: &Client, src: String, dst: String) {
    let renamed: RenameResponseProto =
        block_on(client.call("rename", &RenameRequestProto { src, dst })).unwrap();
    assert!(renamed.result);
}

/// From the snapshot `s` of the root to the present.
fn diff_page(client: &Client, index: i32) -> Result<GetSnapshotDiffReportListingResponseProto, ClientError> {
    let request = GetSnapshotDiffReportListingRequestProto {
        snapshot_root: "/".into(),
        from_snapshot: "s".into(),
        to_snapshot: String::new(),
        cursor: Some(SnapshotDiffReportCursorProto { index, ..Default::default() }),
    };
    block_on(client.call("getSnapshotDiffReportListing", &request))
}

#[test]
fn a_listing_finds_a_snapshots_name_behind_more_later_ones_than_a_slice_passes() {
    let cluster = cluster_with_snapshots();
    cluster.staddle("fs -mkdir /old").success();
    cluster.staddle("fs -createSnapshot / s").success();
    let client = &cluster.client();
    block_on(
        stream::iter(0..8_500).for_each_concurrent(64, |number| mkdirs(client, format!("/later{number}"))),
    );
    let listed = cluster.staddle("fs -ls /.snapshot/s").success();
    assert!(
        listed.starts_with("Found 1 items") && listed.trim_end().ends_with("/.snapshot/s/old"),
        "{listed}"
    );
}

#[test]
fn no_cursor_spares_a_difference_the_check_of_its_tree() {
    let cluster = cluster_with_snapshots();
    for command in ["fs -mkdir /closed", "fs -chmod 700 /closed", "fs -createSnapshot / s"] {
        cluster.staddle(command).success();
    }
    let ann = cluster.client_of("ann");
    for index in -1..3 {
        let error = diff_page(&ann, index).unwrap_err();
        assert!(error.is(exception::ACCESS_CONTROL) && error.to_string().contains("closed"), "{error}");
    }
}

#[test]
fn a_difference_of_few_but_long_paths_stops_at_its_limit_of_bytes() {
    let cluster = cluster_with_snapshots();
    let client = &cluster.client();
    block_on(mkdirs(client, "/t0".into()));
    let bottom = GetFileInfoRequestProto { src: "/t0".into() };
    let bottom: GetFileInfoResponseProto = block_on(client.call("getFileInfo", &bottom)).unwrap();
    // They stack up to a path of a million bytes.
    for top in 1..=130 {
        let into = format!("/t{top}{}", format!("/{}", "n".repeat(255)).repeat(30));
        block_on(mkdirs(client, into.clone()));
        rename(client, format!("/t{}", top - 1), into);
    }
    cluster.staddle("fs -createSnapshot / s").success();
    rename(client, format!("/.reserved/.inodes/{}", bottom.fs.unwrap().file_id()), "/short".into());
    (0..100).for_each(|number| block_on(mkdirs(client, format!("/short/{number}"))));

    let bytes = diff_page(client, -1).unwrap().encoded_len();
    assert!((64 << 20..69 << 20).contains(&bytes), "{bytes}");
    let whole = GetSnapshotDiffReportRequestProto {
        snapshot_root: "/".into(),
        from_snapshot: "s".into(),
        to_snapshot: String::new(),
    };
    let error = block_on(client.call::<_, Empty>("getSnapshotDiffReport", &whole)).unwrap_err();
    assert!(error.is(exception::IO) && error.to_string().contains("67108864 bytes"), "{error}");
}
