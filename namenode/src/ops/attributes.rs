//! Changing a mode, an owner, times and replication.

use super::access::{MODE_BITS, check_principal};
use super::reserved::check_not_reserved;
use super::{Access, Failure, Outcome, Reading, Writing};
use crate::edits::Edit;
use crate::namespace::Usage;

impl Writing<'_> {
    pub fn set_permission(&mut self, path: &str, mode: u32) -> Outcome<()> {
        check_not_reserved(path)?;
        let inode = self.read().resolve(path)?.existing()?;
        self.request.user.check_owner(inode)?;
        self.commit(Edit::SetPermission { inode: inode.id(), mode: (mode & MODE_BITS) as u16 })
    }

    pub fn set_owner(&mut self, path: &str, owner: Option<&str>, group: Option<&str>) -> Outcome<()> {
        check_not_reserved(path)?;
        check_principal("user", owner.unwrap_or_default())?;
        check_principal("group", group.unwrap_or_default())?;
        let (inode, user) = (self.read().resolve(path)?.existing()?, &self.request.user);
        user.check_owner(inode)?;
        let name = &user.name;
        if !user.is_superuser && owner.is_some_and(|owner| owner != name) {
            let message = format!("User {name} is not a super user (non-super user cannot change owner).");
            return Err(Failure::AccessDenied.because(message));
        }
        if let Some(group) = group.filter(|group| !user.is_superuser && !user.is_member(group)) {
            return Err(Failure::AccessDenied.because(format!("User {name} does not belong to {group}")));
        }
        self.commit(Edit::SetOwner { inode: inode.id(), owner, group })
    }

    pub fn set_times(&mut self, path: &str, modified: Option<i64>, accessed: Option<i64>) -> Outcome<()> {
        let inode = self.read().resolve(path)?.existing()?;
        self.request.user.check(inode, Access::WRITE)?;
        self.commit(Edit::SetTimes { inode: inode.id(), modified, accessed })
    }

    /// False unless the path is a file.
    pub fn set_replication(&mut self, path: &str, replication: u32) -> Outcome<bool> {
        let replication = self.read().check_replication(path, replication)?;
        let Some(inode) = self.read().resolve(path)?.target() else { return Ok(false) };
        self.request.user.check(inode, Access::WRITE)?;
        if inode.is_directory() {
            return Ok(false);
        }
        self.read().check_space_quota(inode, || {
            let (bytes, before) = (inode.tally().total().first_space, inode.block_replication());
            (Usage::of_space(bytes, replication.max(before)), Usage::of_space(bytes, before))
        })?;
        self.commit(Edit::SetReplication { file: inode.id(), replication })?;
        Ok(true)
    }
}

impl Reading<'_> {
    pub(super) fn check_replication(self, path: &str, replication: u32) -> Outcome<u16> {
        let (least, most) = (self.state.blocks.min_replication(), self.state.settings.limits.max_replication);
        // Java sends a negative short as a large number.
        let wanted = replication as i32;
        let problem = match u16::try_from(wanted) {
            Ok(replication) if (least..=most).contains(&replication) => return Ok(replication),
            _ if wanted > most.into() => format!("exceeds maximum of {most}"),
            _ => format!("is less than the required minimum of {least}"),
        };
        Err(Failure::Io.because(format!("Requested replication factor of {wanted} {problem} for {path}")))
    }
}
