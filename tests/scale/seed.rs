//! Creates a cluster that holds many files from its first moment.

use std::path::Path;
use std::time::Duration;

use staddle_journalnode::{Journal, JournalSettings};
use staddle_namenode::image;
use staddle_namenode::namespace::BlockCatalog;
use staddle_namenode::synthetic::Workload;
use staddle_proto::{Block, ClusterIdentity, TxId};
use staddle_rpc::peer::Trust;

pub const FILES_PER_DIRECTORY: u64 = 1_000;
const ATTEMPTS: u32 = 600;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub fn workload(files: u64) -> Workload {
    Workload { files, files_per_directory: FILES_PER_DIRECTORY }
}

/// Writes an image at `path`, and creates the journal from it once the JournalNodes are up.
pub async fn create_journal(journalnodes: Vec<String>, trust: Trust, files: u64, path: &Path) -> Vec<Block> {
    generate_image(files, path);
    let journal = Journal::new(journalnodes, JournalSettings::default(), trust);
    let identity = ClusterIdentity { cluster_id: "CID-scale".into(), block_pool_id: "BP-scale".into() };
    let mut attempts = 0;
    while let Err(cause) = journal.open_or_create(identity.clone(), path).await {
        attempts += 1;
        assert!(attempts < ATTEMPTS, "cannot create the journal: {cause}");
        tokio::time::sleep(RETRY_PAUSE).await;
    }
    workload(files).blocks().collect()
}

fn generate_image(files: u64, path: &Path) {
    let mut ledger = workload(files).ledger();
    ledger.txid = TxId(0);
    image::save(&ledger.freeze(), path).unwrap();
    assert_eq!(ledger.namespace.complete_blocks(), files);
}
