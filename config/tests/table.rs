//! The table of keys against the manual and against the code.

use std::{
    collections::BTreeSet,
    env,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use staddle_config::{
    Kind, OLD_NAMES, PROTECTIONS, Protection,
    keys::{self, HadoopDefault, Reader, Row, Scope},
};

const REGENERATE: &str = "STADDLE_WRITE_MANUAL=1 cargo test -p staddle-config --test table";
const FAMILIES: [&str; 9] = ["dfs", "fs", "ha", "hadoop", "io", "ipc", "net", "security", "staddle"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(words.into_iter().map(|word| format!("`{word}`"))).join(", ")
}

fn kind(kind: Kind) -> String {
    let unit = |unit: std::time::Duration| {
        if unit.as_secs() == 3_600 {
            "h"
        } else if unit.as_secs() == 1 {
            "s"
        } else {
            "ms"
        }
    };
    // The limits of Java's types go without saying.
    let limits = kind.limits().replace(&format!(" up to {}", i32::MAX), "");
    match kind {
        Kind::Boolean => "boolean".into(),
        Kind::Number(..) => format!("number{limits}"),
        Kind::Size(..) => format!("size{limits}"),
        Kind::Decimal(_) => format!("decimal{limits}"),
        Kind::Time { unit: bare, .. } => format!("time ({}){limits}", unit(bare)),
        Kind::TimeOrNever(bare) => format!("time ({}), or negative for never", unit(bare)),
        Kind::Minutes => "time (minutes, also with a fraction)".into(),
        Kind::Choice(all) => quoted(all.iter().copied()),
        Kind::Text => "text".into(),
        Kind::List => "list".into(),
        Kind::File => "file".into(),
        Kind::Directory => "directory".into(),
        Kind::Directories => "directories".into(),
        Kind::Host => "host".into(),
        Kind::Address(None) => "address".into(),
        Kind::Address(Some(port)) => format!("address (port {port})"),
        Kind::Form(form) | Kind::Script(form) => form.replace('*', "`*`").replace("](", r"]\("),
    }
}

fn line(row: &Row) -> String {
    let suffix = match row.scope {
        Scope::Site => "",
        Scope::Nameservice => "[.NS]",
        Scope::NameNode => "[.NS[.NN]]",
    };
    let mut default = quoted(row.default);
    if let HadoopDefault::Other(other) = row.hadoop {
        write!(default, " (Hadoop: `{other}`)").unwrap();
    }
    if let Some(words) = row.unset {
        write!(default, "{}{words}", if default.is_empty() { "" } else { ", but " }).unwrap();
    }
    let readers = row.readers.iter().map(|reader| match reader {
        Reader::All => "all",
        Reader::NameNode => "NN",
        Reader::JournalNode => "JN",
        Reader::DataNode => "DN",
        Reader::Zkfc => "ZKFC",
        Reader::Commands => "commands",
    });
    let chosen = if row.name.starts_with("security.") { "SERVICE" } else { "USER" };
    let (name, readers) = (row.name.replace('*', chosen), Vec::from_iter(readers).join(", "));
    format!("| `{name}{suffix}` | {} | {default} | {readers} |{} |\n", kind(row.kind), row.meaning)
}

fn manual() -> String {
    let mut page = format!(
        "# Settings\n\n<!-- Made from config/src/keys by: {REGENERATE} -->\n\n\
         Every key that Staddle reads. [Configuration](configuration.md) says how the files and the kinds of values are read.\n\n\
         A time's unit is that of a bare number. `.NS` is a nameservice and `.NN` a NameNode's id: the most specific key that is set wins.\n\
         The readers are the NameNode (NN), the JournalNode (JN), the DataNode (DN), the ZKFC, and the commands.\n"
    );
    for section in keys::SECTIONS {
        writeln!(
            page,
            "\n## {}\n\n| Key | Kind | Default | Read by | Meaning |\n|---|---|---|---|---|",
            section.title
        )
        .unwrap();
        page.extend(section.rows.iter().map(line));
    }
    page += "\n## Refused\n\nThese keys ask for [protection that Staddle lacks](configuration.md#protection-that-staddle-lacks). \
             With any other value, no daemon starts.\n\n| Key | Asks for | Accepted |\n|---|---|---|\n";
    for row in PROTECTIONS {
        writeln!(page, "| `{}` | {} | {} |", row.key, row.asks_for, quoted(row.harmless.iter().copied()))
            .unwrap();
    }
    page += "\n## Old names\n\n| Old name | Sets |\n|---|---|\n";
    for (old, current) in OLD_NAMES {
        let is_read = keys::named(current).is_some() || Protection::of(current).is_some();
        writeln!(
            page,
            "| `{old}` | `{current}`{} |",
            if is_read { "" } else { ", which only `getconf` shows" }
        )
        .unwrap();
    }
    page
}

#[test]
fn the_manual_is_the_table() {
    let path = root().join("docs/settings.md");
    if env::var_os("STADDLE_WRITE_MANUAL").is_some() {
        fs::write(&path, manual()).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == manual(), "docs/settings.md is stale; run: {REGENERATE}");
}

#[test]
fn no_key_has_two_rows() {
    let mut names = BTreeSet::new();
    for name in keys::rows().map(|row| row.name).chain(OLD_NAMES.iter().map(|(old, _)| *old)) {
        assert!(names.insert(name), "{name}");
    }
}

/// The product's Rust files, each without its tests.
fn sources(directory: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !path.ends_with("tests") {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            found.push((path, text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()));
        }
    }
    found
}

fn product() -> Vec<(PathBuf, String)> {
    let crates = fs::read_dir(root()).unwrap().map(|entry| entry.unwrap().path().join("src"));
    crates.chain([root().join("cli")]).filter(|path| path.is_dir()).flat_map(|path| sources(&path)).collect()
}

#[test]
fn every_row_is_read() {
    let (table, rest): (Vec<_>, Vec<_>) =
        product().into_iter().partition(|(path, _)| path.starts_with(root().join("config/src/keys")));
    let is_in_name = |letter: char| letter.is_ascii_uppercase() || letter.is_ascii_digit() || letter == '_';
    let used = rest.iter().flat_map(|(_, text)| text.split("keys::").skip(1));
    let used: BTreeSet<_> =
        used.filter_map(|after| after.split(|letter| !is_in_name(letter)).next()).collect();
    let declared =
        table.iter().flat_map(|(_, text)| text.lines()).filter_map(|line| line.trim().split_once(": "));
    let declared: Vec<_> =
        declared.map(|(name, _)| name).filter(|name| name.chars().all(is_in_name)).collect();
    assert_eq!(declared.len(), keys::rows().count());
    // This one is read as a variable, in other keys' defaults.
    assert_eq!(Vec::from_iter(declared.into_iter().filter(|name| !used.contains(name))), ["HADOOP_TMP_DIR"]);
}

/// `Config::get` and `raw` take any name, for those who show or copy settings.
#[test]
fn no_key_is_read_past_the_table() {
    for (path, text) in product() {
        for key in [".get(\"", ".raw(\""].iter().flat_map(|call| text.split(call).skip(1)) {
            let key = key.split('"').next().unwrap();
            let is_key = key.split_once('.').is_some_and(|(family, _)| FAMILIES.contains(&family));
            assert!(!is_key || keys::named(key).is_some(), "{path:?} reads {key}, which is not in the table");
        }
    }
}
