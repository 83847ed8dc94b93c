//! Owners, modes, ACLs and the sticky bit.

use std::fmt;

use staddle_config::PermissionSettings;

use super::{Failure, Outcome};
use crate::namespace::{AclKind, Inode, Profile, acl};

pub(super) const STICKY: u16 = 0o1000;
pub(super) const MODE_BITS: u32 = 0o1777;
pub const MAX_PRINCIPAL_BYTES: usize = 1_024;

/// Some of read, write and execute, as the three bits of a mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access(pub u16);

impl Access {
    pub const EXECUTE: Self = Self(1);
    pub const WRITE: Self = Self(2);
    pub const READ: Self = Self(4);
    pub const LIST: Self = Self(5);
    pub const ALL: Self = Self(7);

    fn is_within(self, bits: u16) -> bool {
        bits & self.0 == self.0
    }
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names =
            ["NONE", "EXECUTE", "WRITE", "WRITE_EXECUTE", "READ", "READ_EXECUTE", "READ_WRITE", "ALL"];
        formatter.write_str(names[usize::from(self.0 & 7)])
    }
}

#[derive(Debug)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
    pub is_superuser: bool,
    /// The superuser, or anybody where permissions are off.
    pub(super) is_unchecked: bool,
}

impl User {
    pub fn new(name: &str, groups: Vec<String>, settings: &PermissionSettings) -> Self {
        let is_superuser = settings.is_superuser(name, &groups);
        Self { name: name.into(), groups, is_superuser, is_unchecked: is_superuser || !settings.enabled }
    }

    pub fn is_member(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    #[inline]
    pub fn check(&self, inode: Inode<'_>, access: Access) -> Outcome<()> {
        if self.is_unchecked {
            return Ok(());
        }
        if self.is_granted(inode.profile(), access) {
            return Ok(());
        }
        let message =
            format!("Permission denied: user={}, access={access}, inode={}", self.name, Described(inode));
        Err(Failure::AccessDenied.because(message))
    }

    /// For an inode that was not reached by its path. The refusal names the topmost closed directory.
    pub(super) fn check_way_to(&self, inode: Inode<'_>) -> Outcome<()> {
        let is_closed =
            |it: &Inode<'_>| !self.is_unchecked && !self.is_granted(it.profile(), Access::EXECUTE);
        // The top of a snapshot stands in for its directory.
        let gates = (inode.ancestry().zip(inode.ancestry().skip(1))).map(|(below, above)| {
            if below.is_in_snapshot() && !above.is_in_snapshot() { below } else { above }
        });
        gates.filter(is_closed).last().map_or(Ok(()), |it| self.check(it, Access::EXECUTE))
    }

    pub fn check_superuser(&self) -> Outcome<()> {
        self.check_superuser_for("")
    }

    /// The refusal names `operation`, unless that is empty.
    pub(super) fn check_superuser_for(&self, operation: &str) -> Outcome<()> {
        if self.is_unchecked {
            return Ok(());
        }
        let purpose = if operation.is_empty() { "" } else { " for operation " };
        let message = format!(
            "Access denied for user {}. Superuser privilege is required{purpose}{operation}",
            self.name
        );
        Err(Failure::AccessDenied.because(message))
    }

    /// As in HDFS, this holds even where permissions are off.
    pub(super) fn check_owner(&self, inode: Inode<'_>) -> Outcome<()> {
        if self.is_superuser || self.owns(inode) {
            return Ok(());
        }
        let message =
            format!("Permission denied. user={} is not the owner of inode={}", self.name, inode.path());
        Err(Failure::AccessDenied.because(message))
    }

    pub(super) fn check_sticky(&self, parent: Inode<'_>, child: Inode<'_>) -> Outcome<()> {
        if self.is_unchecked || parent.profile().mode & STICKY == 0 || self.owns(parent) || self.owns(child) {
            return Ok(());
        }
        let (name, child, parent) = (&self.name, Described(child), Described(parent));
        let message = format!("Permission denied by sticky bit: user={name}, path={child}, parent={parent}");
        Err(Failure::AccessDenied.because(message))
    }

    /// The check for each inode of a tree that is about to be deleted.
    pub fn check_deletable(&self, inode: Inode<'_>) -> Outcome<()> {
        if let Some(parent) = inode.parent() {
            self.check_sticky(parent, inode)?;
        }
        if inode.child_count() > 0 { self.check(inode, Access::ALL) } else { Ok(()) }
    }

    #[inline]
    fn is_granted(&self, profile: Profile<'_>, access: Access) -> bool {
        let shift = match profile.acl.first() {
            _ if profile.owner == self.name => 6,
            Some(entry) if !entry.is_default => return self.is_granted_by_acl(profile, access),
            _ => 3 * u16::from(self.is_member(profile.group)),
        };
        access.is_within(profile.mode >> shift)
    }

    /// The user's own entry decides. Without one, any one of its groups' entries must grant everything.
    fn is_granted_by_acl(&self, profile: Profile<'_>, access: Access) -> bool {
        let mut is_other = true;
        for entry in acl::scopes(profile.acl).0 {
            let (name, grants) = (entry.name.as_deref(), access.is_within(entry.access & profile.mode >> 3));
            match entry.kind {
                AclKind::User if name == Some(&self.name) => return grants,
                AclKind::Group if self.is_member(name.unwrap_or(profile.group)) => match grants {
                    true => return true,
                    false => is_other = false,
                },
                _ => {}
            }
        }
        is_other && access.is_within(profile.mode)
    }

    pub(super) fn owns(&self, inode: Inode<'_>) -> bool {
        inode.profile().owner == self.name
    }
}

/// Bounds the names of users, groups and clients, which edits and images keep.
pub(super) fn check_principal(what: &str, name: &str) -> Outcome<()> {
    if name.len() <= MAX_PRINCIPAL_BYTES {
        return Ok(());
    }
    let message = format!("The {what} name has {} bytes, and the limit is {MAX_PRINCIPAL_BYTES}", name.len());
    Err(Failure::IllegalArgument.because(message))
}

/// `"/path":owner:group:drwxr-xr-x`, the form that tools look for in HDFS's messages.
struct Described<'a>(Inode<'a>);

impl fmt::Display for Described<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let profile = self.0.profile();
        let mode = staddle_proto::mode_string(self.0.is_directory(), profile.mode.into());
        write!(formatter, "\"{}\":{}:{}:{mode}", self.0.path(), profile.owner, profile.group)
    }
}
