//! Whole site files in the styles of Ambari, Cloudera Manager and Bigtop. Each starts a cluster, or is refused with
//! the line to change. Variables stand for their hosts and disks, and `${site.any}` for 0.0.0.0.

use std::{
    fs::{self, File},
    net::TcpListener,
    process::{Child, Command},
    thread,
};

use crate::harness::{Cluster, Output, wait_until};

struct Site {
    style: &'static str,
    home: Cluster,
    /// Loopback addresses of its own, so that it can have the usual ports.
    network: String,
    changes: Vec<String>,
    daemons: Vec<Child>,
}

impl Site {
    fn new(style: &'static str) -> Self {
        let home = Cluster::not_started();
        fs::write(home.home.path().join("dfs.exclude"), "").unwrap();
        fs::write(home.home.path().join("note"), "kept").unwrap();
        let network = format!("127.{}.{}", rand::random_range(100..250), rand::random::<u8>());
        Self { style, home, network, changes: Vec::new(), daemons: Vec::new() }
    }

    fn arguments(&self, host: u8, command: &str) -> Vec<String> {
        let (root, own) = (self.home.home.path().display(), format!("{}.{host}", self.network));
        let variables = [
            format!("site.network={}", self.network),
            format!("site.etc={root}"),
            format!("site.disks={root}/{host}"),
            format!("site.any={own}"),
            format!("staddle.cluster.secret.file={root}/cluster.secret"),
            // On real hosts these have no need to be told apart.
            format!("dfs.journalnode.rpc-bind-host={own}"),
            format!("staddle.zkfc.http-address={own}"),
            // The JournalNodes elect instead.
            "ha.zookeeper.quorum=".to_owned(),
        ];
        let conf = format!("--conf={}/tests/cluster/sites/{}", env!("CARGO_MANIFEST_DIR"), self.style);
        let settings = variables.iter().chain(&self.changes).map(|setting| format!("-D{setting}"));
        [conf].into_iter().chain(settings).chain(command.split(' ').map(str::to_owned)).collect()
    }

    fn run(&self, command: &str) -> Output {
        self.home.run(self.arguments(1, command).iter().map(String::as_str))
    }

    fn start(&mut self, host: u8, command: &str) {
        let log = File::options().create(true).append(true).open(self.home.home.path().join("log")).unwrap();
        let mut daemon = Command::new(env!("CARGO_BIN_EXE_staddle"));
        self.daemons.push(daemon.args(self.arguments(host, command)).stderr(log).spawn().unwrap());
    }

    fn start_all(&mut self, namenodes: [&str; 2]) {
        (1..=3).for_each(|host| self.start(host, "journalnode"));
        for (host, id) in (1..).zip(namenodes) {
            self.start(host, &format!("namenode -D dfs.ha.namenode.id={id}"));
            self.start(host, &format!("zkfc -D dfs.ha.namenode.id={id}"));
        }
        self.start(3, "datanode");
    }

    fn stores_a_file(&mut self) {
        wait_until("a file to be stored", || {
            assert!(
                self.daemons.iter_mut().all(|daemon| daemon.try_wait().unwrap().is_none()),
                "a daemon has ended"
            );
            self.run("fs -D staddle.client.retry.timeout=2 -put -f note /note").code == Some(0)
        });
        assert_eq!(self.run("fs -cat /note").success(), "kept");
        assert!(self.run("getconf -check").success().contains("Faults: 0."));
    }

    fn has_directory(&self, path: &str) -> bool {
        self.home.home.path().join(path).is_dir()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for daemon in &mut self.daemons {
            daemon.kill().and_then(|()| daemon.wait()).unwrap();
        }
        if thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.home.home.path().join("log")).unwrap_or_default());
        }
    }
}

#[test]
fn ambaris_site_starts_as_it_is() {
    let mut site = Site::new("ambari");
    site.start_all(["nn1", "nn2"]);
    site.stores_a_file();
    assert!(site.has_directory("3/grid/0/hdfs/data") && site.has_directory("3/grid/1/hdfs/data"));
}

#[test]
fn clouderas_site_starts_as_it_is() {
    let mut site = Site::new("cloudera");
    site.start_all(["namenode41", "namenode57"]);
    site.stores_a_file();
    let service = format!("{}.2:8022", site.network);
    let moved = format!("haadmin -D dfs.namenode.rpc-address.nameservice1.namenode57={service}");
    wait_until("an answer on the service port", || {
        let state = site.run(&format!("{moved} -getServiceState namenode57")).out;
        ["active\n", "standby\n"].contains(&state.as_str())
    });
    assert!(site.has_directory("2/data/nn57"));
}

#[test]
fn bigtops_site_without_ha_starts_once_it_has_a_journalnode() {
    let mut site = Site::new("bigtop");
    site.run("namenode").refusal(&["dfs.namenode.shared.edits.dir is not set", "needs a JournalNode"]);
    site.changes.push("dfs.namenode.shared.edits.dir=qjournal://${site.network}.1/bigtop".into());
    site.changes.push("dfs.journalnode.edits.dir=${site.disks}/journal".into());

    let elsewhere = format!("{}.9", site.network);
    let _held = TcpListener::bind((elsewhere.as_str(), 8020)).unwrap();
    site.run(&format!("namenode -D site.any={elsewhere}"))
        .refusal(&[&format!("cannot listen on {elsewhere}:8020")]);

    ["journalnode", "namenode", "datanode"].into_iter().for_each(|daemon| site.start(1, daemon));
    site.stores_a_file();
    assert!(site.has_directory("1/cache/dfs/name") && site.has_directory("1/cache/dfs/data"));
}
