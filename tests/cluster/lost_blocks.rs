//! A restart with a block whose replicas are all gone, and what fsck can do about it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Cluster, files_under};

const BLOCK_BYTES: usize = 1 << 20;

fn remove_replica(dir: &Path, name: &str) {
    for path in files_under(dir) {
        if path.file_name().unwrap().to_string_lossy().starts_with(name) {
            fs::remove_file(path).unwrap();
        }
    }
}

fn get(address: &str, query: &str, headers: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET /fsck?{query} HTTP/1.0\r\n{headers}\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_restart_waits_for_blocks_and_fsck_salvages_what_is_left() {
    let cluster = Cluster::start(&format!(
        "--namenodes 1 --journalnodes 1 --datanodes 1 -D dfs.blocksize={BLOCK_BYTES} \
         -D dfs.namenode.safemode.threshold-pct=1 -D dfs.namenode.safemode.extension=0"
    ));
    let parts = ["a", "b", "c"].map(|letter| letter.repeat(BLOCK_BYTES));
    fs::write(cluster.home.path().join("local"), parts.concat()).unwrap();
    cluster.staddle("fs -put local /file").success();

    cluster.kill_all();
    cluster.command("start jn1 nn1").success();
    std::thread::scope(|scope| {
        scope.spawn(|| cluster.write(&["/early".into()]));
        cluster.command("start").success();
    });
    cluster.assert_holds(&["/early".into()]);

    let fsck = |flags: &str| {
        let output = cluster.staddle(&format!("fsck {flags} --json"));
        (output.code, serde_json::from_str::<Value>(&output.out).expect(&output.out))
    };
    let (code, report) = fsck("/file -files -blocks -locations");
    let middle = &report["files"][0]["blocks"][1];
    assert_eq!((code, &middle["replicas"][0]["rack"]), (Some(0), &json!("/default-rack")), "{report}");
    let lost = format!("blk_{}", middle["id"]);
    assert!(
        cluster.staddle(&format!("fsck -blockId {lost}")).success().contains("Block belongs to: /file\n")
    );
    let (code, report) = fsck("/none");
    assert_eq!((code, &report["status"]), (Some(255), &json!("NONEXISTENT")));

    let names: Vec<_> = cluster.nodes().into_iter().map(|node| node.name).collect();
    cluster.kill_all();
    remove_replica(&cluster.node("dn1").dir, &lost);
    cluster.command(&format!("start {}", names.join(" "))).success();
    let active = cluster.in_state("active");
    active.await_trouble("3 of 4 are reported");
    assert!(cluster.staddle("fsck / -delete").out.contains("Nothing is moved or deleted in safe mode"));
    cluster.staddle("dfsadmin -safemode leave").success();
    assert_eq!(cluster.staddle(&format!("fsck -blockId {lost}")).code, Some(1));
    let (code, report) = fsck("/");
    assert_eq!((code, &report["summary"]["missing"]), (Some(1), &json!({"blocks": 1, "bytes": BLOCK_BYTES})));

    let as_owner = format!("ugi={}&delete=1&path=/", cluster.client().settings().user);
    for headers in ["User-Agent: Mozilla/5.0\r\n", "Sec-Fetch-Site: cross-site\r\n"] {
        assert!(get(active.http(), &as_owner, headers).contains(" 403 "));
    }
    for flag in ["delete", "move"] {
        let denied = get(active.http(), &format!("ugi=stranger&{flag}=1&path=/"), "");
        assert!(
            denied.contains("Access denied for user stranger. Superuser privilege is required"),
            "{denied}"
        );
    }
    assert!(cluster.exists("/file") && !cluster.exists("/lost+found"));

    assert_eq!(cluster.staddle("fsck /file -move -delete").code, Some(1));
    assert!(!cluster.exists("/file") && cluster.exists("/early"));
    for (number, part) in [&parts[0], &parts[2]].into_iter().enumerate() {
        assert!(cluster.staddle(&format!("fs -cat /lost+found/file/{number}")).success() == *part);
    }
    assert_eq!(cluster.fsck_figure("/", "Missing blocks"), 0);
}
