//! `staddle groups`: the groups that the NameNode finds for each user.

use std::process::ExitCode;

use anyhow::Result;
use staddle_config::Config;
use staddle_proto::hadoop::{
    Empty, GetFsStatsResponseProto, GetGroupsForUserRequestProto, GetGroupsForUserResponseProto,
};
use staddle_rpc::protocol;

use super::{is_help, usage};

pub async fn run(config: Config, mut users: Vec<String>) -> Result<ExitCode> {
    if users.first().is_some_and(|word| is_help(word)) {
        return usage(
            "groups [USER]...\nShows the groups of these users, or yours, as the NameNode sees them.",
            &users,
        );
    }
    super::run("groups", config, async |shell| {
        let start = shell.working_directory("/")?;
        let client = start.hdfs("groups")?;
        if users.is_empty() {
            users.push(client.settings().user.clone());
        }
        // Only the active answers, so this finds it.
        client.call::<_, GetFsStatsResponseProto>("getFsStats", &Empty {}).await?;
        for user in users {
            let request = GetGroupsForUserRequestProto { user };
            let answer: GetGroupsForUserResponseProto =
                client.call_other(protocol::GET_USER_MAPPINGS, "getGroupsForUser", &request).await?;
            shell.print(
                answer.groups.iter().fold(format!("{} :", request.user), |line, group| line + " " + group),
            )?;
        }
        Ok(())
    })
    .await
}
