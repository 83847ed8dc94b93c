//! `-ls`.

use std::cmp::Ordering;

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use staddle_client::FileStatus;

use super::{
    flags::Flags,
    glob,
    item::{Item, Remote},
    shell::Shell,
    size::format_size,
};

/// Under `-R`, Hadoop widens the columns for this many entries at a time.
const RECURSIVE_GROUP: usize = 100;

struct Lister<'a> {
    shell: &'a Shell,
    flags: Flags,
    zone: TimeZone,
    /// Of the replication, owner, group and size columns. They only grow.
    widths: [usize; 4],
}

pub async fn run(shell: &Shell, flags: Flags) -> Result<()> {
    flags.refuse("e")?;
    let items = glob::expand_all(shell, &flags.operands_or_home()).await?;
    let mut lister = Lister { shell, flags, zone: TimeZone::system(), widths: [3, 0, 0, 10] };
    for item in items {
        shell.report(lister.list_operand(item).await)?;
    }
    Ok(())
}

impl Lister<'_> {
    async fn list_operand(&mut self, item: Item<Remote>) -> Result<()> {
        if !item.existing()?.is_directory || self.flags.has("d") {
            self.widen(std::slice::from_ref(&item));
            return self.print(&item);
        }
        if self.flags.has("R") {
            return self.list_tree(&item).await;
        }
        let mut children = item.children().await?;
        if !children.is_empty() && !self.flags.has("C") {
            self.shell.print(format_args!("Found {} items", children.len()))?;
        }
        self.sort(&mut children);
        self.widen(&children);
        children.iter().try_for_each(|child| self.print(child))
    }

    async fn list_tree(&mut self, directory: &Item<Remote>) -> Result<()> {
        let mut children = directory.children().await?;
        if ["t", "S", "r"].iter().any(|flag| self.flags.has(flag)) {
            self.sort(&mut children);
        }
        for group in children.chunks(RECURSIVE_GROUP) {
            self.widen(group);
            for child in group {
                self.print(child)?;
                if child.is_directory() {
                    self.shell.report(Box::pin(self.list_tree(child)).await)?;
                }
            }
        }
        Ok(())
    }

    fn sort(&self, items: &mut [Item<Remote>]) {
        let by_path = |left: &Item<Remote>, right: &Item<Remote>| left.place.path.cmp(&right.place.path);
        let by = |key: &dyn Fn(&FileStatus) -> u64, left: &Item<Remote>, right: &Item<Remote>| {
            right.status.as_ref().map(key).cmp(&left.status.as_ref().map(key))
        };
        let (by_time, by_size, reverse) = (self.flags.has("t"), self.flags.has("S"), self.flags.has("r"));
        items.sort_by(|left, right| {
            let order: Ordering = if by_time {
                by(&|status| self.time_ms(status), left, right)
            } else if by_size {
                by(&|status| status.length, left, right)
            } else {
                by_path(left, right)
            };
            if reverse { order.reverse() } else { order }.then_with(|| by_path(left, right))
        });
    }

    fn time_ms(&self, status: &FileStatus) -> u64 {
        if self.flags.has("u") { status.accessed_ms } else { status.modified_ms }
    }

    fn widen(&mut self, items: &[Item<Remote>]) {
        for status in items.iter().filter_map(|item| item.status.as_ref()) {
            let cells =
                [&status.replication.to_string(), &status.owner, &status.group, &status.length.to_string()];
            for (width, cell) in self.widths.iter_mut().zip(cells) {
                *width = cell.chars().count().max(*width);
            }
        }
    }

    fn print(&self, item: &Item<Remote>) -> Result<()> {
        let path =
            if self.flags.has("q") { item.shown.replace(is_unprintable, "?") } else { item.shown.clone() };
        if self.flags.has("C") {
            return self.shell.print(path);
        }
        let status = item.existing()?;
        let replication = if status.is_directory { "-".into() } else { status.replication.to_string() };
        let mode = staddle_proto::mode_string(status.is_directory, status.mode.into());
        let acl = if status.has_acl { '+' } else { ' ' };
        let FileStatus { owner, group, .. } = status;
        let size = format_size(status.length, self.flags.has("h"));
        // Any number can be stored as a time, and must not stop a listing.
        let time = Timestamp::from_millisecond(self.time_ms(status).cast_signed()).unwrap_or(Timestamp::MAX);
        let time = self.zone.to_datetime(time).strftime("%Y-%m-%d %H:%M");
        let [first, second, third, fourth] = self.widths;
        self.shell.print(format_args!(
            "{mode}{acl}{replication:>first$} {owner:second$} {group:third$} {size:>fourth$} {time} {path}"
        ))
    }
}

/// Control characters, and those that hide or reorder the text around them.
fn is_unprintable(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{206F}' | '\u{FEFF}')
}
