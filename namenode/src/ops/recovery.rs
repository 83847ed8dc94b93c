//! Taking a file from a writer that has gone, and closing it.

use staddle_proto::{Block, GenStamp, InodeId};

use super::pipeline::unfinished_block;
use super::{Access, Failure, FileRef, Outcome, Writing};
use crate::blocks::DiskId;
use crate::edits::Edit;
use crate::leases::MAX_FILES_PER_EXPIRY;
use crate::namespace::{BlockCatalog, Inode, MAX_BLOCK_BYTES, Writer};
use crate::state::State;

impl Writing<'_> {
    /// Says whether the file is closed now. A recovery that is under way is left to finish.
    pub fn recover_lease(&mut self, path: &str) -> Outcome<bool> {
        let file = self.read().resolve(path)?.file()?;
        let Some(writer) = file.writer() else { return Ok(true) };
        self.request.user.check(file, Access::WRITE)?;
        let is_under_way = writer.recovery.is_some() && self.state.leases.protects(writer, self.now);
        Ok(!is_under_way && self.take_over(file.id()))
    }

    /// A writer that has failed gives up its lease. Whoever has taken the file since is left alone.
    pub fn release_held_file(&mut self, file: FileRef<'_>) -> Outcome<()> {
        self.take_over(self.read().held_file(file)?.id());
        Ok(())
    }

    /// A writer that has failed deletes its file, unless it has lost the lease: others may have written since.
    pub fn delete_held_file(&mut self, path: &str, holder: &str) -> Outcome<()> {
        self.read().held_file(FileRef { path, id: None, holder })?;
        self.delete(path, false).map(drop)
    }

    /// Recovers the files of writers that are past the hard limit, and the deleted files that snapshots hold open.
    pub fn expire_leases(&mut self) {
        for file in self.state.leases.expire(&self.state.ledger.namespace, self.now) {
            self.take_over(file);
        }
        // A deleted file's writer can never close it, so its lease protects nothing.
        let is_due =
            |writer: &Writer| writer.recovery.is_none() || !self.state.leases.protects(writer, self.now);
        let orphans = self.state.namespace().orphans().filter(|file| file.writer().is_some_and(is_due));
        for file in orphans.map(Inode::id).take(MAX_FILES_PER_EXPIRY).collect::<Vec<_>>() {
            self.take_over(file);
        }
    }

    /// Closes a file whose last block the DataNodes have agreed on. An outdated or absurd result is ignored.
    pub fn finish_recovery(&mut self, block: Block, disks: &[DiskId]) {
        let namespace = self.state.namespace();
        let Some(slot) = namespace.find_block(block.id).filter(|_| block.length <= MAX_BLOCK_BYTES) else {
            return;
        };
        let file = namespace
            .file_of(slot)
            .filter(|file| file.writer().and_then(|it| it.recovery) == Some(block.stamp));
        let Some(file) = file.map(|file| file.id()) else { return };
        if block.length == 0 {
            self.apply(Edit::AbandonBlock { file });
        } else {
            self.state.blocks.expect_replicas(slot, disks);
        }
        self.apply(Edit::Close {
            file,
            last_block: (block.length > 0).then_some((block.stamp, block.length)),
        });
    }

    /// Passes if nobody is writing the file, or if its writer has lapsed and it closes at once.
    pub(super) fn check_unleased(&mut self, file: InodeId, operation: &str, holder: &str) -> Outcome<()> {
        let inode = self.read().known(file);
        let Some(writer) = inode.writer() else { return Ok(()) };
        let failed =
            format!("Failed to {operation} {} for {holder} on {} because", inode.path(), self.machine());
        if *writer.holder == *holder {
            return Err(Failure::AlreadyBeingCreated
                .because(format!("{failed} {holder} is already the current lease holder.")));
        }
        let is_protected = self.state.leases.protects(writer, self.now);
        if is_protected && writer.recovery.is_none() {
            let message = format!("{failed} this file lease is currently owned by {}", writer.holder);
            return Err(Failure::AlreadyBeingCreated.because(message));
        }
        if !is_protected && self.take_over(file) {
            return Ok(());
        }
        Err(Failure::RecoveryInProgress
            .because(format!("{failed} lease recovery is in progress. Try again later.")))
    }

    /// Says whether the file could be closed without asking DataNodes.
    fn take_over(&mut self, file: InodeId) -> bool {
        if unfinished_block(self.read().known(file)).is_none() {
            self.apply(Edit::Close { file, last_block: None });
            return true;
        }
        let stamp = self.state.namespace().last_stamp().next();
        self.apply(Edit::BeginRecovery { file, holder: &recovery_holder(stamp), stamp });
        self.order_recovery(file);
        false
    }

    /// Asks DataNodes for the recovery that an edit has just begun.
    pub(super) fn order_recovery(&mut self, file: InodeId) {
        let State { ledger, blocks, leases, .. } = &mut *self.state;
        let file = ledger
            .namespace
            .find_recoverable(file)
            .and_then(|file| file.writer().zip(unfinished_block(file)));
        let (writer, (slot, last)) = file.expect("a file in recovery is open, with an unfinished block");
        leases.grant(writer, None, self.now);
        // A copy is made where its original is.
        if let Some(original) = writer.original.and_then(|id| ledger.namespace.find_block(id)) {
            let info = ledger.namespace.block_info(original).expect("it was just found");
            let holders = blocks.locate(original, &info, self.now).disks;
            blocks.expect_replicas(slot, &holders);
        }
        blocks.start_recovery(slot, &last, writer, self.now);
    }
}

/// A holder of its own gives each recovery a lease of its own, whose end starts the next try.
pub(super) fn recovery_holder(stamp: GenStamp) -> String {
    format!("HDFS_NameNode-{stamp}")
}
