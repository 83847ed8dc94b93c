//! A request's body, which is read to its end even if nobody wants it.

use std::time::Duration;

use axum::{
    body::{Body, BodyDataStream},
    http::{HeaderMap, header},
};
use bytes::Bytes;
use futures::StreamExt;
use tokio::time::timeout;

use crate::{RemoteError, exception};

/// How long a client may go on sending after a refusal, before its connection is closed.
const LINGER: Duration = Duration::from_secs(30);

pub struct Upload {
    stream: BodyDataStream,
    /// The client sends it only when asked, which the first read does.
    is_withheld: bool,
    linger: Duration,
    idle_timeout: Duration,
}

impl Upload {
    pub fn new(body: Body, headers: &HeaderMap, idle_timeout: Duration) -> Self {
        let is_withheld =
            headers.get(header::EXPECT).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"100-continue"));
        Self { stream: body.into_data_stream(), is_withheld, linger: LINGER, idle_timeout }
    }

    /// Fails unless the body ends where its length or its last chunk says.
    pub async fn next(&mut self) -> Result<Option<Bytes>, RemoteError> {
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

async fn next_piece(
    stream: &mut BodyDataStream,
    idle_timeout: Duration,
) -> Result<Option<Bytes>, RemoteError> {
    let cause = match timeout(idle_timeout, stream.next()).await.map(Option::transpose) {
        Ok(Ok(piece)) => return Ok(piece),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => format!("nothing came for {idle_timeout:?} (staddle.webhdfs.idle-timeout)"),
    };
    Err(RemoteError::new(exception::IO, format!("The upload broke off: {cause}")))
}
