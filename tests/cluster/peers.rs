//! What a stranger gets from the daemons' own interfaces, and what the defaults leave open.

use std::{
    fs,
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use futures::stream;
use staddle_journalnode::{Journal, lock};
use staddle_proto::peer::LockClaim;
use staddle_rpc::{
    Login, exception, http,
    peer::{self, Trust},
};
use staddle_zkfc::ZkfcClient;

use crate::{
    files::paths,
    harness::{Cluster, PATIENCE, block_on, wait_until},
};

const AUDITED: &str = "--datanodes 1 -D staddle.namenode.audit.dir=audit";

/// With the directories, and with `path` itself.
fn paths_under(path: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.flat_map(|entry| paths_under(&entry.path())).chain([path.to_owned()]).collect()
}

impl Cluster {
    /// Makes an authority in the directory `name`, and returns the setting for its one host.
    pub fn certify(&self, name: &str) -> String {
        self.staddle(&format!("certificates {name} localhost,127.0.0.1")).success();
        format!("staddle.tls.dir={}", self.home.path().join(name).join("localhost").display())
    }

    #[track_caller]
    fn wait_for_line(&self, path: &str, words: &[&str]) {
        wait_until(&format!("{words:?} in {path}"), || {
            let files = paths_under(&self.dir().join(path));
            let mut texts = files.iter().filter_map(|file| fs::read_to_string(file).ok());
            texts.any(|text| text.lines().any(|line| words.iter().all(|word| line.contains(word))))
        });
    }

    /// `setting` gives a daemon a proof that is not this cluster's, and `cause` is what it is then told.
    fn assert_refuses(&self, setting: &str, method: &str, cause: &str) {
        let (key, value) = setting.split_once('=').unwrap();
        let config = self.config().with(key, value);
        let (trust, jn1) = (Trust::from_config(&config).unwrap(), self.node("jn1"));
        block_on(async {
            let refusal =
                Journal::from_config(&config, trust.clone()).unwrap().become_writer().await.err().unwrap();
            assert!(refusal.to_string().contains(cause), "{refusal}");
            let claims =
                stream::iter([LockClaim { candidate: "nn9".into(), wanted: true, ..Default::default() }]);
            let refusal = lock::client(jn1.rpc(), &trust).contend(claims).await.unwrap_err();
            assert!(peer::distrust(&refusal).unwrap().to_string().contains(cause), "{refusal}");
        });
        self.wait_for_line("logs/jn1.log", &["allowed=false", method, "not proven to be a daemon"]);

        let fetched = self.staddle(&format!("dfsadmin -D {setting} -fetchImage ."));
        assert!(fetched.code == Some(255) && fetched.err.contains(cause), "{fetched:?}");

        let mut settings =
            vec![setting.to_owned(), format!("dfs.datanode.data.dir={}/stray", self.dir().display())];
        let addresses = ["address", "ipc.address", "http.address", "https.address"];
        settings.extend(addresses.map(|key| format!("dfs.datanode.{key}=127.0.0.1:0")));
        let _stray = self.daemon("datanode", &settings);
        self.wait_for_line("logs/extra-datanode.log", &[cause]);
        self.wait_for_line("audit", &["allowed=false", method]);
        assert!(self.staddle("dfsadmin -report").success().contains("Live datanodes (1)"));
    }
}

#[test]
fn by_default_a_stranger_gets_nothing_and_what_is_stored_is_private() {
    let (cluster, written) = (Cluster::start(AUDITED), paths("", 0..2));
    let _silent = TcpStream::connect(cluster.node("jn2").rpc()).unwrap();
    cluster.write(&written);
    let (active, standby) = (cluster.in_state("active"), cluster.in_state("standby"));
    let other_secret = format!("staddle.cluster.secret.file={}", cluster.home.path().join("other").display());
    cluster.assert_refuses(&other_secret, "SECRET", "different cluster secrets");
    // On a slow machine the first one's line falls among those refusals, and only ten a second are logged.
    let _silent_later = TcpStream::connect(cluster.node("jn2").rpc()).unwrap();

    let page = format!("/imagetransfer?getimage=1&txid=latest&user.name={}", staddle_config::login_name());
    let refusal = block_on(http::get(active.http(), &page)).err().unwrap();
    assert!(refusal.to_string().contains("403"), "{refusal}");

    let zkfc = cluster.node(&standby.name.replace("nn", "zkfc"));
    let refusal =
        block_on(ZkfcClient::new(zkfc.rpc(), &Login::simple("mallory")).graceful_failover(PATIENCE));
    assert!(refusal.unwrap_err().is(exception::ACCESS_CONTROL));
    cluster.wait_for_line(
        &format!("logs/{}.log", zkfc.name),
        &["allowed=false", "mallory", "dfs.cluster.administrators"],
    );
    assert_eq!(cluster.in_state("active").name, active.name);
    cluster.assert_holds(&written);
    cluster.wait_for_line("logs/jn2.log", &["it gave no proof in 10s"]);

    cluster.command("stop").success();
    let (secret, logs) = (cluster.dir().join("cluster.secret"), cluster.dir().join("logs"));
    let storage = cluster.nodes().into_iter().flat_map(|node| paths_under(&node.dir));
    for path in storage.chain([secret.clone(), logs.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    let secret = fs::read_to_string(secret).unwrap();
    for path in [logs, cluster.dir().join("conf")].iter().flat_map(|dir| paths_under(dir)) {
        assert!(!fs::read_to_string(&path).unwrap_or_default().contains(secret.trim()), "{path:?}");
    }
}

#[test]
fn with_certificates_a_cluster_fails_over_and_refuses_another_authority() {
    let (cluster, written) = (Cluster::not_started(), paths("", 0..2));
    let (ours, theirs) = (cluster.certify("ours"), cluster.certify("theirs"));
    let administered = "-D dfs.cluster.administrators=ann -D dfs.http.policy=HTTPS_ONLY";
    cluster.command(&format!("start {AUDITED} {administered} -D {ours}")).success();
    cluster.write(&written[..1]);
    cluster.assert_refuses(&theirs, "CERTIFICATE", "from another authority");
    assert!(!cluster.dir().join("cluster.secret").exists());

    let standby = cluster.in_state("standby");
    let zkfc = cluster.node(&standby.name.replace("nn", "zkfc"));
    let as_ann = ZkfcClient::new(zkfc.rpc(), &Login::simple("ann"));
    wait_until("an administrator's failover", || block_on(as_ann.graceful_failover(PATIENCE)).is_ok());
    cluster.write(&written[1..]);
    assert_eq!(cluster.in_state("active").name, standby.name);
    cluster.assert_holds(&written);
    cluster.staddle("dfsadmin -fetchImage .").success();
}

#[test]
fn certificates_are_kept_unless_they_are_renewed() {
    let here = Cluster::not_started();
    let read = |path: &str| fs::read(here.home.path().join("certs").join(path)).unwrap();
    here.staddle("certificates certs a b,10.0.0.2").success();
    let (authority, key) = (read("a/ca.pem"), read("a/key.pem"));
    let said = here.staddle("certificates certs a [2001:db8::3]").success();
    assert!(said.starts_with("Kept certs/a; --renew replaces it.\nWrote certs/2001:db8::3.\n"), "{said}");
    assert!(read("a/key.pem") == key && read("2001:db8::3/ca.pem") == authority);
    here.staddle("certificates --renew certs a").success();
    assert!(read("a/key.pem") != key && read("a/ca.pem") == authority);

    here.staddle("certificates other c ../d").refusal(&["\"../d\" is neither"]);
    here.staddle("certificates other c c,d").refusal(&["c is named twice"]);
    assert!(!here.home.path().join("other").exists());
    here.command("start -D staddle.tls.dir=/nonexistent").refusal(&["/nonexistent/ca.pem"]);
    here.command("start -D dfs.http.policy=HTTP_AND_HTTPS").refusal(&["one web port each"]);
}

/// Each is refused before it opens a port, so nothing listens beyond loopback and nothing is sent there.
#[test]
fn beyond_loopback_a_daemon_needs_a_choice_of_authentication_and_certificates() {
    let here = Cluster::not_started();
    let site =
        "-D hadoop.tmp.dir=data -D dfs.journalnode.edits.dir=data -D dfs.ha.automatic-failover.enabled=true";
    let near = format!("{site} -D dfs.namenode.shared.edits.dir=qjournal://127.0.0.1:1/a");
    for (daemon, setting) in [
        ("namenode", "dfs.namenode.rpc-bind-host=0.0.0.0"),
        ("namenode", "dfs.namenode.http-address=0.0.0.0:0"),
        ("namenode", "dfs.namenode.servicerpc-address=[::]:0"),
        ("journalnode", "dfs.journalnode.rpc-address=0.0.0.0:0"),
        ("datanode", "dfs.datanode.address=0.0.0.0:0"),
        ("zkfc", "staddle.zkfc.http-address=0.0.0.0:0"),
    ] {
        let line = "<property><name>hadoop.security.authentication</name><value>simple</value></property>";
        here.staddle(&format!("serve --dry-run {daemon} {near} -D {setting}"))
            .refusal(&[line, setting.split('=').next().unwrap()]);
    }
    let far =
        "-D hadoop.security.authentication=simple -D dfs.namenode.shared.edits.dir=qjournal://198.51.100.1/a";
    here.staddle(&format!("serve --dry-run journalnode {site} {far}")).refusal(&[
        "staddle.tls.dir",
        "198.51.100.1:8485",
        "staddle certificates",
    ]);
}
