//! Setting quotas, checking a change against them, and reporting what a tree holds.

use staddle_proto::hadoop::{
    ContentSummaryProto, QuotaUsageProto, StorageTypeProto, StorageTypeQuotaInfoProto,
    StorageTypeQuotaInfosProto,
};

use super::{Failure, Outcome, Reading, Writing};
use crate::edits::Edit;
use crate::namespace::{Inode, QUOTA_TYPES, Tally, Usage};

/// What `setQuota` is given to leave a quota alone, and to remove it.
pub const QUOTA_KEPT: i64 = i64::MAX;
pub const QUOTA_CLEARED: i64 = -1;

/// What HDFS calls this use of `setQuota`, in refusals and in the audit log.
pub fn quota_command(names: i64, space: i64) -> &'static str {
    match (names, space) {
        (QUOTA_CLEARED, QUOTA_KEPT) => "clearQuota",
        (QUOTA_KEPT, QUOTA_CLEARED) => "clearSpaceQuota",
        (_, QUOTA_KEPT) => "setQuota",
        _ => "setSpaceQuota",
    }
}

impl Writing<'_> {
    /// With a storage type, `space` is the quota of that type.
    pub fn set_quota(
        &mut self,
        path: &str,
        names: i64,
        space: i64,
        kind: Option<StorageTypeProto>,
    ) -> Outcome<()> {
        self.request.user.check_superuser_for(quota_command(names, space))?;
        let resolved = self.read().resolve(path)?;
        if names.min(space) < QUOTA_CLEARED {
            let message = format!("Illegal value for nsQuota or ssQuota : {names} and {space}");
            return Err(Failure::BadArgument.because(message));
        }
        if kind.is_some() && names != QUOTA_KEPT {
            let message =
                format!("Failed to set quota by storage type because nsQuota value is illegal {names}");
            return Err(Failure::UnsupportedAction.because(message));
        }
        let directory = resolved.directory()?;
        let mut quota = Box::new(directory.quota().unwrap_or_default());
        let set = |quota: &mut Option<u64>, wanted: i64| {
            if wanted != QUOTA_KEPT {
                *quota = wanted.try_into().ok();
            }
        };
        set(&mut quota.names, names);
        match kind.map(|kind| QUOTA_TYPES.iter().position(|&known| known == kind)) {
            None => set(&mut quota.space, space),
            // HDFS fills in the figure that is left out from the space quota, even for a type.
            Some(Some(place)) if space == QUOTA_KEPT => quota.by_type[place] = quota.space,
            Some(Some(place)) => set(&mut quota.by_type[place], space),
            Some(None) => {
                return Err(Failure::BadArgument.because("Invalid values for quota : RAM_DISK has none"));
            }
        }
        self.commit(Edit::SetQuota { directory: directory.id(), quota })
    }
}

impl<'a> Reading<'a> {
    /// The file or directory that a summary is asked of.
    pub fn summarized(self, path: &str) -> Outcome<Inode<'a>> {
        self.resolve(path)?
            .target()
            .ok_or_else(|| Failure::NotFound.because(format!("File does not exist: {path}")))
    }

    /// It checks no permission below the top.
    pub fn content_summary(self, top: Inode<'_>) -> ContentSummaryProto {
        let tally = self.typed(top.tally(), top);
        let (total, retained, usage) = (tally.total(), tally.retained(), self.quota_usage(top));
        ContentSummaryProto {
            length: total.length,
            file_count: total.files.into(),
            directory_count: total.directories.into(),
            quota: usage.quota,
            space_consumed: usage.space_consumed,
            space_quota: usage.space_quota,
            type_quota_infos: usage.type_quota_infos,
            snapshot_length: Some(retained.length),
            snapshot_file_count: Some(retained.files.into()),
            snapshot_directory_count: Some(retained.directories.into()),
            snapshot_space_consumed: Some(retained.space),
            erasure_coding_policy: Some(if top.is_directory() { "" } else { "Replicated" }.into()),
        }
    }

    /// It checks no permission below the top.
    pub fn quota_usage(self, top: Inode<'_>) -> QuotaUsageProto {
        let (tally, quota) = (self.typed(top.tally(), top), top.quota().unwrap_or_default());
        let shown = |quota: Option<u64>| quota.unwrap_or(QUOTA_CLEARED as u64);
        let of_type = |(place, consumed): (usize, u64)| StorageTypeQuotaInfoProto {
            r#type: Some(QUOTA_TYPES[place].into()),
            quota: shown(quota.by_type[place]),
            consumed,
        };
        // HDFS leaves the types out even where a quota is 0.
        let has_types = quota.by_type.into_iter().flatten().chain(tally.by_type()).any(|it| it > 0);
        QuotaUsageProto {
            file_and_directory_count: names_in(tally.total()) as u64,
            quota: shown(top.shown_name_quota()),
            space_consumed: tally.total().space,
            space_quota: shown(quota.space),
            type_quota_infos: has_types.then(|| StorageTypeQuotaInfosProto {
                type_quota_info: tally.by_type().into_iter().enumerate().map(of_type).collect(),
            }),
        }
    }

    /// Checks that `count` files or directories may be made under a directory.
    #[inline]
    pub(super) fn check_name_quota(self, directory: Inode<'_>, count: impl FnOnce() -> usize) -> Outcome<()> {
        if !self.namespace().has_quotas() {
            return Ok(());
        }
        // HDFS makes them one by one, so its message tells of the first that does not fit.
        let room =
            |it: Inode<'_>| Some(it.quota()?.names?.saturating_sub(names_in(it.tally().total()) as u64));
        let first_refused = directory.ancestry().filter_map(room).min().map_or(u64::MAX, |room| room + 1);
        let files = first_refused.min(count() as u64) as u32;
        self.check_quotas(directory.ancestry(), &Usage { files, ..Usage::default() }.into())
    }

    /// Checks that a file may take more space, which `growth` gives as the space to be added and to be released.
    #[inline]
    pub(super) fn check_space_quota(
        self,
        file: Inode<'_>,
        growth: impl FnOnce() -> (Usage, Usage),
    ) -> Outcome<()> {
        if !self.namespace().has_quotas() {
            return Ok(());
        }
        let (added, released) = growth();
        self.check_quotas(file.ancestry(), &self.typed(Tally::from(added).minus(&released.into()), file))
    }

    /// What a snapshot holds in a place goes on counting there, so it takes room in the common ancestors too.
    pub(super) fn check_move_quota(
        self,
        inode: Inode<'_>,
        parent: Inode<'_>,
        replaced: Option<Inode<'_>>,
    ) -> Outcome<()> {
        if !self.namespace().has_quotas() {
            return Ok(());
        }
        let released = replaced.filter(|old| !old.is_held_here()).map(Inode::tally).unwrap_or_default();
        let growth = self.typed(inode.tally().minus(&released), parent);
        let is_held = inode.is_held_here();
        let limited = parent.ancestry().filter(|directory| directory.quota().is_some());
        self.check_quotas(
            limited.take_while(|directory| is_held || !inode.is_within(directory.id())),
            &growth,
        )
    }

    fn check_quotas<'i>(self, directories: impl Iterator<Item = Inode<'i>>, growth: &Tally) -> Outcome<()> {
        for (directory, quota) in directories.filter_map(|directory| Some((directory, directory.quota()?))) {
            let tally = self.typed(directory.tally(), directory);
            let (used, added) = (tally.total(), growth.total());
            if let Some((quota, count)) = excess(quota.names, names_in(used) as u64, names_in(added)) {
                return Err(Failure::NameQuota.because(format!(
                    "The NameSpace quota (directories and files) of directory {} is exceeded: quota={quota} file count={count}",
                    directory.path()
                )));
            }
            if let Some((quota, space)) = excess(quota.space, used.space, added.space as i64) {
                return Err(Failure::SpaceQuota.because(format!(
                    "The DiskSpace quota of {} is exceeded: quota = {quota} B = {} but diskspace consumed = {space} B = {}",
                    directory.path(),
                    in_units(quota),
                    in_units(space)
                )));
            }
            for (place, kind) in QUOTA_TYPES.iter().enumerate() {
                let (used, added) = (tally.by_type()[place], growth.by_type()[place] as i64);
                if let Some((quota, space)) = excess(quota.by_type[place], used, added) {
                    return Err(Failure::TypeQuota.because(format!(
                        "Quota by storage type : {} on path : {} is exceeded. quota = {} but space consumed = {}",
                        kind.as_str_name(),
                        directory.path(),
                        in_units(quota),
                        in_units(space)
                    )));
                }
            }
        }
        Ok(())
    }

    /// A tally under the storage policy that is in force at `place`.
    fn typed(self, tally: Tally, place: Inode<'_>) -> Tally {
        tally.under_policy(self.namespace().policy_of(place))
    }
}

/// The space of some of a file's bytes, at the replication that its blocks have.
pub(super) fn space_of(file: Inode<'_>, bytes: u64) -> Usage {
    Usage::of_space(bytes, file.block_replication())
}

/// Negative for a difference that takes names away.
fn names_in(usage: Usage) -> i64 {
    (usage.files.wrapping_add(usage.directories) as i32).into()
}

/// The quota and the new usage, if something is added and passes it.
fn excess(quota: Option<u64>, used: u64, added: i64) -> Option<(u64, u64)> {
    let after = used.saturating_add_signed(added);
    quota.filter(|&quota| added > 0 && after > quota).map(|quota| (quota, after))
}

/// `1023 B`, `2 KB` or `2.50 MB`, as Hadoop's messages have it.
fn in_units(bytes: u64) -> String {
    let mut power = bytes.checked_ilog2().unwrap_or(0) / 10;
    let scaled = |power: u32| format!("{:.2}", bytes as f64 / (1_u64 << (10 * power)) as f64);
    let number = if bytes.trailing_zeros() >= 10 * power {
        (bytes >> (10 * power)).to_string()
    } else {
        power += u32::from(scaled(power).starts_with("1024"));
        scaled(power)
    };
    format!("{number} {}B", ["", "K", "M", "G", "T", "P", "E"][power as usize])
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_read_as_in_hadoops_messages() {
        let texts = [0, 1_023, 2_048, 5 << 19, (1 << 20) - 1, u64::MAX].map(super::in_units);
        assert_eq!(texts, ["0 B", "1023 B", "2 KB", "2.50 MB", "1.00 MB", "16.00 EB"]);
    }
}
