//! Each file of one node is flipped, truncated or deleted in turn. It is mended with no operator, and the
//! cluster then depends on that node.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
};

use crate::{
    files::paths,
    harness::{Cluster, Node, wait_until},
    witness::{IMAGE, SEGMENT, size},
};

/// Within the first record of every file. In an image it is the format version.
const OFFSET: u64 = 8;
const COMMON_FILES: [&str; 5] = ["VERSION", "VERSION.copy", "in_use.lock", "oldest image", "newest image"];
const JOURNAL_FILES: [&str; 5] = ["manifest_a", "manifest_b", "spare", "sealed segment", "open segment"];

#[derive(Clone, Copy, Debug)]
enum Harm {
    Flip,
    Truncate,
    Delete,
}

impl Harm {
    fn inflict(self, path: &Path) {
        let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
        match self {
            Self::Flip => {
                file.read_exact_at(&mut byte, OFFSET).and_then(|()| file.write_all_at(&[!byte[0]], OFFSET))
            }
            Self::Truncate => file.set_len(OFFSET),
            Self::Delete => fs::remove_file(path),
        }
        .unwrap();
    }
}

/// The name that `file` has on `node` now.
fn name_of(node: &Node, file: &str) -> String {
    let starting =
        |prefix: &'static str| node.names().into_iter().filter(move |name| name.starts_with(prefix));
    let name = match file {
        "oldest image" => starting(IMAGE).find(|name| !name.contains('.')),
        "newest image" => starting(IMAGE).rfind(|name| !name.contains('.')),
        "sealed segment" => starting(SEGMENT).next(),
        "open segment" => starting(SEGMENT).next_back(),
        name => Some(name.to_owned()),
    };
    name.expect(file)
}

/// Judged without asking the node, since a reader would prompt the repair.
fn is_mended(node: &Node, name: &str, original: &[u8]) -> bool {
    let read = |name: &str| fs::read(node.dir.join(name)).ok();
    let manifest = |name| {
        let bytes = read(name)?;
        bytes.get(..8 + u32::from_le_bytes(*bytes.get(4..)?.first_chunk()?) as usize).map(<[u8]>::to_vec)
    };
    match name {
        // Nothing rests on what these two hold.
        "in_use.lock" => true,
        "spare" => read(name).is_some_and(|bytes| bytes.len() == original.len()),
        "manifest_a" | "manifest_b" => {
            manifest("manifest_a").is_some_and(|a| Some(a) == manifest("manifest_b"))
        }
        _ if name.starts_with(SEGMENT) => read(name).is_none() && node.trouble().is_none(),
        _ => read(name).is_some_and(|bytes| bytes == original),
    }
}

fn harm_each_file(victim: &str, while_it_runs: bool) {
    let cluster = Cluster::start(
        "--datanodes 1 -D staddle.storage.scrub.period=300ms -D staddle.journalnode.segment.size=64k",
    );
    let (node, written) = (cluster.node(victim), paths("/before", 0..5));
    let images = [0, 1].map(|_| {
        cluster.change();
        cluster.checkpoint()
    });
    cluster.write(&written);
    wait_until("two images", || node.txids(IMAGE) == images);
    let is_journalnode = node.role == "journalnode";
    let files = COMMON_FILES.iter().chain(JOURNAL_FILES.iter().filter(|_| is_journalnode));
    let known = |name: &String| {
        files.clone().any(|file| file == name) || name.starts_with(IMAGE) || name.starts_with(SEGMENT)
    };
    wait_until("no file but those that this test harms", || node.names().iter().all(known));

    let harms = [Harm::Flip, Harm::Truncate, Harm::Delete].into_iter().cycle();
    let harms_per_file = size("STADDLE_HARMS", 1);
    for (index, file) in files.clone().enumerate() {
        for harm in harms.clone().skip(index + usize::from(while_it_runs)).take(harms_per_file) {
            let first = cluster.roll_edits();
            cluster.change();
            wait_until("the new segment", || !is_journalnode || node.txids(SEGMENT).contains(&first));
            if !while_it_runs {
                cluster.kill(&[victim]);
            }
            let (name, repairs) = (name_of(&node, file), node.times_logged("has been refilled"));
            println!("{harm:?} {name}");
            let (original, pid) = (fs::read(node.dir.join(&name)).unwrap(), cluster.node(victim).pid);
            harm.inflict(&node.dir.join(&name));
            if !while_it_runs {
                cluster.command(&format!("start {victim}")).success();
            }
            wait_until("the repair", || {
                is_mended(&node, &name, &original)
                    && (!name.starts_with(SEGMENT) || node.times_logged("has been refilled") > repairs)
            });
            assert!(!while_it_runs || cluster.node(victim).pid == pid, "{victim} has exited");

            // The short run lets the harms add up, and depends on the node after the last.
            if harms_per_file == 1 && index + 1 < files.clone().count() {
                continue;
            }
            if is_journalnode {
                cluster.fail_over_without(&["jn2"]);
            } else {
                // It restarts on the mended files if it is the active, and then leads.
                let tree = cluster.tree();
                cluster.fail_over();
                if cluster.in_state("active").name != victim {
                    cluster.fail_over();
                }
                assert_eq!(cluster.tree(), tree);
            }
        }
    }

    // With no other copy of the images, empty NameNodes must start from the victim's.
    if is_journalnode {
        let tree = cluster.tree();
        cluster.kill(&["jn2", "jn3", "nn1", "nn2"]);
        let jn3 = cluster.node("jn3");
        images.iter().for_each(|_| Harm::Delete.inflict(&jn3.file(IMAGE)));
        ["nn1", "nn2"].iter().for_each(|name| fs::remove_dir_all(cluster.node(name).dir).unwrap());
        cluster.command("start jn3 nn1 nn2").success();
        assert_eq!(cluster.tree(), tree);
    }
    cluster.assert_holds(&written);
}

#[test]
fn to_a_stopped_journalnode() {
    harm_each_file("jn1", false);
}

#[test]
fn to_a_running_journalnode() {
    harm_each_file("jn1", true);
}

#[test]
fn to_a_stopped_namenode() {
    harm_each_file("nn1", false);
}

#[test]
fn to_a_running_namenode() {
    harm_each_file("nn1", true);
}

#[test]
fn to_both_manifests_makes_a_new_member_and_keeps_the_old_files() {
    let cluster = Cluster::start("");
    let jn1 = cluster.node("jn1");
    cluster.change();
    wait_until("a segment", || !jn1.txids(SEGMENT).is_empty());
    cluster.kill(&["jn1"]);
    let segment = name_of(&jn1, "open segment");
    Harm::Flip.inflict(&jn1.dir.join("manifest_a"));
    Harm::Delete.inflict(&jn1.dir.join("manifest_b"));
    cluster.command("start jn1").success();
    jn1.await_health();
    assert!(jn1.names().iter().any(|name| name.starts_with("unused_") && name.ends_with(&segment)));
    cluster.fail_over_without(&["jn2"]);
}

#[test]
fn to_a_datanodes_version_file_leaves_it_who_it_was() {
    let (cluster, written) = (Cluster::start("--datanodes 1"), paths("", 0..3));
    cluster.write(&written);
    let version = cluster.node("dn1").dir.join("VERSION");
    let identity = fs::read(&version).unwrap();
    for harm in [Harm::Flip, Harm::Truncate, Harm::Delete] {
        cluster.kill(&["dn1"]);
        harm.inflict(&version);
        cluster.command("start").success();
        assert_eq!(fs::read(&version).unwrap(), identity);
    }
    cluster.assert_holds(&written);
}
