//! `-upgrade`, `-finalizeUpgrade` and `-rollingUpgrade`. A Staddle cluster is never in the middle of an upgrade,
//! and these say so to the scripts that ask.

use anyhow::{Result, bail, ensure};
use serde_json::json;
use staddle_proto::hadoop::{
    Empty, RollingUpgradeRequestProto, UpgradeStatusResponseProto, rolling_upgrade_request_proto::Action,
};
use staddle_rpc::protocol;

use super::{Admin, BadArguments};

/// RollingUpgradeResponseProto, for whether it describes an upgrade. Only Apache's NameNodes do.
#[derive(prost::Message)]
struct RollingUpgradeAnswer {
    #[prost(message, optional, tag = "1")]
    upgrade: Option<Empty>,
}

pub async fn upgrade(admin: &Admin, args: &[&str]) -> Result<()> {
    match args.join(" ").to_lowercase().as_str() {
        "query" => {}
        "finalize" => return finalize(admin, &[]).await,
        _ => bail!(BadArguments),
    }
    admin
        .ask_each_namenode("Getting upgrade status", async |target| {
            let UpgradeStatusResponseProto { upgrade_finalized } =
                target.client.call_other(protocol::CLIENT, "upgradeStatus", &Empty {}).await?;
            let text = if upgrade_finalized { "Upgrade finalized" } else { "Upgrade not finalized" };
            Ok((target.line(text, "for"), json!({ "upgrade_finalized": upgrade_finalized })))
        })
        .await
}

pub async fn finalize(admin: &Admin, args: &[&str]) -> Result<()> {
    ensure!(args.is_empty(), BadArguments);
    admin
        .on_each_namenode("Finalize upgrade", async |target| {
            target.client.call_other::<_, Empty>(protocol::CLIENT, "finalizeUpgrade", &Empty {}).await?;
            Ok(target.line("Finalize upgrade successful", "for"))
        })
        .await
}

pub async fn rolling(admin: &Admin, args: &[&str]) -> Result<()> {
    let (name, action) = match args.join(" ").to_uppercase().as_str() {
        "" | "QUERY" => ("QUERY", Action::Query),
        "PREPARE" => ("PREPARE", Action::Start),
        "FINALIZE" => ("FINALIZE", Action::Finalize),
        _ => bail!(BadArguments),
    };
    let request = RollingUpgradeRequestProto { action: action.into() };
    let answer: RollingUpgradeAnswer = admin.client.call("rollingUpgrade", &request).await?;
    let in_progress = answer.upgrade.is_some() && action != Action::Finalize;
    let state = match in_progress {
        true => "A rolling upgrade is in progress.",
        false => "There is no rolling upgrade in progress or rolling upgrade has already been finalized.",
    };
    admin.show(format!("{name} rolling upgrade ...\n{state}"), json!({ "in_progress": in_progress }))
}
