//! `-count`.

use anyhow::Result;
use staddle_proto::hadoop::{
    ContentSummaryProto, GetQuotaUsageRequestProto, GetQuotaUsageResponseProto, QuotaUsageProto,
    StorageTypeProto::{self, Archive, Disk, Nvdimm, Provided, Ssd},
};

use super::{
    flags::{Flags, MANY, UsageError},
    item::Item,
    ls,
    shell::Shell,
    size::format_size,
    walk::Walk,
};

/// Those that can have a quota, in Hadoop's order.
pub const QUOTA_TYPES: [StorageTypeProto; 5] = [Ssd, Disk, Archive, Provided, Nvdimm];

const QUOTA_COLUMNS: [(&str, usize); 4] =
    [("QUOTA", 12), ("REM_QUOTA", 15), ("SPACE_QUOTA", 15), ("REM_SPACE_QUOTA", 15)];
const COUNT_COLUMNS: [(&str, usize); 3] = [("DIR_COUNT", 12), ("FILE_COUNT", 12), ("CONTENT_SIZE", 18)];
const POLICY_COLUMN: (&str, usize) = ("ERASURECODING_POLICY", 20);
const SNAPSHOT_COLUMNS: [(&str, usize); 4] = [
    ("SNAPSHOT_LENGTH", 18),
    ("SNAPSHOT_FILE_COUNT", 24),
    ("SNAPSHOT_DIR_COUNT", 24),
    ("SNAPSHOT_SPACE_CONSUMED", 28),
];

pub fn storage_type(name: &str) -> Result<StorageTypeProto, UsageError> {
    let name = name.to_uppercase();
    StorageTypeProto::from_str_name(&name)
        .ok_or_else(|| UsageError(format!("No enum constant org.apache.hadoop.fs.StorageType.{name}")))
}

struct Counter {
    flags: Flags,
    /// If given, their quotas take the place of the other quotas and the counts.
    types: Option<Vec<StorageTypeProto>>,
    shows_quotas: bool,
    shows_counts: bool,
}

pub async fn run(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "q h v u x e s t=", 1..=MANY)?;
    let shows_quotas = flags.has("q") || flags.has("u");
    let types = flags.value("t").filter(|_| shows_quotas).map(|list| match list.to_lowercase().as_str() {
        "" | "all" => Ok(QUOTA_TYPES.to_vec()),
        _ => list.trim_end_matches(',').split(',').map(storage_type).collect(),
    });
    let types = types.transpose()?;
    if shows_quotas && flags.has("x") {
        shell.print("q or u option is given, the -x option is ignored.")?;
    }
    let counter = Counter { shows_counts: types.is_none() && !flags.has("u"), shows_quotas, types, flags };
    let columns = counter.columns();
    let row = |cells: Vec<String>, last: &str| {
        cells.iter().zip(&columns).map(|(cell, (_, width))| format!("{cell:>width$} ")).collect::<String>()
            + last
    };
    if counter.flags.has("v") {
        shell.print(row(columns.iter().map(|(name, _)| name.clone()).collect(), "PATHNAME"))?;
    }
    Walk::pipelined(shell)
        .operands(&counter.flags.operands, async |item, output| {
            output.line(row(counter.cells(item).await?, &item.shown));
            Ok(())
        })
        .await
}

impl Counter {
    fn columns(&self) -> Vec<(String, usize)> {
        let by_type = self.types.iter().flatten().map(StorageTypeProto::as_str_name);
        let by_type =
            by_type.flat_map(|name| [(format!("{name}_QUOTA"), 14), (format!("REM_{name}_QUOTA"), 18)]);
        let groups = [
            (self.shows_quotas && self.types.is_none(), &QUOTA_COLUMNS[..]),
            (self.shows_counts, &COUNT_COLUMNS),
            (self.flags.has("e"), &[POLICY_COLUMN]),
            (self.flags.has("s"), &SNAPSHOT_COLUMNS),
        ];
        let others = groups.into_iter().filter(|(is_shown, _)| *is_shown).flat_map(|(_, columns)| columns);
        by_type.chain(others.map(|(name, width)| (name.to_string(), *width))).collect()
    }

    async fn cells(&self, item: &Item) -> Result<Vec<String>> {
        item.existing()?;
        let mut cells = Vec::new();
        if self.shows_counts {
            let summary = item.place.summary().await?;
            if self.shows_quotas {
                cells = self.quotas(&usage_of(&summary));
            }
            let leaves_out = self.flags.has("x") && !self.shows_quotas;
            let counts = [
                (summary.directory_count, summary.snapshot_directory_count()),
                (summary.file_count, summary.snapshot_file_count()),
                (summary.length, summary.snapshot_length()),
            ];
            cells.extend(
                counts.map(|(all, in_snapshots)| {
                    self.difference(all, if leaves_out { in_snapshots } else { 0 })
                }),
            );
        } else {
            cells = self.quotas(&quota_usage(item).await?);
        }
        if self.flags.has("e") {
            let policy = ls::policy(item).await?;
            cells.push(if policy == "Replicated" { policy } else { format!("EC:{policy}") });
        }
        if self.flags.has("s") {
            let all = item.place.summary().await?;
            let figures = [
                all.snapshot_length(),
                all.snapshot_file_count(),
                all.snapshot_directory_count(),
                all.snapshot_space_consumed(),
            ];
            cells.extend(figures.map(|figure| self.difference(figure, 0)));
        }
        Ok(cells)
    }

    /// Each quota, and what is left of it.
    fn quotas(&self, usage: &QuotaUsageProto) -> Vec<String> {
        let of_type = |wanted: &StorageTypeProto| {
            let mut all = usage.type_quota_infos.iter().flat_map(|infos| &infos.type_quota_info);
            all.find(|info| info.r#type() == *wanted)
                .map_or((u64::MAX, 0), |info| (info.quota, info.consumed))
        };
        let pairs = match &self.types {
            Some(types) => types.iter().map(of_type).collect(),
            None => {
                vec![(usage.quota, usage.file_and_directory_count), (usage.space_quota, usage.space_consumed)]
            }
        };
        let cells = |(quota, used): (u64, u64)| match quota.cast_signed() {
            ..0 => ["none".into(), "inf".into()],
            _ => [self.difference(quota, 0), self.difference(quota, used)],
        };
        pairs.into_iter().flat_map(cells).collect()
    }

    fn difference(&self, whole: u64, part: u64) -> String {
        (if part > whole { "-" } else { "" }).to_owned()
            + &format_size(whole.abs_diff(part), self.flags.has("h"))
    }
}

async fn quota_usage(item: &Item) -> Result<QuotaUsageProto> {
    let Some(client) = &item.place.client else { return Ok(usage_of(&item.place.summary().await?)) };
    let request = GetQuotaUsageRequestProto { path: item.place.path.clone() };
    Ok(client.call::<_, GetQuotaUsageResponseProto>("getQuotaUsage", &request).await?.usage)
}

fn usage_of(summary: &ContentSummaryProto) -> QuotaUsageProto {
    QuotaUsageProto {
        file_and_directory_count: summary.file_count + summary.directory_count,
        quota: summary.quota,
        space_consumed: summary.space_consumed,
        space_quota: summary.space_quota,
        type_quota_infos: None,
    }
}
