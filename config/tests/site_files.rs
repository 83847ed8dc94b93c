//! Site files as people and tools write them.

use std::fs;

use staddle_config::{Config, ConfigError, EMPTY_SITE_FILE, keys, login_name, set_property};

const HDFS: &str = "hdfs-site.xml";

fn site(body: &str) -> Vec<u8> {
    format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>\n{body}\n</configuration>").into()
}

fn property(name: &str, value: &str) -> String {
    format!("<property><name>{name}</name><value>{value}</value></property>")
}

fn load(files: &[(&str, Vec<u8>)], overrides: &[(String, String)]) -> Result<Config, ConfigError> {
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(dir.path().join(name), bytes).unwrap());
    Config::load(Some(dir.path()), overrides)
}

fn value_of_a(file: Vec<u8>) -> String {
    load(&[(HDFS, file)], &[]).unwrap().get("a").unwrap()
}

fn fault(file: Vec<u8>) -> (u32, String) {
    match load(&[(HDFS, file)], &[]).unwrap_err() {
        ConfigError::Malformed { path, line, problem } if path.ends_with(HDFS) => (line, problem),
        other => panic!("{other}"),
    }
}

#[test]
fn later_wins_unless_final_and_the_command_line_wins_over_both() {
    let fixed = |name| format!("<property name='{name}' value='core' final='true'/>");
    let core = property("a", "core") + &fixed("b") + &fixed("c") + &property("d", "core");
    let hdfs = ["a", "b", "c"].map(|name| property(name, "hdfs")).concat() + &property("d", "");
    let files = [("core-site.xml", site(&core)), (HDFS, site(&hdfs))];
    let config = load(&files, &[("c".into(), "flag".into())]).unwrap();
    assert_eq!(["a", "b", "c", "d"].map(|key| config.get(key).unwrap()), ["hdfs", "core", "flag", "core"]);
}

#[test]
fn a_storage_directory_in_core_site_alone_is_refused() {
    for key in ["dfs.name.dir", "dfs.journalnode.edits.dir", "dfs.datanode.data.dir"] {
        let named = site(&property(key, "/data"));
        let refusal = |hdfs| {
            load(&[("core-site.xml", named.clone()), (HDFS, hdfs)], &[]).unwrap().refuse_misplaced_storage()
        };
        let error = refusal(site("")).unwrap_err().to_string();
        assert!(error.contains(&format!("core-site.xml, line 2: {key} must be in hdfs-site.xml")), "{error}");
        refusal(named.clone()).unwrap();
    }
}

#[test]
fn protection_that_core_site_alone_asks_for_is_not_ignored() {
    let refusal = |key, value| {
        let config = load(&[("core-site.xml", site(&property(key, value)))], &[]).unwrap();
        config.refuse_lacking_protection().map_err(|error| error.to_string())
    };
    for (key, asks, harmless) in
        [("dfs.http.policy", "HTTPS_ONLY", "http_only"), ("dfs.encrypt.data.transfer", "true", " false ")]
    {
        let error = refusal(key, asks).unwrap_err();
        assert!(error.contains(&format!("line 2: {key} must be in hdfs-site.xml")), "{error}");
        refusal(key, harmless).unwrap();
    }
}

#[test]
fn service_acls_come_from_the_policy_file_and_a_broken_one_opens_nothing() {
    const ACL: &str = "security.client.protocol.acl";
    let dir = tempfile::tempdir().unwrap();
    let policy = dir.path().join("hadoop-policy.xml");
    fs::write(dir.path().join(HDFS), site("")).unwrap();
    let config = Config::load(Some(dir.path()), &[]).unwrap();
    assert_eq!(config.with_policy_file().unwrap().raw(ACL), None);
    std::os::unix::fs::symlink("elsewhere.xml", &policy).unwrap();
    assert!(matches!(config.with_policy_file(), Err(ConfigError::Unreadable { path, .. }) if path == policy));
    fs::write(&policy, site(&property(ACL, " staff"))).unwrap();
    assert_eq!(config.with_policy_file().unwrap().raw(ACL), Some(" staff"));
}

#[test]
fn no_error_or_debug_output_holds_a_secret() {
    let config = Config::from_pairs([
        ("my.password", "hunter2"),
        ("dfs.replication", "${my.password}"),
        ("dfs.blocksize", "digest:me:a${hunter2}"),
    ]);
    let said = [
        config.read(keys::REPLICATION).unwrap_err().to_string(),
        config.read(keys::BLOCKSIZE).unwrap_err().to_string(),
        ConfigError::invalid("ha.zookeeper.auth", "hunter2", "another").to_string(),
        format!("{config:?}"),
        fault(site(&property("my.password", "a&hunter2;"))).1,
    ];
    assert!(said[0].starts_with(r#"dfs.replication is "(secret)": expected a whole number"#), "{said:#?}");
    assert!(!said.concat().contains("hunter2"), "{said:#?}");
}

#[test]
fn each_limit_of_xml_holds_at_its_last_value_and_refuses_the_next() {
    fn numbered(count: usize, each: fn(usize) -> String) -> String {
        (0..count).map(each).collect()
    }
    fn with_entities(declarations: &str, body: &str) -> Vec<u8> {
        [format!("<!DOCTYPE configuration [{declarations}]>").into(), site(body)].concat()
    }
    type Make = fn(usize) -> Vec<u8>;
    // The root is the first level, and has a prefix of its own.
    let cases: [(Make, usize, &str); 5] = [
        (|levels| site(&("<a>".repeat(levels - 1) + &"</a>".repeat(levels - 1))), 64, "nested more than 64"),
        (
            |count| site(&format!("<a{}/>", numbered(count, |it| format!(" a{it} = ''")))),
            256,
            "256 attributes",
        ),
        (|count| site(&numbered(count - 1, |it| format!("<a xmlns:p{it}='u'/>"))), 16, "16 namespace"),
        (
            |count| with_entities(&numbered(count, |it| format!("<!ENTITY e{it} 'x'>")), ""),
            256,
            "256 entities",
        ),
        (
            |count| {
                with_entities(&format!("<!ENTITY e '{}'>", "x".repeat((1 << 16) - 1)), &"&e;".repeat(count))
            },
            256,
            "stand for more than 16 MiB",
        ),
    ];
    for (make, last, cause) in cases {
        load(&[(HDFS, make(last))], &[]).unwrap();
        assert!(fault(make(last + 1)).1.contains(cause), "{cause}");
    }
    assert!(fault(site(&("<a>".repeat(100_000) + &"</a>".repeat(100_000)))).1.contains("nested"));
    let tenfold = numbered(9, |it| format!("<!ENTITY e{} '{}'>", it + 1, format!("&e{it};").repeat(10)));
    let laughs = with_entities(&format!("<!ENTITY e0 '{}'>{tenfold}", "ha".repeat(5_000)), "&e9;");
    assert!(fault(laughs).1.contains("stand for more than 16 MiB"));
}

#[test]
fn an_old_name_sets_the_new_key() {
    let config =
        load(&[(HDFS, site(&(property("dfs.blocksize", "1") + &property("dfs.block.size", "2"))))], &[]);
    assert_eq!(config.unwrap().get("dfs.blocksize").unwrap(), "2");
}

#[test]
fn a_bad_value_gets_its_file_and_line() {
    let body = property("a", "1") + "\r\n\r\n" + &property("dfs.block.size", "big");
    let error = load(&[(HDFS, site(&body))], &[]).unwrap().read(keys::BLOCKSIZE).unwrap_err().to_string();
    assert!(error.contains(r#"hdfs-site.xml, line 4: dfs.blocksize is "big": expected a size"#), "{error}");
}

#[test]
fn padding_comments_and_cdata_are_not_part_of_a_value() {
    assert_eq!(value_of_a(site(&property("\n a\t", " x<!-- note -->&amp;<![CDATA[<y>]]>\n"))), "x&<y>");
}

#[test]
fn the_encoding_comes_from_the_mark_or_the_declaration() {
    let text = |encoding| {
        format!(
            "<?xml version='1.0' encoding='{encoding}'?><configuration>{}</configuration>",
            property("a", "é")
        )
    };
    let marked = |encoding| format!("\u{feff}{}", text(encoding));
    assert_eq!(value_of_a(marked("UTF-8").into()), "é");
    assert_eq!(value_of_a(marked("UTF-16").encode_utf16().flat_map(u16::to_le_bytes).collect()), "é");
    assert_eq!(value_of_a(text("UTF-16BE").encode_utf16().flat_map(u16::to_be_bytes).collect()), "é");
    let latin1 = |encoding| text(encoding).chars().map(|letter| letter as u8).collect();
    assert_eq!(value_of_a(latin1("ISO-8859-1")), "é");
    assert!(fault(latin1("UTF-8")).1.starts_with("this is not UTF-8"));
}

#[test]
fn variables_nest_and_a_loop_is_named() {
    let config = Config::from_pairs([
        ("which", "b"),
        ("dir.b", "${hadoop.tmp.dir}/${env.STADDLE_UNSET_VARIABLE:-x}"),
        ("a", "${dir.${which}}"),
        ("dfs.hosts", "${pong}"),
        ("pong", "${dfs.hosts}"),
    ]);
    assert_eq!(config.get("a").unwrap(), format!("/tmp/hadoop-{}/x", login_name()));
    let error = config.read(keys::HOSTS).unwrap_err().to_string();
    assert!(
        error.starts_with("dfs.hosts is ") && error.ends_with("to be defined, and not by itself"),
        "{error}"
    );
}

#[test]
fn includes_are_read_in_place_and_fall_back_only_when_missing() {
    let include =
        |href, value| format!("<xi:include href='{href}'><xi:fallback>{value}</xi:fallback></xi:include>");
    let body = property("a", "first")
        + &include("more.xml", property("a", "unused"))
        + &include("absent.xml", property("b", "fallback"));
    let config = load(&[(HDFS, site(&body)), ("more.xml", site(&property("a", "included")))], &[]).unwrap();
    assert_eq!(["a", "b"].map(|key| config.get(key).unwrap()), ["included", "fallback"]);
}

#[test]
fn a_broken_file_gets_its_line_and_cause() {
    for (body, line, cause) in [
        ("\n<property><name>a</value></property>", 3, "not well-formed"),
        ("<xi:include href='absent.xml'/>", 2, "does not exist"),
        ("<xi:include href='hdfs-site.xml'/>", 2, "too many includes"),
        ("<xi:include href='hdfs://local/a.xml'/>", 2, "only local files"),
    ] {
        let found = fault(site(body));
        assert!(found.0 == line && found.1.contains(cause), "{found:?}");
    }
    assert!(matches!(load(&[], &[]), Err(ConfigError::NoSiteFiles { .. })));
}

#[test]
fn setting_a_property_replaces_it_and_keeps_the_rest() {
    let xml = set_property(EMPTY_SITE_FILE, "a", "old")
        .unwrap()
        .replace("<configuration>", "<configuration><!-- mine -->");
    let xml = set_property(&xml, "a", "<new> & more").unwrap();
    assert!(xml.contains("<!-- mine -->") && !xml.contains("old"), "{xml}");
    assert_eq!(value_of_a(xml.into()), "<new> & more");
}
