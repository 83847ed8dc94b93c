//! What a daemon would refuse at its start, found without starting it.

use anyhow::Result;
use staddle_config::{
    Account, AccountSettings, BlockSettings, Config, DataNodeSettings, ElectionSettings, HttpSettings,
    JournalNodeSettings, JournalSettings, KerberosSettings, NameNodeListeners, NameNodeSettings, Nameservice,
    PeerSettings, PermissionSettings, RpcLimits, TlsFiles, UserSettings, WebSettings, ZkfcSettings,
    ZooKeeperAccess,
};
use staddle_security::tls::DaemonTls;

use crate::cluster::Role;

/// Refuses the settings that such a daemon would refuse. It opens none of the files that they name.
pub fn check(role: Role, config: &Config) -> Result<()> {
    crate::log::Settings::from_config(config)?;
    config.refuse_lacking_protection()?;
    config.refuse_misplaced_storage()?;
    let (http, account) = match role {
        Role::NameNode => {
            let nameservice = Nameservice::served(config)?;
            NameNodeSettings::from_config(config)?;
            BlockSettings::from_config(config)?;
            JournalSettings::from_config(config)?;
            WebSettings::from_config(config)?;
            let listeners = NameNodeListeners::from_config(config, &nameservice, nameservice.local(config)?)?;
            (listeners.http, Some(Account::NameNode))
        }
        Role::JournalNode => (JournalNodeSettings::from_config(config)?.http_address, None),
        Role::DataNode => {
            PermissionSettings::from_config(config)?;
            UserSettings::from_config(config)?;
            Nameservice::served(config)?;
            WebSettings::from_config(config)?;
            (DataNodeSettings::from_config(config)?.http_address, Some(Account::DataNode))
        }
        Role::Zkfc if !Nameservice::from_config(config)?.automatic_failover => return Ok(()),
        Role::Zkfc => (ZkfcSettings::from_config(config)?.http_address, Some(Account::NameNode)),
    };
    if let Some(account) = account {
        RpcLimits::from_config(config)?;
        if KerberosSettings::from_config(config)?.enabled {
            AccountSettings::from_config(config, account)?;
        }
    }
    HttpSettings::from_config(config, role.http(), &http)?;
    PeerSettings::from_config(config)?;
    Ok(())
}

/// Refuses this host's certificate, and its credentials for ZooKeeper, if such a daemon would.
pub fn check_files(role: Role, config: &Config) -> Result<()> {
    TlsFiles::from_config(config)?.as_ref().map(DaemonTls::open).transpose()?;
    if role == Role::Zkfc
        && let Ok(ZkfcSettings { election: ElectionSettings::ZooKeeper(_), nameservice, .. }) =
            ZkfcSettings::from_config(config)
    {
        ZooKeeperAccess::from_config(config, &nameservice.id)?;
    }
    Ok(())
}
