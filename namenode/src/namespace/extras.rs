//! ACLs, extended attributes and storage policies. All are in the profile, so an inode without them pays nothing.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use staddle_proto::hadoop::XAttrProto;

use super::profiles::Wanted;
use super::{AclEntry, Inode, Namespace, Profile, acl};

/// HDFS lists attributes with longer values last.
const SHORT_VALUE_BYTES: usize = 1_024;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct XAttr {
    /// An `XAttrNamespaceProto`.
    pub namespace: i32,
    pub name: Arc<str>,
    pub value: Arc<[u8]>,
}

impl XAttr {
    pub fn is_named(&self, namespace: i32, name: &str) -> bool {
        self.namespace == namespace && *self.name == *name
    }
}

impl From<&XAttr> for XAttrProto {
    fn from(xattr: &XAttr) -> Self {
        let value = (!xattr.value.is_empty()).then(|| Bytes::from_owner(xattr.value.clone()));
        Self { namespace: xattr.namespace, name: xattr.name.to_string(), value }
    }
}

impl Inode<'_> {
    /// The mode bits that this directory's default ACL takes from all that is created below it.
    pub fn bits_denied_to_heirs(self) -> u16 {
        acl::inherit(self.profile().acl, 0o777, false).map_or(0, |(mode, _)| !mode & 0o777)
    }
}

impl Namespace {
    /// The id of the policy that is set on the inode or nearest above it, or else 0.
    #[inline]
    pub fn policy_of(&self, inode: Inode<'_>) -> u8 {
        if !self.profile_index.has_policies() {
            return 0;
        }
        inode.ancestry().map(|inode| inode.profile().policy).find(|&policy| policy != 0).unwrap_or(0)
    }

    /// A new inode's profile, once it has what its parent's default ACL hands down.
    pub(super) fn want_heir(&self, parent: &[AclEntry], child: Profile<'_>) -> Wanted {
        match acl::inherit(parent, child.mode, child.replication == 0) {
            Some((mode, acl)) => self.want(Profile { mode, acl: &acl, ..child }),
            None => self.want(child),
        }
    }

    pub(super) fn set_acl(&mut self, slot: u32, whole: &[AclEntry]) {
        let profile = self.at(slot).profile();
        let (mode, acl) = acl::split(profile.mode, profile.acl, whole);
        self.set_profile(slot, self.want(Profile { mode, acl: &acl, ..profile }));
    }

    /// Removes the attribute of this name, and adds `new`.
    pub(super) fn replace_xattr(&mut self, slot: u32, namespace: i32, name: &str, new: Option<&XAttr>) {
        let profile = self.at(slot).profile();
        let others = profile.xattrs.iter().filter(|old| !old.is_named(namespace, name));
        let mut xattrs: Vec<_> = new.into_iter().chain(others).cloned().collect();
        xattrs.sort_by_key(|xattr| xattr.value.len() > SHORT_VALUE_BYTES);
        self.set_profile(slot, self.want(Profile { xattrs: &xattrs, ..profile }));
    }

    pub(super) fn set_policy(&mut self, slot: u32, policy: u8) {
        let wanted = self.want(Profile { policy, ..self.at(slot).profile() });
        self.recounting(slot, |namespace| namespace.set_profile(slot, wanted));
    }
}
