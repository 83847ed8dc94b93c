//! A bad setting, a port in use, a locked directory and a missing library each get one line that names the cause.

use std::{net::TcpListener, process::Command};

use crate::{
    files::paths,
    harness::{Cluster, Output},
};

struct Daemon {
    command: &'static str,
    /// The node of a local cluster that is such a daemon.
    node: &'static str,
    directory_key: Option<&'static str>,
    listen_keys: &'static [&'static str],
    /// One of its settings that takes no free text.
    typed_key: &'static str,
}

const ZKFC_PORT: &str = "dfs.ha.zkfc.port.local.nn1";
const DAEMONS: [Daemon; 4] = [
    Daemon {
        command: "namenode",
        node: "nn1",
        directory_key: Some("dfs.namenode.name.dir"),
        listen_keys: &["dfs.namenode.rpc-address.local.nn1", "dfs.namenode.http-address.local.nn1"],
        typed_key: "dfs.namenode.checkpoint.period",
    },
    Daemon {
        command: "journalnode",
        node: "jn1",
        directory_key: Some("dfs.journalnode.edits.dir"),
        listen_keys: &["dfs.journalnode.rpc-address", "dfs.journalnode.http-address"],
        typed_key: "staddle.journalnode.segment.size",
    },
    Daemon {
        command: "datanode",
        node: "dn1",
        directory_key: Some("dfs.datanode.data.dir"),
        listen_keys: &["dfs.datanode.address", "dfs.datanode.ipc.address", "dfs.datanode.http.address"],
        typed_key: "dfs.heartbeat.interval",
    },
    Daemon {
        command: "zkfc",
        node: "zkfc1",
        directory_key: None,
        listen_keys: &[ZKFC_PORT, "staddle.zkfc.http-address"],
        typed_key: "dfs.ha.automatic-failover.enabled",
    },
];

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn listen_value(key: &str, port: u16) -> String {
    if key == ZKFC_PORT { port.to_string() } else { format!("127.0.0.1:{port}") }
}

impl Daemon {
    /// Runs it in the foreground with free ports and a directory of its own, so that only `key` is wrong.
    fn run_with(&self, cluster: &Cluster, key: &str, value: &str) -> Output {
        let own_directory = cluster.home.path().join(self.command);
        let mut settings = vec!["dfs.ha.namenode.id=nn1".to_owned()];
        settings.extend(self.directory_key.map(|key| format!("{key}={}", own_directory.display())));
        // All are held until the last is chosen, so that no two are the same.
        let free = Vec::from_iter(self.listen_keys.iter().map(|key| (key, listener())));
        settings
            .extend(free.into_iter().map(|(key, (_, port))| format!("{key}={}", listen_value(key, port))));
        settings.push(format!("{key}={value}"));
        cluster.run([self.command].into_iter().chain(settings.iter().flat_map(|setting| ["-D", setting])))
    }
}

fn stopped_cluster() -> Cluster {
    let cluster = Cluster::start("--journalnodes 1 --datanodes 1");
    cluster.command("stop").success();
    cluster
}

#[test]
fn a_bad_setting_is_named_with_its_value() {
    let cluster = stopped_cluster();
    for daemon in DAEMONS {
        for key in daemon.listen_keys.iter().chain([&daemon.typed_key]) {
            daemon.run_with(&cluster, key, "not soon").refusal(&[key, "not soon"]);
        }
        cluster
            .run(["cluster", "start", "-D", &format!("{}=soon", daemon.typed_key)])
            .refusal(&[daemon.typed_key]);
    }
    // None of them was stored.
    cluster.command("start").success();
}

#[test]
fn a_broken_site_file_is_named() {
    let cluster = stopped_cluster();
    let path = cluster.dir().join("conf/hdfs-site.xml");
    std::fs::write(&path, "<configuration>\n<property>\n</configuration>").unwrap();
    for command in DAEMONS.iter().map(|daemon| daemon.command).chain(["fs -ls /", "cluster start"]) {
        cluster.staddle(command).refusal(&["hdfs-site.xml", "line 3"]);
    }
}

#[test]
fn a_port_in_use_is_named_with_its_setting() {
    let cluster = stopped_cluster();
    let (_holder, port) = listener();
    for daemon in DAEMONS {
        for key in daemon.listen_keys {
            // A nameservice's keys are named without their suffix.
            let causes = [key.trim_end_matches(".local.nn1"), &format!("127.0.0.1:{port}"), "in use"];
            daemon.run_with(&cluster, key, &listen_value(key, port)).refusal(&causes);
        }
    }
}

#[test]
fn cluster_start_names_the_node_whose_port_is_in_use() {
    let cluster = Cluster::start("--journalnodes 1 --datanodes 1");
    let node = cluster.node("jn1");
    cluster.command("stop").success();
    let holder = TcpListener::bind(node.rpc()).unwrap();
    cluster.command("start").refusal(&["jn1", node.rpc(), "in use"]);
    drop(holder);
    cluster.command("start").success();
}

#[test]
fn a_locked_directory_is_named_with_its_holder_and_left_alone() {
    let (cluster, files) = (Cluster::start(""), paths("", 0..3));
    cluster.write(&files);
    let pids = cluster.pids();
    for daemon in DAEMONS {
        let Some(key) = daemon.directory_key else { continue };
        let node = cluster.node(daemon.node);
        let dir = node.dir.to_str().unwrap();
        daemon.run_with(&cluster, key, dir).refusal(&[dir, "locked", &node.pid.unwrap().to_string()]);
    }
    assert_eq!(cluster.pids(), pids);
    cluster.assert_holds(&files);
}

#[test]
fn without_the_gssapi_library_only_kerberos_is_refused() {
    let cluster = Cluster::start("--journalnodes 1 --datanodes 1");
    // The loader looks here first, and goes no further.
    std::fs::write(cluster.home.path().join("libgssapi_krb5.so.2"), "no library").unwrap();
    let run = |words: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_staddle"));
        command.args(words.split_whitespace()).current_dir(&cluster.home).env_remove("HADOOP_CONF_DIR");
        let done = command.env("LD_LIBRARY_PATH", cluster.home.path()).output().unwrap();
        (done.status.code(), String::from_utf8(done.stderr).unwrap())
    };
    assert_eq!(run("fs -Dhadoop.security.auth_to_local=DEFAULT -ls /"), (Some(0), String::new()));
    let (code, said) = run("namenode -Ddfs.ha.namenode.id=nn1 -Dhadoop.security.authentication=kerberos \
        -Ddfs.namenode.kerberos.principal=hdfs/localhost@R -Ddfs.namenode.keytab.file=absent \
        -Ddfs.namenode.name.dir=name");
    assert!(code == Some(1) && said.contains("Kerberos needs MIT's libgssapi_krb5.so.2"), "{code:?}: {said}");
}
