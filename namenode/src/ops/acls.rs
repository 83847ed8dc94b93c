//! Reading and changing ACLs, and the mode that a new inode starts from.

use staddle_config::AttributeSettings;
use staddle_proto::hadoop::{AclEntryProto, AclStatusProto, FsPermissionProto};

use super::access::{MODE_BITS, STICKY, check_principal};
use super::path::Resolved;
use super::{Failure, Outcome, Reading, Writing, acl_rules};
use crate::edits::Edit;
use crate::namespace::{AclEntry, AclKind, DOT_SNAPSHOT, Inode, acl};

#[derive(Clone, Copy)]
pub enum AclChange<'a> {
    Modify(&'a [AclEntryProto]),
    RemoveEntries(&'a [AclEntryProto]),
    Set(&'a [AclEntryProto]),
    RemoveDefault,
    Remove,
}

/// The mode that a client asks for, after its umask and before.
#[derive(Clone, Copy, Default)]
pub struct CreateMode {
    pub masked: u32,
    pub unmasked: Option<u32>,
}

impl From<u32> for CreateMode {
    fn from(masked: u32) -> Self {
        Self { masked, unmasked: None }
    }
}

impl Writing<'_> {
    pub fn change_acl(&mut self, path: &str, change: AclChange<'_>) -> Outcome<()> {
        self.read().check_acls_enabled()?;
        let inode = self.read().resolve(path)?.existing()?;
        self.request.user.check_owner(inode)?;
        let profile = inode.profile();
        let old = acl::join(profile.mode, profile.acl);
        let ruling = match change {
            AclChange::Remove | AclChange::Set([]) => Ok(Vec::new()),
            AclChange::RemoveDefault => Ok(acl::scopes(&old).0.to_vec()),
            AclChange::Modify(spec) => acl_rules::modify(old, entries(spec)?),
            AclChange::RemoveEntries(spec) => acl_rules::remove(old, entries(spec)?),
            AclChange::Set(spec) => acl_rules::replace(old, entries(spec)?),
        };
        let refuse = |message: String| Failure::Acl.because(format!("{message} Path: {path}"));
        let entries = ruling.map_err(refuse)?;
        if !inode.is_directory() && !acl::scopes(&entries).1.is_empty() {
            let file = inode.path();
            return Err(refuse(format!(
                "Invalid ACL: only directories may have a default ACL. Path: {file}"
            )));
        }
        self.commit(Edit::SetAcl { inode: inode.id(), entries })
    }
}

impl Reading<'_> {
    pub fn acl_status(self, path: &str) -> Outcome<AclStatusProto> {
        self.check_acls_enabled()?;
        let resolved = self.resolve(path)?;
        if resolved.missing == DOT_SNAPSHOT && resolved.deepest.is_snapshottable() {
            return Ok(AclStatusProto::default());
        }
        let profile = found(resolved)?.profile();
        Ok(AclStatusProto {
            owner: profile.owner.into(),
            group: profile.group.into(),
            sticky: profile.mode & STICKY != 0,
            entries: profile.acl.iter().map(Into::into).collect(),
            permission: Some(FsPermissionProto { perm: profile.mode.into() }),
        })
    }

    /// The mode before the umask, if that is what counts under `ancestor`: a default ACL takes the umask's place.
    pub(super) fn unmasked_under(self, ancestor: Inode<'_>, mode: CreateMode) -> Option<u16> {
        let inherits = ancestor.profile().acl.last().is_some_and(|entry| entry.is_default);
        let unmasked = mode.unmasked.filter(|_| inherits && self.state.settings.attributes.posix_inheritance);
        unmasked.map(|mode| (mode & MODE_BITS) as u16)
    }

    fn check_acls_enabled(self) -> Outcome<()> {
        if self.state.settings.attributes.acls {
            return Ok(());
        }
        Err(Failure::Acl.because(format!(
            "The ACL operation has been rejected.  Support for ACLs has been disabled by setting {} to false.",
            AttributeSettings::ACLS_KEY
        )))
    }
}

/// The inode, or the error that HDFS's calls on ACLs and attributes give.
pub(super) fn found<'a>(resolved: Resolved<'a, '_>) -> Outcome<Inode<'a>> {
    resolved.target().ok_or_else(|| Failure::NotFound.because(format!("cannot find {}", resolved.path)))
}

fn entries(spec: &[AclEntryProto]) -> Outcome<Vec<AclEntry>> {
    let kinds = [AclKind::User, AclKind::Group, AclKind::Mask, AclKind::Other];
    let entry = |wire: &AclEntryProto| {
        check_principal("ACL entry's", wire.name())?;
        let (kind @ 0..=3, scope @ 0..=1, access @ 0..=7) = (wire.r#type, wire.scope, wire.permissions)
        else {
            return Err(
                Failure::IllegalArgument.because("An ACL entry has an unknown type, scope or permission")
            );
        };
        let name = Some(wire.name()).filter(|name| !name.is_empty()).map(Into::into);
        Ok(AclEntry { is_default: scope == 1, kind: kinds[kind as usize], name, access: access as u16 })
    };
    spec.iter().map(entry).collect()
}
