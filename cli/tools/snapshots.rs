//! `staddle snapshotDiff`, `lsSnapshottableDir` and `lsSnapshot`.

use std::{collections::HashMap, process::ExitCode};

use anyhow::Result;
use bytes::Bytes;
use jiff::tz::TimeZone;
use staddle_client::{Client, path};
use staddle_config::Config;
use staddle_proto::{hadoop::*, mode_string};

use super::{is_help, run, usage};
use crate::fs::{MINUTES, Shell, format_time};

const DIFF_USAGE: &str = "snapshotDiff <snapshotDir> <from> <to>\n\
    Shows what changed between two snapshots. \".\" stands for the directory as it is now.";
const DIRECTORIES_USAGE: &str = "lsSnapshottableDir\n\
    Lists your directories that allow snapshots, or for the superuser all.";
const SNAPSHOTS_USAGE: &str = "lsSnapshot <snapshotDir>\nLists a directory's snapshots.";

pub async fn diff(config: Config, words: Vec<String>) -> Result<ExitCode> {
    let [directory, from, to] = &words[..] else { return usage(DIFF_USAGE, &words) };
    let [from, to] = [from, to].map(|name| match name.as_str() {
        "." => "",
        name => name.strip_prefix(".snapshot/").or(name.strip_prefix("/.snapshot/")).unwrap_or(name),
    });
    run("snapshotDiff", config, async |shell| {
        let root = shell.place(directory)?;
        let client = root.hdfs("a snapshot")?;
        let request = GetSnapshotDiffReportRequestProto {
            snapshot_root: root.path.clone(),
            from_snapshot: from.into(),
            to_snapshot: to.into(),
        };
        // The present may change between pages, so it is compared in one call.
        let entries = if from.is_empty() || to.is_empty() {
            client
                .call::<_, GetSnapshotDiffReportResponseProto>("getSnapshotDiffReport", &request)
                .await?
                .diff_report
                .diff_report_entries
        } else {
            report_entries(all_pages(client, request).await?)
        };
        let [from, to] = [from, to].map(|name| {
            if name.is_empty() { "current directory".into() } else { format!("snapshot {name}") }
        });
        shell.print(format_args!("Difference between {from} and {to} under directory {}:", root.path))?;
        let show = |path: &[u8]| {
            if path.is_empty() { ".".into() } else { format!("./{}", String::from_utf8_lossy(path)) }
        };
        for entry in entries {
            let target = if entry.modification_label == "R" {
                format!(" -> {}", show(entry.target_path()))
            } else {
                String::new()
            };
            shell.print(format_args!("{}\t{}{target}", entry.modification_label, show(&entry.fullpath)))?;
        }
        shell.print("")
    })
    .await
}

async fn all_pages(
    client: &Client,
    between: GetSnapshotDiffReportRequestProto,
) -> Result<SnapshotDiffReportListingProto> {
    let edge = SnapshotDiffReportCursorProto { start_path: Bytes::new(), index: -1 };
    let GetSnapshotDiffReportRequestProto { snapshot_root, from_snapshot, to_snapshot } = between;
    let mut request = GetSnapshotDiffReportListingRequestProto {
        snapshot_root,
        from_snapshot,
        to_snapshot,
        cursor: Some(edge.clone()),
    };
    let mut all = SnapshotDiffReportListingProto::default();
    loop {
        let answer: GetSnapshotDiffReportListingResponseProto =
            client.call("getSnapshotDiffReportListing", &request).await?;
        let page = answer.diff_report;
        all.modified_entries.extend(page.modified_entries);
        all.created_entries.extend(page.created_entries);
        all.deleted_entries.extend(page.deleted_entries);
        request.cursor = page.cursor.filter(|cursor| *cursor != edge);
        if request.cursor.is_none() {
            return Ok(SnapshotDiffReportListingProto { is_from_earlier: page.is_from_earlier, ..all });
        }
    }
}

/// Each changed path, and after a directory the entries that it gained and lost. The listing always
/// runs from the earlier snapshot to the later one.
fn report_entries(mut listing: SnapshotDiffReportListingProto) -> Vec<SnapshotDiffReportEntryProto> {
    let entry = |label: &str, path: &Bytes, target: Option<&Bytes>| SnapshotDiffReportEntryProto {
        fullpath: path.clone(),
        modification_label: label.into(),
        target_path: target.cloned(),
    };
    let (gained, lost) = if listing.is_from_earlier { ("+", "-") } else { ("-", "+") };
    let moved =
        listing.deleted_entries.iter().filter(|one| one.is_reference && !one.target_path().is_empty());
    let moves: HashMap<_, _> =
        moved.filter_map(|one| Some((one.file_id(), one.target_path.as_ref()?))).collect();
    let mut by_directory: HashMap<u64, Vec<_>> = HashMap::new();
    for created in listing.created_entries.iter().filter(|one| !moves.contains_key(&one.file_id())) {
        by_directory.entry(created.dir_id).or_default().push(entry(gained, &created.fullpath, None));
    }
    for deleted in &listing.deleted_entries {
        by_directory.entry(deleted.dir_id).or_default().push(match moves.get(&deleted.file_id()) {
            Some(target) if listing.is_from_earlier => entry("R", &deleted.fullpath, Some(target)),
            Some(target) => entry("R", target, Some(&deleted.fullpath)),
            None => entry(lost, &deleted.fullpath, None),
        });
    }
    // Name by name, and by Java's signed bytes.
    listing.modified_entries.sort_by_cached_key(|one| {
        one.fullpath.iter().map(|byte| (*byte != b'/').then_some(byte.cast_signed())).collect::<Vec<_>>()
    });
    let mut entries = Vec::new();
    for modified in &listing.modified_entries {
        entries.push(entry("M", &modified.fullpath, None));
        entries.extend(
            by_directory
                .get(&modified.dir_id)
                .filter(|_| modified.is_reference)
                .into_iter()
                .flatten()
                .cloned(),
        );
    }
    entries
}

/// A directory's status, two further columns, and its path.
struct Row(HdfsFileStatusProto, [String; 2], String);

pub async fn list_directories(config: Config, words: Vec<String>) -> Result<ExitCode> {
    if !words.is_empty() {
        return usage(DIRECTORIES_USAGE, &words);
    }
    run("lsSnapshottableDir", config, async |shell| {
        let start = shell.working_directory("/")?;
        let answer: GetSnapshottableDirListingResponseProto =
            start.hdfs("a snapshot")?.call("getSnapshottableDirListing", &Empty {}).await?;
        let row = |one: SnapshottableDirectoryStatusProto| {
            let path = full_path(&one.parent_fullpath, "", &one.dir_status);
            Row(
                one.dir_status,
                [one.snapshot_number, one.snapshot_quota].map(|number| number.to_string()),
                path,
            )
        };
        print_rows(
            shell,
            answer
                .snapshottable_dir_list
                .unwrap_or_default()
                .snapshottable_dir_listing
                .into_iter()
                .map(row)
                .collect(),
        )
    })
    .await
}

pub async fn list_snapshots(config: Config, words: Vec<String>) -> Result<ExitCode> {
    if words.len() != 1 || is_help(&words[0]) {
        return usage(SNAPSHOTS_USAGE, &words);
    }
    run("lsSnapshot", config, async |shell| {
        let root = shell.place(&words[0])?;
        let request = GetSnapshotListingRequestProto { snapshot_root: root.path.clone() };
        let answer: GetSnapshotListingResponseProto =
            root.hdfs("a snapshot")?.call("getSnapshotListing", &request).await?;
        let row = |one: SnapshotStatusProto| {
            let path = full_path(&one.parent_fullpath, ".snapshot", &one.dir_status);
            let state = if one.is_deleted { "DELETED" } else { "ACTIVE" };
            Row(one.dir_status, [one.snapshot_id.to_string(), state.into()], path)
        };
        print_rows(
            shell,
            answer.snapshot_list.unwrap_or_default().snapshot_listing.into_iter().map(row).collect(),
        )
    })
    .await
}

fn full_path(parent: &[u8], between: &str, status: &HdfsFileStatusProto) -> String {
    path::resolve(
        "/",
        &format!("{}/{between}/{}", String::from_utf8_lossy(parent), String::from_utf8_lossy(&status.path)),
    )
}

fn print_rows(shell: &Shell, rows: Vec<Row>) -> Result<()> {
    if rows.is_empty() {
        return shell.print("");
    }
    let width = |cell: fn(&Row) -> &str| rows.iter().map(|row| cell(row).chars().count()).max().unwrap_or(0);
    let (owners, groups) = (width(|row| &row.0.owner), width(|row| &row.0.group));
    let (firsts, seconds) = (width(|row| &row.1[0]), width(|row| &row.1[1]));
    let zone = TimeZone::system();
    for Row(status, [first, second], path) in &rows {
        let HdfsFileStatusProto { owner, group, length, .. } = status;
        let (mode, replication) = (mode_string(true, status.permission.perm), status.block_replication());
        let time = format_time(status.modification_time, &zone, MINUTES);
        shell.print(format_args!("{mode} {replication} {owner:owners$} {group:groups$} {length} {time} {first:>firsts$} {second:>seconds$} {path}"))?;
    }
    Ok(())
}
