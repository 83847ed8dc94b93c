//! Joins WebHDFS to the edge that RPC calls take, and tells load balancers who is the active.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use bytes::Bytes;
use futures::future::BoxFuture;
use staddle_config::WebSettings;
use staddle_proto::hadoop::DatanodeIdProto;
use staddle_rpc::{Call, CallError, Caller};
use staddle_security::delegation::Token;
use staddle_webhdfs::namenode::{self, NameNode};

use crate::audit::Via;
use crate::clock;
use crate::ha::Phase;
use crate::rpc::Edge;

pub fn routes(edge: Arc<Edge>, nameservice: String, settings: WebSettings) -> Router {
    let node = edge.node.clone();
    let is_active = get(move || async move {
        // One that has lost the journal may not know yet that it is deposed.
        let has_lease = node.guarded.read().role.writer().is_some_and(|writer| writer.has_lease());
        match has_lease && *node.phase.borrow() == Phase::Active {
            true => (StatusCode::OK, "I am Active!"),
            false => (StatusCode::METHOD_NOT_ALLOWED, "I am not Active!"),
        }
    });
    namenode::routes(edge, nameservice, settings).route("/isActive", is_active)
}

impl NameNode for Edge {
    fn serve(&self, call: Call) -> BoxFuture<'_, Result<Bytes, CallError>> {
        Box::pin(async move { self.answer(&call, Via::WebHdfs).await })
    }

    fn token_caller<'a>(
        &'a self,
        token: &'a Token,
        address: SocketAddr,
    ) -> BoxFuture<'a, Result<Caller, CallError>> {
        Box::pin(self.caller_of_token(token, address))
    }

    fn datanode_near(
        &self,
        client: IpAddr,
        is_allowed: &dyn Fn(&DatanodeIdProto) -> bool,
    ) -> Option<DatanodeIdProto> {
        self.node.guarded.read().state.blocks.gateway(client, is_allowed, clock::now())
    }
}
