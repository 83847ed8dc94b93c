//! `-du` and `-df`.

use anyhow::Result;
use staddle_proto::hadoop::{Empty, GetFsStatsResponseProto};

use super::{
    flags::{Flags, MANY},
    glob,
    item::Item,
    local,
    ordered::{CALLS_AT_ONCE, Task, run_in_order},
    shell::Shell,
    size::format_size,
};

const DU_HEADER: [&str; 3] = ["SIZE", "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS", "FULL_PATH_NAME"];
const DF_HEADER: [&str; 5] = ["Filesystem", "Size", "Used", "Available", "Use%"];

pub async fn du(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "s h v x", 0..=MANY)?;
    let items = glob::expand_all(shell, &flags.operands_or(".")).await?;
    let run = async |(item, is_opened): (Item, bool)| {
        if !(is_opened && item.is_directory()) {
            return (measure(item, &flags).await.map(Some), Vec::new());
        }
        match item.children().await {
            Ok(children) => {
                (Ok(None), children.into_iter().map(|child| Task::from((child, false))).collect())
            }
            Err(error) => (Err(error), Vec::new()),
        }
    };
    let mut rows = Vec::new();
    let tasks = items.into_iter().map(|item| Task::from((item, !flags.has("s")))).collect();
    run_in_order(tasks, CALLS_AT_ONCE, run, |row| shell.report(row).map(|row| rows.extend(row.flatten())))
        .await?;
    if flags.has("v") && !rows.is_empty() {
        rows.insert(0, DU_HEADER.map(String::from));
    }
    let [first, second, _] = widths(&rows);
    rows.iter().try_for_each(|[size, consumed, path]| {
        shell.print(format_args!("{size:first$}  {consumed:second$}  {path}"))
    })
}

async fn measure(item: Item, flags: &Flags) -> Result<[String; 3]> {
    item.existing()?;
    let summary = item.place.summary().await?;
    let size = |all: u64, in_snapshots| {
        format_size(all.saturating_sub(if flags.has("x") { in_snapshots } else { 0 }), flags.has("h"))
    };
    Ok([
        size(summary.length, summary.snapshot_length()),
        size(summary.space_consumed, summary.snapshot_space_consumed()),
        item.shown,
    ])
}

pub async fn df(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "h", 0..=MANY)?;
    let mut rows = Vec::new();
    for item in glob::expand_all(shell, &flags.operands_or("/")).await? {
        let Some(figures @ [capacity, used, _]) = shell.report(capacity_used_free(&item).await)? else {
            continue;
        };
        let percent = format!("{}%", (used as f64 / capacity as f64 * 100.0).round());
        let [capacity, used, free] = figures.map(|bytes| format_size(bytes, flags.has("h")));
        rows.push([item.place.file_system(), capacity, used, free, percent]);
    }
    if !rows.is_empty() {
        rows.insert(0, DF_HEADER.map(String::from));
    }
    let [first, second, third, fourth, fifth] = widths(&rows);
    rows.iter().try_for_each(|[name, capacity, used, free, percent]| {
        shell.print(format_args!(
            "{name:first$}  {capacity:>second$}  {used:>third$}  {free:>fourth$}  {percent:>fifth$}"
        ))
    })
}

async fn capacity_used_free(item: &Item) -> Result<[u64; 3]> {
    item.existing()?;
    if let Some(client) = &item.place.client {
        let stats: GetFsStatsResponseProto = client.call("getFsStats", &Empty {}).await?;
        return Ok([stats.capacity, stats.used, stats.remaining]);
    }
    let disk = local::at(&item.place.path, rustix::fs::statvfs(&item.place.path).map_err(Into::into))?;
    Ok([disk.f_blocks, disk.f_blocks.saturating_sub(disk.f_bfree), disk.f_bfree]
        .map(|blocks| blocks * disk.f_frsize))
}

fn widths<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> [usize; COLUMNS] {
    std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0))
}
