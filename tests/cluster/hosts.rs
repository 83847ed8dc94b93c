//! `configure`, `serve`'s choice of daemons, help and completions. tests/deploy runs them on three hosts.

use std::{fs, process::Command};

use staddle_config::{Config, DataNodeSettings, Nameservice, TlsFiles, journal_addresses};

use crate::harness::Cluster;

/// Reserved for documentation. They are compared with this machine's addresses, and nothing is sent to them.
const ELSEWHERE: &str = "198.51.100.1 198.51.100.2";
const SIMPLE: &str = "-D hadoop.security.authentication=simple";

#[test]
fn configure_writes_files_that_daemons_read_and_replaces_none() {
    let here = Cluster::not_started();
    let (conf, data) = (here.home.path().join("conf"), here.home.path().join("a, b & ${c}"));
    let words = ["configure", "--conf", "conf", "--name", "east", "--data", data.to_str().unwrap()];
    let configure = |more: &str| here.run(words.into_iter().chain(SIMPLE.split(' ')).chain(more.split(' ')));
    configure("198.51.100.1 2001:DB8:0::2 198.51.100.3 LocalHost.").success();
    let config = Config::load(Some(&conf), &[]).unwrap();
    let nameservice = Nameservice::from_config(&config).unwrap();
    let namenodes: Vec<_> = nameservice.namenodes.iter().map(|it| it.rpc.as_str()).collect();
    assert_eq!((&*nameservice.id, namenodes), ("east", vec!["198.51.100.1:8020", "[2001:db8::2]:8020"]));
    assert_eq!(
        journal_addresses(&config).unwrap(),
        ["198.51.100.1:8485", "[2001:db8::2]:8485", "198.51.100.3:8485"]
    );
    assert_eq!(DataNodeSettings::from_config(&config).unwrap().data_directories[0].0, data.join("data"));
    assert_eq!(TlsFiles::from_config(&config).unwrap().unwrap().key, data.join("tls/key.pem"));
    let workers = || fs::read_to_string(conf.join("workers")).unwrap();
    assert_eq!(workers(), "198.51.100.1\n[2001:db8::2]\n198.51.100.3\nlocalhost\n");

    configure("198.51.100.1 2001:DB8:0::2 198.51.100.3 LocalHost.").success();
    configure(ELSEWHERE).refusal(&["workers", "--force"]);
    configure("--force a b A").refusal(&["a is named twice"]);
    configure("--force --journalnodes 5 a b c").refusal(&["--journalnodes 5"]);
    configure("--force -D dfs.replication=three 127.0.0.1").refusal(&["dfs.replication", "three"]);
    configure("--force -D ha.zookeeper.auth=digest:a:b 127.0.0.1").refusal(&["ha.zookeeper.auth", "@FILE"]);
    assert!(configure("--force a:8020").err.contains("without a port"));
    assert!(workers().ends_with("localhost\n"));
    assert!(
        configure(&format!("--force {ELSEWHERE}"))
            .success()
            .contains("needs two NameNodes and three JournalNodes")
    );
    here.staddle("configure a b c").refusal(&["--conf DIR"]);
    here.staddle(&format!("configure --conf other {ELSEWHERE}")).refusal(&[SIMPLE]);
    here.staddle("configure --conf other localhost").success();
}

#[test]
fn serve_chooses_the_daemons_whose_address_is_local() {
    let here = Cluster::not_started();
    here.staddle("certificates data tls").success();
    let chosen = |hosts: &str, more: &str| {
        here.staddle(&format!("configure --conf conf --data data {SIMPLE} --force {hosts}")).success();
        here.staddle(&format!("serve --conf conf --dry-run {more}"))
    };
    assert_eq!(chosen("127.0.0.1", "").success(), "namenode\nzkfc\ndatanode\njournalnode\n");
    assert_eq!(chosen(&format!("{ELSEWHERE} 127.0.0.1"), "").success(), "datanode\njournalnode\n");
    assert_eq!(chosen(&format!("{ELSEWHERE} 198.51.100.3 127.0.0.1"), "").success(), "datanode\n");
    assert_eq!(chosen(ELSEWHERE, "journalnode datanode").success(), "datanode\njournalnode\n");
    chosen(ELSEWHERE, "").refusal(&["an address of this host"]);
    chosen(&format!("127.0.1.1 {ELSEWHERE}"), "").refusal(&["127.0.1.1", "/etc/hosts"]);
    chosen(&format!("{ELSEWHERE} localhost"), "").refusal(&["workers lists localhost"]);
    chosen("127.0.0.1", "-D dfs.blocksize=big").refusal(&["dfs.blocksize", "big"]);
    chosen("127.0.0.1", "zkfc -D dfs.ha.automatic-failover.enabled=false").refusal(&["for a ZKFC to run"]);
    chosen(ELSEWHERE, "datanode -D staddle.webhdfs.max-transfers=0")
        .refusal(&["staddle.webhdfs.max-transfers"]);
    chosen(ELSEWHERE, "datanode -D dfs.internal.nameservices=other").refusal(&["no federation"]);
    chosen(ELSEWHERE, "datanode -D staddle.tls.dir=none").refusal(&["none/ca.pem"]);
    here.staddle("serve").refusal(&["no site files"]);
}

#[test]
fn every_command_has_examples_of_itself() {
    let here = Cluster::not_started();
    let (mut unchecked, mut count) = (vec![String::new()], 0);
    while let Some(command) = unchecked.pop() {
        let help = here.staddle(&format!("{command}--help")).success();
        let (_, examples) = help.split_once("Examples:\n").expect(&help);
        assert!(examples.contains(&format!("  staddle {}", command.trim_end())), "{help}");
        let listed = help.split_once("\nCommands:\n").map_or("", |(_, list)| list).lines();
        let names = listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        unchecked.extend(names.map(|name| format!("{command}{name} ")));
        count += 1;
    }
    assert!(count > 20);
    assert_eq!(here.staddle("--version").success(), format!("staddle {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn bash_completes_commands_and_hadoops_words() {
    let here = Cluster::not_started();
    let script = here.home.path().join("completions");
    fs::write(&script, here.staddle("completions bash").success()).unwrap();
    let ask = r#"source "$0"; COMP_WORDS=(staddle "$@"); COMP_CWORD=$#
                 _staddle staddle "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
    for (typed, completed) in [
        ("journ", "journalnode"),
        ("serve zk", "zkfc"),
        ("cluster start --jo", "--journalnodes"),
        ("fs -mkd", "-mkdir"),
        ("dfsadmin -safem", "-safemode"),
        ("haadmin -fail", "-failover"),
    ] {
        let done =
            Command::new("bash").args(["-c", ask]).arg(&script).args(typed.split(' ')).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&done.stdout).trim_end(), completed, "{done:?}");
    }
}
