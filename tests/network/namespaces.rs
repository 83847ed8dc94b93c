//! A network namespace for each host, joined by veth pairs to one that routes between them. A cut is a blackhole
//! rule in the router.
//!
//! The namespaces have no names and no way out. Only this process's descriptors and the hosts' processes keep them,
//! so they cannot clash with another run's, or outlive the test. The machine's own network is never changed.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    net::Ipv4Addr,
    os::fd::AsRawFd,
    process::{self, Child, Command, Stdio},
    thread,
};

use super::{CLIENTS, Endpoint, Host, Link, Wiring, syscalls};

const THIS_THREAD: &str = "/proc/thread-self/ns/net";

pub struct Namespaces {
    original: File,
    router: File,
    hosts: Vec<File>,
}

impl Namespaces {
    /// The error says what is missing.
    pub fn new() -> Result<Self, String> {
        let router = create().map_err(|error| format!("namespaces need root: {error}"))?;
        Command::new("ip")
            .arg("-V")
            .output()
            .map_err(|error| format!("namespaces need iproute2: {error}"))?;
        let mut this = Self { original: File::open(THIS_THREAD).unwrap(), router, hosts: Vec::new() };
        // Reverse-path filtering would make every cut work both ways.
        let settings = [("ip_forward", "1"), ("conf/all/rp_filter", "0"), ("conf/default/rp_filter", "0")];
        within(&this.router, || {
            settings.iter().try_for_each(|(key, value)| fs::write(format!("/proc/sys/net/ipv4/{key}"), value))
        })
        .map_err(|error| format!("a namespace cannot be made a router: {error}"))?;
        this.add_host(CLIENTS);
        syscalls::enter_network(&this.hosts[0]).unwrap();
        Ok(this)
    }
}

impl Wiring for Namespaces {
    fn add_host(&mut self, host @ Host(number): Host) {
        let namespace = create().unwrap();
        let path = format!("/proc/{}/fd/{}", process::id(), namespace.as_raw_fd());
        let (gateway, own) = (Ipv4Addr::new(10, 0, number, 1), self.own_address(host));
        ip(
            &self.router,
            &format!(
                "link add host{number} type veth peer name eth0 netns {path}
                 address add {gateway}/24 dev host{number}
                 link set host{number} up\n"
            ),
        );
        ip(
            &namespace,
            &format!(
                "link set lo up
                 address add {own}/24 dev eth0
                 link set eth0 up
                 route add default via {gateway}\n"
            ),
        );
        self.hosts.push(namespace);
    }

    fn expose(&mut self, host: Host, port: u16) -> Endpoint {
        let address = (self.own_address(host), port).into();
        Endpoint { public: address, bind: address }
    }

    fn own_address(&self, Host(number): Host) -> Ipv4Addr {
        Ipv4Addr::new(10, 0, number, 2)
    }

    fn spawn(&self, Host(number): Host, command: &mut Command) -> Child {
        within(&self.hosts[usize::from(number)], || command.spawn()).unwrap()
    }

    fn replace_cuts(&mut self, old: &BTreeSet<Link>, new: &BTreeSet<Link>) {
        let rule = |verb, &(from, to): &Link| {
            let (from, to) = (self.own_address(from), self.own_address(to));
            format!("rule {verb} priority 100 from {from} to {to} blackhole\n")
        };
        let added = new.difference(old).map(|link| rule("add", link));
        let removed = old.difference(new).map(|link| rule("del", link));
        ip(&self.router, &added.chain(removed).collect::<String>());
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        syscalls::enter_network(&self.original).unwrap();
    }
}

fn create() -> io::Result<File> {
    thread::spawn(|| syscalls::unshare_network().and_then(|()| File::open(THIS_THREAD))).join().unwrap()
}

fn within<T>(namespace: &File, work: impl FnOnce() -> T) -> T {
    let before = File::open(THIS_THREAD).unwrap();
    syscalls::enter_network(namespace).unwrap();
    let result = work();
    syscalls::enter_network(&before).unwrap();
    result
}

fn ip(namespace: &File, commands: &str) {
    let start = || Command::new("ip").args(["-batch", "-"]).stdin(Stdio::piped()).spawn();
    let mut ip = within(namespace, start).unwrap();
    ip.stdin.take().unwrap().write_all(commands.as_bytes()).unwrap();
    assert!(ip.wait().unwrap().success(), "ip failed on:\n{commands}");
}
