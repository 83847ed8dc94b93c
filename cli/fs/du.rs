//! `-du`.

use anyhow::Result;
use futures::{StreamExt, stream};

use super::{
    flags::Flags,
    glob,
    item::{Item, Remote},
    shell::Shell,
    size::format_size,
};

const SUMMARIES_AT_ONCE: usize = 16;
const HEADER: [&str; 3] = ["SIZE", "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS", "FULL_PATH_NAME"];

pub async fn run(shell: &Shell, flags: Flags) -> Result<()> {
    let mut items = Vec::new();
    for item in glob::expand_all(shell, &flags.operands_or_home()).await? {
        if item.is_directory() && !flags.has("s") {
            items.extend(shell.report(item.children().await)?.into_iter().flatten());
        } else {
            items.push(item);
        }
    }
    let mut rows = Vec::new();
    let mut measured =
        stream::iter(items).map(|item| measure(item, flags.has("h"))).buffered(SUMMARIES_AT_ONCE);
    while let Some(row) = measured.next().await {
        rows.extend(shell.report(row)?);
    }
    if flags.has("v") && !rows.is_empty() {
        rows.insert(0, HEADER.map(String::from));
    }
    let [first, second] = [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|[size, consumed, path]| {
        shell.print(format_args!("{size:first$}  {consumed:second$}  {path}"))
    })
}

async fn measure(item: Item<Remote>, human: bool) -> Result<[String; 3]> {
    item.existing()?;
    let summary = item.place.client.content_summary(&item.place.path).await?;
    Ok([format_size(summary.length, human), format_size(summary.space_consumed, human), item.shown])
}
