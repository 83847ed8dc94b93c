//! `staddle fsck`: prints the active NameNode's report on a path, and exits by its verdict.

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use staddle_client::path::{self, Uri};
use staddle_config::Config;
use staddle_rpc::http::escape;

use crate::{
    fs::{BROKEN_PIPE_EXIT_CODE, USAGE_EXIT_CODE, client_for},
    output::{is_closed_pipe, say},
    pages::Pages,
    tools::is_help,
};

pub const USAGE: &str = "\
Usage: staddle fsck [--conf DIR] [-fs URI] [-D key=value]... [<path>] [FLAG]...
  -files                    list each file
  -blocks                   with -files, list each block
  -locations, -racks        with -blocks, show where its replicas are
  -replicaDetails           with -blocks, show each replica's state
  -maintenance              count the replicas on DataNodes in maintenance
  -openforwrite             check open files too
  -includeSnapshots         check what snapshots hold too
  -storagepolicies          count the blocks whose replicas do and do not follow their storage policy
  -list-corruptfileblocks   list only the blocks without a good replica
  -blockId blk_ID...        describe these blocks and their replicas
  -move                     copy what is left of corrupt files to /lost+found
  -delete                   delete corrupt files
  --json                    print one JSON document instead
Hadoop's -showprogress, -replicate and -upgradedomains are passed to the NameNode.";

/// Each flag, and its parameter on the NameNode's page.
const FLAGS: &[(&str, &str)] = &[
    ("-move", "move"),
    ("-delete", "delete"),
    ("-files", "files"),
    ("-openforwrite", "openforwrite"),
    ("-blocks", "blocks"),
    ("-locations", "locations"),
    ("-racks", "racks"),
    ("-replicaDetails", "replicadetails"),
    ("-upgradedomains", "upgradedomains"),
    ("-storagepolicies", "storagepolicies"),
    ("-showprogress", "showprogress"),
    (LIST_CORRUPT, "listcorruptfileblocks"),
    ("-includeSnapshots", "includeSnapshots"),
    ("-maintenance", "maintenance"),
    ("-replicate", "replicate"),
    (JSON, "json"),
];
const JSON: &str = "--json";
const LIST_CORRUPT: &str = "-list-corruptfileblocks";

/// How a report's last line may end, and the exit code for it.
const VERDICTS: &[(&str, u8)] = &[
    ("is HEALTHY", 0),
    ("is EXCESS", 0),
    ("is CORRUPT", 1),
    ("is DECOMMISSIONED", 2),
    ("is DECOMMISSIONING", 3),
    ("is IN MAINTENANCE", 4),
    ("is ENTERING MAINTENANCE", 5),
    ("is STALE", 6),
    (r#""status":"HEALTHY"}"#, 0),
    (r#""status":"CORRUPT"}"#, 1),
];
/// For a missing path, a check that failed and a report that was cut short.
const NO_VERDICT_EXIT_CODE: u8 = 255;
/// A healthy tree gives no output until its summary, so this allows for a large one.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(600);

pub async fn run(config: Config, arguments: Vec<String>) -> Result<ExitCode> {
    if arguments.iter().any(|word| is_help(word)) {
        return say(USAGE).map(|()| ExitCode::SUCCESS);
    }
    let (operand, parameters) = match parse(&arguments) {
        Ok(parsed) => parsed,
        Err(problem) => {
            eprintln!("fsck: {problem}\n{USAGE}");
            return Ok(USAGE_EXIT_CODE.into());
        }
    };
    let has = |flag| arguments.iter().any(|word| word == flag);
    // The usual exit code for an error, 1, would read as CORRUPT.
    Ok(check(&config, operand, &parameters, has(LIST_CORRUPT), has(JSON)).await.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return BROKEN_PIPE_EXIT_CODE.into();
        }
        eprintln!("fsck: {error:#}");
        NO_VERDICT_EXIT_CODE.into()
    }))
}

async fn check(
    config: &Config,
    operand: &str,
    parameters: &str,
    lists_corrupt: bool,
    is_json: bool,
) -> Result<ExitCode> {
    let uri = Uri::parse(operand);
    let client = client_for(config, uri)?;
    let path = path::resolve(&client.home(), uri.path);
    // Only the active answers, so this finds it too.
    ensure!(client.status(&path).await?.is_some() || is_json, "Path '{path}' does not exist");
    let pages = Pages::of_last_active(config, &client, SILENCE_TIMEOUT)?;
    let page = format!("/fsck?path={}{parameters}", escape(&path));
    eprintln!("Connecting to namenode via {}", pages.url(&page));
    if lists_corrupt && !is_json {
        return list_corrupt(&pages, &page, operand).await;
    }
    let mut exit_code = NO_VERDICT_EXIT_CODE;
    for_each_line(&pages, &page, |line| {
        let verdict = VERDICTS.iter().find(|(ending, _)| line.ends_with(ending));
        exit_code = verdict.map_or(NO_VERDICT_EXIT_CODE, |(_, code)| *code);
        say(line)
    })
    .await?;
    Ok(exit_code.into())
}

/// The path, and the flags as query parameters.
fn parse(arguments: &[String]) -> Result<(&str, String), String> {
    let (mut operand, mut parameters) = (None, String::new());
    let mut words = arguments.iter().map(String::as_str).peekable();
    while let Some(word) = words.next() {
        if let Some((_, parameter)) = FLAGS.iter().find(|(flag, _)| *flag == word) {
            parameters += &format!("&{parameter}=1");
        } else if word == "-blockId" {
            let ids: Vec<_> = std::iter::from_fn(|| words.next_if(|id| !id.starts_with('-'))).collect();
            if ids.is_empty() {
                return Err("-blockId needs a block, such as blk_1073741825".into());
            }
            parameters += &format!("&blockId={}", escape(&ids.join(" ")));
        } else if word.starts_with('-') || word.is_empty() {
            return Err(format!("Illegal option '{word}'"));
        } else if operand.replace(word).is_some() {
            return Err(format!("can only operate on one path at a time '{word}'"));
        }
    }
    Ok((operand.unwrap_or("/"), parameters))
}

/// The NameNode lists corrupt blocks a page at a time, each with a cookie that asks for the next.
async fn list_corrupt(pages: &Pages, page: &str, operand: &str) -> Result<ExitCode> {
    const FRAMING: [&str; 3] = ["FSCK started by", "FSCK ended at", "The filesystem under path"];
    let (mut blocks, mut cookie, mut finished) = (0, 0u64, false);
    while !finished {
        let asked = cookie;
        let page = if cookie == 0 { page.into() } else { format!("{page}&startblockafter={cookie}") };
        let mut lines = Vec::new();
        for_each_line(pages, &page, |line| {
            if let Some(next) = line.strip_prefix("Cookie:") {
                cookie = next.trim().parse().unwrap_or(cookie);
            } else if line.ends_with("has no CORRUPT files") || line.ends_with("has no more CORRUPT files") {
                finished = true;
            } else if !line.is_empty() && !FRAMING.iter().any(|start| line.starts_with(start)) {
                lines.push(line.to_owned());
            }
            Ok(())
        })
        .await?;
        ensure!(
            finished || cookie != asked,
            "the NameNode did not list the corrupt blocks: {}",
            lines.join(" ")
        );
        for line in lines {
            if blocks == 0 {
                say(format_args!("The list of corrupt blocks under path '{operand}' are:"))?;
            }
            blocks += 1;
            say(line)?;
        }
    }
    say(format_args!("The filesystem under path '{operand}' has {blocks} CORRUPT blocks"))?;
    Ok(if blocks == 0 { ExitCode::SUCCESS } else { NO_VERDICT_EXIT_CODE.into() })
}

async fn for_each_line(pages: &Pages, page: &str, mut take: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let (download, mut unread) = (pages.get(page).await?, Vec::new());
    download
        .for_each_piece(|piece| {
            unread.extend_from_slice(&piece);
            let whole = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            String::from_utf8_lossy(&unread[..whole]).lines().try_for_each(&mut take)?;
            unread.drain(..whole);
            Ok(())
        })
        .await?;
    String::from_utf8_lossy(&unread).lines().try_for_each(take)
}
