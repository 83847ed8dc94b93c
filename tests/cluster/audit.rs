//! No change escapes the audit log, and a NameNode does not start with settings that it would have to ignore.

use std::fs;

use futures::future::select_all;
use staddle_config::login_name;
use staddle_proto::hadoop::{FsPermissionProto, MkdirsRequestProto, MkdirsResponseProto};
use staddle_rpc::{Connection, protocol};

use crate::harness::{Cluster, block_on};

#[test]
fn a_change_is_logged_even_if_its_caller_hangs_up() {
    let logs = tempfile::tempdir().unwrap();
    let cluster =
        Cluster::start(&format!("--datanodes 1 -D staddle.namenode.audit.dir={}", logs.path().display()));
    let active = cluster.in_state("active");
    block_on(async {
        let connection = Connection::open(active.rpc(), protocol::CLIENT, &login_name()).await.unwrap();
        let make = async |number| {
            let (src, masked) = (format!("/made{number}"), FsPermissionProto { perm: 0o755 });
            let request = MkdirsRequestProto { src, masked, ..Default::default() };
            connection.call::<_, MkdirsResponseProto>("mkdirs", &request).await
        };
        // It may be a refusal, if the machine stalls. Then nothing is made, and nothing need be logged.
        drop(select_all((0..2_000).map(|number| Box::pin(make(number)))).await);
        connection.close();
    });
    let made = cluster.staddle("fs -ls -C /").success();
    cluster.command("stop").success();

    let files =
        fs::read_dir(logs.path()).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let log: String = files.collect();
    for path in made.lines() {
        assert!(log.contains(&format!("\tcmd=mkdirs\tsrc={path}\t")), "{path} is not in the log");
    }
}

#[test]
fn what_cannot_be_honoured_stops_the_start() {
    let cluster = Cluster::start("--datanodes 1");
    cluster.command("stop").success();
    fs::write(cluster.home.path().join("file"), "").unwrap();
    for (setting, cause) in [
        ("hadoop.security.group.mapping=org.apache.hadoop.security.LdapGroupsMapping", "sssd"),
        ("dfs.namenode.audit.loggers=com.example.Logger", "an audit logger in Java"),
        ("staddle.namenode.audit.dir=file/logs", "Not a directory"),
    ] {
        let refused = cluster.staddle(&format!("namenode -D dfs.ha.namenode.id=nn1 -D {setting}"));
        refused.refusal(&[setting.split('=').next().unwrap(), cause]);
    }
}
