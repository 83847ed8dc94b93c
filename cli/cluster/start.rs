//! `cluster start`: creates the cluster if need be, starts its nodes, and waits until it is usable.

use std::{
    env, fs,
    io::{self, Write},
    net::UdpSocket,
    path::{self, Path, PathBuf},
    process::Child,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, value_parser};
use futures::future::{select_all, try_join_all};
use staddle_config::{Nameservice, keys};
use staddle_proto::hadoop::HaRequestSource;
use staddle_zkfc::{NameNodeClient, namenode_gate};
use tokio::time::{Instant, sleep, timeout};

use super::{
    import,
    layout::{self, Cluster, Node, Role},
    ports::Ports,
    process,
    site::{self, Settings},
    status::{self, DOWN, STARTING, UNRESPONSIVE},
    stop,
};
use crate::options::{DEFAULT_CLUSTER_DIR, Overrides};

const MAX_DATANODES: u8 = 64;
const POLL_PERIOD: Duration = Duration::from_millis(25);
/// Longer than start-up safe mode's default extension.
const WRITABLE_TIMEOUT: Duration = Duration::from_secs(60);
/// A named node may be waiting for others that were not named.
const NAMED_NODE_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct StartArgs {
    /// NameNodes, each with a ZKFC; a higher number adds some [default: 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=9))]
    namenodes: Option<u8>,
    /// JournalNodes; a higher number adds some [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=9))]
    journalnodes: Option<u8>,
    /// DataNodes; a higher number adds some [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=i64::from(MAX_DATANODES)))]
    datanodes: Option<u8>,
    /// Elect the active NameNode on ZooKeeper instead of on the JournalNodes
    #[arg(long, value_name = "HOST:PORT,...")]
    zookeeper: Option<String>,
    /// Create the cluster from a stopped Apache HDFS: its last active's name directory, and each data directory
    #[arg(long, value_name = "DIR")]
    import: Vec<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// Only these, such as nn1, jn2, dn3 or zkfc1
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
}

impl StartArgs {
    /// Each role, how many the cluster has, and how many it is to have.
    fn counts(&self, cluster: &Cluster) -> [(Role, u8, u8); 4] {
        let roles = [
            (Role::NameNode, self.namenodes, 2),
            (Role::JournalNode, self.journalnodes, 3),
            (Role::DataNode, self.datanodes, 3),
            (Role::Zkfc, self.namenodes, 2),
        ];
        roles.map(|(role, asked, default)| {
            let count = cluster.with_role(role).count() as u8;
            (role, count, asked.unwrap_or(if count == 0 { default } else { count }))
        })
    }
}

pub async fn run(dir: &Path, mut args: StartArgs, mut settings: Settings) -> Result<()> {
    let imported = import::read(dir, &args.import)?;
    settings.extend_from_slice(&args.overrides.settings);
    settings.extend(args.zookeeper.clone().map(|quorum| ("ha.zookeeper.quorum".to_owned(), quorum)));
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let lock = layout::lock(dir)?;
    let mut cluster = Cluster::find(dir)?.map_or_else(|| empty(dir), Ok)?;
    let old_count = cluster.nodes.len();
    if let Some(site) = &imported {
        if let (0, count @ 1..) = (old_count, site.datanode_count()?) {
            args.datanodes.get_or_insert(count.min(MAX_DATANODES.into()) as u8);
        }
        let [_, (_, _, journalnodes), (_, _, datanodes), _] = args.counts(&cluster);
        import::write(site, &cluster, journalnodes, datanodes)?;
    }
    let ports = add_nodes(&mut cluster, &args)?;
    let (old, added) = cluster.nodes.split_at(if old_count == 0 { cluster.nodes.len() } else { old_count });
    if !added.is_empty() {
        settings.splice(..0, site::addresses(&cluster));
    }
    let mut nodes = cluster.select(&args.nodes)?;
    let changes = site::changes(&cluster, settings)?;
    let _reservations: Option<Vec<UdpSocket>> =
        ports.map(|ports| cluster.save().and_then(|()| ports.register(&cluster))).transpose()?;
    site::store(&cluster, &changes)?;
    imported.map_or(Ok(()), |_| import::finish(dir))?;
    let named = !args.nodes.is_empty();
    let is_manual = !Nameservice::from_config(&cluster.config()?)?.automatic_failover;
    nodes.retain(|node| named || !is_manual || node.role != Role::Zkfc);
    let running = cluster.nodes.iter().any(|node| matches!(process::pid(&cluster, node), Ok(Some(_))));
    if added.iter().any(|node| node.role == Role::NameNode) {
        restart_in_turn(&cluster, old).await?;
    }
    if running && changes.iter().any(|change| added.is_empty() || !site::addresses(&cluster).contains(change))
    {
        writeln!(io::stdout(), "Nodes that are running keep their old settings until they are restarted.")?;
    }
    let children = nodes.iter().map(|node| spawn_if_down(&cluster, node)).collect::<Result<Vec<_>>>()?;
    drop(lock);

    let all_up =
        try_join_all(nodes.iter().zip(children).map(|(node, child)| until_up(&cluster, node, child, named)));
    let usable = async {
        all_up.await?;
        match named {
            true => anyhow::Ok(format!("Started {}.", args.nodes.join(", "))),
            false => {
                provide_for_an_active(&cluster, is_manual).await?;
                until_admitted(&cluster, added).await?;
                Ok(welcome(&cluster, &until_writable(&cluster, &nodes).await?))
            }
        }
    };
    match timeout(WRITABLE_TIMEOUT, usable).await {
        Ok(message) => Ok(writeln!(io::stdout(), "{}", message?)?),
        Err(_) => bail!(
            "gave up after {WRITABLE_TIMEOUT:?}, and left the nodes running: {}",
            obstacles(&cluster).await?
        ),
    }
}

fn empty(dir: &Path) -> Result<Cluster> {
    let cluster = Cluster::new(dir, Vec::new());
    ensure!(!cluster.conf().exists(), "{} has a conf directory but is not a local cluster", dir.display());
    Ok(cluster)
}

/// Brings each role up to the number asked for. Returns the new nodes' ports, if there are any.
fn add_nodes(cluster: &mut Cluster, args: &StartArgs) -> Result<Option<Ports>> {
    let mut missing = Vec::new();
    for (role, count, wanted) in args.counts(cluster) {
        let (dir, command) = (cluster.dir.display(), role.command());
        ensure!(
            wanted >= count,
            "the cluster in {dir} has --{command}s {count}, and removing nodes is unsupported"
        );
        missing.extend((count + 1..=wanted).map(|number| (role, number)));
    }
    if missing.is_empty() {
        return Ok(None);
    }
    let mut ports = Ports::open()?;
    ports.avoid(cluster);
    for (role, number) in missing {
        cluster.nodes.push(ports.node(role, number)?);
    }
    Ok(Some(ports))
}

/// A daemon reads the list of NameNodes only when it starts. The caller holds the cluster's lock.
async fn restart_in_turn(cluster: &Cluster, nodes: &[Node]) -> Result<()> {
    for role in [Role::DataNode, Role::Zkfc, Role::NameNode] {
        for node in nodes.iter().filter(|node| node.role == role) {
            if let Some(name) = stop::stop(cluster, node).await? {
                let up = until_up(cluster, node, Some(process::spawn(cluster, node)?), true);
                timeout(WRITABLE_TIMEOUT, up)
                    .await
                    .with_context(|| format!("{name} did not come back"))??;
                writeln!(io::stdout(), "Restarted {name}, so that it knows the new NameNodes.")?;
            }
        }
    }
    Ok(())
}

/// Waits until the JournalNodes among `added` have copied the journal and are members.
async fn until_admitted(cluster: &Cluster, added: &[Node]) -> Result<()> {
    for node in added.iter().filter(|node| node.role == Role::JournalNode) {
        while let status = status::probe(cluster, node).await?
            && (status.state != "up" || status.detail.is_some())
        {
            sleep(POLL_PERIOD).await;
        }
    }
    Ok(())
}

fn spawn_if_down(cluster: &Cluster, node: &Node) -> Result<Option<Child>> {
    process::pid(cluster, node)?.is_none().then(|| process::spawn(cluster, node)).transpose()
}

/// `child` is `None` for a node that was running already.
async fn until_up(cluster: &Cluster, node: &Node, mut child: Option<Child>, named: bool) -> Result<()> {
    let began = Instant::now();
    loop {
        let status = status::probe(cluster, node).await?;
        match (status.state.as_str(), &mut child) {
            (DOWN, Some(child)) => bail!("{} ({})", exited(cluster, node)?, child.wait()?),
            // It was still dying of a kill just before this command.
            (DOWN, None) => {
                child = layout::lock(&cluster.dir).and_then(|_lock| spawn_if_down(cluster, node))?
            }
            (UNRESPONSIVE, None) if named => {
                bail!("{} is running but unresponsive; stop it first", status.name)
            }
            // The cluster may well accept writes without it.
            (UNRESPONSIVE, None) => return Ok(()),
            (STARTING, _) if named && began.elapsed() > NAMED_NODE_PATIENCE => {
                let detail = status.detail.map(|detail| format!(": {detail}")).unwrap_or_default();
                return Ok(writeln!(io::stdout(), "{} is still starting{detail}", status.name)?);
            }
            (STARTING | UNRESPONSIVE, _) => {}
            _ => return Ok(()),
        }
        sleep(POLL_PERIOD).await;
    }
}

/// Fails if no NameNode can be elected. Where nothing elects, makes the first standby active unless another is.
async fn provide_for_an_active(cluster: &Cluster, is_manual: bool) -> Result<()> {
    let mut candidates = Vec::new();
    for node in cluster.with_role(Role::NameNode) {
        candidates.push((node, status::probe(cluster, node).await?.state));
    }
    candidates.retain(|(_, state)| state != "observer");
    let (first, _) =
        candidates.first().context("every NameNode is an observer, and those are never elected")?;
    if is_manual && candidates.iter().all(|(_, state)| state == "standby") {
        let config = cluster.config()?.with(keys::HA_NAMENODE_ID.name(), &first.name());
        let login = namenode_gate(&config, Nameservice::from_config(&config)?.local(&config)?)?.login();
        NameNodeClient::new(&first.rpc(), &login)
            .transition(staddle_zkfc::Role::Active, HaRequestSource::RequestByUser, WRITABLE_TIMEOUT)
            .await
            .with_context(|| format!("{} did not become active", first.name()))?;
    }
    Ok(())
}

/// The name of the NameNode that accepts writes. Fails if one of `started` exits.
async fn until_writable(cluster: &Cluster, started: &[&Node]) -> Result<String> {
    let until_serving = async |namenode| loop {
        let status = status::probe(cluster, namenode).await?;
        if status.state == "active" && status.detail.is_none() {
            return Ok(status.name);
        }
        for node in started {
            if process::pid(cluster, node)?.is_none() {
                return Err(anyhow!(exited(cluster, node)?));
            }
        }
        sleep(POLL_PERIOD).await;
    };
    select_all(cluster.with_role(Role::NameNode).map(|namenode| Box::pin(until_serving(namenode)))).await.0
}

fn exited(cluster: &Cluster, node: &Node) -> Result<String> {
    Ok(format!("{} exited: {}", node.name(), process::last_words(cluster, node)?))
}

async fn obstacles(cluster: &Cluster) -> Result<String> {
    let mut found = Vec::new();
    for (node, status) in cluster.nodes.iter().zip(status::probe_all(cluster).await?) {
        let why = match (status.detail, status.state.as_str()) {
            (Some(detail), _) => detail,
            (None, DOWN | STARTING | UNRESPONSIVE) => process::last_words(cluster, node).unwrap_or_default(),
            (None, _) => continue,
        };
        found.push(format!("{} is {} ({why})", status.name, status.state));
    }
    Ok(if found.is_empty() { "no NameNode is active".to_owned() } else { found.join("; ") })
}

fn welcome(cluster: &Cluster, active: &str) -> String {
    let staddle = quoted(Path::new(&env::args_os().next().unwrap_or_default()));
    let is_default = path::absolute(DEFAULT_CLUSTER_DIR).is_ok_and(|default| default == cluster.dir);
    let dir = if is_default { String::new() } else { format!(" --dir {}", quoted(&cluster.dir)) };
    format!(
        "The cluster in {} accepts writes, and {active} is active. Try:\n\n  \
         export HADOOP_CONF_DIR={}\n  \
         {staddle} fs -put /etc/hosts /\n  \
         {staddle} fs -ls /\n  \
         {staddle} cluster status{dir}\n  \
         {staddle} cluster stop{dir}\n\n\
         With HADOOP_CONF_DIR set, any HDFS client reaches it as hdfs://local.",
        cluster.dir.display(),
        quoted(&cluster.conf()),
    )
}

/// The path as one word for a shell.
fn quoted(path: &Path) -> String {
    let text = path.display().to_string();
    let plain = text.chars().all(|letter| letter.is_alphanumeric() || "/.-_".contains(letter));
    if plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
