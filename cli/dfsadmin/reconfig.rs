//! `-reconfig`: has one node, or many DataNodes, take changed settings from its site files.

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use staddle_client::datanode_address;
use staddle_proto::hadoop::*;
use staddle_rpc::protocol;

use super::{
    Admin, BadArguments, Reported,
    admin::{java_date, say_json},
    datanodes, say,
};
use crate::fs::flags::{UsageError, misuse};

const NODES_AT_ONCE: usize = 32;

pub async fn run(admin: &Admin, args: &[&str]) -> Result<()> {
    let [role, address, operation @ ("start" | "status" | "properties")] = *args else { bail!(BadArguments) };
    let protocol = match role {
        "namenode" => protocol::RECONFIGURATION,
        "datanode" => protocol::CLIENT_DATANODE,
        _ => return Err(misuse(format!("Node type {role} does not support reconfiguration."))),
    };
    let group = match address {
        "livenodes" => Some(DatanodeReportTypeProto::Live),
        "decomnodes" => Some(DatanodeReportTypeProto::Decommissioning),
        _ => None,
    };
    let mut addresses = vec![address.to_owned()];
    if let Some(kind) = group {
        ensure!(role == "datanode", misuse("Only datanode type supports reconfiguration in bulk."));
        let ipc =
            |node: &DatanodeInfoProto| datanode_address(admin.client.settings(), node, node.id.ipc_port);
        addresses = datanodes(&admin.client, kind).await?.iter().map(ipc).collect();
    }
    let mut outcomes = stream::iter(&addresses)
        .map(|address| async move { (address, ask(admin, address, protocol, operation).await) })
        .buffered(NODES_AT_ONCE);
    let (mut answers, mut failed) = (Vec::new(), 0);
    while let Some((address, outcome)) = outcomes.next().await {
        let mut answer = match outcome {
            Ok((_, answer)) if admin.wants_json => answer,
            Ok((text, answer)) => say(text).map(|()| answer)?,
            Err(cause) if cause.is::<UsageError>() => return Err(cause),
            Err(cause) => {
                failed += 1;
                eprintln!("Node [{address}] reconfiguring: {cause:#}.");
                json!({ "error": format!("{cause:#}") })
            }
        };
        answer["address"] = json!(address);
        answers.push(answer);
    }
    if admin.wants_json {
        say_json(json!({ "nodes": answers }))?;
    } else if group.is_some() && operation != "properties" {
        let action = match operation {
            "start" => "Starting of reconfiguration task",
            _ => "Retrieval of reconfiguration status",
        };
        let done = addresses.len() - failed;
        say(format_args!("{action} successful on {done} nodes, failed on {failed} nodes."))?;
    }
    ensure!(failed == 0, Reported);
    Ok(())
}

async fn ask(admin: &Admin, address: &str, protocol: &str, operation: &str) -> Result<(String, Value)> {
    Ok(match operation {
        "start" => {
            let Empty {} = admin.call_node(address, (protocol, "startReconfiguration"), &Empty {}).await?;
            (format!("Started reconfiguration task on node [{address}]."), json!({}))
        }
        "status" => {
            let status = admin.call_node(address, (protocol, "getReconfigurationStatus"), &Empty {}).await?;
            let text = format!("Reconfiguring status for node [{address}]: {}", describe(&status));
            (text, status_json(&status))
        }
        _ => {
            let ListReconfigurablePropertiesResponseProto { name: keys } =
                admin.call_node(address, (protocol, "listReconfigurableProperties"), &Empty {}).await?;
            let text = format!("Node [{address}] Reconfigurable properties:\n{}", keys.join("\n"));
            (text, json!({ "properties": keys }))
        }
    })
}

fn describe(status: &GetReconfigurationStatusResponseProto) -> String {
    let date = |time: i64| java_date(time.cast_unsigned());
    let mut text = match (status.start_time, status.end_time()) {
        (0, _) => "no task was found.".to_owned(),
        (start, 0) => format!("started at {} and is still running.", date(start)),
        (start, end) => format!("started at {} and finished at {}.", date(start), date(end)),
    };
    for change in &status.changes {
        let verdict = if change.error_message.is_some() { "FAILED: Change" } else { "SUCCESS: Changed" };
        let (name, old, new) = (&change.name, &change.old_value, change.new_value());
        text += &format!("\n{verdict} property {name}\n\tFrom: \"{old}\"\n\tTo: \"{new}\"");
        text.extend(change.error_message.iter().map(|error| format!("\n\tError: {error}.")));
    }
    text
}

fn status_json(status: &GetReconfigurationStatusResponseProto) -> Value {
    let changes = status.changes.iter().map(|change| {
        let old = Some(&change.old_value).filter(|value| !value.is_empty());
        json!({ "key": change.name, "from": old, "to": change.new_value, "error": change.error_message })
    });
    let started = Some(status.start_time).filter(|&time| time != 0);
    json!({ "started": started, "finished": status.end_time, "changes": Value::from_iter(changes) })
}
