//! What surrounds every request, on NameNodes and DataNodes alike.

use std::{net::SocketAddr, time::Duration};

use axum::{
    Router,
    body::{Body, BodyDataStream},
    extract::{ConnectInfo, Request},
    http::{HeaderMap, HeaderValue, Method, header},
    response::Response,
    routing::any,
};
use bytes::Bytes;
use futures::StreamExt;
use staddle_rpc::{RemoteError, exception};
use tokio::time::timeout;

use crate::{
    answer::{Answer, Outcome, refusal},
    query::{PREFIX, Query},
};

/// How long a client may go on sending after a refusal, before its connection is closed.
const LINGER: Duration = Duration::from_secs(30);

/// A request's body.
pub struct Upload {
    stream: BodyDataStream,
    /// The client sends it only when asked, which the first read does.
    is_withheld: bool,
    linger: Duration,
    idle_timeout: Duration,
}

impl Upload {
    fn new(body: Body, headers: &HeaderMap, idle_timeout: Duration) -> Self {
        let is_withheld =
            headers.get(header::EXPECT).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"100-continue"));
        Self { stream: body.into_data_stream(), is_withheld, linger: LINGER, idle_timeout }
    }

    /// Fails unless the body ends where its length or its last chunk says.
    pub async fn next(&mut self) -> Outcome<Option<Bytes>> {
        self.is_withheld = false;
        next_piece(&mut self.stream, self.idle_timeout).await
    }

    /// For a client that sends a whole file, however long, before it looks for a redirect.
    pub fn tolerate(mut self) {
        self.linger = Duration::MAX;
    }
}

/// Many clients read no answer until they have sent everything, and closing on them would lose it.
impl Drop for Upload {
    fn drop(&mut self) {
        if self.is_withheld || axum::body::HttpBody::is_end_stream(&self.stream) {
            return;
        }
        let mut rest = std::mem::replace(&mut self.stream, Body::empty().into_data_stream());
        let idle_timeout = self.idle_timeout;
        let drain = async move { while let Ok(Some(_)) = next_piece(&mut rest, idle_timeout).await {} };
        tokio::spawn(timeout(self.linger, drain));
    }
}

async fn next_piece(stream: &mut BodyDataStream, idle_timeout: Duration) -> Outcome<Option<Bytes>> {
    let cause = match timeout(idle_timeout, stream.next()).await.map(Option::transpose) {
        Ok(Ok(piece)) => return Ok(piece),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => format!("nothing came for {idle_timeout:?} (staddle.webhdfs.idle-timeout)"),
    };
    Err(RemoteError::new(exception::IO, format!("The upload broke off: {cause}")))
}

pub fn routes<F: Future<Output = Answer> + Send>(
    idle_timeout: Duration,
    serve: impl Fn(Query, SocketAddr, Upload) -> F + Clone + Send + Sync + 'static,
) -> Router {
    let handler = any(move |ConnectInfo(client): ConnectInfo<SocketAddr>, request: Request| async move {
        let (head, body) = request.into_parts();
        let upload = Upload::new(body, &head.headers, idle_timeout);
        let answer = match check_origin(&head.method, &head.headers)
            .and_then(|()| Query::parse(head.method, &head.uri))
        {
            Ok(query) => serve(query, client, upload).await,
            Err(error) => Err(error),
        };
        guarded(answer.unwrap_or_else(|error| refusal(&error)))
    });
    let paths = ["", "/", "/{*path}"].map(|rest| format!("{PREFIX}{rest}"));
    paths.iter().fold(Router::new(), |router, path| router.route(path, handler.clone()))
}

/// Any web page can make a browser POST, under any user's name. The browser then says whose page it is.
fn check_origin(method: &Method, headers: &HeaderMap) -> Outcome<()> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match text(header::ORIGIN) {
        Some(origin)
            if method != Method::GET && origin.split_once("://").map(|it| it.1) != text(header::HOST) =>
        {
            Err(RemoteError::new(
                exception::ACCESS_CONTROL,
                format!("A web page at {origin} may change nothing here"),
            ))
        }
        _ => Ok(()),
    }
}

/// No browser may take a stored file for a page, and no cache may keep an answer.
fn guarded(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
