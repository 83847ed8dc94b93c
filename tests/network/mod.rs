//! A network of hosts that can be cut off from each other, in one direction or both.
//!
//! A cut is silent: nothing is refused or reset, and what TCP still holds arrives once it heals. It is made of
//! network namespaces where the test may make them, and otherwise of forwarders on loopback.
//! `STADDLE_NETWORK=namespaces` or `forwarders` insists on one.
//!
//! The thread that makes a [`Network`] is the host [`CLIENTS`], and so are the threads and processes that it starts
//! afterwards. So make the Tokio runtime after the network.

pub mod deployment;
mod forwarders;
mod namespaces;
mod syscalls;

use std::{
    collections::BTreeSet,
    env,
    net::{Ipv4Addr, SocketAddr},
    process::{Child, Command},
};

use forwarders::Forwarders;
use namespaces::Namespaces;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host(u8);

/// The test itself.
pub const CLIENTS: Host = Host(0);
const MAX_HOSTS: u8 = 100;

/// From one host to another.
type Link = (Host, Host);

/// A port of a host.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    /// Where others connect.
    pub public: SocketAddr,
    /// Where the host's process must listen.
    pub bind: SocketAddr,
}

trait Wiring {
    fn add_host(&mut self, host: Host);
    fn expose(&mut self, host: Host, port: u16) -> Endpoint;
    /// The address that a host's processes can listen on.
    fn own_address(&self, host: Host) -> Ipv4Addr;
    fn spawn(&self, host: Host, command: &mut Command) -> Child;
    fn replace_cuts(&mut self, old: &BTreeSet<Link>, new: &BTreeSet<Link>);
}

pub struct Network {
    wiring: Box<dyn Wiring>,
    hosts: u8,
    cuts: BTreeSet<Link>,
}

impl Network {
    /// Prints what it is made of.
    pub fn start() -> Self {
        let choice = env::var("STADDLE_NETWORK").ok();
        let namespaces = match choice.as_deref() {
            None => Namespaces::new(),
            Some("namespaces") => Ok(Namespaces::new().expect("STADDLE_NETWORK asks for namespaces")),
            Some("forwarders") => Err("STADDLE_NETWORK asks for them".to_owned()),
            Some(other) => panic!("STADDLE_NETWORK is {other:?}, and must be namespaces or forwarders"),
        };
        let wiring: Box<dyn Wiring> = match namespaces {
            Ok(namespaces) => {
                println!("network: namespaces");
                Box::new(namespaces)
            }
            Err(cause) => {
                println!("network: forwarders on loopback ({cause})");
                Box::new(Forwarders::new())
            }
        };
        Self { wiring, hosts: 1, cuts: BTreeSet::new() }
    }

    pub fn add_host(&mut self) -> Host {
        assert!(self.hosts < MAX_HOSTS, "a network has at most {MAX_HOSTS} hosts");
        let host = Host(self.hosts);
        self.hosts += 1;
        self.wiring.add_host(host);
        host
    }

    /// Opens a port of `host` to the others. Call it once for each port.
    pub fn expose(&mut self, host: Host, port: u16) -> Endpoint {
        self.wiring.expose(host, port)
    }

    /// For a process that tells others where it listens. Forwarders cannot cut such a port.
    pub fn own_address(&self, host: Host) -> Ipv4Addr {
        self.wiring.own_address(host)
    }

    /// Starts a process on `host`. The kernel kills it when the calling thread ends, however that ends.
    pub fn spawn(&self, host: Host, command: &mut Command) -> Child {
        syscalls::die_with_this_thread(command);
        self.wiring.spawn(host, command)
    }

    /// Drops what any of `from` sends to any of `to`. The other direction still works.
    pub fn cut(&mut self, from: &[Host], to: &[Host]) {
        let links = from.iter().flat_map(|&from| to.iter().map(move |&to| (from, to)));
        self.set_cuts(links.filter(|(from, to)| from != to).chain(self.cuts.iter().copied()).collect());
    }

    pub fn partition(&mut self, one: &[Host], other: &[Host]) {
        self.cut(one, other);
        self.cut(other, one);
    }

    /// Every host but these, the clients included.
    pub fn others(&self, hosts: &[Host]) -> Vec<Host> {
        (0..self.hosts).map(Host).filter(|host| !hosts.contains(host)).collect()
    }

    pub fn isolate(&mut self, hosts: &[Host]) {
        self.partition(hosts, &self.others(hosts));
    }

    pub fn heal(&mut self) {
        self.set_cuts(BTreeSet::new());
    }

    fn set_cuts(&mut self, cuts: BTreeSet<Link>) {
        if cuts != self.cuts {
            self.wiring.replace_cuts(&self.cuts, &cuts);
            self.cuts = cuts;
        }
    }
}
