//! The work that no call waits for: freeing deleted trees, and ending lapsed leases and tokens.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use crate::node::NameNode;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub async fn free_deleted_trees(node: Arc<NameNode>) -> Infallible {
    loop {
        node.garbage_pending.notified().await;
        {
            let state = &mut node.guarded.write().state;
            state.reclaim();
            node.announce_work(state);
        }
        tokio::task::yield_now().await;
    }
}

pub async fn expire_leases_and_tokens(node: Arc<NameNode>) -> Infallible {
    let mut next_token = 0;
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        node.maintain(|writing| {
            writing.expire_leases();
            next_token = writing.sweep_tokens(next_token);
        });
    }
}
