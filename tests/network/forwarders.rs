//! A forwarder on loopback in front of each port, which holds back the bytes of a cut link. It needs no privilege.
//!
//! All hosts use the same address for a port, as they must: JournalNodes learn each other's from the NameNode. So a
//! forwarder asks `/proc` which process a connection comes from.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    net::{self, Ipv4Addr, SocketAddr, SocketAddrV4},
    path::Path,
    process::{self, Child, Command},
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    runtime::{Builder, Runtime},
    sync::watch,
    task::spawn_blocking,
};

use super::{CLIENTS, Endpoint, Host, Link, MAX_HOSTS, Wiring};

/// Whoever listens here, on the last address of a /24 of loopback, has that /24 to itself.
const CLAIM_PORT: u16 = 18_000;
const CLAIM_ATTEMPTS: usize = 100;
const BUFFER_BYTES: usize = 32 << 10;

type Cuts = watch::Receiver<BTreeSet<Link>>;
type Processes = Arc<Mutex<BTreeMap<u32, Host>>>;

pub struct Forwarders {
    runtime: Runtime,
    subnet: [u8; 2],
    _claim: net::TcpListener,
    cuts: watch::Sender<BTreeSet<Link>>,
    processes: Processes,
}

impl Forwarders {
    pub fn new() -> Self {
        let claim = |_| {
            let subnet @ [second, third] = [rand::random_range(1..255), rand::random()];
            Some((subnet, net::TcpListener::bind((Ipv4Addr::new(127, second, third, 254), CLAIM_PORT)).ok()?))
        };
        let (subnet, _claim) = (0..CLAIM_ATTEMPTS).find_map(claim).expect("no part of 127.0.0.0/8 is free");
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { runtime, subnet, _claim, cuts: watch::Sender::default(), processes: Processes::default() }
    }

    fn address(&self, last: u8) -> Ipv4Addr {
        Ipv4Addr::new(127, self.subnet[0], self.subnet[1], last)
    }
}

impl Wiring for Forwarders {
    fn add_host(&mut self, _: Host) {}

    fn expose(&mut self, host: Host, port: u16) -> Endpoint {
        let public = SocketAddrV4::new(self.address(host.0), port);
        let bind = (self.own_address(host), port).into();
        let listener = net::TcpListener::bind(public).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (cuts, processes) = (self.cuts.subscribe(), self.processes.clone());
        let forwarder = Forwarder { host, public, bind, cuts, processes };
        self.runtime.spawn(async move {
            let listener = TcpListener::from_std(listener).unwrap();
            loop {
                tokio::spawn(forwarder.clone().carry(listener.accept().await.unwrap().0));
            }
        });
        Endpoint { public: public.into(), bind }
    }

    fn own_address(&self, Host(number): Host) -> Ipv4Addr {
        self.address(MAX_HOSTS + number)
    }

    fn spawn(&self, host: Host, command: &mut Command) -> Child {
        // Locked first, so that the process is known by the time it connects.
        let mut processes = self.processes.lock().unwrap();
        processes.retain(|pid, _| Path::new(&format!("/proc/{pid}")).exists());
        let child = command.spawn().unwrap();
        processes.insert(child.id(), host);
        child
    }

    fn replace_cuts(&mut self, _: &BTreeSet<Link>, new: &BTreeSet<Link>) {
        self.cuts.send_replace(new.clone());
    }
}

#[derive(Clone)]
struct Forwarder {
    host: Host,
    public: SocketAddrV4,
    bind: SocketAddr,
    cuts: Cuts,
    processes: Processes,
}

impl Forwarder {
    async fn carry(mut self, mut caller: TcpStream) -> io::Result<()> {
        let (SocketAddr::V4(source), this) = (caller.peer_addr()?, self.clone()) else { unreachable!() };
        // A caller that has gone already loses its connection.
        let Some(from) = spawn_blocking(move || this.owner(source)).await? else { return Ok(()) };
        let (out, back) = ((from, self.host), (self.host, from));
        // A handshake needs both directions.
        until_open(&mut self.cuts, &[out, back]).await?;
        let mut callee = TcpStream::connect(self.bind).await?;
        caller.set_nodelay(true)?;
        callee.set_nodelay(true)?;
        let ((from_caller, to_caller), (from_callee, to_callee)) = (caller.split(), callee.split());
        let (sent, answered) = tokio::join!(
            pump(from_caller, to_callee, out, self.cuts.clone()),
            pump(from_callee, to_caller, back, self.cuts)
        );
        sent.and(answered)
    }

    fn owner(&self, source: SocketAddrV4) -> Option<Host> {
        let hex = |address: SocketAddrV4| {
            format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port())
        };
        let ends = format!("{} {}", hex(source), hex(self.public));
        let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
        let inode = sockets.lines().find(|line| line.contains(&ends))?.split_whitespace().nth(9)?;
        let socket = format!("socket:[{inode}]");
        let holds = |pid: u32| {
            let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            descriptors.any(|entry| fs::read_link(entry.path()).is_ok_and(|file| file == Path::new(&socket)))
        };
        let processes = self.processes.lock().unwrap().clone();
        [(process::id(), CLIENTS)].into_iter().chain(processes).find(|(pid, _)| holds(*pid)).map(|it| it.1)
    }
}

/// The end of the stream is held back as its bytes are.
async fn pump(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, link: Link, mut cuts: Cuts) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        until_open(&mut cuts, &[link]).await?;
        if length == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..length]).await?;
    }
}

async fn until_open(cuts: &mut Cuts, links: &[Link]) -> io::Result<()> {
    let open = cuts.wait_for(|cuts| !links.iter().any(|link| cuts.contains(link)));
    open.await.map(drop).map_err(io::Error::other)
}
