//! One long-lived connection to a server, which is opened at the first call and again after it fails.
//! Callers that find none share one attempt, and its failure. Like a connection, it retries no call.

use std::{io, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use prost::Message;

use crate::{Connection, Login, RpcError};

type Opening = Shared<BoxFuture<'static, Result<Connection, Arc<RpcError>>>>;

pub struct Link {
    address: String,
    protocol: &'static str,
    login: Login,
    connect_timeout: Duration,
    opening: Mutex<Option<Opening>>,
}

impl Link {
    pub fn new(address: &str, protocol: &'static str, login: Login) -> Self {
        Self {
            address: address.into(),
            protocol,
            login,
            connect_timeout: Duration::MAX,
            opening: Mutex::default(),
        }
    }

    /// Limits each attempt to connect and to authenticate.
    #[must_use]
    pub fn connect_within(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub async fn connection(&self) -> Result<Connection, RpcError> {
        let opening = {
            let mut held = self.opening.lock();
            match held.as_ref().map(|opening| (opening, opening.peek())) {
                Some((_, Some(Ok(connection)))) if !connection.is_closed() => return Ok(connection.clone()),
                // An attempt that all have given up has stood still since, and the server may have ended it.
                Some((opening, None)) if opening.strong_count() > Some(1) => opening.clone(),
                _ => held.insert(self.open()).clone(),
            }
        };
        opening.await.map_err(|error| match &*error {
            RpcError::Remote(error) => error.clone().into(),
            RpcError::Io(error) => io::Error::new(error.kind(), error.to_string()).into(),
        })
    }

    pub async fn call<Response: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<Response, RpcError> {
        self.connection().await?.call(method, request).await
    }

    /// The last connection that was opened, which may have closed since.
    pub fn last_connection(&self) -> Option<Connection> {
        self.opening.lock().as_ref()?.peek()?.as_ref().ok().cloned()
    }

    /// For a server that has gone silent: if its machine is gone, the connection would never fail by itself.
    pub fn close(&self) {
        let opening = self.opening.lock().take();
        if let Some(Ok(connection)) = opening.as_ref().and_then(Shared::peek) {
            connection.close();
        }
    }

    /// Returns when the open connection closes, which is at once if the server's process dies. With none open it
    /// never returns.
    pub async fn disconnected(&self) {
        match self.last_connection().filter(|connection| !connection.is_closed()) {
            Some(connection) => connection.closed().await,
            None => std::future::pending().await,
        }
    }

    fn open(&self) -> Opening {
        let (address, login) = (self.address.clone(), self.login.clone());
        let (protocol, limit) = (self.protocol, self.connect_timeout);
        let open = async move {
            let opened = tokio::time::timeout(limit, Connection::open_with(&address, protocol, &login)).await;
            let late = |_| {
                let message = format!("cannot connect to {address} within {limit:?}");
                Err(io::Error::new(io::ErrorKind::TimedOut, message).into())
            };
            opened.unwrap_or_else(late).map_err(Arc::new)
        };
        open.boxed().shared()
    }
}
