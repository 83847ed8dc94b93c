//! Opening a file for writing, and closing it. A file has one writer at a time.

use staddle_proto::hadoop::{HdfsFileStatusProto, LocatedBlockProto};
use staddle_proto::{Block, Encoded, InodeId};
use staddle_security::block_token::Modes;

use super::access::{MODE_BITS, check_principal};
use super::path::Resolved;
use super::quotas::space_of;
use super::reserved::check_creatable;
use super::{Access, CreateMode, Failure, Outcome, Reading, Writing};
use crate::edits::Edit;
use crate::namespace::{BlockInfo, BlockSlot, BlockState, Inode, MAX_BLOCK_BYTES};

#[derive(Default)]
pub struct NewFile<'a> {
    pub path: &'a str,
    pub holder: &'a str,
    pub mode: CreateMode,
    pub replication: u32,
    pub block_size: u64,
    /// False if the call may only overwrite.
    pub create: bool,
    pub overwrite: bool,
    pub create_parent: bool,
    /// The name of a storage policy, or empty.
    pub policy: &'a str,
    pub lazy_persist: bool,
}

/// How a writer names its file: by id where it has one, so that the file may be renamed meanwhile.
#[derive(Clone, Copy)]
pub struct FileRef<'a> {
    pub path: &'a str,
    pub id: Option<InodeId>,
    pub holder: &'a str,
}

impl Writing<'_> {
    pub fn create(&mut self, new: &NewFile<'_>) -> Outcome<Encoded<HdfsFileStatusProto>> {
        let (view, path, owner) = (self.read(), new.path, &self.request.user.name);
        check_principal("client", new.holder)?;
        check_creatable(path)?;
        let resolved = view.resolve_new(path)?;
        view.check_ancestor_writable(resolved)?;
        view.check_file_place(resolved, new)?;
        view.check_block_size(new.block_size)?;
        let replication = view.check_replication(path, new.replication)?;
        if let Some(old) = resolved.target().filter(|_| !new.overwrite) {
            self.check_unleased(old.id(), "CREATE_FILE", new.holder)?;
            return Err(Failure::AlreadyExists
                .because(format!("{path} for client {} already exists", self.machine())));
        }

        let name = resolved.name();
        let (ancestor, names) = match resolved.target().and_then(Inode::parent) {
            Some(parent) => (parent, &*name),
            None => (resolved.deepest, resolved.missing),
        };
        let policy = view.policy_of_new(new, ancestor)?;
        if resolved.target().is_none() {
            view.check_room(ancestor, names)?;
        }
        let mode = view.unmasked_under(ancestor, new.mode).unwrap_or((new.mode.masked & MODE_BITS) as u16);
        let mut path = view.new_path(ancestor, names, owner, mode, ancestor.profile().mode)?;
        path.policy = policy;
        let is_exchange = || resolved.target().is_some_and(|old| !old.is_held_here());
        view.check_name_quota(ancestor, || if is_exchange() { 0 } else { names.split('/').count() })?;
        let replaced = resolved.target().map(Inode::id);
        self.commit_with(
            Edit::Create { path, replaced, replication, block_size: new.block_size, holder: new.holder },
            new.overwrite,
        )?;
        let file = self.state.namespace().last_inode_id();
        self.grant_lease(file);
        Ok(self.read().status(self.read().known(file)))
    }

    pub fn append(&mut self, path: &str, holder: &str, new_block: bool) -> Outcome<Appended> {
        check_principal("client", holder)?;
        let resolved = self.read().resolve(path)?;
        let Some(inode) = resolved.target() else {
            let message =
                format!("Failed to append to non-existent file {path} for client {}", self.machine());
            return Err(Failure::NotFound.because(message));
        };
        if inode.is_directory() {
            let message = format!("Cannot append to directory {path}; already exists as a directory.");
            return Err(Failure::AlreadyExists.because(message));
        }
        self.request.user.check(inode, Access::WRITE)?;
        self.read().check_not_lazy(inode, "append to")?;
        let file = inode.id();
        self.check_unleased(file, "APPEND_FILE", holder)?;

        let inode = self.read().known(file);
        let partial = partial_block(inode);
        if let Some((_, last)) = partial {
            let growth = || (space_of(inode, inode.profile().block_size), space_of(inode, last.block.length));
            self.read().check_space_quota(inode, growth)?;
        }
        let reopened = partial
            .filter(|_| !new_block)
            .map(|(slot, info)| (slot, self.state.blocks.locate(slot, &info, self.now)));
        if reopened.as_ref().is_some_and(|(_, replicas)| replicas.corrupt || replicas.disks.is_empty()) {
            return Err(Failure::Io
                .for_now(format!("append: the last block of {path} is not sufficiently replicated yet.")));
        }
        let reopened_on =
            reopened.as_ref().map(|(_, replicas)| self.state.blocks.fingerprints(&replicas.disks));
        self.commit_with(Edit::Append { file, holder, reopened_on }, new_block)?;
        self.grant_lease(file);
        if let Some((slot, replicas)) = reopened {
            self.state.blocks.expect_replicas(slot, &replicas.disks);
        }
        Ok(self.read().appended(self.read().known(file)))
    }

    pub fn complete(&mut self, file: FileRef<'_>, last: Option<Block>) -> Outcome<()> {
        let view = self.read();
        let inode = view.find_file(file)?;
        let stored = inode.blocks().next_back().map(|(_, info)| info.block);
        // A resend, which the first call has answered for.
        if inode.writer().is_none() && !inode.is_directory() && same_version(stored, last) {
            return Ok(());
        }
        view.check_holder(inode, file.holder)?;
        let last_block =
            view.finished_length(inode, last)?.zip(stored).map(|(length, block)| (block.stamp, length));
        self.apply(Edit::Close { file: inode.id(), last_block });
        Ok(())
    }

    pub fn renew_lease(&mut self, holder: &str) {
        self.state.leases.renew(holder, self.request.address, self.now);
    }

    /// For the writer of a file that this operation has just opened.
    fn grant_lease(&mut self, file: InodeId) {
        let writer =
            self.state.ledger.namespace.find(file).and_then(Inode::writer).expect("the file is open");
        self.state.leases.grant(writer, Some(self.request), self.now);
    }

    pub(super) fn machine(&self) -> String {
        self.request.address.map(|address| address.to_string()).unwrap_or_default()
    }
}

/// The file's status, and its last block if that has room.
pub type Appended = (Encoded<HdfsFileStatusProto>, Option<Encoded<LocatedBlockProto>>);

impl<'a> Reading<'a> {
    /// The answer to a `create` or an `append` that took effect when it was first sent.
    pub fn opened_before(self, path: &str) -> Outcome<Appended> {
        let is_ours =
            |inode: &Inode<'_>| inode.writer().is_some_and(|writer| writer.opened_by == self.request.call);
        let at_path = self.resolve(path).ok().and_then(|resolved| resolved.target()).filter(is_ours);
        match at_path.or_else(|| self.namespace().open_files().map(|(inode, _)| inode).find(is_ours)) {
            // A call's id is no secret either, and the answer has a token to write.
            Some(inode) => self.check_may_go_on_writing(inode).map(|()| self.appended(inode)),
            None => Err(Failure::LeaseExpired
                .because(format!("This call opened {path}, which has since been deleted or closed"))),
        }
    }

    fn appended(self, file: Inode<'_>) -> Appended {
        let partial = partial_block(file);
        let block = partial.map(|(slot, info)| {
            let offset = file.length() - info.block.length;
            match info.state {
                BlockState::Complete => self.located(info.block, offset, &[], Modes::NONE),
                _ => self.locate(slot, &info, offset),
            }
        });
        (self.status(file), block)
    }

    /// An inode that this operation has just seen.
    pub(super) fn known(self, id: InodeId) -> Inode<'a> {
        self.namespace().find_recoverable(id).expect("the lock has been held since the inode was seen")
    }

    pub(super) fn held_file(self, file: FileRef<'_>) -> Outcome<Inode<'a>> {
        let inode = self.find_file(file)?;
        self.check_holder(inode, file.holder).map(|()| inode)
    }

    pub(super) fn check_holder(self, file: Inode<'_>, holder: &str) -> Outcome<()> {
        let problem = match file.writer() {
            Some(writer) if *writer.holder == *holder && writer.recovery.is_none() => {
                return self.check_may_go_on_writing(file);
            }
            Some(_) => format!("Client (={holder}) is not the lease owner"),
            None => "File is not open for writing".into(),
        };
        // Anybody can name a file by its id, or by a block's.
        let path = self.user().check_way_to(file).map(|()| file.path() + " ").unwrap_or_default();
        Err(Failure::LeaseExpired.because(format!("{problem}: {path}(inode {})", file.id())))
    }

    /// A holder's name is no secret, so the caller must also be the user who opened the file, or one who could.
    fn check_may_go_on_writing(self, file: Inode<'_>) -> Outcome<()> {
        let user = self.user();
        if user.owns(file) || file.writer().is_some_and(|it| self.state.leases.was_granted_to(it, user)) {
            return Ok(());
        }
        user.check_way_to(file).and_then(|()| user.check(file, Access::WRITE))
    }

    fn find_file(self, FileRef { path, id, .. }: FileRef<'_>) -> Outcome<Inode<'a>> {
        let inode = match id {
            Some(id) => self.namespace().find(id),
            None => self.resolve(path)?.target(),
        };
        inode.ok_or_else(|| {
            Failure::NotFound
                .because(format!("File does not exist: {path} (inode {})", id.unwrap_or_default()))
        })
    }

    /// Checks what is at a new file's path, or missing from it.
    fn check_file_place(self, resolved: Resolved<'_, '_>, new: &NewFile<'_>) -> Outcome<()> {
        let path = new.path;
        match resolved.target() {
            Some(old) if old.is_directory() => {
                Err(Failure::AlreadyExists.because(format!("{path} already exists as a directory")))
            }
            Some(old) if new.overwrite => self.user().check(old, Access::WRITE),
            Some(_) => Ok(()),
            None => {
                if !new.create_parent {
                    resolved.check_parent_exists()?;
                }
                match new.create {
                    true => Ok(()),
                    false => Err(Failure::NotFound.because(format!("Can't overwrite non-existent {path}"))),
                }
            }
        }
    }

    fn check_block_size(self, size: u64) -> Outcome<()> {
        let least = self.state.settings.limits.min_block_size.max(1);
        let problem = match size {
            _ if size < least => {
                format!(
                    "less than configured minimum value (dfs.namenode.fs-limits.min-block-size): {size} < {least}"
                )
            }
            _ if size > MAX_BLOCK_BYTES => format!("more than the maximum: {size} > {MAX_BLOCK_BYTES}"),
            _ => return Ok(()),
        };
        Err(Failure::Io.because(format!("Specified block size is {problem}")))
    }
}

/// The last block, if it has room.
fn partial_block(file: Inode<'_>) -> Option<(BlockSlot, BlockInfo)> {
    file.blocks().next_back().filter(|(_, info)| info.block.length < file.profile().block_size)
}

pub(super) fn same_version(one: Option<Block>, other: Option<Block>) -> bool {
    one.map(|block| (block.id, block.stamp)) == other.map(|block| (block.id, block.stamp))
}
