//! Cutting a closed file short, and joining closed files.

use ahash::HashSet;

use super::quotas::space_of;
use super::recovery::recovery_holder;
use super::reserved::is_redirected;
use super::snapshots::refuse;
use super::{Access, Failure, Outcome, Reading, Writing};
use crate::edits::Edit;
use crate::namespace::{BlockCatalog, Inode, Usage};

impl Writing<'_> {
    /// Says whether it is done. A cut inside a block leaves the file open until the DataNodes have made it.
    pub fn truncate(&mut self, path: &str, length: u64, holder: &str) -> Outcome<bool> {
        if (length as i64) < 0 {
            return Err(Failure::IllegalArgument
                .because(format!("Cannot truncate to a negative file size: {}.", length as i64)));
        }
        let resolved = self.read().resolve(path)?;
        resolved.target().map_or(Ok(()), |inode| self.request.user.check(inode, Access::WRITE))?;
        let inode = resolved.file()?;
        self.read().check_not_lazy(inode, "truncate")?;
        if inode.writer().is_some_and(|writer| writer.is_truncating) {
            let busy = || {
                Failure::AlreadyBeingCreated
                    .because(format!("Failed to TRUNCATE_FILE {path}: it is being truncated."))
            };
            return if inode.length() == length { Ok(false) } else { Err(busy()) };
        }
        let file = inode.id();
        self.check_unleased(file, "TRUNCATE_FILE", holder)?;

        let inode = self.read().known(file);
        let (mut kept_blocks, mut end) = (0_usize, 0);
        for (_, info) in inode.blocks() {
            if end < length {
                (kept_blocks, end) = (kept_blocks + 1, end + info.block.length);
            }
        }
        if end < length {
            let message = format!(
                "Cannot truncate to a larger file size. Current size: {end}, truncate size: {length}."
            );
            return Err(Failure::IllegalArgument.because(message));
        }
        if inode.length() == length {
            return Ok(true);
        }
        // Without a good replica the cut could never be made, and the file would stay open.
        if let Some((slot, info)) = inode.blocks().nth(kept_blocks.saturating_sub(1)).filter(|_| end > length)
            && self.state.blocks.census(slot, &info).good == 0
        {
            return Err(
                Failure::Io.for_now(format!("truncate: blk_{} of {path} has no good replica", info.block.id))
            );
        }
        let stamp = self.state.namespace().last_stamp().next();
        let holder = recovery_holder(stamp);
        let cut = (end > length).then_some((end - length, stamp, holder.as_str()));
        let first_changed = kept_blocks - usize::from(cut.is_some());
        // The cut block has its full size set aside until it is cut, and what snapshots hold is not released.
        self.read().check_space_quota(inode, || {
            let changed = inode.blocks().skip(first_changed).zip(inode.held_blocks(first_changed));
            let released =
                changed.filter(|(_, is_held)| !is_held).map(|((_, info), _)| info.block.length).sum();
            (space_of(inode, cut.map_or(0, |_| inode.profile().block_size)), space_of(inode, released))
        })?;
        let is_held = cut.is_some() && inode.held_blocks(first_changed).next() == Some(true);
        let copy = is_held.then(|| self.state.namespace().next_block_id());
        self.commit(Edit::Truncate { file, kept_blocks, cut, copy })?;
        if cut.is_some() {
            self.order_recovery(file);
        }
        Ok(cut.is_none())
    }

    /// Moves the sources' blocks to the end of the target, and deletes the sources.
    pub fn concat(&mut self, target: &str, sources: &[String]) -> Outcome<()> {
        let view = self.read();
        if target.is_empty() || sources.is_empty() {
            let problem = if target.is_empty() { "Target file name is empty" } else { "No sources given" };
            return Err(Failure::BadArgument.because(problem));
        }
        if let Some(path) =
            [target].into_iter().chain(sources.iter().map(|it| &**it)).find(|it| is_redirected(it))
        {
            let message = format!("Concat operation doesn't support .reserved relative path : {path}");
            return Err(Failure::Io.because(message));
        }
        let resolved = view.resolve(target)?;
        resolved.target().map_or(Ok(()), |inode| view.user().check(inode, Access::WRITE))?;
        let file = resolved.file()?;
        if file.writer().is_some() {
            return Err(Failure::IllegalArgument
                .because(format!("concat: target file {target} is under construction")));
        }
        let limit = self.state.settings.limits.blocks_per_file;
        let (mut ids, mut blocks) = (Vec::new(), file.blocks().len());
        for path in sources {
            let source = view.concat_source(file, path)?;
            ids.push(source.id());
            blocks += source.blocks().len();
            if blocks > limit {
                let message = format!(
                    "concat: {target} would pass dfs.namenode.fs-limits.max-blocks-per-file, which is {limit}"
                );
                return Err(Failure::Io.because(message));
            }
        }
        if ids.iter().collect::<HashSet<_>>().len() < ids.len() {
            return Err(
                Failure::IllegalArgument.because("concat: at least two of the source files are the same")
            );
        }
        view.check_space_quota(file, || {
            let sources = || ids.iter().map(|&id| view.known(id).tally().current);
            let (first_space, space) =
                (sources().map(|it| it.length).sum(), sources().map(|it| it.space).sum());
            (space_of(file, first_space), Usage { space, first_space, ..Usage::default() })
        })?;
        self.commit(Edit::Concat { file: file.id(), sources: ids })
    }
}

impl<'a> Reading<'a> {
    fn concat_source(self, target: Inode<'_>, path: &str) -> Outcome<Inode<'a>> {
        let resolved = self.resolve(path)?;
        resolved.target().map_or(Ok(()), |inode| self.user().check(inode, Access::READ))?;
        self.check_removable(resolved)?;
        let source = resolved.file()?;
        let message = if source.parent().map(Inode::id) != target.parent().map(Inode::id) {
            format!("Source file {path} is not in the same directory with the target {}", target.path())
        } else if source.is_held() {
            return refuse(format!("Concat: the source file {path} is in snapshot"));
        } else if source.id() == target.id() {
            format!("concat: the src file {path} is the same with the target file {}", target.path())
        } else if source.writer().is_some() || source.blocks().len() == 0 {
            format!("concat: source file {path} is invalid or empty or underConstruction")
        } else if source.profile().block_size > target.profile().block_size {
            let (own, limit) = (source.profile().block_size, target.profile().block_size);
            format!(
                "concat: source file {path} has preferred block size {own} which is greater than the target \
                 file's preferred block size {limit}"
            )
        } else {
            return Ok(source);
        };
        Err(Failure::IllegalArgument.because(message))
    }
}
