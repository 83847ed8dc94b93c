//! Ports for a new cluster: Hadoop's usual ones where they are free, and others where not.
//!
//! A port is free if nothing listens on it, no other cluster of this user has it (a stopped one
//! will want it back), and the kernel never gives it to an outgoing connection.

use std::{
    collections::HashSet,
    env,
    ffi::OsStr,
    fs::{self, File},
    io::Read,
    iter,
    net::{Ipv4Addr, TcpListener, UdpSocket},
    ops::RangeInclusive,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rustix::{
    fs::{Mode, OFlags},
    process::geteuid,
};

use super::layout::{Cluster, Node, Role};

/// Above the ports that Hadoop's neighbours usually take.
const OTHER_PORTS: RangeInclusive<u16> = 11_000..=65_535;
const MAX_TRIES: usize = 100_000;
const OUTGOING_PORTS_FILE: &str = "/proc/sys/net/ipv4/ip_local_port_range";

pub struct Ports {
    /// The directories of this user's clusters, between NULs. Locked until the new one is in it.
    registry: File,
    clusters: Vec<PathBuf>,
    taken: HashSet<u16>,
    outgoing: RangeInclusive<u16>,
    reservations: Vec<UdpSocket>,
}

impl Ports {
    pub fn open() -> Result<Self> {
        let path = env::temp_dir().join(format!("staddle-clusters-{}", geteuid().as_raw()));
        let (registry, listed) =
            read_registry(&path).with_context(|| format!("cannot use {}", path.display()))?;
        let dirs = listed.split(|&byte| byte == 0).map(|dir| Path::new(OsStr::from_bytes(dir)));
        let clusters: Vec<_> =
            dirs.filter(|dir| dir.is_absolute()).filter_map(|dir| Cluster::find(dir).ok()?).collect();
        Ok(Self {
            registry,
            taken: clusters.iter().flat_map(|cluster| &cluster.nodes).flat_map(Node::ports).collect(),
            clusters: clusters.into_iter().map(|cluster| cluster.dir).collect(),
            outgoing: outgoing_ports().with_context(|| format!("cannot read {OUTGOING_PORTS_FILE}"))?,
            reservations: Vec::new(),
        })
    }

    /// Keeps clear of the ports of a cluster that grows, which the registry may have forgotten.
    pub fn avoid(&mut self, cluster: &Cluster) {
        self.taken.extend(cluster.nodes.iter().flat_map(Node::ports));
    }

    pub fn node(&mut self, role: Role, number: u8) -> Result<Node> {
        let (rpc, http, data) = match role {
            Role::NameNode => (8020, 9870, None),
            Role::JournalNode => (8485, 8480, None),
            Role::DataNode => (9867, 9864, Some(9866)),
            Role::Zkfc => (8019, 8018, None),
        };
        let data_port = data.map(|usual| self.pick(usual)).transpose()?;
        Ok(Node { role, number, rpc_port: self.pick(rpc)?, http_port: self.pick(http)?, data_port })
    }

    fn pick(&mut self, usual: u16) -> Result<u16> {
        let others = iter::repeat_with(|| rand::random_range(OTHER_PORTS)).take(MAX_TRIES);
        let reserve = |port: u16| {
            let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok().then_some((port, reservation))
        };
        let (port, reservation) = ([usual].into_iter().chain(others))
            .filter(|port| !self.taken.contains(port) && !self.outgoing.contains(port))
            .find_map(reserve)
            .with_context(|| format!("no port is free outside the range in {OUTGOING_PORTS_FILE}"))?;
        self.reservations.push(reservation);
        Ok(port)
    }

    /// Records the saved `cluster`. Until the nodes listen, the returned sockets hold the same
    /// numbers on UDP, which keeps other users' `cluster start` away.
    pub fn register(mut self, cluster: &Cluster) -> Result<Vec<UdpSocket>> {
        self.clusters.retain(|dir| *dir != cluster.dir);
        self.clusters.push(cluster.dir.clone());
        let listed = self.clusters.iter().map(|dir| dir.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0);
        self.registry.write_all_at(&listed, 0)?;
        self.registry.set_len(listed.len() as u64)?;
        Ok(self.reservations)
    }
}

fn read_registry(path: &Path) -> Result<(File, Vec<u8>)> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut registry = File::from(rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR)?);
    ensure!(registry.metadata()?.uid() == geteuid().as_raw(), "it belongs to another user");
    registry.lock()?;
    let mut listed = Vec::new();
    registry.read_to_end(&mut listed)?;
    Ok((registry, listed))
}

fn outgoing_ports() -> Result<RangeInclusive<u16>> {
    let text = fs::read_to_string(OUTGOING_PORTS_FILE)?;
    let (low, high) = text.trim().split_once(char::is_whitespace).context("expected two ports")?;
    Ok(low.parse()?..=high.trim().parse()?)
}
