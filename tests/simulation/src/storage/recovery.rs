//! Carries the calls of a block recovery, which the DataNode's own code leads.

use std::{iter, rc::Rc, time::Duration};

use staddle_datanode::{
    recovery::{FINISH_TIMEOUT, FREEZE_TIMEOUT, Participant, lead_among},
    store::{Store, StoreError},
};
use staddle_proto::peer::{
    DataNodeAddress, FinishRecovery, FreezeAnswer, FrozenReplica, RecoverBlock, RecoveredReplica,
    RecoveryResult, RecoveryTarget,
};

use super::{
    Sabotage,
    cluster::{Cluster, POOL},
    datanode::DataNode,
};

pub async fn lead(cluster: &Rc<Cluster>, primary: &DataNode, order: RecoverBlock) -> RecoveryResult {
    let addresses = iter::once(&primary.address).chain(&order.others);
    let holders: Vec<_> = addresses.map(|address| Holder { cluster, primary, address }).collect();
    let result = lead_among(&holders, POOL, &order).await;
    primary.process.trace(format_args!("{result:?}"));
    primary.process.note(match order.truncate_to {
        _ if !result.error.is_empty() => "block recovery: failed",
        Some(_) => "block recovery: truncated",
        None if result.length == 0 => "block recovery: found no byte",
        None => "block recovery: succeeded",
    });
    result
}

struct Holder<'a> {
    cluster: &'a Rc<Cluster>,
    primary: &'a DataNode,
    address: &'a DataNodeAddress,
}

impl Holder<'_> {
    async fn call<T: std::fmt::Debug + 'static>(
        &self,
        limit: Duration,
        target: RecoveryTarget,
        work: impl FnOnce(&Store, &RecoveryTarget) -> Result<T, StoreError> + 'static,
    ) -> Result<T, String> {
        let (cluster, node) = (self.cluster.clone(), self.cluster.datanode(self.address.transfer_port));
        let call = self.primary.process.call(&node.process.clone(), async move {
            let (id, recovery) = (target.block_id, target.recovery_stamp);
            let answer = node.work(&cluster, || work(&node.store, &target)).await;
            node.process.trace(format_args!("answers recovery {recovery} of {id} with {answer:?}"));
            answer.map_err(|error| error.to_string())
        });
        let answer = self.primary.process.timeout(limit, call).await;
        answer.and_then(Result::ok).unwrap_or_else(|| Err("no answer".into()))
    }

    fn takes_shortest(&self) -> bool {
        self.cluster.sabotage == Some(Sabotage::ShortestReplica)
    }
}

impl Participant for Holder<'_> {
    async fn freeze(&self, target: RecoveryTarget) -> Result<FreezeAnswer, String> {
        let mut answer = self.call(FREEZE_TIMEOUT, target, Store::freeze_target).await?;
        if let Some(replica) = answer.replica.as_mut().filter(|_| self.takes_shortest()) {
            *replica = FrozenReplica { synced: 0, complete: true, ..*replica };
        }
        Ok(answer)
    }

    async fn finish(&self, request: FinishRecovery) -> Result<RecoveredReplica, String> {
        let (length, truncating) = (request.length, request.truncating || self.takes_shortest());
        let finish =
            move |store: &Store, target: &RecoveryTarget| store.finish_target(target, length, truncating);
        let storage_id = self.call(FINISH_TIMEOUT, request.target.unwrap_or_default(), finish).await?;
        Ok(RecoveredReplica { datanode_uuid: self.address.uuid.clone(), storage_id })
    }
}
