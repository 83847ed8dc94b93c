//! ClientProtocol's calls on ACLs, extended attributes and storage policies, and its batched listing.

use staddle_proto::StoragePolicy;
use staddle_proto::hadoop::*;

use super::{Exchange, Reply, empty, reply};
use crate::ops::{AclChange, Outcome, Scans, Writing};

impl Exchange<'_> {
    /// The five calls that change an ACL share their messages' layout.
    pub(super) async fn change_acl(&self, change: fn(&[AclEntryProto]) -> AclChange<'_>) -> Reply {
        let SetAclRequestProto { src, acl_spec } = self.call.decode()?;
        self.change_attribute(|tx| tx.change_acl(&src, change(&acl_spec))).await
    }

    pub(super) async fn acl_status(&self) -> Reply {
        let GetAclStatusRequestProto { src } = self.call.decode()?;
        let result = self.node.read(self.request, |view| view.acl_status(&src)).await?;
        reply(GetAclStatusResponseProto { result })
    }

    pub(super) async fn set_xattr(&self) -> Reply {
        let SetXAttrRequestProto { src, x_attr, flag } = self.call.decode()?;
        let xattr = x_attr.unwrap_or_default();
        self.change_attribute(|tx| tx.set_xattr(&src, &xattr, flag.unwrap_or_default())).await
    }

    pub(super) async fn remove_xattr(&self) -> Reply {
        let RemoveXAttrRequestProto { src, x_attr } = self.call.decode()?;
        let xattr = x_attr.unwrap_or_default();
        self.change_attribute(|tx| tx.remove_xattr(&src, &xattr)).await
    }

    pub(super) async fn xattrs(&self) -> Reply {
        let GetXAttrsRequestProto { src, x_attrs } = self.call.decode()?;
        let x_attrs = self.node.read(self.request, |view| view.xattrs(&src, &x_attrs)).await?;
        reply(GetXAttrsResponseProto { x_attrs })
    }

    pub(super) async fn list_xattrs(&self) -> Reply {
        let ListXAttrsRequestProto { src } = self.call.decode()?;
        let x_attrs = self.node.read(self.request, |view| view.xattrs(&src, &[])).await?;
        reply(ListXAttrsResponseProto { x_attrs })
    }

    pub(super) async fn set_storage_policy(&self) -> Reply {
        let SetStoragePolicyRequestProto { src, policy_name } = self.call.decode()?;
        self.change_attribute(|tx| tx.set_storage_policy(&src, Some(&policy_name))).await
    }

    pub(super) async fn unset_storage_policy(&self) -> Reply {
        let UnsetStoragePolicyRequestProto { src } = self.call.decode()?;
        self.change_attribute(|tx| tx.set_storage_policy(&src, None)).await
    }

    pub(super) async fn storage_policy(&self) -> Reply {
        let GetStoragePolicyRequestProto { path } = self.call.decode()?;
        let policy = self.node.read(self.request, |view| view.storage_policy(&path)).await?;
        reply(GetStoragePolicyResponseProto { storage_policy: policy.into() })
    }

    pub(super) async fn storage_policies(&self) -> Reply {
        self.node.read(self.request, |_| Ok(())).await?;
        reply(GetStoragePoliciesResponseProto {
            policies: StoragePolicy::ALL.iter().map(Into::into).collect(),
        })
    }

    pub(super) async fn satisfy_storage_policy(&self) -> Reply {
        empty(self.node.read(self.request, |view| view.satisfy_storage_policy()).await?)
    }

    /// Each NameNode answers from its own reports, so a standby does too.
    pub(super) fn datanode_storage_report(&self) -> Reply {
        let asked: GetDatanodeStorageReportRequestProto = self.call.decode()?;
        self.request.user.check_superuser()?;
        let datanode_storage_reports = self.node.guarded.read().state.blocks.storage_report(asked.r#type());
        reply(GetDatanodeStorageReportResponseProto { datanode_storage_reports })
    }

    pub(super) async fn batched_listing(&self) -> Reply {
        let GetBatchedListingRequestProto { paths, start_after, need_location } = self.call.decode()?;
        if need_location {
            self.place_caller().await;
        }
        let scans = Scans::default();
        let page = self
            .node
            .read(self.request, |view| view.batched_listing(&paths, &start_after, need_location, &scans));
        Ok(page.await?.into())
    }

    async fn change_attribute(&self, work: impl Fn(&mut Writing<'_>) -> Outcome<()>) -> Reply {
        empty(self.node.change_once(self.request, work, |_| Ok(())).await?)
    }
}
