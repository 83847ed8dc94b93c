//! Finding one entry, and listing a directory.

use staddle_proto::hadoop::{GetFileInfoResponseProto, GetListingResponseProto};
use staddle_proto::{BlockId, Encoded, Wire};
use staddle_security::block_token::Modes;

use super::status::{Entry, STATUS_BYTES, Template};
use super::{Access, Failure, Fault, Outcome, Reading, Scans};
use crate::namespace::{BlockCatalog, Inode};

/// What one page of a listing came to.
#[derive(Default)]
pub(super) struct Page<'a> {
    pub entries: usize,
    /// Of the files whose locations it gives.
    pub blocks: usize,
    pub last_name: &'a [u8],
    pub remaining: usize,
}

impl<'a> Reading<'a> {
    pub fn entry(self, path: &str) -> Outcome<Option<Entry<'a>>> {
        let resolved = match self.resolve(path) {
            // Only a file in the way can stop the superuser, for whom HDFS calls that absent.
            Err(Fault::Failed(Failure::AccessDenied, _)) if self.user().is_superuser => return Ok(None),
            resolved => resolved?,
        };
        Ok(resolved.target().map(|inode| self.entry_of(inode)).or_else(|| self.reserved_entry(resolved)))
    }

    pub fn file_info(self, path: &str, with_locations: bool) -> Outcome<Encoded<GetFileInfoResponseProto>> {
        let mut wire = Wire::with_capacity(STATUS_BYTES);
        if let Some(entry) = self.entry(path)? {
            wire.nested(1, |wire| self.write_status(entry, b"", with_locations, wire))?;
        }
        Ok(wire.finish())
    }

    /// With the tokens to read the blocks, so only for whoever may open the file.
    pub fn readable_file_info(self, path: &str) -> Outcome<Encoded<GetFileInfoResponseProto>> {
        match self.entry(path)? {
            Some(entry @ Entry::Inode(file, _)) if !file.is_directory() => {
                self.check_may_read(file)?;
                let mut wire = Wire::with_capacity(STATUS_BYTES);
                wire.nested(1, |wire| {
                    self.write_status(entry, b"", false, wire)?;
                    self.write_locations(file, Modes::READ, wire)
                })?;
                Ok(wire.finish())
            }
            _ => self.file_info(path, false),
        }
    }

    pub fn listing(
        self,
        path: &str,
        after: &[u8],
        with_locations: bool,
        scans: &Scans,
    ) -> Outcome<Encoded<GetListingResponseProto>> {
        let mut wire = Wire::with_capacity(STATUS_BYTES);
        let exists = wire.nested(1, |wire| {
            let page = self.write_page(path, after, with_locations, scans, wire)?;
            Ok::<_, Fault>(page.map(|page| wire.number(2, page.remaining as u64)).is_some())
        })?;
        Ok(if exists { wire } else { Wire::with_capacity(0) }.finish())
    }

    pub fn check_access(self, path: &str, access: Access) -> Outcome<()> {
        let inode = self
            .resolve(path)?
            .target()
            .ok_or_else(|| Failure::NotFound.because(format!("Path not found: {path}")))?;
        self.user().check(inode, access)
    }

    /// Whether the user may call a block bad, which keeps readers from a replica until its DataNode has checked it.
    /// That takes the right to read its file. A block of no file passes, since nothing is done about it.
    pub fn check_may_report(self, block: BlockId) -> Outcome<()> {
        let (namespace, user) = (self.namespace(), self.user());
        let file = namespace
            .find_block(block)
            .and_then(|slot| namespace.file_of(slot).or_else(|| namespace.visible_file_of(slot)));
        let Some(file) = file else { return Ok(()) };
        let denied = |_| {
            Failure::AccessDenied
                .because(format!("Permission denied: user={} may not read blk_{block}", user.name))
        };
        user.check_way_to(file).and_then(|()| user.check(file, Access::READ)).map_err(denied)
    }

    /// Writes, as field 1, one page of a directory, or a file alone under an empty name. `None` if there is neither.
    pub(super) fn write_page(
        self,
        path: &str,
        after: &[u8],
        with_locations: bool,
        scans: &Scans,
        wire: &mut Wire,
    ) -> Outcome<Option<Page<'a>>> {
        let (resolved, after) = (self.resolve(path)?, self.name_to_list_after(after)?);
        let (limit, mut page) = (self.state.settings.limits.listing_page, Page::default());
        let Some(inode) = resolved.target() else {
            let Some((entries, remaining)) = self.reserved_listing(resolved, after)? else { return Ok(None) };
            for entry in entries {
                self.add_to_page(entry, entry.name(), false, &mut page, wire)?;
            }
            return Ok(Some(Page { remaining, ..page }));
        };
        if !inode.is_directory() {
            self.add_to_page(self.entry_of(inode), b"", with_locations, &mut page, wire)?;
            return Ok(Some(page));
        }
        self.user().check(inode, Access::LIST)?;
        if inode.is_in_snapshot() {
            let (children, count) = scans.page(inode, after, limit)?;
            return self.write_children(inode, children.into_iter(), count, with_locations, wire).map(Some);
        }
        let children = inode.children_after(after);
        let count = children.remaining();
        self.write_children(inode, children, count, with_locations, wire).map(Some)
    }

    /// Writes as many of `count` children as fit in a page.
    fn write_children(
        self,
        directory: Inode<'a>,
        mut children: impl Iterator<Item = Inode<'a>>,
        count: usize,
        with_locations: bool,
        wire: &mut Wire,
    ) -> Outcome<Page<'a>> {
        let (limit, mut page) = (self.state.settings.limits.listing_page, Page::default());
        wire.reserve(count.min(limit) * STATUS_BYTES);
        let (policy, mut template) = (self.namespace().policy_of(directory), Template::default());
        let (mut locations, mut last) = (0, None);
        while page.entries < limit
            && locations < limit
            && let Some(child) = children.next()
        {
            wire.nested(1, |wire| self.write_child(child, (policy, &mut template), with_locations, wire))?;
            if with_locations {
                page.blocks += child.blocks().len();
                locations += child.blocks().len() * usize::from(child.profile().replication);
            }
            (page.entries, last) = (page.entries + 1, Some(child));
        }
        page.last_name = last.map_or(b"", Inode::name);
        Ok(Page { remaining: count - page.entries, ..page })
    }

    fn add_to_page(
        self,
        entry: Entry<'_>,
        name: &'a [u8],
        with_locations: bool,
        page: &mut Page<'a>,
        wire: &mut Wire,
    ) -> Outcome<()> {
        wire.nested(1, |wire| self.write_status(entry, name, with_locations, wire))?;
        let blocks = match entry {
            Entry::Inode(inode, _) if with_locations => inode.blocks().len(),
            _ => 0,
        };
        (page.entries, page.blocks, page.last_name) = (page.entries + 1, page.blocks + blocks, name);
        Ok(())
    }
}
