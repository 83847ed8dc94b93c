//! `-ls`. Under `-R` directories are listed ahead of their turn.

use std::{cmp::Reverse, mem};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{Timestamp, tz::TimeZone};
use staddle_client::FileStatus;

use super::{
    flags::{Flags, MANY},
    glob,
    item::{self, Item},
    ordered::{CALLS_AT_ONCE, Task, run_in_order},
    shell::Shell,
    size::format_size,
};

pub const MINUTES: &str = "%Y-%m-%d %H:%M";
/// Under `-R`, Hadoop widens the columns for this many entries at a time.
const RECURSIVE_GROUP: usize = 100;

/// Any number can be stored as a time, and must not stop a listing.
pub fn format_time(milliseconds: u64, zone: &TimeZone, format: &str) -> String {
    let time = Timestamp::from_millisecond(milliseconds.cast_signed()).unwrap_or(Timestamp::MAX);
    zone.to_datetime(time).strftime(format).to_string()
}

enum Step {
    Operand(Item),
    Directory(Item),
    Print(Vec<Line>),
}

enum Line {
    Count(usize),
    /// For the entries that follow.
    Widths(Widths),
    /// With its erasure coding policy, under `-e`.
    Entry(Item, String),
}

#[derive(Default)]
struct Widths {
    /// Of the replication, owner, group and size. They never shrink.
    columns: [usize; 4],
    policy: usize,
}

struct Lister<'a> {
    shell: &'a Shell,
    flags: Flags,
    zone: TimeZone,
}

pub async fn run(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "C d h q R t S r u e", 0..=MANY)?;
    let items = glob::expand_all(shell, &flags.operands_or(".")).await?;
    let lister = Lister { shell, flags, zone: TimeZone::system() };
    let run = async |step| match step {
        Step::Print(lines) => (Ok(lines), Vec::new()),
        other => match lister.list(other).await {
            Ok(steps) => (Ok(Vec::new()), steps.into_iter().map(Task::from).collect()),
            Err(error) => (Err(error), Vec::new()),
        },
    };
    let mut widths = Widths { columns: [3, 0, 0, 10], policy: 0 };
    let accept = |lines: Result<Vec<Line>>| {
        shell.report(lines)?.into_iter().flatten().try_for_each(|line| lister.print(line, &mut widths))
    };
    run_in_order(
        items.into_iter().map(|item| Step::Operand(item).into()).collect(),
        CALLS_AT_ONCE,
        run,
        accept,
    )
    .await
}

impl Lister<'_> {
    async fn list(&self, step: Step) -> Result<Vec<Step>> {
        let has = |flag| self.flags.has(flag);
        let directory = match step {
            Step::Operand(item) if !item.existing()?.is_directory || has("d") => {
                return Ok(vec![Step::Print(self.lines(vec![item]).await?)]);
            }
            Step::Operand(item) | Step::Directory(item) => item,
            print => return Ok(vec![print]),
        };
        let mut children = directory.children().await?;
        if !has("R") {
            self.sort(&mut children);
            let count = (!children.is_empty() && !has("C")).then_some(Line::Count(children.len()));
            return Ok(vec![Step::Print(count.into_iter().chain(self.lines(children).await?).collect())]);
        }
        // As in Hadoop, these flags change nothing here but the order of odd names, and the widths.
        let is_sorted = has("t") || has("S") || has("r");
        if is_sorted {
            item::sort(&mut children);
        }
        let group = if is_sorted { usize::MAX } else { RECURSIVE_GROUP };
        let (mut steps, mut lines) = (Vec::new(), Vec::new());
        let mut children = children.into_iter();
        while children.len() > 0 {
            for line in self.lines(children.by_ref().take(group).collect()).await? {
                let below = match &line {
                    Line::Entry(child, _) if child.is_directory() => Some(Step::Directory(child.clone())),
                    _ => None,
                };
                lines.push(line);
                steps.extend(below.into_iter().flat_map(|below| [Step::Print(mem::take(&mut lines)), below]));
            }
        }
        steps.push(Step::Print(lines));
        Ok(steps)
    }

    /// The entries, after the widths that they need.
    async fn lines(&self, items: Vec<Item>) -> Result<Vec<Line>> {
        let mut policies = vec![String::new(); items.len()];
        if self.flags.has("e") {
            policies = stream::iter(&items).map(policy).buffered(CALLS_AT_ONCE).try_collect().await?;
        }
        let mut widths =
            Widths { policy: policies.iter().map(String::len).max().unwrap_or(0), ..Widths::default() };
        for status in items.iter().flat_map(|item| &item.status) {
            let cells =
                [&status.replication.to_string(), &status.owner, &status.group, &status.length.to_string()];
            widths.widen(cells.map(|cell| cell.chars().count()));
        }
        let entries = items.into_iter().zip(policies).map(|(item, policy)| Line::Entry(item, policy));
        Ok([Line::Widths(widths)].into_iter().chain(entries).collect())
    }

    fn sort(&self, items: &mut [Item]) {
        item::sort(items);
        let (by_time, reverse) = (self.flags.has("t"), self.flags.has("r"));
        let key = |item: &Item| {
            item.status
                .as_ref()
                .map(|status| if by_time { self.time_ms(status) } else { status.length }.cast_signed())
        };
        match (by_time || self.flags.has("S"), reverse) {
            (true, true) => items.sort_by_key(key),
            (true, false) => items.sort_by_key(|item| Reverse(key(item))),
            (false, true) => items.reverse(),
            (false, false) => {}
        }
    }

    fn time_ms(&self, status: &FileStatus) -> u64 {
        if self.flags.has("u") { status.accessed_ms } else { status.modified_ms }
    }

    fn print(&self, line: Line, widths: &mut Widths) -> Result<()> {
        match line {
            Line::Count(count) => self.shell.print(format_args!("Found {count} items")),
            Line::Widths(needed) => {
                widths.widen(needed.columns);
                widths.policy = needed.policy;
                Ok(())
            }
            Line::Entry(item, _) if self.flags.has("C") => self.shell.print(item.shown),
            Line::Entry(item, policy) => self.print_entry(&item, &policy, widths),
        }
    }

    fn print_entry(&self, item: &Item, policy: &str, widths: &Widths) -> Result<()> {
        let path = if self.flags.has("q") { &item.shown.replace(is_unprintable, "?") } else { &item.shown };
        let status = item.existing()?;
        let replication = if status.is_directory { "-".into() } else { status.replication.to_string() };
        let mode = staddle_proto::mode_string(status.is_directory, status.mode.into());
        let acl = if status.has_acl { '+' } else { ' ' };
        let FileStatus { owner, group, .. } = status;
        let policy = if widths.policy > 0 { format!("{policy:0$} ", widths.policy) } else { policy.into() };
        let size = format_size(status.length, self.flags.has("h"));
        let time = format_time(self.time_ms(status), &self.zone, MINUTES);
        let [first, second, third, fourth] = widths.columns;
        self.shell.print(format_args!(
            "{mode}{acl}{replication:>first$} {owner:second$} {group:third$} {policy}{size:>fourth$} {time} {path}"
        ))
    }
}

impl Widths {
    fn widen(&mut self, needed: [usize; 4]) {
        self.columns = std::array::from_fn(|column| self.columns[column].max(needed[column]));
    }
}

pub async fn policy(item: &Item) -> Result<String> {
    item.place.hdfs("an erasure coding policy")?;
    Ok(item.place.summary().await?.erasure_coding_policy.unwrap_or_default())
}

/// Control characters, those that hide or reorder the text around them, and those for private use.
fn is_unprintable(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{AD}' | '\u{61C}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{206F}')
        || matches!(letter, '\u{E000}'..='\u{F8FF}' | '\u{FEFF}' | '\u{FFF0}'..='\u{FFFB}' | '\u{E0000}'..='\u{E00FF}' | '\u{F0000}'..)
}
