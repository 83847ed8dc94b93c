//! Carries out block recovery, as its primary and as a holder. The rules are in `replica::recovery`.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use staddle_proto::peer::{
    DataNodeAddress, FinishAnswer, FinishRecovery, FreezeAnswer, RecoverBlock, RecoveredReplica,
    RecoveryResult, RecoveryTarget, recovery_service_client::RecoveryServiceClient,
    recovery_service_server::RecoveryService,
};
use staddle_rpc::unblock;
use tonic::{Request, Response, Status, transport::Channel};

use crate::{
    node::Node,
    replica::recovery::{agree_on_length, agree_on_truncation, is_conclusive},
    store::{Store, StoreError},
};

/// A holder that takes longer to freeze counts as unreachable.
pub const FREEZE_TIMEOUT: Duration = Duration::from_secs(5);
/// Finishing syncs the replica.
pub const FINISH_TIMEOUT: Duration = Duration::from_secs(60);

/// This DataNode's part in a recovery, whoever leads it.
pub(crate) struct Holder(pub Arc<Node>);

impl Holder {
    async fn with_store<T: Send + 'static>(
        &self,
        target: RecoveryTarget,
        work: impl FnOnce(&Store, &RecoveryTarget) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<Response<T>, Status> {
        let node = self.0.clone();
        let done = unblock(move || {
            node.store.check_pool(&target.block_pool_id)?;
            work(&node.store, &target)
        });
        done.await.map(Response::new).map_err(|error| Status::failed_precondition(error.to_string()))
    }
}

#[tonic::async_trait]
impl RecoveryService for Holder {
    async fn freeze(&self, request: Request<RecoveryTarget>) -> Result<Response<FreezeAnswer>, Status> {
        self.with_store(request.into_inner(), Store::freeze_target).await
    }

    async fn finish(&self, request: Request<FinishRecovery>) -> Result<Response<FinishAnswer>, Status> {
        let FinishRecovery { target, length, truncating } = request.into_inner();
        self.with_store(target.unwrap_or_default(), move |store, target| {
            Ok(FinishAnswer { storage_id: store.finish_target(target, length, truncating)? })
        })
        .await
    }
}

/// A holder as the primary sees it.
pub trait Participant {
    fn freeze(&self, target: RecoveryTarget) -> impl Future<Output = Result<FreezeAnswer, String>>;
    fn finish(&self, request: FinishRecovery) -> impl Future<Output = Result<RecoveredReplica, String>>;
}

struct Peer<'a> {
    local: &'a Holder,
    uuid: &'a str,
    /// `None` for the primary itself.
    client: Option<RecoveryServiceClient<Channel>>,
}

impl Participant for Peer<'_> {
    async fn freeze(&self, target: RecoveryTarget) -> Result<FreezeAnswer, String> {
        match self.client.clone() {
            Some(mut client) => self.answer(FREEZE_TIMEOUT, client.freeze(target)).await,
            None => self.answer(FREEZE_TIMEOUT, self.local.freeze(Request::new(target))).await,
        }
    }

    async fn finish(&self, request: FinishRecovery) -> Result<RecoveredReplica, String> {
        let FinishAnswer { storage_id } = match self.client.clone() {
            Some(mut client) => self.answer(FINISH_TIMEOUT, client.finish(request)).await?,
            None => self.answer(FINISH_TIMEOUT, self.local.finish(Request::new(request))).await?,
        };
        Ok(RecoveredReplica { datanode_uuid: self.uuid.to_owned(), storage_id })
    }
}

impl<'a> Peer<'a> {
    fn remote(local: &'a Holder, address: &'a DataNodeAddress) -> Self {
        let host = local.0.host_of(&address.ip, &address.host_name);
        let host =
            if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.to_owned() };
        let channel = staddle_rpc::peer::channel(&format!("{host}:{}", address.ipc_port), &local.0.trust);
        Self { local, uuid: &address.uuid, client: Some(RecoveryServiceClient::new(channel)) }
    }

    async fn answer<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, String> {
        let answer = tokio::time::timeout(limit, call).await;
        let answer = answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer")));
        answer
            .map(Response::into_inner)
            .map_err(|status| format!("DataNode {}: {}", self.uuid, status.message()))
    }
}

pub(crate) async fn lead(node: Arc<Node>, order: RecoverBlock) -> RecoveryResult {
    let local = &Holder(node.clone());
    let mut participants = vec![Peer { local, uuid: &node.address.uuid, client: None }];
    participants.extend(order.others.iter().map(|address| Peer::remote(local, address)));
    lead_among(&participants, node.store.pool(), &order).await
}

/// Leads one recovery to its end.
pub async fn lead_among(
    participants: &[impl Participant],
    pool: &str,
    order: &RecoverBlock,
) -> RecoveryResult {
    let (block_id, recovery_stamp) = (order.block_id, order.recovery_stamp);
    let result = RecoveryResult { block_id, recovery_stamp, ..Default::default() };
    let target = RecoveryTarget {
        block_pool_id: pool.to_owned(),
        block_id,
        stamp: order.stamp,
        recovery_stamp,
        original: order.original,
    };
    match recover(participants, target, order).await {
        Ok((length, holders)) => RecoveryResult { length, holders, ..result },
        Err(reasons) => RecoveryResult { error: reasons.join("; "), ..result },
    }
}

async fn recover(
    participants: &[impl Participant],
    target: RecoveryTarget,
    order: &RecoverBlock,
) -> Result<(u64, Vec<RecoveredReplica>), Vec<String>> {
    let answers = join_all(participants.iter().map(|each| each.freeze(target.clone()))).await;
    let all_answered = answers.iter().all(Result::is_ok) && is_conclusive(answers.iter().flatten());
    let mut reasons = Vec::new();
    let mut frozen = Vec::new();
    for (participant, answer) in participants.iter().zip(answers) {
        match answer {
            Ok(answer) if answer.may_be_on_failed_disk => {
                reasons.push("a DataNode may hold the replica on a disk that has failed".into());
            }
            Ok(answer) => frozen.extend(answer.replica.map(|replica| (participant, replica))),
            Err(reason) => reasons.push(reason),
        }
    }
    let replicas: Vec<_> = frozen.iter().map(|(_, replica)| *replica).collect();
    let agreed = match order.truncate_to {
        Some(length) => agree_on_truncation(&replicas, length),
        None => agree_on_length(&replicas, all_answered, order),
    };
    let length = match agreed {
        Ok(0) => return Ok((0, Vec::new())),
        Ok(length) => length,
        Err(error) => return Err([vec![error.to_string()], reasons].concat()),
    };

    let request = FinishRecovery { target: Some(target), length, truncating: order.truncate_to.is_some() };
    let long_enough = frozen.iter().filter(|(_, replica)| replica.length >= length);
    let finished = join_all(long_enough.map(|(each, _)| each.finish(request.clone()))).await;
    let holders: Vec<_> = finished
        .into_iter()
        .filter_map(|holder| holder.map_err(|reason| reasons.push(reason)).ok())
        .collect();
    if holders.is_empty() { Err(reasons) } else { Ok((length, holders)) }
}
