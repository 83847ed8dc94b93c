//! A copy of a call that the network held back arrives after the client has had its answer to a resend.

use staddle_config::login_name;
use staddle_rpc::{CallTag, Connection, RpcError, exception, protocol};

use crate::{
    harness::{Cluster, block_on},
    history::{Answer, Call},
    wire,
};

#[test]
fn a_late_copy_of_a_call_that_changed_nothing_is_not_run() {
    let cluster = Cluster::start("--datanodes 1");
    let send = |tag, call| {
        let active = cluster.in_state("active");
        block_on(async {
            wire::send(&Connection::open(active.rpc(), protocol::CLIENT, &login_name()).await?, tag, 0, call)
                .await
        })
    };
    let (first, delete) = (CallTag::fresh(), Call::Delete { name: 0 });
    let (second, third) = (first.resent(), first.resent().resent());
    assert_eq!(send(third, delete).unwrap(), Answer::Missing);
    assert_eq!(send(CallTag::fresh(), Call::Mkdirs { name: 0, mode: 0o755 }).unwrap(), Answer::Done);

    let assert_refused = |late| match send(late, delete) {
        Err(RpcError::Remote(error)) => {
            assert!(error.class == exception::IO && error.message.contains("later copy"), "{error:?}");
        }
        other => panic!("{late:?} got {other:?}"),
    };
    assert_refused(first);
    cluster.fail_over();
    assert_refused(second);
    // The answer to the third may have been lost too, and then the call is still open.
    assert_eq!(send(third.resent(), delete).unwrap(), Answer::Done);
}
