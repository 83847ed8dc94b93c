//! WebHDFS on a NameNode: a query becomes Hadoop's request message, which takes the path of any RPC
//! call, and the response message becomes JSON.

mod changes;
mod listing;
mod reads;
mod redirect;
mod shapes;
mod tokens;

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
use staddle_rpc::{
    Call, CallError, Caller, RemoteError, exception,
    http::{Upload, Visit},
    protocol,
};
use staddle_security::delegation::Token;
use tokio::sync::Semaphore;

use self::tokens::RedirectTokens;
use crate::{
    answer::{self, Answer, Outcome, unsupported},
    query::Query,
    server,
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

    /// Who presents `token`, if it is in force.
    fn token_caller<'a>(
        &'a self,
        token: &'a Token,
        address: SocketAddr,
    ) -> BoxFuture<'a, Result<Caller, CallError>>;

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
    redirect_tokens: RedirectTokens,
}

/// One request in progress.
struct Exchange {
    site: Arc<Site>,
    caller: Arc<Caller>,
    query: Query,
    /// It came over HTTPS.
    is_secure: bool,
}

pub fn routes(namenode: Arc<dyn NameNode>, nameservice: String, settings: WebSettings) -> Router {
    let site = Arc::new(Site {
        namenode,
        nameservice,
        redirect_tokens: RedirectTokens::new(settings.token_lifetime),
        settings: settings.clone(),
        renderers: Arc::new(Semaphore::new(MAX_RENDERERS)),
    });
    server::routes(&settings, move |query, visit, body| serve(site.clone(), query, visit, body))
}

async fn serve(site: Arc<Site>, query: Query, visit: Visit, body: Upload) -> Answer {
    let caller = match visit.caller() {
        Some(caller) => caller.clone(),
        None => {
            let token = server::delegation(&query, &visit)?;
            let holder = site.namenode.token_caller(&token, visit.address).await;
            holder
                .inspect(|_| visit.prove())
                .map_err(|error| refusal(error, &query))
                .inspect_err(|it| server::note_bad_token(&visit, it))?
        }
    };
    let exchange = Exchange { site, caller: Arc::new(caller), query, is_secure: visit.is_secure };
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

fn refusal(error: CallError, query: &Query) -> RemoteError {
    match error {
        CallError::Remote(error) => error,
        CallError::NoSuchMethod | CallError::NoSuchProtocol => {
            unsupported(format!("op={} is unsupported", query.op))
        }
        // Not a StandbyException: a client would repeat the change, and HTTP has no retry cache.
        CallError::Disconnect => RemoteError::new(
            exception::IO,
            "This NameNode stopped being the active, and the change may or may not have been made",
        ),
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
        self.site.namenode.serve(call).await.map_err(|error| refusal(error, &self.query))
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
