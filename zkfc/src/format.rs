//! `zkfc -formatZK`: leaves the nameservice's znode there, and empty.

use std::process::ExitCode;

use staddle_config::{Config, Nameservice, ZooKeeperSettings};
use zookeeper_client::{Client, Error};

use crate::election::ensemble::{Ensemble, optional};

/// Hadoop's exit codes.
const DENIED: u8 = 2;
const NOT_AUTOMATIC: u8 = 5;
const NO_ZOOKEEPER: u8 = 6;

/// `may_clear` is asked, with the znode's path, if that exists.
pub async fn format_zookeeper(
    config: &Config,
    may_clear: impl FnOnce(&str) -> bool,
) -> anyhow::Result<ExitCode> {
    let nameservice = Nameservice::from_config(config)?;
    let end = |code: u8, message: String| {
        eprintln!("{message}");
        Ok(code.into())
    };
    if !nameservice.automatic_failover {
        return end(
            NOT_AUTOMATIC,
            "dfs.ha.automatic-failover.enabled is false, so nothing is elected".into(),
        );
    }
    let Some(settings) = ZooKeeperSettings::from_config(config, &nameservice.id)? else {
        return end(0, "Nothing to format: without ha.zookeeper.quorum, the JournalNodes elect.".into());
    };
    let ensemble = Ensemble::new(config, &nameservice.id, settings)?;
    let ZooKeeperSettings { quorum, directory: path, .. } = &ensemble.settings;
    let format = async {
        let client = ensemble.connect().await?;
        if client.check_stat(path).await?.is_some() && !may_clear(path) {
            return Ok(false);
        }
        ensemble.create_directory(&client).await?;
        ensemble.protect(&client, path).await?;
        clear(&client, path).await.map(|()| true)
    };
    match format.await {
        Ok(true) => end(0, format!("Formatted {path} in ZooKeeper.")),
        Ok(false) => end(DENIED, format!("{path} exists, and was left as it is; -force clears it.")),
        Err(cause) => end(NO_ZOOKEEPER, format!("Cannot format {path} in ZooKeeper at {quorum}: {cause}")),
    }
}

async fn clear(client: &Client, path: &str) -> Result<(), Error> {
    for name in optional(client.list_children(path).await)?.unwrap_or_default() {
        let child = format!("{path}/{name}");
        Box::pin(clear(client, &child)).await?;
        optional(client.delete(&child, None).await)?;
    }
    Ok(())
}
