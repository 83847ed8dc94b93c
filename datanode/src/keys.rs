//! The NameNodes' keys for block tokens, as this DataNode holds and awaits them.

use std::{iter, time::Duration};

use staddle_rpc::wall_millis;
use staddle_security::block_token::Keyring;

/// A NameNode that has just started may sign before this DataNode has found it, which takes a few retries at most.
const KEY_PATIENCE_STEPS: usize = 40;
const KEY_PATIENCE_STEP: Duration = Duration::from_millis(25);

/// The pauses to take before a key is called unknown. They end as soon as it is there.
pub fn pauses_for_key(keys: &Keyring, id: u32) -> impl Iterator<Item = Duration> {
    iter::repeat_n(KEY_PATIENCE_STEP, KEY_PATIENCE_STEPS).take_while(move |_| !keys.has(id, wall_millis()))
}

pub async fn await_key(keys: &Keyring, id: u32) {
    for pause in pauses_for_key(keys, id) {
        tokio::time::sleep(pause).await;
    }
}
