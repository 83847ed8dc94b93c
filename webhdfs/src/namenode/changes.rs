//! The PUT, POST and DELETE operations.

use serde_json::json;
use staddle_client::{notation, path};
use staddle_proto::hadoop::*;

use super::Exchange;
use crate::answer::{self, Answer, Outcome, boolean, illegal};

const DIRECTORY_MODE: FsPermissionProto = FsPermissionProto { perm: 0o755 };
/// Leaves a quota as it is.
const SAME_QUOTA: u64 = i64::MAX.cast_unsigned();
/// Leaves a time as it is.
const SAME_TIME: u64 = u64::MAX;

const OVERWRITE: u32 = 1;
const TO_TRASH: u32 = 2;
const RENAME_OPTIONS: [(&str, u32); 3] = [("NONE", 0), ("OVERWRITE", OVERWRITE), ("TO_TRASH", TO_TRASH)];
const ATTRIBUTE_FLAGS: [(&str, u32); 2] =
    [("CREATE", XAttrSetFlagProto::XattrCreate as u32), ("REPLACE", XAttrSetFlagProto::XattrReplace as u32)];

impl Exchange {
    pub(super) async fn put(&self) -> Answer {
        let (query, src) = (&self.query, self.path());
        match query.op.as_str() {
            "MKDIRS" => {
                let (masked, unmasked) = (self.mode()?, query.mode("unmaskedpermission")?);
                let request = MkdirsRequestProto { src, masked, unmasked, create_parent: true };
                Ok(boolean(self.call::<MkdirsResponseProto>("mkdirs", request).await?.result))
            }
            "RENAME" => self.rename().await,
            "SETREPLICATION" => {
                let replication = query.replication(self.site.settings.client.replication)?;
                let request = SetReplicationRequestProto { src, replication };
                Ok(boolean(self.call::<SetReplicationResponseProto>("setReplication", request).await?.result))
            }
            "SETOWNER" => match ["owner", "group"].map(|name| query.text(name).map(String::from)) {
                [None, None] => Err(illegal("Both owner and group are empty.")),
                [username, groupname] => {
                    self.run("setOwner", SetOwnerRequestProto { src, username, groupname }).await
                }
            },
            "SETPERMISSION" => {
                self.run("setPermission", SetPermissionRequestProto { src, permission: self.mode()? }).await
            }
            "SETTIMES" => {
                let mtime = query.number("modificationtime", -1..=i64::MAX)?.unwrap_or(SAME_TIME);
                let atime = query.number("accesstime", -1..=i64::MAX)?.unwrap_or(SAME_TIME);
                self.run("setTimes", SetTimesRequestProto { src, mtime, atime }).await
            }

            "MODIFYACLENTRIES" => {
                self.run("modifyAclEntries", ModifyAclEntriesRequestProto { src, acl_spec: self.acl(true)? })
                    .await
            }
            "REMOVEACLENTRIES" => {
                self.run("removeAclEntries", RemoveAclEntriesRequestProto { src, acl_spec: self.acl(false)? })
                    .await
            }
            "SETACL" => self.run("setAcl", SetAclRequestProto { src, acl_spec: self.acl(true)? }).await,
            "REMOVEDEFAULTACL" => self.run("removeDefaultAcl", RemoveDefaultAclRequestProto { src }).await,
            "REMOVEACL" => self.run("removeAcl", RemoveAclRequestProto { src }).await,

            "SETXATTR" => {
                let flag = query.flags("flag", &ATTRIBUTE_FLAGS)?.ok_or_else(|| query.missing("flag"))?;
                let value = query.text("xattr.value").map(notation::parse_value).transpose()?;
                let x_attr = Some(XAttrProto { value, ..self.attribute()? });
                self.run("setXAttr", SetXAttrRequestProto { src, x_attr, flag: Some(flag) }).await
            }
            "REMOVEXATTR" => {
                self.run("removeXAttr", RemoveXAttrRequestProto { src, x_attr: Some(self.attribute()?) })
                    .await
            }

            "ALLOWSNAPSHOT" => {
                self.run("allowSnapshot", AllowSnapshotRequestProto { snapshot_root: src }).await
            }
            "DISALLOWSNAPSHOT" => {
                self.run("disallowSnapshot", DisallowSnapshotRequestProto { snapshot_root: src }).await
            }
            "CREATESNAPSHOT" => {
                let snapshot_name = query.text("snapshotname").map(String::from);
                let request = CreateSnapshotRequestProto { snapshot_root: src, snapshot_name };
                let CreateSnapshotResponseProto { snapshot_path } =
                    self.call("createSnapshot", request).await?;
                Ok(answer::json(&json!({ "Path": snapshot_path })))
            }
            "RENAMESNAPSHOT" => {
                let request = RenameSnapshotRequestProto {
                    snapshot_root: src,
                    snapshot_old_name: self.required("oldsnapshotname")?,
                    snapshot_new_name: self.required("snapshotname")?,
                };
                self.run("renameSnapshot", request).await
            }

            "SETSTORAGEPOLICY" => {
                let name =
                    query.text("storagepolicy").ok_or_else(|| illegal("Storage policy name is empty."))?;
                self.run("setStoragePolicy", SetStoragePolicyRequestProto { src, policy_name: name.into() })
                    .await
            }
            "SATISFYSTORAGEPOLICY" => {
                self.run("satisfyStoragePolicy", SatisfyStoragePolicyRequestProto { src }).await
            }
            "SETQUOTA" => self.set_quota(self.quota("namespacequota")?, None).await,
            "SETQUOTABYSTORAGETYPE" => {
                let named = |name: &str| StorageTypeProto::from_str_name(&name.to_ascii_uppercase());
                let kind = query.parsed("storagetype", "a storage type", named)?;
                self.set_quota(SAME_QUOTA, Some(kind.ok_or_else(|| query.missing("storagetype"))?.into()))
                    .await
            }

            "CREATESYMLINK" => self.unbuilt("createSymlink", "destination").await,
            "RENEWDELEGATIONTOKEN" => self.renew_token().await,
            "CANCELDELEGATIONTOKEN" => self.cancel_token().await,
            "ENABLEECPOLICY" => self.unbuilt("enableErasureCodingPolicy", "ecpolicy").await,
            "DISABLEECPOLICY" => self.unbuilt("disableErasureCodingPolicy", "ecpolicy").await,
            "SETECPOLICY" => self.unbuilt("setErasureCodingPolicy", "ecpolicy").await,
            _ => Err(query.unknown_op()),
        }
    }

    pub(super) async fn post(&self) -> Answer {
        let (query, src) = (&self.query, self.path());
        match query.op.as_str() {
            "CONCAT" => {
                let srcs = query.required("sources")?.split_terminator(',').map(String::from).collect();
                self.run("concat", ConcatRequestProto { trg: src, srcs }).await
            }
            "TRUNCATE" => {
                let new_length =
                    query.number("newlength", 0..=i64::MAX)?.ok_or_else(|| query.missing("newlength"))?;
                let client_name = format!("DFSClient_webhdfs_{:016x}", rand::random::<u64>());
                let request = TruncateRequestProto { src, new_length, client_name };
                Ok(boolean(self.call::<TruncateResponseProto>("truncate", request).await?.result))
            }
            "UNSETSTORAGEPOLICY" => {
                self.run("unsetStoragePolicy", UnsetStoragePolicyRequestProto { src }).await
            }
            "UNSETECPOLICY" => self.run("unsetErasureCodingPolicy", Empty {}).await,
            _ => Err(query.unknown_op()),
        }
    }

    pub(super) async fn delete(&self) -> Answer {
        let (query, src) = (&self.query, self.path());
        match query.op.as_str() {
            "DELETE" => {
                let request = DeleteRequestProto { src, recursive: query.boolean("recursive", false)? };
                Ok(boolean(self.call::<DeleteResponseProto>("delete", request).await?.result))
            }
            "DELETESNAPSHOT" => {
                let snapshot_name = self.required("snapshotname")?;
                self.run("deleteSnapshot", DeleteSnapshotRequestProto { snapshot_root: src, snapshot_name })
                    .await
            }
            _ => Err(query.unknown_op()),
        }
    }

    async fn rename(&self) -> Answer {
        let absolute = |text: &str| text.starts_with('/').then(|| path::resolve("/", text));
        let dst = self.query.parsed("destination", "an absolute path", absolute)?;
        let (src, dst) = (self.path(), dst.ok_or_else(|| self.query.missing("destination"))?);
        let Some(options) = self.query.flags("renameoptions", &RENAME_OPTIONS)? else {
            return Ok(boolean(
                self.call::<RenameResponseProto>("rename", RenameRequestProto { src, dst }).await?.result,
            ));
        };
        let (overwrite_dest, move_to_trash) = (options & OVERWRITE != 0, Some(options & TO_TRASH != 0));
        self.run("rename2", Rename2RequestProto { src, dst, overwrite_dest, move_to_trash }).await
    }

    async fn set_quota(&self, namespace_quota: u64, storage_type: Option<i32>) -> Answer {
        let (path, storagespace_quota) = (self.path(), self.quota("storagespacequota")?);
        self.run("setQuota", SetQuotaRequestProto { path, namespace_quota, storagespace_quota, storage_type })
            .await
    }

    /// An operation of a feature that Staddle lacks. The NameNode refuses its call, whatever the arguments.
    async fn unbuilt(&self, method: &'static str, required: &'static str) -> Answer {
        self.query.required(required)?;
        self.run(method, Empty {}).await
    }

    fn mode(&self) -> Outcome<FsPermissionProto> {
        Ok(self.query.mode("permission")?.unwrap_or(DIRECTORY_MODE))
    }

    fn quota(&self, name: &'static str) -> Outcome<u64> {
        Ok(self.query.number(name, -1..=i64::MAX)?.unwrap_or(SAME_QUOTA))
    }

    fn acl(&self, with_permissions: bool) -> Outcome<Vec<AclEntryProto>> {
        notation::parse_acl(self.query.required("aclspec")?, with_permissions)
    }

    fn attribute(&self) -> Outcome<XAttrProto> {
        notation::parse_attribute(self.query.required("xattr.name")?)
    }
}
