//! What clients ask on the DataNode's Hadoop RPC port.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use staddle_proto::hadoop::{GetReplicaVisibleLengthRequestProto, GetReplicaVisibleLengthResponseProto};
use staddle_rpc::{Call, CallError, RemoteError, Service, exception, protocol};

use crate::{admin::Admin, node::Node, replica::Refusal, store::StoreError};

pub struct ClientService(pub Arc<Node>, pub Arc<Admin>);

impl Service for ClientService {
    async fn call(self: Arc<Self>, call: Call) -> Result<Bytes, CallError> {
        if &*call.protocol != protocol::CLIENT_DATANODE {
            return Err(CallError::NoSuchProtocol);
        }
        if &*call.method != "getReplicaVisibleLength" {
            return self.1.answer(&call).await;
        }
        let request: GetReplicaVisibleLengthRequestProto = call.decode()?;
        let store = &self.0.store;
        match store.block(&request.block).and_then(|block| Ok(store.visible_length(block)?)) {
            Ok(length) => Ok(GetReplicaVisibleLengthResponseProto { length }.encode_to_vec().into()),
            Err(error) => {
                // Java takes "not found" from every DataNode to mean an empty block, so nothing else may say it.
                let absent = matches!(error, StoreError::Refused(Refusal::NotFound));
                let class = if absent { exception::REPLICA_NOT_FOUND } else { exception::IO };
                let message = format!("block {}: {error}", request.block.block_id);
                Err(CallError::Remote(RemoteError::new(class, message)))
            }
        }
    }
}
