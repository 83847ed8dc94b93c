//! A forwarder on loopback in front of each port, which holds back the bytes of a cut link. It needs no privilege.
//!
//! All hosts use the same address for a port, as they must: JournalNodes learn each other's from the NameNode. So a
//! forwarder asks the kernel which process a connection comes from.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read, Write},
    net::{self, Ipv4Addr, SocketAddr, SocketAddrV4},
    path::Path,
    process::{self, Child, Command},
    sync::{Arc, Mutex},
};

use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink::SOCK_DIAG, socket_with};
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
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(1)
            .enable_all()
            .build()
            .unwrap();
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
        let socket = format!("socket:[{}]", socket_inode(source, self.public)?);
        let holds = |pid: u32| {
            let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            descriptors.any(|entry| fs::read_link(entry.path()).is_ok_and(|file| file == Path::new(&socket)))
        };
        let processes = self.processes.lock().unwrap().clone();
        processes.into_iter().chain([(process::id(), CLIENTS)]).find(|(pid, _)| holds(*pid)).map(|it| it.1)
    }
}

/// Asks sock_diag(7) about one socket. Reading all of `/proc/net/tcp` would take milliseconds.
fn socket_inode(local: SocketAddrV4, remote: SocketAddrV4) -> Option<u32> {
    const SOCK_DIAG_BY_FAMILY: [u8; 2] = 20_u16.to_ne_bytes();
    const INODE_OFFSET: usize = 84;
    let padded = |address: SocketAddrV4| [&address.ip().octets()[..], &[0; 12]].concat();
    let request = [
        // nlmsghdr: length, type, flags, sequence and sender
        &72_u32.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY,
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // inet_diag_req_v2: family, protocol, no extensions, every state
        &[libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0, 0xff, 0xff, 0xff, 0xff],
        // inet_diag_sockid: ports, addresses, any interface, no cookie
        &local.port().to_be_bytes(),
        &remote.port().to_be_bytes(),
        &padded(local),
        &padded(remote),
        &[0; 4],
        &[0xff; 8],
    ];
    let kernel =
        socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(SOCK_DIAG));
    let (mut kernel, mut reply) = (File::from(kernel.unwrap()), [0; 1024]);
    kernel.write_all(&request.concat()).unwrap();
    let length = kernel.read(&mut reply).unwrap();
    let inode = u32::from_ne_bytes(*reply[..length].get(INODE_OFFSET..)?.first_chunk()?);
    // A socket that its process has closed has none.
    (reply[4..6] == SOCK_DIAG_BY_FAMILY && inode != 0).then_some(inode)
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
