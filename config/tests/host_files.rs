//! Hosts and rack files give the same result however they were saved, or an error that names the line.

use std::{fmt::Debug, fs, path::Path};

use staddle_config::{AdminOrder, ConfigError, HostEntry, read_hosts, read_rack_table};

fn read<T>(reader: fn(&Path) -> Result<T, ConfigError>, bytes: &[u8]) -> Result<T, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), bytes).unwrap();
    reader(file.path())
}

#[track_caller]
fn assert_always<T: Debug + PartialEq>(reader: fn(&Path) -> Result<T, ConfigError>, text: &str, expected: T) {
    let texts = [
        text.to_owned(),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace('\n', " \t\n\n"),
        format!("\u{feff}{text}"),
        format!("\n  {}", text.trim_end()),
    ];
    for text in texts {
        let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
        for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(read(reader, &bytes).unwrap(), expected, "{bytes:?}");
        }
    }
}

fn entry(host: &str, port: Option<u16>, order: AdminOrder) -> HostEntry {
    HostEntry { host: host.into(), port, order }
}

#[test]
fn plain_lists_and_rack_tables() {
    let hosts = [("::1", Some(9866)), ("dn1.example", None), ("127.0.0.2", Some(1)), ("::2", None)];
    let hosts = hosts.map(|(host, port)| entry(host, port, AdminOrder::Serve)).to_vec();
    assert_always(read_hosts, "[::1]:9866\n# Zürich\nDN1.Example. 127.0.0.2:1 # old\n0:0::2#new\n", hosts);
    assert_always(read_hosts, "# nobody\n", Vec::new());
    assert_eq!(read(read_hosts, b"# Z\xfcrich\n").unwrap(), []);
    let racks = [("dn1", "/East/r1"), ("127.0.0.2", "/r2")].map(|(host, rack)| (host.into(), rack.into()));
    assert_always(read_rack_table, "# racks\nDN1\t/East/r1/\n127.0.0.2\u{a0}r2 # new\n", racks.to_vec());
}

#[test]
fn json_lists_in_both_forms() {
    let one = r#"{"hostName": "DN1", "port": 0, "upgradeDomain": null, "adminState": "DECOMMISSIONED"}"#;
    let two =
        r#"{"hostName": "dn2", "port": 7, "adminState": "in_maintenance", "maintenanceExpireTimeInMS": 5}"#;
    let expected =
        vec![entry("dn1", None, AdminOrder::Decommission), entry("dn2", Some(7), AdminOrder::Maintenance(5))];
    assert_always(read_hosts, &format!("# hosts\n[\n{one},\n  // until May\n{two}\n]\n"), expected.clone());
    assert_always(read_hosts, &format!("{one}\n{two}\n"), expected);
    assert_always(read_hosts, "[\n]\n", Vec::new());
}

#[test]
fn what_is_not_understood_is_refused() {
    for (bytes, cause) in [
        (&b"dn1\ndn2,dn3\n"[..], "line 2: \"dn2,dn3\" is not a host"),
        (b"dn1:99999\n", "line 1: \"dn1:99999\" is not a host"),
        (b"\0\0\0\0", "is not a host"),
        (b"[\n", "is not a host"),
        (b"[{\"hostName\": \"a\"},\n", "EOF while parsing"),
        (b"[{\"hostName\": \"a\", \"adminState\": \"GONE\"}]", "adminState \"GONE\" is not"),
        (b"[{\"hostName\": \"a\", \"state\": \"DECOMMISSIONED\"}]", "unknown field `state`"),
    ] {
        let error = read(read_hosts, bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = read(read_rack_table, b"dn1 /r1\ndn2\n").unwrap_err().to_string();
    assert!(error.contains("line 2: \"dn2\" is not a host and then a rack"), "{error}");
    assert!(matches!(read_hosts(Path::new("/")), Err(ConfigError::Unreadable { .. })));
}
