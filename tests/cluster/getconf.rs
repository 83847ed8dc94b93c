//! `getconf -check`, secrets, and the settings that stop a daemon. Hadoop's own flags are compared with Hadoop in
//! tests/clients/test_getconf.py.

use std::fs;

use staddle_config::PROTECTIONS;

use crate::harness::{Cluster, Output};

/// Runs `getconf` on a site file whose second line is the first property.
fn getconf(properties: &[(&str, &str)], arguments: &str) -> Output {
    let home = Cluster::not_started();
    let lines = properties.iter().map(|(name, value)| format!("<property name='{name}' value='{value}'/>\n"));
    let site = format!("<configuration>\n{}</configuration>", String::from_iter(lines));
    fs::write(home.home.path().join("hdfs-site.xml"), site).unwrap();
    home.staddle(&format!("getconf --conf . {arguments}"))
}

const SITE: [(&str, &str); 5] = [
    ("dfs.nameservices", "ns"),
    ("dfs.ha.namenodes.ns", "nn1,nn2"),
    ("dfs.namenode.rpc-address.ns.nn1", "127.0.0.1:1"),
    ("dfs.namenode.rpc-address.ns.nn2", "127.0.0.1:2"),
    ("dfs.namenode.shared.edits.dir", "qjournal://127.0.0.1/ns"),
];

#[test]
fn check_gives_each_finding_its_line() {
    let cases = [
        ("dfs.replicaton", "2", "misspelt: dfs.replicaton is unknown; is it dfs.replication?"),
        ("dfs_blockSize", "1m", "is it dfs.blocksize?"),
        ("dfs.ls.limit\u{a0}", "1", r#"misspelt: "dfs.ls.limit\u{a0}" is unknown; is it dfs.ls.limit?"#),
        ("dfs.namenode.http-adress.ns.nn1", "a:1", "is it dfs.namenode.http-address.ns.nn1?"),
        ("dfs.namenode.name.dir.sn", "/a", "is it dfs.namenode.name.dir.ns?"),
        ("hadoop.proxyuser.hive.host", "*", "is it hadoop.proxyuser.hive.hosts?"),
        ("hadoop.security.authentification", "kerberos", "is it hadoop.security.authentication?"),
        ("staddle.turbo", "on", "misspelt: staddle.turbo "),
        ("dfs.namenode.name.dir.restore", "true", "no effect: dfs.namenode.name.dir.restore is not read"),
        ("dfs.namenode.rpc-address.ns.nn3", "a:1", "no effect: dfs.namenode.rpc-address.ns.nn3 is not read"),
        (
            "dfs.namenode.handler.count",
            "64",
            "no effect: dfs.namenode.handler.count is not read: there are no",
        ),
        (
            "dfs.name.edits.dir",
            "/e",
            "no effect: dfs.name.edits.dir is not read: edits are on the JournalNodes",
        ),
        ("dfs.replication.max", "9", "no effect: dfs.replication.max is set again in ./hdfs-site.xml, line "),
        ("dfs.permissions", "false", "old name: dfs.permissions is now called dfs.permissions.enabled"),
        ("dfs.replication.max", "many", r#"invalid: dfs.replication.max is "many": expected a whole number"#),
        ("dfs.datanode.data.dir", "${disk}/a", r#"expected "${disk}" to be defined"#),
        (
            "fs.permissions.umask-mode",
            "999",
            r#"invalid: fs.permissions.umask-mode is "999": expected a mask"#,
        ),
        ("dfs.storage.default.policy", "TEPID", "invalid: dfs.storage.default.policy"),
        ("fs.protected.directories", "/a", "refused: fs.protected.directories asks for directories"),
    ];
    let properties = Vec::from_iter(cases.iter().map(|&(name, value, _)| (name, value)).chain(SITE));
    let done = getconf(&properties, "-check");
    for (number, (_, _, finding)) in (2..).zip(cases) {
        let place = format!("./hdfs-site.xml, line {number}: ");
        assert!(
            done.out.lines().any(|line| line.starts_with(&place) && line.contains(finding)),
            "{finding}\n{}",
            done.out
        );
    }
    assert_eq!((done.code, done.out.lines().count()), (Some(1), cases.len() + 1), "{done:#?}");
}

#[test]
fn check_is_silent_about_what_works() {
    let more = [
        ("disk", "/data"),
        ("dfs.namenode.name.dir.ns.nn1", "${disk}/name"),
        ("hadoop.proxyuser.hive.hosts", "*"),
        ("hadoop.security.authentication", "SIMPLE"),
        ("security.client.protocol.acl.blocked", "eve"),
    ];
    assert_eq!(
        getconf(&[&SITE[..], &more].concat(), "-check").success(),
        "Properties: 10. Faults: 0. Notes: 0.\n"
    );
}

#[test]
fn no_secret_is_shown() {
    let secrets = [
        ("ssl.server.keystore.password", "hunter2"),
        ("fs.s3a.secret.key", "${part}"),
        ("part", "hunter2"),
        ("fs.azure.account.key.mine.blob.core.windows.net", "hunter2"),
        ("ha.zookeeper.auth.ns", "digest:hdfs:hunter2"),
        ("ha.zookeeper.acl", "digest:hdfs:hunter2:rwcda"),
        ("dfs.replication", "${ssl.server.keystore.password}"),
        ("dfs.datanode.hostname", "${ssl.server.keystore.password}"),
        ("backup", "ftp://me:hunter2@host/"),
        ("my.pin", "hunter2"),
    ];
    let properties = [&secrets[..], &[("hadoop.security.sensitive-config-keys", "pin$")]].concat();
    for (key, _) in secrets {
        let done = getconf(&properties, &format!("-confKey {key}"));
        let refusal = format!("Configuration {key} is secret, and is not shown.\n");
        assert_eq!((done.code, done.out.as_str(), done.err), (Some(255), "", refusal));
    }
    for flag in ["-check", "-values"] {
        let done = getconf(&properties, flag);
        assert!(
            done.out.contains("dfs.replication") && !format!("{done:?}").contains("hunter2"),
            "{done:#?}"
        );
    }
}

#[test]
fn no_daemon_starts_without_the_protection_that_is_asked_for() {
    let home = Cluster::not_started();
    let commands = ["namenode", "journalnode", "datanode", "zkfc", "cluster start"];
    let zones = commands.map(|command| (command, "hadoop.security.key.provider.path"));
    // It has no JournalNodes, so a NameNode that missed the key would stop too, with another message.
    for (command, key) in zones.into_iter().chain(PROTECTIONS.iter().map(|row| ("namenode", row.key))) {
        home.staddle(&format!("{command} -D {key}=more")).refusal(&[key, "which Staddle lacks"]);
    }
}

#[test]
fn a_daemon_that_refuses_a_secret_does_not_show_it() {
    let home = Cluster::not_started();
    let done = home.staddle("datanode -D my.password=hunter2 -D dfs.heartbeat.interval=${my.password}");
    assert!(!format!("{done:?}").contains("hunter2"), "{done:#?}");
    done.refusal(&["dfs.heartbeat.interval", "(secret)"]);
}
