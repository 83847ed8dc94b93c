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
