//! A local cluster's settings: the site files that daemons and clients share, and each node's own.

use std::{
    fs::{self, Permissions},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use staddle_config::{
    BlockSettings, Config, DataNodeSettings, EMPTY_SITE_FILE, JournalNodeSettings, JournalSettings,
    NameNodeListeners, NameNodeSettings, Nameservice, PermissionSettings, UserSettings, WebSettings,
    ZkfcSettings, set_property,
};

use super::layout::{Cluster, Node, Role, loopback};

pub type Settings = Vec<(String, String)>;

pub const CORE_SITE: &str = "core-site.xml";
pub const HDFS_SITE: &str = "hdfs-site.xml";

const FIXED: [(&str, &str); 14] = [
    ("dfs.ha.automatic-failover.enabled", "true"),
    // Java's defaults sleep for seconds between NameNodes. These keep trying for over a minute.
    ("dfs.client.failover.sleep.base.millis", "10"),
    ("dfs.client.failover.sleep.max.millis", "200"),
    ("dfs.client.failover.max.attempts", "400"),
    ("dfs.client.retry.max.attempts", "400"),
    ("dfs.http.client.failover.sleep.base.millis", "10"),
    ("dfs.http.client.failover.sleep.max.millis", "200"),
    ("dfs.http.client.failover.max.attempts", "400"),
    ("dfs.http.client.retry.max.attempts", "400"),
    // Only this timeout frees a Java client from a frozen NameNode, and it is checked at each ping.
    ("ipc.client.rpc-timeout.ms", "5000"),
    ("ipc.ping.interval", "1000"),
    // Hadoop's own haadmin makes no manual failover without a method. Epochs do the fencing.
    ("dfs.ha.fencing.methods", "shell(true)"),
    // A small cluster has no spare DataNode, so a write goes on with those that remain.
    ("dfs.client.block.write.replace-datanode-on-failure.enable", "true"),
    ("dfs.client.block.write.replace-datanode-on-failure.best-effort", "true"),
];

/// What every cluster that Staddle sets up has, on one machine or on several.
pub fn for_nameservice(name: &str) -> Settings {
    let provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";
    let named = [
        ("fs.defaultFS".to_owned(), format!("hdfs://{name}")),
        ("dfs.nameservices".to_owned(), name.to_owned()),
        (format!("dfs.client.failover.proxy.provider.{name}"), provider.to_owned()),
    ];
    named.into_iter().chain(FIXED.map(|(key, value)| (key.to_owned(), value.to_owned()))).collect()
}

pub fn file_of(key: &str) -> &'static str {
    if key.starts_with("dfs.") || key.starts_with("staddle.") { HDFS_SITE } else { CORE_SITE }
}

fn generated(cluster: &Cluster) -> Settings {
    let own = [
        ("dfs.replication", cluster.with_role(Role::DataNode).count().min(3).to_string()),
        // Every local cluster is named "local", and several may share one ZooKeeper.
        ("ha.zookeeper.parent-znode", format!("/hadoop-ha/{:016x}", rand::random::<u64>())),
    ];
    [for_nameservice("local"), own.map(|(key, value)| (key.to_owned(), value)).into(), addresses(cluster)]
        .concat()
}

/// The settings that say where the nodes are.
pub fn addresses(cluster: &Cluster) -> Settings {
    let mut settings = Settings::new();
    let mut set = |key: &str, value: String| settings.push((key.to_owned(), value));
    let joined = |role, field: fn(&Node) -> String, separator| {
        cluster.with_role(role).map(field).collect::<Vec<_>>().join(separator)
    };
    set("dfs.ha.namenodes.local", joined(Role::NameNode, Node::name, ","));
    for (namenode, zkfc) in cluster.with_role(Role::NameNode).zip(cluster.with_role(Role::Zkfc)) {
        let name = namenode.name();
        set(&format!("dfs.namenode.rpc-address.local.{name}"), namenode.rpc());
        set(&format!("dfs.namenode.http-address.local.{name}"), namenode.http());
        set(&format!("dfs.ha.zkfc.port.local.{name}"), zkfc.rpc_port.to_string());
    }
    set(
        "dfs.namenode.shared.edits.dir",
        format!("qjournal://{}/local", joined(Role::JournalNode, Node::rpc, ";")),
    );
    settings
}

pub fn node_settings(cluster: &Cluster, node: &Node) -> Settings {
    let storage = file_uri(&cluster.storage(node));
    let namenode = ("dfs.ha.namenode.id", Role::NameNode.node_name(node.number));
    let settings = match node.role {
        Role::NameNode => vec![namenode, ("dfs.namenode.name.dir", storage)],
        Role::Zkfc => vec![namenode, ("staddle.zkfc.http-address", node.http())],
        Role::JournalNode => vec![
            ("dfs.journalnode.edits.dir", storage),
            ("dfs.journalnode.rpc-address", node.rpc()),
            ("dfs.journalnode.http-address", node.http()),
        ],
        Role::DataNode => vec![
            ("dfs.datanode.data.dir", storage),
            ("dfs.datanode.address", loopback(node.data_port.unwrap_or_default())),
            ("dfs.datanode.ipc.address", node.rpc()),
            ("dfs.datanode.http.address", node.http()),
        ],
    };
    settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// Escapes whatever a setting would read as a list, a variable or padding.
pub fn file_uri(path: &Path) -> String {
    let escape = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/.-_".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    format!("file://{}", path.as_os_str().as_bytes().iter().map(escape).collect::<String>())
}

fn has_site_files(cluster: &Cluster) -> bool {
    cluster.conf().join(HDFS_SITE).exists()
}

/// What has to be written for `given` to hold: everything for a new cluster, else what differs.
/// Refuses settings that a node would refuse, so that a bad one is never stored.
pub fn changes(cluster: &Cluster, given: Settings) -> Result<Settings> {
    let conf = cluster.conf();
    let conf = has_site_files(cluster).then_some(conf.as_path());
    let mut changes = if conf.is_none() { generated(cluster) } else { Settings::new() };
    let stored = Config::load(conf, &[])?;
    let wanted = Config::from_pairs(given.iter().cloned());
    let differing = wanted.raw_settings().filter(|&(key, value)| stored.raw(key) != Some(value));
    changes.extend(differing.map(|(key, value)| (key.to_owned(), value.to_owned())));
    for node in &cluster.nodes {
        let own = node_settings(cluster, node);
        for (key, _) in &own {
            ensure!(wanted.raw(key).is_none(), "{key} cannot be set here: each node gets its own value");
        }
        check(node.role, &Config::load(conf, &[changes.clone(), own].concat())?)?;
    }
    Ok(changes)
}

/// Refuses the settings that such a daemon would refuse.
pub fn check(role: Role, config: &Config) -> Result<()> {
    crate::log::Settings::from_config(config)?;
    config.refuse_lacking_protection()?;
    config.refuse_misplaced_storage()?;
    match role {
        Role::NameNode => {
            let nameservice = Nameservice::served(config)?;
            NameNodeListeners::from_config(config, &nameservice, nameservice.local(config)?)?;
            NameNodeSettings::from_config(config)?;
            BlockSettings::from_config(config)?;
            JournalSettings::from_config(config)?;
            WebSettings::from_config(config)?;
        }
        Role::JournalNode => drop(JournalNodeSettings::from_config(config)?),
        Role::DataNode => {
            DataNodeSettings::from_config(config)?;
            PermissionSettings::from_config(config)?;
            UserSettings::from_config(config)?;
        }
        Role::Zkfc if !Nameservice::from_config(config)?.automatic_failover => {}
        Role::Zkfc => drop(ZkfcSettings::from_config(config)?),
    }
    Ok(())
}

/// Edits the site files in place, so that what their owner wrote there stays.
pub fn store(cluster: &Cluster, changes: &Settings) -> Result<()> {
    // hdfs-site.xml goes last: once it exists, the configuration is complete.
    for name in [CORE_SITE, HDFS_SITE] {
        let path = cluster.conf().join(name);
        let own: Vec<_> = changes.iter().filter(|(key, _)| file_of(key) == name).collect();
        let write = || {
            let mut xml = if path.exists() { fs::read_to_string(&path)? } else { EMPTY_SITE_FILE.to_owned() };
            for (key, value) in &own {
                xml = set_property(&xml, key, value)?;
            }
            fs::create_dir_all(cluster.conf())?;
            staddle_disk::replace_file(&path, xml.as_bytes())?;
            // Any user's client may read it.
            anyhow::Ok(fs::set_permissions(&path, Permissions::from_mode(0o644))?)
        };
        if !own.is_empty() {
            write().with_context(|| format!("cannot update {}", path.display()))?;
        }
    }
    Ok(())
}
