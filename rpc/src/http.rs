//! Plain HTTP requests to a daemon's HTTP port.

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http_body_util::{BodyExt, Empty};
use hyper::{HeaderMap, Request, client::conn::http1, header::HOST};
use hyper_util::rt::TokioIo;

use crate::socket;

/// An answer's body, piece by piece as it arrives.
pub type Body = BoxStream<'static, anyhow::Result<Bytes>>;

/// The body of a successful `GET`. It sets no timeout.
pub async fn get(address: &str, path_and_query: &str) -> anyhow::Result<Body> {
    Ok(get_with_headers(address, path_and_query).await?.1)
}

pub async fn get_with_headers(address: &str, path_and_query: &str) -> anyhow::Result<(HeaderMap, Body)> {
    let url = format!("http://{address}{path_and_query}");
    let request = Request::get(path_and_query).header(HOST, address).body(Empty::<Bytes>::new())?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(socket::connect(address).await?)).await?;
    // It ends when the request or its body is dropped, and its errors reach us through them.
    tokio::spawn(connection);
    let response = sender.send_request(request).await.with_context(|| format!("no answer from {url}"))?;
    ensure!(response.status().is_success(), "{url} answered {}", response.status());
    let (head, body) = response.into_parts();
    let broke_off = move |error| anyhow::Error::new(error).context(format!("{url} broke off"));
    Ok((head.headers, body.into_data_stream().map_err(broke_off).boxed()))
}
