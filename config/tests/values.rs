//! Typed values, and the addresses of a nameservice.

use std::{fmt::Debug, path::PathBuf, time::Duration};

use staddle_config::{
    Config, ConfigError, DataNodeSettings, FromValue, JournalNodeSettings, NameNodeListeners,
    NameNodeSettings, Nameservice, journal_addresses,
    keys::{self, Key},
    login_name,
};

fn read<T: FromValue>(key: Key<T>, text: &str) -> T {
    Config::from_pairs([(key.name(), text)]).read(key).unwrap()
}

fn refuses<T: FromValue + Debug>(wanted: Key<T>, values: &[&str]) {
    for text in values {
        let error = Config::from_pairs([(wanted.name(), text)]).read(wanted).unwrap_err();
        assert!(
            matches!(&error, ConfigError::Invalid { key, value, .. } if key == wanted.name() && value == text),
            "{error}"
        );
    }
}

#[test]
fn numbers_and_booleans() {
    assert_eq!([" 7 ", "0x1F", ""].map(|text| read(keys::REPLICATION, text)), [7, 31, 3]);
    refuses(keys::REPLICATION, &["0", "32768", "-1", "1.5", "1,000", "three"]);
    assert_eq!(read(keys::NAMENODE_SAFEMODE_THRESHOLD, "0.5f"), 0.5);
    refuses(keys::NAMENODE_SAFEMODE_THRESHOLD, &["NaN", "0,5"]);
    assert!(read(keys::NAMENODE_OBSERVER_ENABLED, "TRUE"));
    refuses(keys::NAMENODE_OBSERVER_ENABLED, &["yes"]);
    let message =
        Config::from_pairs([("dfs.replication", "x")]).read(keys::REPLICATION).unwrap_err().to_string();
    assert_eq!(message, r#"dfs.replication is "x": expected a whole number from 1 up to 32767"#);
}

#[test]
fn sizes_and_times() {
    assert_eq!(
        ["512", "128m", "2G", "4 KB"].map(|text| read(keys::BLOCKSIZE, text)),
        [512, 128 << 20, 2 << 30, 4096]
    );
    refuses(keys::BLOCKSIZE, &["16e", "-1", "1.5g", "m", "1x"]);
    let millis = |text| read(keys::NAMENODE_HOLD, text).as_millis();
    assert_eq!(["3", "250ms", "2M", "0"].map(millis), [3000, 250, 120_000, 0]);
    refuses(keys::HEARTBEAT_INTERVAL, &["0", "-1", "3 weeks", "99999999d"]);
    let period = |text| read(keys::DATANODE_DIRECTORYSCAN_INTERVAL, text);
    assert_eq!(["-1", "-1s", "2"].map(period), [None, None, Some(Duration::from_secs(2))]);
}

#[test]
fn directories_and_addresses() {
    let found = read(keys::NAMENODE_NAME_DIR, "/a b,\n [ssd]file:///c%20d, file:/e,relative");
    assert_eq!(found, ["/a b", "/c d", "/e", "relative"].map(PathBuf::from));
    refuses(
        keys::NAMENODE_NAME_DIR,
        &["hdfs://x/y", "file://host/a", "[TAPE]/a", "/a,/a/", ",", "${unset}/a"],
    );
    assert_eq!(
        ["host", "host:1", "[::1]:2", "http://host:3/"].map(|text| read(keys::DATANODE_ADDRESS, text)),
        ["host:9866", "host:1", "[::1]:2", "host:3"]
    );
    refuses(keys::DATANODE_ADDRESS, &["host:70000", ":1", "a b:1"]);
    assert_eq!(
        ["0.0.0.0", "::", "[::1]"].map(|text| read(keys::NAMENODE_RPC_BIND_HOST, text)),
        ["0.0.0.0", "[::]", "[::1]"]
    );
    refuses(keys::NAMENODE_RPC_BIND_HOST, &["host:8020"]);
}

/// A site with two NameNodes, as the second of them reads it. Nothing is sent to its addresses.
fn site(more: &[(&str, &str)]) -> Config {
    let pairs = [
        ("dfs.nameservices", "ns"),
        ("dfs.ha.namenodes.ns", "x,y"),
        ("dfs.ha.namenode.id", "y"),
        ("dfs.namenode.rpc-address.ns.x", "192.0.2.1:8020"),
        ("dfs.namenode.rpc-address.ns.y", "192.0.2.2:8020"),
        ("hadoop.security.authentication", "simple"),
    ];
    Config::from_pairs(pairs.iter().chain(more).copied())
}

#[test]
fn directories_are_where_hadoop_has_them() {
    let directories = |config: Config| {
        [
            NameNodeSettings::from_config(&config).unwrap().directory,
            JournalNodeSettings::from_config(&config).unwrap().directory,
            DataNodeSettings::from_config(&config).unwrap().data_directories.remove(0).0,
        ]
    };
    let tmp = format!("/tmp/hadoop-{}/dfs", login_name());
    let defaults = [&format!("{tmp}/name"), "/tmp/hadoop/dfs/journalnode", &format!("{tmp}/data")];
    assert_eq!(directories(site(&[])), defaults.map(PathBuf::from));
    let own = site(&[
        ("hadoop.tmp.dir", "/big"),
        ("dfs.namenode.name.dir", "/any"),
        ("dfs.namenode.name.dir.ns.x", "/x"),
        ("dfs.namenode.name.dir.ns.y", "/y"),
        ("dfs.journalnode.edits.dir.ns", "/edits"),
    ]);
    assert_eq!(directories(own), ["/y", "/edits", "/big/dfs/data"].map(PathBuf::from));
}

#[test]
fn an_unset_address_is_as_open_as_the_cluster() {
    let addresses = |config: Config| {
        [
            DataNodeSettings::from_config(&config).unwrap().transfer_address,
            JournalNodeSettings::from_config(&config).unwrap().rpc_address,
        ]
    };
    assert_eq!(addresses(Config::default()), ["127.0.0.1:9866", "127.0.0.1:8485"]);
    let debian = Config::from_pairs([("fs.defaultFS", "hdfs://127.0.1.1")]);
    assert_eq!(addresses(debian), ["127.0.1.1:9866", "127.0.1.1:8485"]);
    assert_eq!(addresses(site(&[])), ["0.0.0.0:9866", "0.0.0.0:8485"]);
    let narrow =
        site(&[("dfs.datanode.address", "127.0.0.1"), ("dfs.journalnode.rpc-bind-host", "192.0.2.2")]);
    assert_eq!(addresses(narrow), ["127.0.0.1:9866", "192.0.2.2:8485"]);
}

#[test]
fn a_namenode_binds_where_it_is_told() {
    let listeners = |config: Config| {
        let nameservice = Nameservice::served(&config).unwrap();
        let found = NameNodeListeners::from_config(&config, &nameservice, &nameservice.namenodes[1]).unwrap();
        [found.rpc, found.service_rpc.unwrap_or_default(), found.http]
    };
    assert_eq!(listeners(site(&[])), ["192.0.2.2:8020", "", "192.0.2.2:9870"]);
    let wide = site(&[
        ("dfs.namenode.rpc-bind-host", "0.0.0.0"),
        ("dfs.namenode.servicerpc-address.ns.y", "192.0.2.2:8022"),
        ("dfs.namenode.servicerpc-bind-host.ns", "::"),
        ("dfs.namenode.http-address", "0.0.0.0:50070"),
    ]);
    assert_eq!(listeners(wide), ["0.0.0.0:8020", "[::]:8022", "0.0.0.0:50070"]);
}

#[test]
fn a_daemon_serves_the_one_internal_nameservice() {
    let served = |internal| {
        Nameservice::served(&site(&[
            ("dfs.nameservices", "far,ns"),
            ("dfs.nameservice.id", if internal == "ns" { "" } else { "ns" }),
            ("dfs.internal.nameservices", internal),
        ]))
    };
    assert_eq!(served("ns").unwrap().id, "ns");
    for internal in ["far", "ns,far"] {
        assert!(
            matches!(served(internal), Err(ConfigError::Invalid { key, .. }) if key == "dfs.internal.nameservices")
        );
    }
}

#[test]
fn the_most_specific_key_describes_each_namenode() {
    let pairs = [
        ("fs.default.name", "hdfs://b/"),
        ("dfs.nameservices", "a, b"),
        ("dfs.ha.namenodes.b", "x,y"),
        ("dfs.namenode.rpc-address.b.x", "127.0.0.1:1"),
        ("dfs.namenode.rpc-address.b.y", "127.0.0.2"),
        ("dfs.namenode.http-address", "0.0.0.0:3"),
        ("dfs.ha.zkfc.port.b.y", "4"),
        ("dfs.namenode.shared.edits.dir.b", "qjournal://j1:5; j2/b"),
    ];
    let config = Config::from_pairs(pairs);
    let nameservice = Nameservice::from_config(&config).unwrap();
    assert_eq!(journal_addresses(&config).unwrap(), ["j1:5", "j2:8485"]);
    let ambiguous = nameservice.local(&config);
    assert!(matches!(ambiguous, Err(ConfigError::Missing { key, .. }) if key == "dfs.ha.namenode.id"));
    let y = nameservice.local(&Config::from_pairs([("dfs.ha.namenode.id", "y")])).unwrap();
    assert_eq!([&y.rpc, &y.http, &y.zkfc], ["127.0.0.2:8020", "127.0.0.2:3", "127.0.0.2:4"]);
}

#[test]
fn a_plain_address_is_a_nameservice_of_one() {
    let nameservice =
        Nameservice::from_config(&Config::from_pairs([("fs.defaultFS", "hdfs://host")])).unwrap();
    assert_eq!((nameservice.namenodes.len(), nameservice.namenodes[0].rpc.as_str()), (1, "host:8020"));
}
