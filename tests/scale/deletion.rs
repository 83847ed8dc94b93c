//! `du` and delete of one huge tree, while getFileInfo is timed on the active and on an observer.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures::{StreamExt, stream};
use staddle_config::login_name;
use staddle_namenode::synthetic::Workload;
use staddle_proto::hadoop::*;
use staddle_rpc::{Connection, protocol, status};

use crate::datanode::Fleet;
use crate::probe::{Probe, ask, exists};
use crate::processes::{Process, wait_for};
use crate::seed::FILES_PER_DIRECTORY;
use crate::site::{Site, size};

const TREE: &str = "/home/tree";
const OWNER: &str = "alice";
const CALLS_IN_FLIGHT: usize = 512;
/// What a NameNode's first writes add: the edits that it retains, and buffers.
const SPARE_BYTES: u64 = 48 << 20;

#[tokio::test]
async fn the_superuser_sizes_and_deletes_a_huge_tree() {
    size_and_delete(&login_name()).await;
}

/// Each directory's permissions are checked, too.
#[tokio::test]
async fn its_owner_sizes_and_deletes_a_huge_tree() {
    size_and_delete(OWNER).await;
}

struct NameNode<'a> {
    role: &'static str,
    process: &'a Process,
    rpc: &'a str,
    directory: PathBuf,
    as_superuser: Connection,
    as_user: Connection,
}

async fn size_and_delete(user: &str) {
    let files = size("STADDLE_SCALE_TREE", 10_000);
    let directories = files.div_ceil(FILES_PER_DIRECTORY);
    let (site, blocks) = Site::start(files, "").await;
    let fleet = Arc::new(Fleet::in_a_ring(blocks));
    fleet.start(&site.daemons.rpc, &site.daemons.trust());
    site.wait_for_blocks(0).await;
    let second = site.daemons.observer(&site.root.path().join("observer"));
    let second_process = second.start("namenode");
    wait_for("the observer", async || {
        status::fetch(&second.http).await.is_ok_and(|it| it.state == "observer")
    })
    .await;
    let mut namenodes = Vec::new();
    for (role, directory, process, rpc) in [
        ("active", "namenode", &site.namenode, &site.daemons.rpc),
        ("observer", "observer", &second_process, &second.rpc),
    ] {
        let open = async |user: &str| Connection::open(rpc, protocol::CLIENT, user).await.unwrap();
        let (as_superuser, as_user) = (open(&login_name()).await, open(user).await);
        namenodes.push(NameNode {
            role,
            process,
            rpc,
            directory: site.root.path().join(directory),
            as_superuser,
            as_user,
        });
    }
    let active = &namenodes[0];
    gather(&active.as_superuser, directories).await;

    let seen = active.txid().await;
    for namenode in &namenodes {
        let du = async {
            let request = GetContentSummaryRequestProto { path: TREE.into() };
            let GetContentSummaryResponseProto { summary } =
                ask(&namenode.as_user, seen, "getContentSummary", &request).await;
            assert_eq!((summary.file_count, summary.directory_count), (files, directories + 1));
        };
        timed(&namenodes, &format!("du of {files} files as {user} on the {}", namenode.role), du).await;
    }
    let full: Vec<_> = namenodes.iter().map(|namenode| namenode.process.resident_bytes()).collect();

    fleet.expects_deletions.store(true, Relaxed);
    let delete = async {
        let request = DeleteRequestProto { src: TREE.into(), recursive: true };
        assert!(ask::<DeleteResponseProto>(&active.as_user, 0, "delete", &request).await.result);
        let seen = active.txid().await;
        for namenode in &namenodes {
            for path in [TREE.into(), format!("{TREE}/d0/{}", Workload::file_name(0))] {
                assert!(!exists(&namenode.as_user, seen, path).await, "on the {}", namenode.role);
            }
        }
    };
    timed(&namenodes, &format!("delete as {user}, until the name is gone"), delete).await;
    let replicas_gone =
        wait_for("the last replica's deletion", async || fleet.deleted.load(Relaxed) == 3 * files);
    timed(&namenodes, "until every replica is deleted", replicas_gone).await;
    for namenode in &namenodes {
        let is_freed = async || namenode.report().await.starts_with("2 files and directories, 0 blocks");
        wait_for("every inode and block to be freed", is_freed).await;
    }

    timed(&namenodes, &format!("{} new files", files / 2), refill(&active.as_user, files / 2)).await;
    let (seen, last) = (active.txid().await, new_path(files / 2 - 1));
    for (namenode, full) in namenodes.iter().zip(full) {
        assert!(exists(&namenode.as_user, seen, last.clone()).await);
        // A checkpoint may be holding a second copy of some for now.
        let what = format!("the {} to need no more than its {} MiB of before", namenode.role, full >> 20);
        wait_for(&what, async || namenode.process.resident_bytes() <= full + SPARE_BYTES).await;
    }
}

impl NameNode<'_> {
    async fn txid(&self) -> i64 {
        ask::<GetCurrentEditLogTxidResponseProto>(&self.as_superuser, 0, "getCurrentEditLogTxid", &Empty {})
            .await
            .txid
    }

    /// Its counts include what is deleted and not yet freed.
    async fn report(&self) -> String {
        ask::<Empty>(&self.as_superuser, 0, "metaSave", &MetaSaveRequestProto { filename: "report".into() })
            .await;
        fs::read_to_string(self.directory.join("logs/report")).unwrap()
    }
}

/// Moves the generated directories into the tree, and gives them to its owner.
async fn gather(active: &Connection, directories: u64) {
    let give = async |path: &str| {
        let request =
            SetOwnerRequestProto { src: path.into(), username: Some(OWNER.into()), groupname: None };
        ask::<Empty>(active, 0, "setOwner", &request).await;
    };
    let masked = FsPermissionProto { perm: 0o755 };
    let request = MkdirsRequestProto { src: TREE.into(), masked, create_parent: true, ..Default::default() };
    ask::<MkdirsResponseProto>(active, 0, "mkdirs", &request).await;
    give("/home").await;
    give(TREE).await;
    let move_in = async |number| {
        let src = format!("/d{number}");
        give(&src).await;
        let request = RenameRequestProto { src, dst: TREE.into() };
        assert!(ask::<RenameResponseProto>(active, 0, "rename", &request).await.result);
    };
    stream::iter(0..directories).for_each_concurrent(CALLS_IN_FLIGHT, move_in).await;
}

fn new_path(file: u64) -> String {
    format!("/home/new{}/{}", file / FILES_PER_DIRECTORY, Workload::file_name(file))
}

async fn refill(active: &Connection, files: u64) {
    let touch = async |file| {
        let (src, client_name) = (new_path(file), String::from("refill"));
        let close =
            CompleteRequestProto { src: src.clone(), client_name: client_name.clone(), ..Default::default() };
        let create = CreateRequestProto {
            src,
            client_name,
            masked: FsPermissionProto { perm: 0o644 },
            create_flag: CreateFlagProto::Create as u32,
            create_parent: true,
            replication: 3,
            block_size: 128 << 20,
            ..Default::default()
        };
        ask::<CreateResponseProto>(active, 0, "create", &create).await;
        assert!(ask::<CompleteResponseProto>(active, 0, "complete", &close).await.result);
    };
    stream::iter(0..files).for_each_concurrent(CALLS_IN_FLIGHT, touch).await;
}

async fn timed(namenodes: &[NameNode<'_>], what: &str, work: impl Future<Output = ()>) {
    let probes: Vec<_> = namenodes.iter().map(|namenode| Probe::start(namenode.rpc, || "/".into())).collect();
    let started = Instant::now();
    work.await;
    println!("{what}: {:.2?}", started.elapsed());
    for (namenode, probe) in namenodes.iter().zip(probes) {
        println!(
            "  {}: resident {} MiB; {}",
            namenode.role,
            namenode.process.resident_bytes() >> 20,
            probe.finish()
        );
    }
}
