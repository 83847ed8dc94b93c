//! `staddle oiv` and `staddle oev`, on the fixture, on harmed copies of it, and on a running node's files.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use super::{PARTS, copy, fixture, recorded, scenario::AWKWARD_NAME};
use crate::{
    harness::{Cluster, Output},
    witness::BusyClient,
};

/// In the order of their names.
pub fn files_in(dir: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    let mut files: Vec<_> = entries
        .filter(|it| it.file_name().to_str().unwrap().starts_with(prefix))
        .map(|it| it.path())
        .collect();
    files.sort();
    files
}

/// A copy of the fixture, and no process.
struct Files(Cluster);

impl Files {
    fn new() -> Self {
        let cluster = Cluster::not_started();
        copy(&fixture("v1"), &cluster.dir(), &PARTS);
        Self(cluster)
    }

    fn newest(&self, node: &str, prefix: &str) -> PathBuf {
        files_in(&self.0.dir().join(node), prefix).pop().unwrap()
    }

    fn image(&self) -> PathBuf {
        self.newest("nn1", "fsimage_")
    }

    fn segment(&self) -> PathBuf {
        self.newest("jn1", "edits_")
    }

    fn view(&self, command: &str, input: &Path) -> Output {
        self.0.run(command.split(' ').chain(["-i", input.to_str().unwrap()]))
    }

    fn json(&self, command: &str, input: &Path, key: &str) -> Vec<Value> {
        let document: Value = serde_json::from_str(&self.view(command, input).success()).unwrap();
        document[key].as_array().unwrap().clone()
    }

    fn records(&self, flags: &str, input: &Path) -> Vec<Value> {
        self.json(format!("oev -p json {flags}").trim(), input, "records")
    }

    /// A file away from any node's directory.
    fn lone(&self, bytes: &[u8]) -> PathBuf {
        let path = self.0.home.path().join("lone");
        fs::write(&path, bytes).unwrap();
        path
    }

    #[track_caller]
    fn refuses(&self, command: &str, input: &Path, cause: &str) {
        let done = self.view(command, input);
        assert!(
            done.code == Some(255) && done.err.lines().next().unwrap().contains(cause),
            "{cause}: {done:?}"
        );
    }
}

#[test]
fn an_image_as_json_is_what_clients_saw() {
    let files = Files::new();
    let in_image = |line: &Value| line["path"].as_str().unwrap().starts_with("/image");
    let mut printed = files.json("oiv -p JSON -includeSnapshots", &files.image(), "inodes");
    assert_eq!(printed.remove(0)["path"], "/");
    let expected = Vec::from_iter(recorded(&fixture("v1")).into_iter().filter(in_image));
    assert_eq!(printed.len(), expected.len());
    for (printed, expected) in printed.iter().zip(&expected) {
        let shared =
            Vec::from_iter(printed.as_object().unwrap().keys().filter(|key| expected.get(key).is_some()));
        assert!(shared.len() >= 8, "{shared:?}");
        shared.into_iter().for_each(|key| assert_eq!(printed[key], expected[key], "{key} of {expected}"));
    }
    let at = |path: &str| printed.iter().find(|line| line["path"] == path).unwrap();
    let (quota, shared) = (at("/image/quota"), at("/image/shared"));
    assert_eq!(
        json!([quota["name_quota"], quota["space_quota"], quota["type_quotas"], quota["storage_policy"]]),
        json!([100, 1 << 20, [{ "type": "SSD", "quota": 64 << 10 }], "WARM"])
    );
    assert_eq!(
        (&shared["snapshots"], &shared["acl"][1]),
        (&json!(["first", "second"]), &json!("user:bob:rw-"))
    );
    assert!(at("/image/open")["writer"].is_string() && at("/image/empty")["writer"].is_null());
}

#[test]
fn tokens_are_shown_without_their_keys() {
    let files = Files::new();
    let image = files.view("oiv", &files.image()).success();
    assert!(image.contains("<token><owner>ann</owner><renewer>ann</renewer>"), "{image}");
    assert!(image.contains("<delegationKey><id>1</id><expiry>"), "{image}");
    let records = files.records("", &files_in(&files.0.dir().join("jn1"), "edits_")[0]);
    let roll = records.iter().find(|record| record["opcode"] == "OP_UPDATE_MASTER_KEY").unwrap();
    assert_eq!(roll["delegation_key"], json!({ "key_id": 1 }));
}

#[test]
fn file_sizes_are_counted_in_hadoops_ranges() {
    let files = Files::new();
    let totals =
        "totalFiles = 8\ntotalDirectories = 7\ntotalBlocks = 10\ntotalSpace = 3059\nmaxFileSize = 1500\n";
    for (flags, table) in [
        ("-step 1024", "Size\tNumFiles\n0\t2\n1024\t4\n2048\t2"),
        (
            "-step 16 -maxSize 50 -format",
            "Size Range\tNumFiles\n[0 B, 0 B]\t2\n(0 B, 16 B]\t1\n(16 B, 32 B]\t3\n(32 B, 1.46 KB]\t2",
        ),
    ] {
        let printed = files.view(&format!("oiv -p FileDistribution {flags}"), &files.image()).success();
        assert_eq!(printed, format!("Processed 0 inodes.\n{table}\n{totals}"));
    }
}

#[test]
fn an_awkward_name_stays_text_in_every_processor() {
    let (files, path) = (Files::new(), format!("/journal/{AWKWARD_NAME}"));
    let quoted = r#""/image/tab%x09 line%x0A return%x0D, ""<b>&amp;\ %x25x0A %x1Bé""#;
    let table = files.view("oiv -p Delimited", &files.image()).success();
    assert!(table.lines().all(|line| line.split('\t').count() == 12), "{table}");
    assert!(table.contains(&format!("\n{quoted}\t1\t")), "{table}");
    let table = files.view("oiv -p Delimited -delimiter ; -sp -ec", &files.image()).success();
    assert!(table.lines().all(|line| line.split(';').count() == 14), "{table}");

    let marked_up = r"tab&#9; line&#10; return&#13;, &quot;&lt;b&gt;&amp;amp;\005c; %x0A \001b;é";
    assert!(files.view("oiv", &files.image()).success().contains(&format!("<name>{marked_up}</name>")));
    assert!(
        files.view("oev", &files.segment()).success().contains(&format!("<PATH>/journal/{marked_up}</PATH>"))
    );
    assert!(files.records("", &files.segment()).iter().any(|record| record["path"] == *path));
}

#[test]
fn a_segment_its_lone_copy_and_the_backup_give_the_same_edits() {
    let files = Files::new();
    let records = files.records("", &files.segment());
    assert_eq!(records[0]["opcode"], "OP_START_LOG_SEGMENT");
    assert!(records.windows(2).all(|pair| pair[0]["txid"].as_u64().unwrap() + 1 == pair[1]["txid"]));
    assert_eq!(files.records("", &files.lone(&fs::read(files.segment()).unwrap())), records);
    assert_eq!(files.records("", &files.newest("backup", "edits_")), records[1..]);
    let first = |opcode: &str| records.iter().find(|record| record["opcode"] == opcode).unwrap();
    let (rename, cut, concat) = (first("OP_RENAME"), first("OP_TRUNCATE"), first("OP_CONCAT_DELETE"));
    assert_eq!(
        json!([rename["src"], rename["dst"], cut["newlength"], concat["sources"]["source"]]),
        json!(["/journal/small", "/journal/shared/small", 1_500, ["/journal/part", "/journal/rest"]])
    );

    let echoed = files.view("oev -v -p stats --outputFile=out", &files.segment()).success();
    let written = fs::read_to_string(files.0.home.path().join("out")).unwrap();
    assert!(written.contains("    OP_CONCAT_DELETE               ( 16): 1\n") && echoed.ends_with(&written));
}

#[test]
fn a_damaged_or_cut_file_is_named_as_such_and_recover_goes_on() {
    let files = Files::new();
    let mut image = fs::read(files.image()).unwrap();
    files.refuses("oiv", &files.lone(&image[..image.len() / 2]), "it is cut short");
    image[100] ^= 1;
    files.refuses("oiv", &files.lone(&image), "its inodes section is damaged");

    let (segment, backup) = (files.segment(), files.newest("backup", "edits_"));
    for (source, is_lone) in [(&segment, true), (&segment, false), (&backup, true)] {
        let (whole, mut bytes) = (files.records("", source), fs::read(source).unwrap());
        let original = bytes.clone();
        let put = |bytes: &[u8]| match is_lone {
            true => files.lone(bytes),
            false => fs::write(source, bytes).map(|()| source.clone()).unwrap(),
        };
        let within_an_edit = bytes.windows(13).position(|part| part == b"/journal/part").unwrap();
        files.refuses("oev", &put(&bytes[..within_an_edit]), "it is cut short");
        bytes[within_an_edit] ^= 1;
        files.refuses("oev", &put(&bytes), "it is damaged at byte");
        let rest = files.records("-r", &put(&bytes));
        assert!(rest.len() < whole.len() && rest.iter().all(|record| whole.contains(record)));
        assert_eq!(rest.last(), whole.last());
        put(&original);
    }
}

#[test]
fn other_files_and_wrong_flags_are_refused_and_nothing_is_overwritten() {
    let files = Files::new();
    for tool in ["oiv", "oev"] {
        files.refuses(tool, &files.lone(b"HDFSIMG1\x16\x08"), "an image of Apache HDFS");
        files.refuses(tool, &files.lone(b"\xff\xff\xff\xbd\0\0\0\0\x18"), "an edit log of Apache HDFS");
        files.refuses(tool, &files.lone(b""), "it is empty");
        files.refuses(tool, &files.lone("some text\n".repeat(100).as_bytes()), "it is not a");
        files.refuses(tool, &files.0.dir(), "it is not a file");
        files.refuses(tool, Path::new("missing"), "No such file");
        files.refuses(&format!("{tool} -x"), &files.image(), "Unrecognized option: -x");
        assert!(files.0.staddle(&format!("{tool} -h")).success().starts_with("Usage: staddle"));
    }
    files.refuses("oev", &files.image(), "`staddle oiv` prints it");
    files.refuses("oiv", &files.segment(), "`staddle oev` prints them");
    files.refuses("oiv -p Web", &files.image(), "unsupported");
    files.refuses("oev -p binary", &files.segment(), "unsupported");
    files.refuses("oiv -p FileDistribution -step some", &files.image(), "-step takes a number");

    let image = fs::read(files.image()).unwrap();
    let lone = files.lone(&image);
    files.refuses("oiv -o ./lone", &lone, "is the input");
    files.refuses("oiv -o lone", Path::new("missing"), "No such file");
    assert!(fs::read(lone).unwrap() == image);
}

#[test]
fn a_closed_pipe_ends_them_quietly() {
    let files = Files::new();
    for (tool, input) in [("oiv", files.image()), ("oev", files.segment())] {
        let (_, writer) = io::pipe().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_staddle"));
        let done = command.args([tool, "-i"]).arg(input).stdout(writer).output().unwrap();
        // A process that another test is starting can hold the pipe's other end for a moment.
        assert!(matches!(done.status.code(), Some(141 | 0)) && done.stderr.is_empty(), "{done:?}");
    }
}

#[test]
fn the_segment_of_a_busy_journalnode_is_read_without_a_gap() {
    let files = Files(Cluster::start("--namenodes 1 --journalnodes 1 --datanodes 1"));
    let busy = BusyClient::start(&files.0, "/busy");
    let mut seen = 0;
    for _ in 0..3 {
        busy.await_progress();
        let records = files.records("", &files_in(&files.0.dir().join("jn1"), "edits_")[0]);
        assert!((1..).zip(&records).all(|(txid, record)| record["txid"] == txid));
        assert!(std::mem::replace(&mut seen, records.len()) < records.len());
    }
    assert_eq!(busy.finish(&files.0), []);
    assert!(files.view("oiv -p FileDistribution", &files.image()).success().contains("totalDirectories = "));
}
