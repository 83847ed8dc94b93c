//! WebHDFS on a NameNode: a query becomes Hadoop's request message, which takes the path of any RPC
//! call, and the response message becomes JSON.

mod changes;
mod listing;
mod reads;
mod redirect;
mod shapes;

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::Router;
use bytes::Bytes;
use futures::future::BoxFuture;
use prost::Message;
use serde_json::Value;
use staddle_config::WebSettings;
use staddle_proto::hadoop::{
    DatanodeIdProto, Empty, GetFileInfoRequestProto, GetFileInfoResponseProto, HdfsFileStatusProto,
};
use staddle_rpc::{Call, CallError, Caller, RemoteError, exception, protocol};
use tokio::sync::Semaphore;

use crate::{
    answer::{self, Answer, Outcome, unsupported},
    query::{Identity, Query},
    server::{self, Upload},
    transfer::Transfer,
};

/// A longer response becomes JSON on another thread, since this one may be all that serves calls.
const MAX_INLINE_BYTES: usize = 16 << 10;
/// Further long responses wait. Each takes a core, and many times its size in memory.
const MAX_RENDERERS: usize = 1;

/// What WebHDFS needs of the NameNode that it runs in.
pub trait NameNode: Send + Sync + 'static {
    /// Answers as it would over RPC.
    fn serve(&self, call: Call) -> BoxFuture<'_, Result<Bytes, CallError>>;

    /// A working DataNode near `client`, among those that `is_allowed`.
    fn datanode_near(
        &self,
        client: IpAddr,
        is_allowed: &dyn Fn(&DatanodeIdProto) -> bool,
    ) -> Option<DatanodeIdProto>;
}

struct Site {
    namenode: Arc<dyn NameNode>,
    nameservice: String,
    settings: WebSettings,
    renderers: Arc<Semaphore>,
}

/// One request in progress.
struct Exchange {
    site: Arc<Site>,
    caller: Arc<Caller>,
    query: Query,
}

pub fn routes(namenode: Arc<dyn NameNode>, nameservice: String, settings: WebSettings) -> Router {
    let site = Arc::new(Site {
        namenode,
        nameservice,
        settings,
        renderers: Arc::new(Semaphore::new(MAX_RENDERERS)),
    });
    server::routes(site.settings.idle_timeout, move |query, address, body| {
        serve(site.clone(), query, address, body)
    })
}

async fn serve(site: Arc<Site>, query: Query, address: SocketAddr, body: Upload) -> Answer {
    let Identity { user, real_user } = query.identity(&site.settings.anonymous_user);
    let exchange = Exchange { site, caller: Arc::new(Caller { user, real_user, address }), query };
    if let Some(transfer) = Transfer::parse(&exchange.query, &exchange.site.settings.client)? {
        let redirect = exchange.redirect(&transfer).await?;
        body.tolerate();
        return Ok(redirect);
    }
    match exchange.query.method.as_str() {
        "GET" => exchange.get().await,
        "PUT" => exchange.put().await,
        "POST" => exchange.post().await,
        "DELETE" => exchange.delete().await,
        _ => Err(exchange.query.unknown_op()),
    }
}

fn decode<Response: Message + Default>(response: Bytes) -> Response {
    Response::decode(response).expect("the NameNode answers with the call's message")
}

impl Exchange {
    async fn call<Response: Message + Default>(
        &self,
        method: &'static str,
        request: impl Message,
    ) -> Outcome<Response> {
        self.encoded_call(method, request).await.map(decode)
    }

    /// A call whose response grows with a file or a tree.
    async fn render<Response: Message + Default>(
        &self,
        method: &'static str,
        request: impl Message,
        shape: impl FnOnce(Response) -> Outcome<Value> + Send + 'static,
    ) -> Answer {
        let response = self.encoded_call(method, request).await?;
        let is_short = response.len() <= MAX_INLINE_BYTES;
        let render = move || shape(decode(response)).map(|value| answer::json(&value));
        if is_short {
            return render();
        }
        let place = self.site.renderers.clone().acquire_owned().await;
        let rendered = tokio::task::spawn_blocking(move || {
            let _place = place;
            render()
        });
        rendered.await.unwrap_or_else(|_| Err(RemoteError::new(exception::IO, "This NameNode is stopping")))
    }

    async fn encoded_call(&self, method: &'static str, request: impl Message) -> Outcome<Bytes> {
        let call = Call::local(self.caller.clone(), protocol::CLIENT, method, &request);
        match self.site.namenode.serve(call).await {
            Ok(response) => Ok(response),
            Err(CallError::Remote(error)) => Err(error),
            Err(CallError::NoSuchMethod | CallError::NoSuchProtocol) => {
                Err(unsupported(format!("op={} is unsupported", self.query.op)))
            }
            // Not a StandbyException: a client would repeat the change, and HTTP has no retry cache.
            Err(CallError::Disconnect) => Err(RemoteError::new(
                exception::IO,
                "This NameNode stopped being the active, and the change may or may not have been made",
            )),
        }
    }

    /// A call whose success is answered without a body.
    async fn run(&self, method: &'static str, request: impl Message) -> Answer {
        self.call(method, request).await.map(|Empty {}| answer::empty())
    }

    /// Refuses a request that needs no call of its own whenever a call would be refused.
    async fn admit(&self) -> Outcome<()> {
        self.call("getServerDefaults", Empty {}).await.map(|Empty {}| ())
    }

    async fn status(&self, path: &str) -> Outcome<Option<HdfsFileStatusProto>> {
        let request = GetFileInfoRequestProto { src: path.into() };
        Ok(self.call::<GetFileInfoResponseProto>("getFileInfo", request).await?.fs)
    }

    fn path(&self) -> String {
        self.query.path.clone()
    }

    fn required(&self, name: &'static str) -> Outcome<String> {
        self.query.required(name).map(String::from)
    }
}
