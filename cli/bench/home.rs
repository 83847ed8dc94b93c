//! The new directory that a run works in, and that is removed after it.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use staddle_client::{Client, path};
use staddle_proto::hadoop::{
    acl_entry_proto::{AclEntryScopeProto, AclEntryTypeProto},
    *,
};

use super::args::BenchArgs;

/// The highest value means "leave it as it is".
const HIGH_QUOTA: u64 = i64::MAX.cast_unsigned() / 2;

pub struct Home {
    client: Client,
    pub path: String,
    /// They are named by their numbers.
    snapshots: Cell<u32>,
}

impl Home {
    pub async fn create(client: &Client, args: &BenchArgs) -> Result<Self> {
        let parent = path::resolve(&client.home(), &args.parent);
        let is_directory = client.status(&parent).await?.is_some_and(|status| status.is_directory);
        ensure!(is_directory, "--parent must be a directory of the cluster, and {parent} is not");
        let path = path::join(&parent, &format!("bench-{:016x}", rand::random::<u64>()));
        ensure!(client.status(&path).await?.is_none(), "{path} already exists");
        client.mkdirs(&path, 0o777).await.with_context(|| format!("cannot make {path} (see --parent)"))?;
        Ok(Self { client: client.clone(), path, snapshots: 0.into() })
    }

    pub async fn furnish(&self, args: &BenchArgs) -> Result<()> {
        let path = || self.path.clone();
        if args.acls {
            let entry = |scope: AclEntryScopeProto| AclEntryProto {
                r#type: AclEntryTypeProto::User.into(),
                scope: scope.into(),
                permissions: FsActionProto::ReadExecute.into(),
                name: Some("bench-reader".into()),
            };
            let acl_spec = vec![entry(AclEntryScopeProto::Access), entry(AclEntryScopeProto::Default)];
            self.call("modifyAclEntries", ModifyAclEntriesRequestProto { src: path(), acl_spec }).await?;
        }
        if args.quotas {
            let (namespace_quota, storagespace_quota) = (HIGH_QUOTA, HIGH_QUOTA);
            let request = SetQuotaRequestProto {
                path: path(),
                namespace_quota,
                storagespace_quota,
                storage_type: None,
            };
            self.call("setQuota", request).await?;
        }
        if args.snapshots {
            self.call("allowSnapshot", AllowSnapshotRequestProto { snapshot_root: path() }).await?;
        }
        Ok(())
    }

    pub async fn take_snapshot(&self) -> Result<()> {
        let snapshot_name = Some(self.snapshots.get().to_string());
        self.call(
            "createSnapshot",
            CreateSnapshotRequestProto { snapshot_root: self.path.clone(), snapshot_name },
        )
        .await?;
        self.snapshots.update(|count| count + 1);
        Ok(())
    }

    pub async fn remove(self) -> Result<()> {
        for number in 0..self.snapshots.get() {
            let (snapshot_root, snapshot_name) = (self.path.clone(), number.to_string());
            self.call("deleteSnapshot", DeleteSnapshotRequestProto { snapshot_root, snapshot_name }).await?;
        }
        let removed = self.client.delete(&self.path, true).await;
        removed.map(drop).with_context(|| format!("cannot remove {}", self.path))
    }

    async fn call(&self, method: &str, request: impl prost::Message) -> Result<Empty> {
        self.client.call(method, &request).await.with_context(|| format!("{method} {}", self.path))
    }
}
