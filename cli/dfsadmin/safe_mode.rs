//! `-safemode`. Each NameNode has a safe mode of its own.

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use staddle_proto::hadoop::{SafeModeActionProto, SetSafeModeRequestProto, SetSafeModeResponseProto};
use tokio::time::sleep;

use super::{Admin, BadArguments};

const POLL_PERIOD: Duration = Duration::from_millis(200);

pub async fn run(admin: &Admin, args: &[&str]) -> Result<()> {
    let (action, waits) = match args.join(" ").to_lowercase().as_str() {
        "enter" => (SafeModeActionProto::SafemodeEnter, false),
        "leave" => (SafeModeActionProto::SafemodeLeave, false),
        "forceexit" => (SafeModeActionProto::SafemodeForceExit, false),
        "get" => (SafeModeActionProto::SafemodeGet, false),
        "wait" => (SafeModeActionProto::SafemodeGet, true),
        _ => bail!(BadArguments),
    };
    let request = SetSafeModeRequestProto { action: action.into(), checked: Some(false) };
    admin
        .ask_each_namenode("Safe mode", async |target| {
            loop {
                let answer: SetSafeModeResponseProto = target.client.call("setSafeMode", &request).await?;
                if !(answer.result && waits) {
                    let text = if answer.result { "Safe mode is ON" } else { "Safe mode is OFF" };
                    return Ok((target.line(text, "in"), json!({ "safe_mode": answer.result })));
                }
                sleep(POLL_PERIOD).await;
            }
        })
        .await
}
