//! Who may act under a lease.

use staddle_namenode::ops::{Failure, Fault, FileRef};
use staddle_namenode::synthetic::Workload;

use crate::{Active, failure, new_file};

#[test]
fn knowing_a_holders_name_gives_no_other_user_its_file() {
    let mut active = Active::new(Workload::start());
    active.run(|tx| tx.mkdirs("/shared", 0o777, false)).unwrap();
    active.as_user("ann", |tx| tx.create(&new_file("/shared/secret", "holder", false))).unwrap();
    let id = Some(active.state.namespace().last_inode_id());
    let file = |holder| FileRef { path: "", id, holder };
    assert_eq!(failure(active.as_user("eve", |tx| tx.fsync(file("holder"), 0))), Failure::AccessDenied);

    // Its writer goes on whatever becomes of its owner and its mode, and a stranger learns nothing from its id.
    active.run(|tx| tx.set_owner("/shared/secret", Some("bob"), None)).unwrap();
    active.run(|tx| tx.set_permission("/shared", 0o700)).unwrap();
    assert_eq!(active.as_user("ann", |tx| tx.fsync(file("holder"), 0)), Ok(()));
    let refusal = active.as_user("eve", |tx| tx.fsync(file("guess"), 0));
    let Err(Fault::Failed(Failure::LeaseExpired, message)) = refusal else { panic!("{refusal:?}") };
    assert!(!message.contains("secret") && !message.contains("holder"), "{message}");

    active.run(|tx| tx.set_permission("/shared", 0o777)).unwrap();
    active.as_user("eve", |tx| tx.create(&new_file("/shared/bait", "holder", false))).unwrap();
    assert_eq!(failure(active.as_user("eve", |tx| tx.complete(file("holder"), None))), Failure::AccessDenied);
}
