//! The NameNode's HTTP edge.

mod fsck;
mod fsck_check;
mod fsck_findings;
mod fsck_policies;
mod fsck_salvage;
mod fsck_summary;
mod fsck_text;
mod image;
pub mod page;
mod status;
pub mod webhdfs;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use staddle_config::Config;
use staddle_rpc::audit::Refused;
use staddle_rpc::http::{HttpRefusal, HttpServer, Visit};
use staddle_rpc::{Caller, RemoteError, protocol};
pub use status::status;

use crate::audit::Via;
use crate::image::ImageStore;
use crate::node::NameNode;
use crate::ops::User;

pub fn routes(node: Arc<NameNode>, images: Arc<ImageStore>, config: Config) -> Router {
    Router::new()
        .route("/fsck", get(fsck::page).with_state((node.clone(), Arc::new(config))))
        .route("/imagetransfer", get(image::page).with_state((node, images)))
}

pub fn audit_refusals(server: &mut HttpServer, node: Arc<NameNode>) {
    server.on_refusal(move |HttpRefusal { address, user, method, command, path, reason }| {
        let refused =
            Refused { address: *address, user: user.as_deref(), method, command, source: Some(path), reason };
        node.audit_refusal(&refused, if *command == "webhdfs" { Via::WebHdfs } else { Via::Page });
    });
}

/// Who asks for a page about files, unless the rules for proxy users or the service's ACL keep them out.
async fn admit<'a>(node: &NameNode, visit: &'a Visit) -> Result<(&'a Caller, Arc<User>), RemoteError> {
    let caller = visit.caller().expect("only probes and WebHDFS go without a caller");
    let user = node.users.admit(caller, protocol::CLIENT).await;
    Ok((
        caller,
        user.inspect_err(|error| {
            visit.report(Some(&caller.user), caller.authentication.name(), &error.message)
        })?,
    ))
}
