//! JournalNodes whose disks fill, and are freed again.

use std::{
    fs::{self, File},
    io,
};

use staddle_rpc::exception;

use crate::{
    files::paths,
    harness::{Cluster, block_on, wait_for, wait_until},
    sandbox::Sandbox,
};

const RESERVE: &str = "staddle.journalnode.reserved.size";

fn assert_read_only(cluster: &Cluster, written: &[String]) {
    cluster.in_state("active").await_trouble("disks are nearly full");
    let refusal = block_on(cluster.client().mkdirs("/refused", 0o755)).unwrap_err();
    assert!(
        refusal.is(exception::SAFE_MODE) && refusal.to_string().contains("disks are nearly full"),
        "{refusal}"
    );
    assert!(!cluster.exists("/refused"));
    cluster.assert_holds(written);
}

/// Writes are refused, reads go on, and so they do after a failover. Then `free` makes room.
fn outlast(cluster: &Cluster, written: &[String], free: impl FnOnce()) {
    assert_read_only(cluster, written);
    cluster.fail_over();
    let pids = cluster.pids();
    assert_read_only(cluster, written);
    free();
    cluster.in_state("active").await_health();
    cluster.write(&paths("/after", 0..3));
    cluster.assert_holds(written);
    assert_eq!(cluster.pids(), pids);
    assert!(pids.iter().all(Option::is_some), "a node has exited");
}

/// Needs no privilege: a reserve larger than any disk leaves no room either.
fn with_the_reserve_raised() {
    let (cluster, written) = (Cluster::start(""), paths("/before", 0..5));
    cluster.write(&written);
    let reserve = |size| cluster.command(&format!("start -D {RESERVE}={size} jn1")).success();
    reserve("1e");
    cluster.node("jn2").await_trouble("nearly full");
    // The reserve is there for this.
    let image = cluster.checkpoint();
    wait_until("the image", || cluster.node("jn2").newest_image() == Some(image));
    outlast(&cluster, &written, || drop(reserve("1m")));
}

#[test]
fn disks_within_their_reserve_refuse_writes_and_allow_reads_checkpoints_and_failovers() {
    with_the_reserve_raised();
}

#[test]
fn disks_filled_to_the_last_byte_refuse_writes_and_recover_alone() {
    let Some(sandbox) = Sandbox::new() else {
        println!("A small disk cannot be mounted here, so the reserve stands in for it.");
        return with_the_reserve_raised();
    };
    let (cluster, written) = (Cluster::not_started(), paths("/before", 0..5));
    let dirs = ["jn1", "jn2"].map(|name| cluster.dir().join(name));
    for dir in &dirs {
        fs::create_dir_all(dir).unwrap();
        sandbox.run(&["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", dir.to_str().unwrap()]);
    }
    sandbox.start(&cluster, &format!("-D {RESERVE}=1m -D staddle.journalnode.segment.size=64k"));
    cluster.write(&written);
    let ballasts = dirs.map(|dir| sandbox.reach(&dir.join("ballast")));
    let fill = |ballast| {
        let mut file = File::options().create(true).append(true).open(ballast).unwrap();
        assert_eq!(io::copy(&mut io::repeat(1), &mut file).unwrap_err().kind(), io::ErrorKind::StorageFull);
    };

    // One full disk stops nothing. It cannot take the image, and tries again ever more slowly.
    fill(&ballasts[0]);
    let (jn1, image) = (cluster.node("jn1"), cluster.checkpoint());
    wait_until("a second try", || jn1.times_logged("tried again in 4s: No space left") > 0);
    cluster.change();

    // A node starts on a full disk. The next segment on each is its spare.
    cluster.checkpoint();
    fill(&ballasts[1]);
    cluster.kill(&["jn1"]);
    sandbox.start(&cluster, "jn1");
    outlast(&cluster, &written, || ballasts.iter().for_each(|ballast| fs::remove_file(ballast).unwrap()));

    let jn1 = crate::harness::Node { dir: sandbox.reach(&jn1.dir), ..jn1 };
    wait_for("the image that it missed", || jn1.newest_image().filter(|&newest| newest >= image));
    // Writes came back with the first of the two to notice the room. Without jn3 they need both.
    jn1.await_health();
    cluster.node("jn2").await_health();
    // Their acknowledgements tell the active.
    cluster.change();
    cluster.fail_over_without(&["jn3"]);
}
