//! Has each NameNode read its users' settings again, or tell of its state.

use anyhow::{Result, bail, ensure};
use serde_json::json;
use staddle_proto::hadoop::{
    Empty, MetaSaveRequestProto, RestoreFailedStorageRequestProto, RestoreFailedStorageResponseProto,
};
use staddle_rpc::{RpcError, exception, protocol};

use super::{Admin, BadArguments};

pub async fn refresh_groups(admin: &Admin, args: &[&str]) -> Result<()> {
    let call = (protocol::REFRESH_USER_MAPPINGS, "refreshUserToGroupsMappings");
    refresh(admin, args, call, "Refresh user to groups mapping").await
}

pub async fn refresh_proxies(admin: &Admin, args: &[&str]) -> Result<()> {
    let call = (protocol::REFRESH_USER_MAPPINGS, "refreshSuperUserGroupsConfiguration");
    refresh(admin, args, call, "Refresh super user groups configuration").await
}

pub async fn refresh_service_acls(admin: &Admin, args: &[&str]) -> Result<()> {
    refresh(admin, args, (protocol::REFRESH_AUTHORIZATION, "refreshServiceAcl"), "Refresh service acl").await
}

/// `action` is what Hadoop calls `method` in its output.
async fn refresh(admin: &Admin, args: &[&str], (protocol, method): (&str, &str), action: &str) -> Result<()> {
    ensure!(args.is_empty(), BadArguments);
    admin
        .on_each_namenode(action, async |target| {
            target.client.call_other::<_, Empty>(protocol, method, &Empty {}).await?;
            Ok(target.line(&format!("{action} successful"), "for"))
        })
        .await
}

pub async fn meta_save(admin: &Admin, args: &[&str]) -> Result<()> {
    let [name] = args else { bail!(BadArguments) };
    let request = MetaSaveRequestProto { filename: name.to_string() };
    admin
        .on_each_namenode("Metasave", async |target| {
            // The usual call would wait for a standby to become the active.
            match target.client.call_other(protocol::CLIENT, "metaSave", &request).await {
                Ok(Empty {}) => Ok(format!(
                    "Created metasave file {name} in the log directory of namenode {}",
                    target.name()
                )),
                Err(RpcError::Remote(error)) if error.class == exception::STANDBY => {
                    Ok("Skip Standby NameNode, since it cannot perform metasave operation".into())
                }
                Err(error) => Err(error.into()),
            }
        })
        .await
}

pub async fn restore_failed_storage(admin: &Admin, args: &[&str]) -> Result<()> {
    let [arg @ ("true" | "false" | "check")] = *args else { bail!(BadArguments) };
    let request = RestoreFailedStorageRequestProto { arg: arg.into() };
    admin
        .ask_each_namenode("restoreFailedStorage", async |target| {
            let RestoreFailedStorageResponseProto { result } =
                target.client.call_other(protocol::CLIENT, "restoreFailedStorage", &request).await?;
            let line = target.line(&format!("restoreFailedStorage is set to {result}"), "for");
            Ok((line, json!({ "restores_failed_storage": result })))
        })
        .await
}
