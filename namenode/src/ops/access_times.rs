//! A read moves a file's access time, but only when that is older than the precision.

use staddle_proto::InodeId;

use super::{Reading, Writing};
use crate::edits::Edit;
use crate::namespace::Inode;

impl Reading<'_> {
    /// Whether a read at `time` should be recorded, and this NameNode can do that now.
    pub fn is_access_due(self, file: Inode<'_>, time: i64) -> bool {
        let precision = self.state.settings.attributes.access_time_precision.as_millis() as i64;
        precision > 0
            && time.saturating_sub(file.accessed()) > precision
            && !file.is_in_snapshot()
            && !self.is_observer
            && self.state.blocks.safe_mode().is_none()
    }
}

impl Writing<'_> {
    /// The file may have gone since it was read, or another reader may have come first.
    pub fn record_access(&mut self, inode: InodeId) {
        let view = self.read();
        if view.namespace().find(inode).is_some_and(|file| view.is_access_due(file, self.time)) {
            self.apply(Edit::SetTimes { inode, modified: None, accessed: Some(self.time) });
        }
    }
}
