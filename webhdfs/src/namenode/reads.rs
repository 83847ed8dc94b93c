//! The GET operations that a NameNode answers itself.

use bytes::Bytes;
use serde_json::{Value, json};
use staddle_client::{
    notation::{self, Encoding},
    path,
};
use staddle_config::TRASH_DIRECTORY;
use staddle_proto::hadoop::*;

use super::{
    Exchange,
    shapes::{self, FileStatus},
};
use crate::{
    answer::{self, Answer, Outcome, not_found},
    transfer,
};

impl Exchange {
    pub(super) async fn get(self) -> Answer {
        match self.query.op.as_str() {
            "LISTSTATUS" => self.list().await,
            "LISTSTATUS_BATCH" => self.list_page().await,
            "GETFILESTATUS" => self.file_status("getFileInfo").await,
            "GETFILELINKSTATUS" => self.file_status("getFileLinkInfo").await,
            "CHECKACCESS" => {
                let mode = self.query.parsed("fsaction", "a mode such as r-x", notation::parse_access)?;
                let mode = mode.ok_or_else(|| self.query.missing("fsaction"))? as i32;
                self.run("checkAccess", CheckAccessRequestProto { path: self.path(), mode }).await
            }
            "GET_BLOCK_LOCATIONS" => self.locations(shapes::located_blocks).await,
            "GETFILEBLOCKLOCATIONS" => self.locations(shapes::block_locations).await,
            "GETDELEGATIONTOKEN" => self.get_token().await,
            "GETTRASHROOTS" => self.trash_roots().await,
            "GETSNAPSHOTDIFF" => self.diff_report().await,
            "GETSNAPSHOTDIFFLISTING" => self.diff_listing().await,
            "GETSNAPSHOTTABLEDIRECTORYLIST" => self.snapshottable_directories().await,
            "GETSNAPSHOTLIST" => self.snapshots().await,
            _ => Ok(answer::json(&self.look_up().await?)),
        }
    }

    async fn look_up(&self) -> Outcome<Value> {
        let (query, path) = (&self.query, self.path());
        Ok(match query.op.as_str() {
            "GETCONTENTSUMMARY" => {
                let GetContentSummaryResponseProto { summary } =
                    self.call("getContentSummary", GetContentSummaryRequestProto { path }).await?;
                shapes::content_summary(&summary)
            }
            "GETQUOTAUSAGE" => {
                let GetQuotaUsageResponseProto { usage } =
                    self.call("getQuotaUsage", GetQuotaUsageRequestProto { path }).await?;
                shapes::quota_usage(&usage)
            }
            "GETLINKTARGET" => {
                let target: String = self.call("getLinkTarget", GetLinkTargetRequestProto { path }).await?;
                json!({ "Path": target })
            }

            "GETHOMEDIRECTORY" => self.admit().await.map(|()| json!({ "Path": self.home() }))?,
            "GETTRASHROOT" => {
                self.admit().await.map(|()| json!({ "Path": path::join(&self.home(), TRASH_DIRECTORY) }))?
            }

            "GETACLSTATUS" => {
                let GetAclStatusResponseProto { result } =
                    self.call("getAclStatus", GetAclStatusRequestProto { src: path }).await?;
                shapes::acl_status(&result)
            }
            "GETXATTRS" => self.attributes().await?,
            "LISTXATTRS" => {
                let ListXAttrsResponseProto { x_attrs } =
                    self.call("listXAttrs", ListXAttrsRequestProto { src: path }).await?;
                // Hadoop puts the list's JSON in a string.
                json!({ "XAttrNames": Value::from_iter(x_attrs.iter().map(notation::attribute_name)).to_string() })
            }
            "GETALLSTORAGEPOLICY" => {
                let GetStoragePoliciesResponseProto { policies } =
                    self.call("getStoragePolicies", Empty {}).await?;
                let policies = Value::from_iter(policies.iter().map(shapes::storage_policy));
                json!({ "BlockStoragePolicies": { "BlockStoragePolicy": policies } })
            }
            "GETSTORAGEPOLICY" => {
                let GetStoragePolicyResponseProto { storage_policy } =
                    self.call("getStoragePolicy", GetStoragePolicyRequestProto { path }).await?;
                json!({ "BlockStoragePolicy": shapes::storage_policy(&storage_policy) })
            }

            "GETSERVERDEFAULTS" => {
                let GetServerDefaultsResponseProto { server_defaults } =
                    self.call("getServerDefaults", Empty {}).await?;
                shapes::server_defaults(&server_defaults)
            }
            "GETSTATUS" => {
                let GetFsStatsResponseProto { capacity, used, remaining, .. } =
                    self.call("getFsStats", Empty {}).await?;
                json!({ "FsStatus": { "capacity": capacity, "used": used, "remaining": remaining } })
            }

            // The NameNode has none of these features, and its calls answer "none".
            "GETECPOLICY" => self
                .run("getErasureCodingPolicy", GetFileInfoRequestProto { src: path })
                .await
                .map(|_| Value::Null)?,
            "GETECPOLICIES" => {
                self.run("getErasureCodingPolicies", Empty {}).await?;
                json!({ "ErasureCodingPolicies": { "ErasureCodingPolicyInfo": null } })
            }
            "GETECCODECS" => self
                .run("getErasureCodingCodecs", Empty {})
                .await
                .map(|_| json!({ "ErasureCodingCodecs": {} }))?,
            _ => return Err(query.unknown_op()),
        })
    }

    /// Both calls have the same messages.
    async fn file_status(&self, method: &'static str) -> Answer {
        let GetFileInfoResponseProto { fs } =
            self.call(method, GetFileInfoRequestProto { src: self.path() }).await?;
        Ok(answer::json(&json!({ "FileStatus": FileStatus::from(&fs.ok_or_else(|| self.no_such_file())?) })))
    }

    pub(super) async fn locate(&self, (offset, length): (u64, u64)) -> Outcome<LocatedBlocksProto> {
        let request = GetBlockLocationsRequestProto { src: self.path(), offset, length };
        let GetBlockLocationsResponseProto { locations } = self.call("getBlockLocations", request).await?;
        locations.ok_or_else(|| self.no_such_file())
    }

    async fn locations(&self, shape: fn(&LocatedBlocksProto) -> Value) -> Answer {
        let ((offset, length), missing) = (transfer::range(&self.query)?, self.no_such_file());
        let request = GetBlockLocationsRequestProto { src: self.path(), offset, length };
        self.render("getBlockLocations", request, move |GetBlockLocationsResponseProto { locations }| {
            locations.as_ref().map(shape).ok_or(missing)
        })
        .await
    }

    fn no_such_file(&self) -> staddle_rpc::RemoteError {
        not_found(format!("File does not exist: {}", self.query.path))
    }

    fn home(&self) -> String {
        path::join(&self.site.settings.homes, &self.caller.user)
    }

    /// With `allusers`, every trash that the caller may see.
    async fn trash_roots(&self) -> Answer {
        let (all, homes) =
            (self.query.boolean("allusers", false)?, path::resolve("/", &self.site.settings.homes));
        let mut roots = String::new();
        let mut start_after = (all && self.status(&homes).await?.is_some()).then(Bytes::new);
        while let Some(start) = start_after {
            let page = self.page(&homes, start).await?;
            for entry in &page.partial_listing {
                // A local read never waits, so nothing else would let other calls have the thread.
                tokio::task::yield_now().await;
                let home = path::join(&homes, &String::from_utf8_lossy(&entry.path));
                self.add_trash_root(&home, &mut roots).await?;
            }
            start_after = super::listing::cursor(&page);
        }
        if !all {
            self.add_trash_root(&self.home(), &mut roots).await?;
        }
        Ok(match roots.strip_prefix(',') {
            Some(roots) => answer::with_type(answer::JSON, format!(r#"{{"Paths":[{roots}]}}"#)),
            None => answer::json(&json!({ "Paths": null })),
        })
    }

    /// Adds a comma and the trash's JSON, if it is there to be seen.
    async fn add_trash_root(&self, home: &str, roots: &mut String) -> Outcome<()> {
        let trash = path::join(home, TRASH_DIRECTORY);
        let status = match self.status(&trash).await {
            Err(error) if error.class == staddle_rpc::exception::ACCESS_CONTROL => None,
            found => found?,
        };
        roots.extend(status.map(|status| format!(",{}", shapes::trash_root(&trash, &status))));
        Ok(())
    }

    async fn attributes(&self) -> Outcome<Value> {
        let encoding = self.query.parsed("encoding", "text, hex or base64", Encoding::named)?;
        let encoding = encoding.ok_or_else(|| self.query.missing("encoding"))?;
        let x_attrs = self.query.all("xattr.name").map(notation::parse_attribute).collect::<Outcome<_>>()?;
        let GetXAttrsResponseProto { x_attrs } =
            self.call("getXAttrs", GetXAttrsRequestProto { src: self.path(), x_attrs }).await?;
        let shown = x_attrs.iter().map(|attribute| {
            let value = attribute.value.as_ref().filter(|value| !value.is_empty());
            json!({ "name": notation::attribute_name(attribute), "value": value.map(|value| encoding.encode(value)) })
        });
        Ok(json!({ "XAttrs": Value::from_iter(shown) }))
    }

    /// An absent name means the directory as it is now.
    fn compared_snapshots(&self) -> (String, String) {
        ["oldsnapshotname", "snapshotname"]
            .map(|name| self.query.text(name).unwrap_or_default().into())
            .into()
    }

    async fn snapshottable_directories(&self) -> Answer {
        let shape = |GetSnapshottableDirListingResponseProto { snapshottable_dir_list: list }| {
            let list = list.map(|list| list.snapshottable_dir_listing).filter(|list| !list.is_empty());
            let list = list.map(|list| Value::from_iter(list.iter().map(shapes::snapshottable_directory)));
            Ok(json!({ "SnapshottableDirectoryList": list }))
        };
        self.render("getSnapshottableDirListing", Empty {}, shape).await
    }

    async fn snapshots(&self) -> Answer {
        let request = GetSnapshotListingRequestProto { snapshot_root: self.path() };
        self.render("getSnapshotListing", request, |GetSnapshotListingResponseProto { snapshot_list }| {
            let list = snapshot_list.unwrap_or_default().snapshot_listing;
            Ok(json!({ "SnapshotList": Value::from_iter(list.iter().map(shapes::snapshot)) }))
        })
        .await
    }

    async fn diff_report(&self) -> Answer {
        let (from_snapshot, to_snapshot) = self.compared_snapshots();
        let request =
            GetSnapshotDiffReportRequestProto { snapshot_root: self.path(), from_snapshot, to_snapshot };
        let shape =
            |GetSnapshotDiffReportResponseProto { diff_report }| Ok(shapes::diff_report(&diff_report));
        self.render("getSnapshotDiffReport", request, shape).await
    }

    async fn diff_listing(&self) -> Answer {
        let (from_snapshot, to_snapshot) = self.compared_snapshots();
        let cursor = Some(SnapshotDiffReportCursorProto {
            start_path: self.query.text("snapshotdiffstartpath").unwrap_or_default().to_owned().into(),
            index: self
                .query
                .number("snapshotdiffindex", -1..=i32::MAX.into())?
                .map_or(-1, |index| index as i32),
        });
        let request = GetSnapshotDiffReportListingRequestProto {
            snapshot_root: self.path(),
            from_snapshot,
            to_snapshot,
            cursor,
        };
        let shape = |GetSnapshotDiffReportListingResponseProto { diff_report }| {
            Ok(shapes::diff_listing(&diff_report))
        };
        self.render("getSnapshotDiffReportListing", request, shape).await
    }
}
