//! JournalNodes, writers and followers over real sockets and files.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU16, Ordering},
    time::Duration,
};

use staddle_config::Config;
use staddle_journalnode::{FollowError, Journal, JournalError, JournalSettings, Refusal, Unsettled, Writer};
use staddle_proto::{
    ClusterIdentity, TxId,
    peer::{Empty, JournalState, journal_service_client::JournalServiceClient},
};
use staddle_rpc::peer::{self, Trust};
use tempfile::TempDir;
use tokio::{task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;

const PATIENCE: Duration = Duration::from_secs(60);

struct Cluster {
    root: TempDir,
    addresses: Vec<String>,
    running: Vec<Option<(CancellationToken, JoinHandle<anyhow::Result<()>>)>>,
    reserved: &'static str,
}

/// Each node has a loopback host of its own, so that nothing takes its port while it is stopped.
fn free_address() -> String {
    static HOSTS: AtomicU16 = AtomicU16::new(1);
    let [low, high, ..] = std::process::id().to_le_bytes();
    let host = format!("127.{}.{low}.{}", high | 1, HOSTS.fetch_add(1, Ordering::Relaxed));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string()
}

async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let retrying = async {
        loop {
            match attempt().await {
                Some(value) => return value,
                None => sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, retrying).await.unwrap_or_else(|_| panic!("never: {what}"))
}

fn identity(name: &str) -> ClusterIdentity {
    ClusterIdentity { cluster_id: name.into(), block_pool_id: format!("pool of {name}") }
}

impl Cluster {
    async fn empty(count: usize) -> Self {
        let (root, addresses) = (TempDir::new().unwrap(), (0..count).map(|_| free_address()).collect());
        let mut cluster =
            Self { root, addresses, running: (0..count).map(|_| None).collect(), reserved: "0" };
        for node in 0..count {
            cluster.start(node).await;
        }
        cluster
    }

    async fn created() -> Self {
        let cluster = Self::empty(3).await;
        cluster.create(&cluster.journal()).await;
        cluster
    }

    /// One attempt fails if a busy disk keeps a node from answering in time.
    async fn create(&self, journal: &Journal) {
        let image = self.file("first", b"first");
        eventually("creation", async || journal.open_or_create(identity("one"), &image).await.ok()).await;
    }

    fn journal(&self) -> Journal {
        self.journal_at(&self.addresses)
    }

    fn journal_at(&self, addresses: &[String]) -> Journal {
        Journal::new(addresses.to_vec(), JournalSettings::default(), self.trust())
    }

    fn trust(&self) -> Trust {
        Trust::from_config(&self.config(0)).unwrap()
    }

    fn directory(&self, node: usize) -> PathBuf {
        self.root.path().join(format!("jn{node}"))
    }

    fn file(&self, name: &str, contents: &[u8]) -> PathBuf {
        let path = self.root.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    fn files(&self, node: usize, prefix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.directory(node)).unwrap().map(Result::unwrap);
        let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    fn config(&self, node: usize) -> Config {
        Config::from_pairs([
            ("dfs.journalnode.edits.dir", self.directory(node).to_str().unwrap()),
            ("dfs.journalnode.rpc-address", &self.addresses[node]),
            ("dfs.journalnode.http-address", "127.0.0.1:0"),
            ("staddle.cluster.secret.file", self.root.path().join("secret").to_str().unwrap()),
            ("staddle.journalnode.segment.size", "64k"),
            ("staddle.journalnode.reserved.size", self.reserved),
        ])
    }

    async fn start(&mut self, node: usize) {
        let shutdown = CancellationToken::new();
        let task = tokio::spawn(staddle_journalnode::run(self.config(node), shutdown.clone()));
        self.running[node] = Some((shutdown, task));
        self.until(node, "it answers", |_| true).await;
    }

    async fn stop(&mut self, node: usize) {
        let (shutdown, task) = self.running[node].take().unwrap();
        shutdown.cancel();
        task.await.unwrap().unwrap();
    }

    async fn until(&self, node: usize, what: &str, condition: impl Fn(&JournalState) -> bool) {
        let mut client = JournalServiceClient::new(peer::channel(&self.addresses[node], &self.trust()));
        eventually(what, async || client.state(Empty {}).await.ok().filter(|it| condition(it.get_ref())))
            .await;
    }

    async fn until_member(&self, node: usize, through: TxId) {
        self.until(node, "it is a whole member", |state| {
            let is_member = state.members.iter().any(|member| member.id == state.member_id);
            let all_committed = state.epoch_ends.last().unwrap().txid == state.committed;
            is_member
                && all_committed
                && state.lost_through.or(state.doubt_through).is_none()
                && state.committed >= through.0
        })
        .await;
    }

    /// All edits from the start, as a new writer finds them.
    async fn recovered_edits(&self) -> Vec<u8> {
        let journal = self.journal();
        let writer = journal.become_writer().await.unwrap();
        edits(&journal, TxId(0), writer.start()).await
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.running.iter().flatten().for_each(|(shutdown, _)| shutdown.cancel());
    }
}

async fn commit(writer: &Writer, edit: &[u8]) -> TxId {
    let txid = writer.append(|bytes| bytes.extend_from_slice(edit));
    writer.settled(txid).await.unwrap();
    txid
}

/// Commits edits over several segments, and returns their bytes.
async fn commit_many(writer: &Writer) -> Vec<u8> {
    let all: Vec<u8> = (0..200_000_u32).map(|index| (index % 251) as u8).collect();
    for edit in all.chunks(10_000) {
        commit(writer, edit).await;
    }
    all
}

async fn edits(journal: &Journal, after: TxId, through: TxId) -> Vec<u8> {
    let (mut follower, mut last, mut edits) = (journal.follow(after), after, Vec::new());
    while last < through {
        let batch = tokio::time::timeout(PATIENCE, follower.next()).await.unwrap().unwrap();
        assert_eq!(batch.first, last.next());
        edits.extend_from_slice(&batch.edits);
        last = batch.last;
    }
    edits
}

fn flip(path: &Path, offset: u64) {
    let byte = fs::read(path).unwrap()[offset as usize];
    fs::File::options().write(true).open(path).unwrap().write_all_at(&[!byte], offset).unwrap();
}

#[tokio::test]
async fn racing_creators_converge_on_one_identity_and_its_image() {
    let cluster = Cluster::empty(3).await;
    assert!(matches!(cluster.journal().open().await, Err(JournalError::NotCreated)));
    let create = async |name: &str| {
        let (journal, image) = (cluster.journal(), cluster.file(name, name.as_bytes()));
        eventually("creation", async || journal.open_or_create(identity(name), &image).await.ok()).await
    };
    let (first, second, third) = tokio::join!(create("one"), create("two"), create("three"));
    assert!(first == second && second == third);
    let fetched = cluster.root.path().join("fetched");
    cluster.journal().fetch_image(TxId(0), &fetched).await.unwrap();
    assert_eq!(fs::read_to_string(fetched).unwrap(), first.cluster_id);
}

#[tokio::test]
async fn creation_waits_for_every_node_and_names_the_missing_one() {
    let mut cluster = Cluster::empty(3).await;
    cluster.stop(2).await;
    let error =
        cluster.journal().open_or_create(identity("one"), &cluster.file("first", b"")).await.unwrap_err();
    assert!(
        matches!(&error, JournalError::CannotCreate(why) if why.starts_with(&cluster.addresses[2])),
        "{error}"
    );
}

#[tokio::test]
async fn a_follower_gets_the_whole_batch_around_its_position_and_outlives_each_node() {
    let mut cluster = Cluster::created().await;
    let journal = cluster.journal();
    let writer = journal.become_writer().await.unwrap();
    let txids = [b'a', b'b', b'c'].map(|edit| writer.append(|bytes| bytes.push(edit)));
    let mut follower = journal.follow(txids[1]);
    let batch = follower.next().await.unwrap();
    assert_eq!((batch.first, batch.last, &batch.edits[..]), (txids[0], txids[2], &b"abc"[..]));
    for node in 0..3 {
        cluster.stop(node).await;
        assert!(tokio::time::timeout(Duration::from_millis(5), follower.next()).await.is_err());
        let txid = commit(&writer, b"next").await;
        assert_eq!(follower.next().await.unwrap().first, txid);
        cluster.start(node).await;
    }
}

#[tokio::test]
async fn a_successor_fences_the_writer_and_commits_only_after_its_lease() {
    let cluster = Cluster::created().await;
    let old = cluster.journal().become_writer().await.unwrap();
    let kept = commit(&old, b"kept ").await;
    let new = cluster.journal().become_writer().await.unwrap();
    assert!(new.epoch() > old.epoch() && new.start() > kept);
    let lost = old.append(|bytes| bytes.extend(b"lost "));
    commit(&new, b"new").await;
    assert!(!old.has_lease());
    assert_eq!(old.settled(lost).await, Err(Unsettled::Fenced));
    assert_eq!(old.settled(kept).await, Err(Unsettled::Fenced));
    old.fenced().await;
    assert_eq!(old.admit(), Err(Refusal::Fenced));
    assert_eq!(cluster.recovered_edits().await, b"kept new");
}

#[tokio::test]
async fn a_release_commits_what_was_appended_and_settles_nothing_more() {
    let cluster = Cluster::created().await;
    let old = cluster.journal().become_writer().await.unwrap();
    let last = old.append(|bytes| bytes.extend(b"last"));
    assert_eq!(tokio::join!(old.settled(last), old.release()).0, Ok(()));
    assert_eq!(old.settled(last).await, Err(Unsettled::Fenced));
    assert_eq!(old.settled(old.append(|bytes| bytes.push(0))).await, Err(Unsettled::Fenced));
    assert_eq!(cluster.recovered_edits().await, b"last");
}

#[tokio::test]
async fn without_a_majority_nothing_settles_until_it_is_back() {
    let mut cluster = Cluster::created().await;
    let settings = JournalSettings { quorum_timeout: Duration::from_secs(1), ..Default::default() };
    let journal = Journal::new(cluster.addresses.clone(), settings, cluster.trust());
    let writer = eventually("an election", async || journal.become_writer().await.ok()).await;
    cluster.stop(1).await;
    cluster.stop(2).await;
    let txid = writer.append(|bytes| bytes.push(1));
    assert_eq!(writer.settled(txid).await, Err(Unsettled::NoQuorum));
    assert!(matches!(writer.admit(), Err(Refusal::NoQuorum(why)) if why.contains(&cluster.addresses[2])));
    assert!(matches!(journal.become_writer().await, Err(JournalError::NoQuorum(_))));
    cluster.start(1).await;
    eventually("a commit", async || writer.settled(txid).await.ok()).await;
    eventually("admission", async || writer.admit().ok()).await;
}

#[tokio::test]
async fn a_new_writer_brings_a_lagging_node_level() {
    let mut cluster = Cluster::created().await;
    cluster.stop(2).await;
    let written = commit_many(&cluster.journal().become_writer().await.unwrap()).await;
    cluster.stop(0).await;
    cluster.stop(1).await;
    cluster.start(1).await;
    cluster.start(2).await;
    assert_eq!(cluster.recovered_edits().await, written);
}

#[tokio::test]
async fn an_emptied_node_has_no_vote_until_it_has_refilled() {
    let mut cluster = Cluster::created().await;
    let written = commit_many(&cluster.journal().become_writer().await.unwrap()).await;
    cluster.stop(1).await;
    cluster.stop(2).await;
    fs::remove_dir_all(cluster.directory(2)).unwrap();
    cluster.start(2).await;
    let error = cluster.journal().become_writer().await.err().unwrap();
    assert!(matches!(&error, JournalError::NoQuorum(why) if why.contains("holds no cluster")), "{error}");

    cluster.start(1).await;
    let writer = cluster.journal().become_writer().await.unwrap();
    cluster.until_member(2, writer.start()).await;
    cluster.stop(0).await;
    commit(&writer, b"").await;
    assert_eq!(cluster.recovered_edits().await, written);
}

#[tokio::test]
async fn three_nodes_grow_to_five() {
    let mut cluster = Cluster::empty(5).await;
    let three = cluster.journal_at(&cluster.addresses[..3]);
    cluster.create(&three).await;
    let written = commit_many(&three.become_writer().await.unwrap()).await;
    let writer = cluster.journal().become_writer().await.unwrap();
    for node in 3..5 {
        cluster.until_member(node, writer.start()).await;
    }
    cluster.stop(0).await;
    cluster.stop(1).await;
    assert_eq!(cluster.recovered_edits().await, written);
}

#[tokio::test]
async fn damage_to_any_file_of_one_node_is_repaired() {
    let mut cluster = Cluster::created().await;
    let writer = cluster.journal().become_writer().await.unwrap();
    let written = commit_many(&writer).await;
    // The other two may have been the majority.
    cluster.until_member(0, writer.committed()).await;
    let harms: [fn(&Path); 3] = [
        |path| flip(path, 3),
        |path| fs::File::options().write(true).open(path).unwrap().set_len(2).unwrap(),
        |path| fs::remove_file(path).unwrap(),
    ];
    for harm in harms {
        cluster.stop(0).await;
        let segments = cluster.files(0, "edits_");
        for path in [&segments[1], &cluster.files(0, "manifest_")[0], &cluster.files(0, "fsimage_")[0]] {
            harm(path);
        }
        cluster.start(0).await;
        cluster.until_member(0, writer.committed()).await;
        let image = || fs::read(cluster.files(0, "fsimage_").first()?).ok();
        eventually("a good image", async || image().filter(|image| image == b"first")).await;
    }
    let alone = cluster.journal_at(&cluster.addresses[..1]);
    assert_eq!(edits(&alone, TxId(0), writer.committed()).await, written);
}

#[tokio::test]
async fn a_node_that_lost_both_manifests_keeps_its_segments_and_is_a_new_member() {
    let mut cluster = Cluster::created().await;
    let writer = cluster.journal().become_writer().await.unwrap();
    cluster.until_member(0, writer.start()).await;
    cluster.stop(0).await;
    cluster.files(0, "manifest_").iter().for_each(|path| flip(path, 10));
    cluster.start(0).await;
    cluster.until_member(0, writer.start().next()).await;
    assert_eq!(cluster.files(0, "unused_").len(), 2, "the old segment and the old image");
    cluster.stop(1).await;
    commit(&writer, b"on the new member").await;
}

#[tokio::test]
async fn purging_keeps_two_images_and_a_node_that_missed_it_starts_over() {
    let mut cluster = Cluster::created().await;
    cluster.stop(2).await;
    let journal = cluster.journal();
    let writer = journal.become_writer().await.unwrap();
    let (mut images, mut written) = (Vec::new(), Vec::new());
    for round in 0..3 {
        written = commit_many(&writer).await;
        images.insert(0, writer.committed());
        journal.put_image(images[0], &cluster.file("image", &vec![round; 700_000])).await.unwrap();
    }
    for node in 0..2 {
        cluster.until(node, "a purge", |state| state.images.len() == 2 && state.base.unwrap().txid > 0).await;
    }
    assert_eq!(journal.images().await.unwrap(), images[..2]);
    assert_eq!(journal.follow(TxId(0)).next().await, Err(FollowError::Purged));
    let fetched = cluster.root.path().join("fetched");
    assert!(matches!(journal.fetch_image(images[2], &fetched).await, Err(JournalError::NoImage { .. })));

    cluster.start(2).await;
    cluster.until_member(2, images[0]).await;
    cluster.until(2, "copies of both images", |state| state.images == [images[1].0, images[0].0]).await;
    let alone = cluster.journal_at(&cluster.addresses[2..]);
    alone.fetch_image(images[1], &fetched).await.unwrap();
    assert_eq!(fs::read(fetched).unwrap(), vec![1; 700_000]);
    assert_eq!(edits(&alone, images[1], images[0]).await, written);
    assert_eq!(alone.committed().await.unwrap(), images[0]);
}

#[tokio::test]
async fn nearly_full_disks_on_a_majority_refuse_changes_and_allow_reads() {
    let mut cluster = Cluster::created().await;
    let writer = cluster.journal().become_writer().await.unwrap();
    for (reserved, admission) in [("1e", Err(Refusal::DisksFull)), ("0", Ok(()))] {
        cluster.reserved = reserved;
        for node in 0..2 {
            cluster.stop(node).await;
            cluster.start(node).await;
        }
        eventually("the verdict", async || (writer.admit() == admission).then_some(())).await;
        writer.settled(writer.committed()).await.unwrap();
    }
}
