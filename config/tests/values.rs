//! Typed values, and the addresses of a nameservice.

use std::{fmt::Debug, path::PathBuf, time::Duration};

use staddle_config::{Config, ConfigError, Nameservice, journal_addresses};

const SECOND: Duration = Duration::from_secs(1);

fn with(value: &str) -> Config {
    Config::from_pairs([("key", value)])
}

fn refuses<T: Debug>(values: &[&str], get: impl Fn(Config) -> Result<T, ConfigError>) {
    for text in values {
        let error = get(with(text)).unwrap_err();
        assert!(
            matches!(&error, ConfigError::Invalid { key, value, .. } if key == "key" && value == text),
            "{error}"
        );
    }
}

#[test]
fn numbers_and_booleans() {
    assert_eq!([" 7 ", "0x1F", ""].map(|text| with(text).number("key", 3u16, 1..=512).unwrap()), [7, 31, 3]);
    refuses(&["0", "513", "-1", "1.5", "1,000", "three"], |config| config.number("key", 3u16, 1..=512));
    assert_eq!(with("0.999f").float("key", 0.0, 0.0..=1.0).unwrap(), 0.999);
    refuses(&["NaN", "0,5"], |config| config.float("key", 0.0, ..));
    assert!(with("TRUE").boolean("key", false).unwrap());
    refuses(&["yes"], |config| config.boolean("key", false));
    let message = with("x").number("key", 3, 1..=512).unwrap_err().to_string();
    assert_eq!(message, r#"key is "x": expected a whole number from 1 up to 512"#);
}

#[test]
fn sizes_and_times() {
    assert_eq!(
        ["512", "128m", "2G", "4 KB"].map(|text| with(text).size("key", 0u64, ..).unwrap()),
        [512, 128 << 20, 2 << 30, 4096]
    );
    refuses(&["16e", "-1", "1.5g", "m", "1x"], |config| config.size("key", 0u64, ..));
    let millis = |text| with(text).duration("key", SECOND, SECOND).unwrap().as_millis();
    assert_eq!(["3", "250ms", "2M", "0"].map(millis), [3000, 250, 120_000, 0]);
    refuses(&["0", "-1", "3 weeks", "99999999d"], |config| config.interval("key", SECOND, SECOND));
}

#[test]
fn directories_and_addresses() {
    let found = with("/a b,\n [ssd]file:///c%20d, file:/e,relative").directories("key", "").unwrap();
    assert_eq!(found, ["/a b", "/c d", "/e", "relative"].map(PathBuf::from));
    refuses(&["hdfs://x/y", "file://host/a", "[TAPE]/a", "/a,/a/", ",", "${unset}/a"], |config| {
        config.directories("key", "")
    });
    let address = |text| with(text).address("key", "127.0.0.1:80").unwrap();
    assert_eq!(
        ["", "host", "host:1", "[::1]:2"].map(address),
        ["127.0.0.1:80", "host:80", "host:1", "[::1]:2"]
    );
    refuses(&["host:70000", ":1", "http://host:1", "a b:1"], |config| config.address("key", "127.0.0.1:80"));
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
