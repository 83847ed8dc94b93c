//! What a JournalNode remembers of the Apache HDFS journal that its directory was imported from.

use std::path::Path;

use staddle_disk::{Staging, StorageDirectory, StorageError};
use staddle_proto::peer::{
    Empty, JournalOrigin,
    journal_import_server::{JournalImport, JournalImportServer},
};
use tonic::{Request, Response, Status};

use super::{FORMAT_VERSION, KIND};

const CLUSTER_ID: &str = "imported_cluster_id";
const LAST_CHANGE: &str = "imported_last_change";

/// Makes an empty JournalNode's directory that waits for the imported cluster.
pub fn import_directory(target: &Path, source: &str, origin: &JournalOrigin) -> Result<(), StorageError> {
    let mut staging = Staging::begin(target, KIND, FORMAT_VERSION, source)?;
    let last_change = origin.last_change.to_string();
    staging.directory.set_all(&[(CLUSTER_ID, &origin.cluster_id), (LAST_CHANGE, &last_change)])?;
    staging.finish()
}

pub(super) struct Origin(JournalOrigin);

pub(super) fn service(directory: &StorageDirectory) -> JournalImportServer<Origin> {
    JournalImportServer::new(Origin(JournalOrigin {
        cluster_id: directory.get(CLUSTER_ID).unwrap_or_default().into(),
        last_change: directory.get(LAST_CHANGE).and_then(|text| text.parse().ok()).unwrap_or_default(),
    }))
}

#[tonic::async_trait]
impl JournalImport for Origin {
    async fn origin(&self, _: Request<Empty>) -> Result<Response<JournalOrigin>, Status> {
        Ok(Response::new(self.0.clone()))
    }
}
