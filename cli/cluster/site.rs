//! A local cluster's settings: the site files that daemons and clients share, and each node's own.

use std::{
    fs::{self, Permissions},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::Path,
};

use anyhow::{Context, Result, bail};
use staddle_config::{Config, EMPTY_SITE_FILE, HttpPolicy, keys, set_property};

use super::layout::{Cluster, Node, Role, loopback};
use crate::preflight::{check, check_files};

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
        // A policy opens one of a node's two web addresses, so both can have the same port.
        Role::Zkfc => {
            vec![
                namenode,
                ("staddle.zkfc.http-address", node.http()),
                ("staddle.zkfc.https-address", node.http()),
            ]
        }
        Role::JournalNode => vec![
            ("dfs.journalnode.edits.dir", storage),
            ("dfs.journalnode.rpc-address", node.rpc()),
            ("dfs.journalnode.http-address", node.http()),
            ("dfs.journalnode.https-address", node.http()),
        ],
        Role::DataNode => vec![
            ("dfs.datanode.data.dir", storage),
            ("dfs.datanode.address", loopback(node.data_port.unwrap_or_default())),
            ("dfs.datanode.ipc.address", node.rpc()),
            ("dfs.datanode.http.address", node.http()),
            ("dfs.datanode.https.address", node.http()),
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
    refuse_passwords(&wanted)?;
    let differing = wanted.raw_settings().filter(|&(key, value)| stored.raw(key) != Some(value));
    changes.extend(differing.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let refuse_given = |own: &Settings| match own.iter().find(|(key, _)| wanted.raw(key).is_some()) {
        Some((key, _)) => bail!("{key} cannot be set here: the cluster gives each node its value"),
        None => Ok(()),
    };
    let derived = derived(cluster, &Config::load(conf, &changes)?)?;
    refuse_given(&derived)?;
    changes.extend(derived.into_iter().filter(|(key, value)| stored.raw(key) != Some(value.as_str())));
    for node in &cluster.nodes {
        let own = node_settings(cluster, node);
        refuse_given(&own)?;
        let config = Config::load(conf, &[changes.clone(), own].concat())?;
        check(node.role, &config)?;
        check_files(node.role, &config)?;
    }
    Ok(changes)
}

/// The site files that are written here are for every user's client to read.
pub fn refuse_passwords(given: &Config) -> Result<()> {
    let is_password = |(key, value): &(&str, &str)| {
        keys::ZOOKEEPER_AUTH.row.suffix_of(key).is_some() && !value.is_empty() && !value.starts_with('@')
    };
    match given.raw_settings().find(is_password) {
        Some((key, _)) => {
            bail!("{key} would be stored where anybody can read it: put it in a private file, and give @FILE")
        }
        None => Ok(()),
    }
}

/// What follows from where the cluster is and from its other settings, whatever the site files held before.
fn derived(cluster: &Cluster, config: &Config) -> Result<Settings> {
    let mut settings = vec![(keys::CLUSTER_SECRET_FILE.name().to_owned(), file_uri(&cluster.secret_file()))];
    let https = |node: &Node| (format!("dfs.namenode.https-address.local.{}", node.name()), node.http());
    match HttpPolicy::from_config(config)? {
        HttpPolicy::HttpOnly => {}
        HttpPolicy::HttpsOnly => settings.extend(cluster.with_role(Role::NameNode).map(https)),
        HttpPolicy::HttpAndHttps => {
            bail!(
                "a local cluster's nodes have one web port each: set dfs.http.policy to HTTP_ONLY or HTTPS_ONLY"
            )
        }
    }
    Ok(settings)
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
            // Any user's client may read it, unless its owner has said otherwise.
            let mode = fs::metadata(&path).map_or(Permissions::from_mode(0o644), |old| old.permissions());
            staddle_disk::replace_file(&path, xml.as_bytes())?;
            anyhow::Ok(fs::set_permissions(&path, mode)?)
        };
        if !own.is_empty() {
            write().with_context(|| format!("cannot update {}", path.display()))?;
        }
    }
    Ok(())
}
