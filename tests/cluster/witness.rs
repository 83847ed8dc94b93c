//! What the fault tests watch a cluster with: a client that keeps writing, the whole tree, and each node's word.

use std::{collections::BTreeMap, fs, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use staddle_client::ClientError;
use staddle_proto::hadoop::{
    Empty, GetListingRequestProto, GetListingResponseProto, HdfsFileStatusProto, RollEditsResponseProto,
    SaveNamespaceRequestProto, SaveNamespaceResponseProto,
    hdfs_file_status_proto::{FileType, Flags},
};
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use crate::{
    files,
    harness::{Cluster, Node, RUNTIME, block_on, wait_until},
};

pub const IMAGE: &str = "fsimage_";
pub const SEGMENT: &str = "edits_";
const WRITE_PAUSE: Duration = Duration::from_millis(20);

/// Every path, with all that a NameNode says of it: its id, its times, its owner and the rest.
pub type Tree = BTreeMap<String, HdfsFileStatusProto>;

/// The number in an environment variable, by which `scripts/test --full` makes a test longer.
pub fn size(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |value| value.parse().expect(variable))
}

/// Writes one file after another until it is finished.
pub struct BusyClient {
    acknowledged: Arc<watch::Sender<Vec<String>>>,
    stop: CancellationToken,
    task: JoinHandle<Vec<ClientError>>,
}

impl BusyClient {
    pub fn start(cluster: &Cluster, dir: &'static str) -> Self {
        let (acknowledged, stop) = (Arc::new(watch::Sender::new(Vec::new())), CancellationToken::new());
        let (client, log, stopped) = (cluster.client(), acknowledged.clone(), stop.clone());
        let task = RUNTIME.spawn(async move {
            let mut errors = Vec::new();
            for number in (0..).take_while(|_| !stopped.is_cancelled()) {
                let path = format!("{dir}/file{number}");
                match files::write(&client, &path, None).await {
                    Ok(()) => log.send_modify(|paths| paths.push(path)),
                    Err(error) => errors.push(error),
                }
                tokio::time::sleep(WRITE_PAUSE).await;
            }
            errors
        });
        let busy = Self { acknowledged, stop, task };
        busy.await_progress();
        busy
    }

    /// Waits until files that were begun after this call have been acknowledged.
    #[track_caller]
    pub fn await_progress(&self) {
        let goal = self.acknowledged.borrow().len() + 3;
        wait_until("writes to be acknowledged", || self.acknowledged.borrow().len() >= goal);
    }

    /// Checks that every acknowledged file is there, and returns the errors that the client saw.
    pub fn finish(mut self, cluster: &Cluster) -> Vec<ClientError> {
        self.await_progress();
        self.stop.cancel();
        let errors = block_on(&mut self.task).unwrap();
        cluster.assert_holds(&self.acknowledged.borrow());
        errors
    }
}

impl Drop for BusyClient {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Node {
    /// What its `/status` says is wrong.
    pub fn trouble(&self) -> Option<String> {
        block_on(staddle_rpc::status::fetch(self.http()))
            .map_or_else(|error| Some(error.to_string()), |it| it.detail)
    }

    #[track_caller]
    pub fn await_trouble(&self, cause: &str) {
        wait_until(&format!("{} to say {cause:?}", self.name), || {
            self.trouble().is_some_and(|it| it.contains(cause))
        });
    }

    #[track_caller]
    pub fn await_health(&self) {
        wait_until(&format!("{} to be well", self.name), || self.trouble().is_none());
    }

    pub fn times_logged(&self, text: &str) -> usize {
        fs::read_to_string(&self.log).unwrap().matches(text).count()
    }

    /// The names in its directory, in order.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.dir).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Its first file whose name starts with `prefix`.
    #[track_caller]
    pub fn file(&self, prefix: &str) -> PathBuf {
        self.dir.join(self.names().into_iter().find(|name| name.starts_with(prefix)).expect(prefix))
    }

    pub fn newest_image(&self) -> Option<u64> {
        self.txids(IMAGE).pop()
    }
}

impl Cluster {
    pub fn tree(&self) -> Tree {
        let (client, mut tree, mut unlisted) =
            (self.client(), Tree::new(), vec![(String::new(), Bytes::new())]);
        while let Some((dir, start_after)) = unlisted.pop() {
            let src = if dir.is_empty() { "/".to_owned() } else { dir.clone() };
            let request = GetListingRequestProto { src, start_after, need_location: false };
            let answer: GetListingResponseProto = block_on(client.call("getListing", &request)).unwrap();
            let page = answer.dir_list.unwrap();
            if page.remaining_entries > 0 {
                unlisted.push((dir.clone(), page.partial_listing.last().unwrap().path.clone()));
            }
            for status in page.partial_listing {
                let path = format!("{dir}/{}", str::from_utf8(&status.path).unwrap());
                if status.file_type() == FileType::IsDir {
                    unlisted.push((path.clone(), Bytes::new()));
                }
                if status.flags() & Flags::SnapshotEnabled as u32 != 0 {
                    unlisted.push((format!("{path}/.snapshot"), Bytes::new()));
                }
                tree.insert(path, status);
            }
        }
        tree
    }

    /// Adds a directory, which needs no DataNode.
    pub fn change(&self) {
        block_on(self.client().mkdirs(&format!("/changes/{:016x}", rand::random::<u64>()), 0o755)).unwrap();
    }

    /// Returns the new segment's first txid.
    pub fn roll_edits(&self) -> u64 {
        block_on(self.client().call::<_, RollEditsResponseProto>("rollEdits", &Empty {}))
            .unwrap()
            .new_segment_tx_id
    }

    /// Makes the active save and upload an image, and returns its txid.
    pub fn checkpoint(&self) -> u64 {
        let request = SaveNamespaceRequestProto::default();
        let (client, active) = (self.client(), self.in_state("active"));
        // Any NameNode would save one, so the client must have found the active first.
        block_on(client.status("/")).unwrap();
        block_on(client.call::<_, SaveNamespaceResponseProto>("saveNamespace", &request)).unwrap();
        active.newest_image().unwrap()
    }

    /// Shows that the cluster works on what the JournalNodes other than `spared` hold.
    #[track_caller]
    pub fn fail_over_without(&self, spared: &[&str]) {
        self.kill(spared);
        self.change();
        let tree = self.tree();
        self.fail_over();
        assert_eq!(self.tree(), tree);
        self.command(&format!("start {}", spared.join(" "))).success();
    }
}
