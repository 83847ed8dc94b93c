//! A call resent with the same client and call id gets its first answer, and takes effect once.

use std::{
    io,
    net::{TcpListener, TcpStream},
    thread,
};

use staddle_proto::hadoop::{DeleteRequestProto, DeleteResponseProto, Empty, Rename2RequestProto};
use staddle_rpc::{CallTag, Connection, RpcError, exception, protocol};

use crate::harness::{Cluster, RUNTIME, block_on, wait_until};

fn rename_request() -> Rename2RequestProto {
    Rename2RequestProto { src: "/source".into(), dst: "/target".into(), ..Default::default() }
}

/// A rename and a delete that were done, and whose sources are back, so that running either again would show.
struct Done<'a> {
    cluster: &'a Cluster,
    rename: CallTag,
    delete: CallTag,
}

impl<'a> Done<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        let done = Self { cluster, rename: CallTag::fresh(), delete: CallTag::fresh() };
        block_on(cluster.client().set_mode("/", 0o777)).unwrap();
        cluster.staddle("fs -mkdir /source /doomed").success();
        done.send_rename(done.rename).unwrap();
        assert!(done.send_delete(done.delete));
        assert_eq!(cluster.staddle("fs -ls -C /").success(), "/target\n");
        cluster.staddle("fs -mkdir /source /doomed").success();
        done
    }

    fn connect(&self) -> Connection {
        block_on(Connection::open(self.cluster.in_state("active").rpc(), protocol::CLIENT, "alice")).unwrap()
    }

    fn send_rename(&self, tag: CallTag) -> Result<Empty, RpcError> {
        block_on(self.connect().call_tagged(tag, "rename2", &rename_request()))
    }

    fn send_delete(&self, tag: CallTag) -> bool {
        let request = DeleteRequestProto { src: "/doomed".into(), recursive: false };
        block_on(self.connect().call_tagged::<_, DeleteResponseProto>(tag, "delete", &request))
            .unwrap()
            .result
    }

    fn assert_resending_changes_nothing(&self) {
        // Also waits for safe mode to end, which the bare connection would not.
        self.cluster.staddle("fs -mkdir -p /target").success();
        self.send_rename(self.rename.resent()).unwrap();
        assert!(self.send_delete(self.delete.resent()));
        assert_eq!(self.cluster.staddle("fs -ls -C /").success(), "/doomed\n/source\n/target\n");
        let as_a_new_call = self.send_rename(CallTag::fresh()).unwrap_err();
        assert!(as_a_new_call.is(exception::FILE_ALREADY_EXISTS), "{as_a_new_call:?}");
    }
}

#[test]
fn across_a_failover_and_a_restart() {
    let cluster = Cluster::start("");
    let done = Done::new(&cluster);
    done.assert_resending_changes_nothing();
    cluster.fail_over();
    done.assert_resending_changes_nothing();
    cluster.kill_all();
    cluster.command("start").success();
    done.assert_resending_changes_nothing();
}

#[test]
fn across_a_restart_from_an_image() {
    let cluster = Cluster::start("-D dfs.namenode.checkpoint.period=1");
    let done = Done::new(&cluster);
    // The first image to appear may have been begun before the calls. The second was not.
    let newest = |name| cluster.node(name).txids("fsimage_").pop();
    for mode in [0o1777, 0o777] {
        let known = newest("nn1").max(newest("nn2"));
        block_on(cluster.client().set_mode("/", mode)).unwrap();
        wait_until("a newer image on both NameNodes", || newest("nn1").min(newest("nn2")) > known);
    }
    cluster.kill_all();
    cluster.command("start").success();
    done.assert_resending_changes_nothing();
}

#[test]
fn a_resend_whose_original_never_arrived_is_run() {
    let cluster = Cluster::start("");
    let done = Done::new(&cluster);
    cluster.fail_over();
    assert!(done.send_delete(CallTag::fresh().resent()));
    assert!(!cluster.exists("/doomed"));
}

#[test]
fn a_rename_whose_reply_was_dropped_is_applied_once_across_a_failover() {
    let cluster = Cluster::start("");
    let done = Done { cluster: &cluster, rename: CallTag::fresh(), delete: CallTag::fresh() };
    block_on(cluster.client().set_mode("/", 0o777)).unwrap();
    cluster.staddle("fs -mkdir /source").success();

    // A relay that carries calls and no replies.
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, tag) = (relay.local_addr().unwrap().to_string(), done.rename);
    let mut active = TcpStream::connect(cluster.in_state("active").rpc()).unwrap();
    thread::spawn(move || io::copy(&mut relay.accept()?.0, &mut active));
    let unanswered = RUNTIME.spawn(async move {
        let connection = Connection::open(&address, protocol::CLIENT, "alice").await?;
        connection.call_tagged::<_, Empty>(tag, "rename2", &rename_request()).await
    });
    wait_until("the rename", || cluster.exists("/target"));
    assert!(!unanswered.is_finished());
    unanswered.abort();

    cluster.fail_over();
    cluster.staddle("fs -mkdir /source").success();
    done.send_rename(tag.resent()).unwrap();
    assert_eq!(cluster.staddle("fs -ls -C /").success(), "/source\n/target\n");
}
