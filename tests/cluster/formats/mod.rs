//! The fixtures of stored formats, in `tests/fixtures`: each is opened whole, and an unknown version is refused.

mod contents;
mod scenario;
mod table;
mod viewers;

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use staddle_security::delegation::Token;
use table::{FORMATS, Format, PARTS, is_listed, stored_files};

use crate::{
    backups::Extra,
    harness::{Cluster, wait_until},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// What the cluster held when it was killed.
const CONTENTS: &str = "contents.jsonl";
const MAX_FIXTURE_BYTES: u64 = 384 << 10;
/// Far from any real one, and one digit.
const UNKNOWN_VERSION: u8 = 9;

fn fixture(name: &str) -> PathBuf {
    Path::new(ROOT).join("tests/fixtures").join(name)
}

fn fixtures() -> Vec<PathBuf> {
    let all: Vec<_> = fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!all.is_empty());
    all
}

fn recorded(fixture: &Path) -> Vec<Value> {
    let text = fs::read_to_string(fixture.join(CONTENTS)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Replaces these parts of `to` by those of `from`.
fn copy(from: &Path, to: &Path, parts: &[&str]) {
    parts
        .iter()
        .map(|part| to.join(part))
        .filter(|it| it.is_dir())
        .for_each(|it| fs::remove_dir_all(it).unwrap());
    for file in stored_files(from).iter().filter(|file| parts.iter().any(|part| file.starts_with(part))) {
        fs::create_dir_all(to.join(file).parent().unwrap()).unwrap();
        fs::write(to.join(file), fs::read(from.join(file)).unwrap()).unwrap();
    }
}

/// How many records of each kind the segments in `dir` have.
fn counts(cluster: &Cluster, dir: &Path) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for segment in viewers::files_in(dir, "edits_") {
        let stats = cluster.run(["oev", "-p", "stats", "-i", segment.to_str().unwrap()]).success();
        for words in stats.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace())) {
            *counts.entry(words[0].to_owned()).or_default() += words[words.len() - 1].parse::<u64>().unwrap();
        }
    }
    counts
}

impl Cluster {
    /// A stopped cluster with ports and settings of its own, for a fixture's directories.
    fn for_fixtures() -> Self {
        let cluster = Self::start(scenario::SHAPE);
        cluster.kill_all();
        cluster
    }

    fn install(&self, fixture: &Path) {
        copy(fixture, &self.dir(), &PARTS[1..]);
    }

    fn import_arguments(&self) -> String {
        let backup = self.dir().join("backup");
        format!(
            "-importCheckpoint -D dfs.ha.namenode.id=nn1 -D dfs.namenode.checkpoint.dir={}",
            backup.display()
        )
    }

    #[track_caller]
    fn assert_has_contents_of(&self, fixture: &Path) {
        self.staddle("dfsadmin -safemode wait").success();
        let (found, expected) = (contents::of(&self.client()), recorded(fixture));
        found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
        assert_eq!(found.len(), expected.len());
        self.staddle("fsck / -includeSnapshots -openforwrite").success();
        let attribute = self.staddle("fs -getfattr -n user.token /").success();
        let token = Token::from_url_string(attribute.split('"').nth(1).unwrap()).unwrap();
        scenario::renew_token(self, token.into());
    }
}

/// With `STADDLE_WRITE_FIXTURE=NAME`, it first saves the new cluster as that fixture.
#[test]
fn a_new_cluster_stores_only_formats_and_versions_that_have_a_fixture() {
    let cluster = scenario::run();
    let (dir, page) = (cluster.dir(), fs::read_to_string(Path::new(ROOT).join("docs/formats.md")).unwrap());
    let files = stored_files(&dir);
    let unlisted: Vec<_> = files.iter().filter(|file| !is_listed(file)).collect();
    assert!(unlisted.is_empty(), "formats/table.rs does not know {unlisted:?}");
    let bytes: u64 = files.iter().map(|file| dir.join(file).metadata().unwrap().len()).sum();
    assert!(bytes <= MAX_FIXTURE_BYTES, "a fixture would take {bytes} bytes");
    if let Ok(name) = env::var("STADDLE_WRITE_FIXTURE") {
        copy(&dir, &fixture(&name), &PARTS);
        fs::write(fixture(&name).join(CONTENTS), fs::read(dir.join(CONTENTS)).unwrap()).unwrap();
    }
    for format in FORMATS {
        let (name, version) = (format.name, format.version(&dir));
        assert!(fixtures().iter().any(|it| format.version(it) == version), "no fixture has {name} {version}");
        assert!(page.contains(&format!("| {name} | {version} |")), "docs/formats.md lacks {name} {version}");
    }
    let in_fixtures = Vec::from_iter(fixtures().iter().map(|it| counts(&cluster, &it.join("jn1"))));
    for (kind, count) in counts(&cluster, &dir.join("jn1")) {
        assert!(count > 0, "the scenario makes no {kind}");
        assert!(in_fixtures.iter().any(|counts| counts[&kind] > 0), "no fixture has {kind}");
    }
}

#[test]
fn each_fixture_is_opened_whole_and_rebuilt_from_its_backup() {
    for fixture in fixtures() {
        let cluster = Cluster::for_fixtures();
        cluster.install(&fixture);
        cluster.command("start").success();
        cluster.assert_has_contents_of(&fixture);
        // Their writers are long gone, and all that they synced is there.
        for path in ["/image/open", "/journal/open"] {
            let written = path.repeat(200)[..1_500].to_owned() + &path.repeat(200)[..100];
            assert_eq!(cluster.staddle(&format!("fs -cat {path}")).success(), written);
        }
        cluster.change();

        cluster.kill_all();
        cluster.install(&fixture);
        ["nn1", "jn1"].iter().for_each(|name| fs::remove_dir_all(cluster.dir().join(name)).unwrap());
        cluster.command("start jn1").success();
        let _importer = Extra::start(&cluster, "nn1", &cluster.import_arguments());
        cluster.command("start zkfc1 dn1").success();
        cluster.assert_has_contents_of(&fixture);

        let layout = Cluster::not_started();
        copy(&fixture, &layout.dir(), &PARTS[..1]);
        let nodes =
            Vec::from_iter(layout.nodes().into_iter().map(|node| format!("{} {}", node.name, node.state)));
        assert_eq!(nodes, ["nn1 down", "jn1 down", "dn1 down", "zkfc1 down"]);
    }
}

#[test]
fn an_unknown_version_of_each_format_is_refused() {
    let (cluster, fixture) = (Cluster::for_fixtures(), fixture("v1"));
    let (dir, complaint) = (cluster.dir(), format!("format version {UNKNOWN_VERSION}"));
    let mut untried: Vec<_> = FORMATS.iter().map(|format| format.name).collect();
    let mut raise = |names: &[&str]| {
        cluster.install(&fixture);
        names.iter().for_each(|name| Format::named(name).set_version(&dir, UNKNOWN_VERSION));
        untried.retain(|name| !names.contains(name));
    };
    let view = |tool, file: &Path| {
        let done = cluster.run([tool, "-i", file.to_str().unwrap()]);
        assert!(done.code == Some(255) && done.err.contains(&complaint), "{done:?}");
    };

    for (name, node) in
        [("NameNode directory", "nn1"), ("DataNode directory", "dn1"), ("JournalNode directory", "jn1")]
    {
        raise(&[name]);
        cluster.command(&format!("start {node}")).refusal(&[&complaint]);
    }
    view("oev", &viewers::files_in(&dir.join("jn1"), "edits_")[0]);

    for (name, tool) in [("Image", "oiv"), ("Backup's edits", "oev"), ("Edit", "oev")] {
        raise(&[name]);
        view(tool, &Format::named(name).files(&dir)[0]);
        let done =
            cluster.staddle(&format!("namenode {} -D dfs.namenode.name.dir=new", cluster.import_arguments()));
        assert!(done.code == Some(1) && done.err.contains(&complaint), "{name}: {done:?}");
    }

    // One replica does not stop a DataNode: it is kept, and not served. A cursor only says where to go on.
    raise(&["Checksum file", "Sync record", "Scanner cursor"]);
    let replicas = Format::named("Checksum file").files(&dir);
    cluster.command("start jn1 nn1 zkfc1 dn1").success();
    let (datanode, cursor) = (cluster.node("dn1"), Format::named("Scanner cursor"));
    for file in ["checksum file", "sync record"] {
        let warning = format!("its {file} has the unknown version {UNKNOWN_VERSION}");
        wait_until(&warning, || datanode.times_logged(&warning) > 0);
    }
    wait_until("a new cursor", || cursor.version(&dir) != UNKNOWN_VERSION);
    let missing = || cluster.staddle("fsck /").out.contains("is CORRUPT");
    wait_until("the blocks to be called corrupt", missing);
    assert!(replicas.iter().all(|file| file.exists()));

    let layout = Cluster::not_started();
    copy(&fixture, &layout.dir(), &PARTS);
    Format::named("Local cluster").set_version(&layout.dir(), UNKNOWN_VERSION);
    layout.command("status").refusal(&["cluster.json", &format!("its version is {UNKNOWN_VERSION}")]);
    assert_eq!(untried, ["Local cluster"]);
}
