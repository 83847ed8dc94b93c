//! Setting and finding storage policies. A change moves no replica: it steers those that are made later.

use staddle_config::AttributeSettings;
use staddle_proto::StoragePolicy;

use super::{Access, Failure, NewFile, Outcome, Reading, Writing};
use crate::edits::Edit;
use crate::namespace::Inode;

/// A file has this one from its creation on, or never.
const FIXED: StoragePolicy = StoragePolicy::LAZY_PERSIST;

impl Writing<'_> {
    /// `None` unsets it.
    pub fn set_storage_policy(&mut self, path: &str, name: Option<&str>) -> Outcome<()> {
        let view = self.read();
        view.check_policies_enabled(if name.is_some() { "set" } else { "unset" })?;
        if view.state.settings.attributes.only_superuser_sets_policies {
            view.user().check_superuser()?;
        }
        let policy = name.map_or(Ok(0), id_named)?;
        let inode = view.policy_holder(path, Access::WRITE)?;
        if !inode.is_directory() && policy == FIXED.id {
            let message = format!("Policy {FIXED} cannot be set after file creation.");
            return Err(Failure::IllegalArgument.because(message));
        }
        if !inode.is_directory() && inode.profile().policy == FIXED.id {
            let message = format!("Existing policy {} cannot be changed after file creation.", FIXED.name);
            return Err(Failure::IllegalArgument.because(message));
        }
        self.commit(Edit::SetStoragePolicy { inode: inode.id(), policy })
    }
}

impl<'a> Reading<'a> {
    /// The one in force: the path's own, an ancestor's, or the cluster's default.
    pub fn storage_policy(self, path: &str) -> Outcome<&'static StoragePolicy> {
        Ok(self.policy_in_force(self.policy_holder(path, Access::READ)?))
    }

    /// There is no satisfier, which is how Apache HDFS comes too.
    pub fn satisfy_storage_policy(self) -> Outcome<()> {
        self.check_policies_enabled("satisfy")?;
        Err(Failure::UnsupportedAction.because(
            "Cannot request to satisfy storage policy when storage policy satisfier feature has been disabled: \
             it is unsupported. Write the files again to move them.",
        ))
    }

    pub(crate) fn policy_in_force(self, inode: Inode<'_>) -> &'static StoragePolicy {
        self.state.blocks.policy(self.namespace().policy_of(inode))
    }

    /// The id to set on a file that is created under `ancestor`.
    pub(super) fn policy_of_new(self, new: &NewFile<'_>, ancestor: Inode<'_>) -> Outcome<u8> {
        let own = Some(new.policy).filter(|name| !name.is_empty()).map_or(Ok(0), id_named)?;
        let is_fixed = new.lazy_persist || own == 0 && self.policy_in_force(ancestor).id == FIXED.id;
        Ok(if is_fixed { FIXED.id } else { own })
    }

    /// HDFS lets nobody reopen a file that is under `LAZY_PERSIST`.
    pub(super) fn check_not_lazy(self, file: Inode<'_>, verb: &str) -> Outcome<()> {
        if self.namespace().policy_of(file) != FIXED.id {
            return Ok(());
        }
        Err(Failure::UnsupportedOperation.because(format!("Cannot {verb} lazy persist file {}", file.path())))
    }

    fn policy_holder(self, path: &str, access: Access) -> Outcome<Inode<'a>> {
        let missing = || Failure::NotFound.because(format!("File/Directory does not exist: {path}"));
        let inode = self.resolve(path)?.target().ok_or_else(missing)?;
        self.user().check(inode, access).map(|()| inode)
    }

    fn check_policies_enabled(self, verb: &str) -> Outcome<()> {
        if self.state.settings.attributes.storage_policies {
            return Ok(());
        }
        let key = AttributeSettings::STORAGE_POLICIES_KEY;
        Err(Failure::Io.because(format!("Failed to {verb} storage policy since {key} is set to false.")))
    }
}

fn id_named(name: &str) -> Outcome<u8> {
    let unknown =
        || Failure::IllegalArgument.because(format!("Cannot find a block policy with the name {name}"));
    StoragePolicy::named(name).map(|policy| policy.id).ok_or_else(unknown)
}
