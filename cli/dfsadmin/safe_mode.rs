//! `-safemode`. Each NameNode has a safe mode of its own.

use std::time::Duration;

use anyhow::{Result, bail};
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
        .on_each_namenode("Safe mode", async |target| {
            loop {
                let answer: SetSafeModeResponseProto = target.client.call("setSafeMode", &request).await?;
                match answer.result {
                    true if waits => sleep(POLL_PERIOD).await,
                    true => return Ok(target.line("Safe mode is ON", "in")),
                    false => return Ok(target.line("Safe mode is OFF", "in")),
                }
            }
        })
        .await
}
