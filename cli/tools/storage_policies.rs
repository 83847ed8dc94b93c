//! `staddle storagepolicies`.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use staddle_client::{Client, ClientError};
use staddle_config::Config;
use staddle_proto::hadoop::*;
use staddle_rpc::exception;

use super::usage;
use crate::fs::{
    Shell, USAGE_EXIT_CODE,
    flags::{UsageError, take_option},
};

const USAGE: &str = "storagepolicies COMMAND
  -listPolicies
  -getStoragePolicy -path <path>
  -setStoragePolicy -path <path> -policy <policy>
  -unsetStoragePolicy -path <path>
  -satisfyStoragePolicy -path <path>";
const FAILURE_EXIT_CODE: u8 = 2;
/// The exceptions that Hadoop's message names by their own class.
const UNWRAPPED: [&str; 3] = [exception::ACCESS_CONTROL, exception::FILE_NOT_FOUND, exception::SAFE_MODE];

enum Action {
    Get,
    Set { policy: String },
    Unset,
    Satisfy,
}

pub async fn run(config: Config, words: Vec<String>) -> Result<ExitCode> {
    let shell = Shell::new("storagepolicies", config)?;
    let error = match execute(&shell, words.clone()).await {
        Ok(true) => return Ok(shell.finish(Ok(()))),
        Ok(false) => return usage(USAGE, &words),
        Err(error) => error,
    };
    let class = match error.downcast_ref() {
        Some(ClientError::Remote(remote)) if UNWRAPPED.contains(&&*remote.class) => {
            remote.class.rsplit('.').next()
        }
        Some(ClientError::Remote(_)) => Some("RemoteException"),
        _ => error.is::<UsageError>().then_some("IllegalArgumentException"),
    };
    eprintln!("{}{error:#}", class.map(|class| format!("{class}: ")).unwrap_or_default());
    Ok(if error.is::<UsageError>() { USAGE_EXIT_CODE } else { FAILURE_EXIT_CODE }.into())
}

/// False if the words make no command.
async fn execute(shell: &Shell, mut words: Vec<String>) -> Result<bool> {
    let (path, policy) = (take_option(&mut words, "-path")?, take_option(&mut words, "-policy")?);
    let action = match (words.first().map(String::as_str), policy) {
        (Some("-listPolicies"), _) => return list(shell).await.map(|()| true),
        (Some("-getStoragePolicy"), _) => Action::Get,
        (Some("-setStoragePolicy"), Some(policy)) => Action::Set { policy },
        (Some("-unsetStoragePolicy"), _) => Action::Unset,
        (Some("-satisfyStoragePolicy"), _) => Action::Satisfy,
        _ => return Ok(false),
    };
    let Some(path) = path else { return Ok(false) };
    let place = shell.place(&path)?;
    let src = place.path.clone();
    let line = match action {
        Action::Get => get(place.hdfs("a storage policy")?, src, &path).await?,
        Action::Set { policy } => {
            place
                .change(
                    "setStoragePolicy",
                    &SetStoragePolicyRequestProto { src, policy_name: policy.clone() },
                )
                .await?;
            format!("Set storage policy {policy} on {path}")
        }
        Action::Unset => {
            place.change("unsetStoragePolicy", &UnsetStoragePolicyRequestProto { src }).await?;
            format!("Unset storage policy from {path}")
        }
        Action::Satisfy => {
            place.change("satisfyStoragePolicy", &SatisfyStoragePolicyRequestProto { src }).await?;
            format!("Scheduled blocks to move based on the current storage policy on {path}")
        }
    };
    shell.print(line).map(|()| true)
}

async fn policies(client: &Client) -> Result<Vec<BlockStoragePolicyProto>> {
    Ok(client.call::<_, GetStoragePoliciesResponseProto>("getStoragePolicies", &Empty {}).await?.policies)
}

async fn list(shell: &Shell) -> Result<()> {
    let policies = policies(shell.working_directory("/")?.hdfs("a storage policy")?).await?;
    shell.print("Block Storage Policies:")?;
    policies.iter().try_for_each(|policy| shell.print(format_args!("\t{}", describe(policy))))
}

async fn get(client: &Client, src: String, shown: &str) -> Result<String> {
    let answer: GetFileInfoResponseProto =
        client.call("getFileInfo", &GetFileInfoRequestProto { src }).await?;
    let id = answer.fs.ok_or_else(|| anyhow!("File/Directory does not exist: {shown}"))?.storage_policy();
    if id == 0 {
        return Ok(format!("The storage policy of {shown} is unspecified"));
    }
    let policy = policies(client).await?.into_iter().find(|policy| policy.policy_id == id);
    let policy = policy.with_context(|| format!("{shown} has the unknown storage policy {id}"))?;
    Ok(format!("The storage policy of {shown}:\n{}", describe(&policy)))
}

fn describe(policy: &BlockStoragePolicyProto) -> String {
    let names = |types: Option<&StorageTypesProto>| {
        let types = types.into_iter().flat_map(StorageTypesProto::storage_types);
        types.map(|one| one.as_str_name()).collect::<Vec<_>>().join(", ")
    };
    format!(
        "BlockStoragePolicy{{{}:{}, storageTypes=[{}], creationFallbacks=[{}], replicationFallbacks=[{}]}}",
        policy.name,
        policy.policy_id,
        names(Some(&policy.creation_policy)),
        names(policy.creation_fallback_policy.as_ref()),
        names(policy.replication_fallback_policy.as_ref()),
    )
}
