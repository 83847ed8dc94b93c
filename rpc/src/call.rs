//! What a Hadoop RPC service sees: one call, who made it, and the ways it can fail.

use std::{borrow::Cow, fmt, net::SocketAddr, ops::Deref, sync::Arc};

use bytes::Bytes;
use prost::Message;

use crate::{Upcoming, exception, metered};

pub trait Service: Send + Sync + 'static {
    /// Answers with the encoded response message.
    ///
    /// The future runs on its connection's task, so it must not block. A connection's calls are
    /// first polled in the order sent. The future is dropped, at any await, if the connection closes.
    fn call(self: Arc<Self>, call: Call) -> impl Future<Output = Result<Bytes, CallError>> + Send;

    /// Shows the calls that are about to be made, to a service that can prepare for several at once.
    fn foresee(&self, _upcoming: Upcoming<'_>) {}

    /// The highest txid that any answer so far has shown, for the clients that track it.
    fn state_id(&self) -> Option<i64> {
        None
    }

    /// Whether clients may authenticate with a token, whether Kerberos is on or not.
    fn takes_tokens(&self) -> bool {
        false
    }

    /// Whose a token is, and the password that its holder must know. Nothing has been proven yet, so a stranger
    /// can send any `identifier`.
    fn token(&self, _identifier: &[u8]) -> impl Future<Output = Result<TokenHolder, RemoteError>> + Send {
        std::future::ready(Err(RemoteError::new(exception::INVALID_TOKEN, "this server takes no tokens")))
    }

    /// Whether an authenticated caller may use a protocol, and act for another user if they do. It is asked once for
    /// the protocol that a connection opens with, and before each call that names another.
    fn admit(
        &self,
        caller: &Caller,
        _protocol: &str,
    ) -> impl Future<Output = Result<(), RemoteError>> + Send {
        std::future::ready(match (&caller.authentication, &caller.real_user) {
            (Authentication::Kerberos { .. }, Some(proxy)) => {
                let message = format!("User: {proxy} is not allowed to impersonate {}", caller.user);
                Err(RemoteError::new(exception::AUTHORIZATION, message))
            }
            _ => Ok(()),
        })
    }

    /// Hears of each failure to authenticate or to be admitted, as often as strangers like. The server logs them itself.
    fn refused(&self, _refusal: &Refusal) {}
}

/// The users go by their short names.
pub struct TokenHolder {
    pub user: String,
    pub real_user: Option<String>,
    pub password: Vec<u8>,
}

/// Somebody who was not let in. The names are the client's own words, unless it had authenticated.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub address: SocketAddr,
    /// What was tried: an [`Authentication::name`], a daemon's kind of proof, or `NONE`.
    pub method: &'static str,
    pub user: Option<String>,
    pub protocol: Option<String>,
    pub error: RemoteError,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub caller: Arc<Caller>,
    pub protocol: Name,
    pub method: Name,
    /// With `call_id`, names the call across resends. `None` unless the client sent 16 bytes.
    pub client_id: Option<[u8; 16]>,
    pub call_id: i32,
    /// How often the call was sent before. Negative from a client that does not count.
    pub retry_count: i32,
    /// The highest txid that the client has seen.
    pub state_id: Option<i64>,
    /// An encoded `RpcCallerContextProto`: what the client says that it is working on.
    pub context: Option<Bytes>,
    /// The request message. It shares the connection's read buffer, so copy what outlives the call.
    pub arguments: Bytes,
}

impl Call {
    /// A call that a server makes to its own service, and never sends again.
    pub fn local(
        caller: Arc<Caller>,
        protocol: &'static str,
        method: &'static str,
        request: &impl Message,
    ) -> Self {
        Self {
            caller,
            protocol: protocol.into(),
            method: method.into(),
            client_id: None,
            call_id: 0,
            retry_count: -1,
            state_id: None,
            context: None,
            arguments: request.encode_to_vec().into(),
        }
    }

    pub fn decode<M: Message + Default>(&self) -> Result<M, CallError> {
        metered::decode(&self.arguments).map_err(|error| {
            let message = format!("malformed arguments to {}: {error}", self.method);
            RemoteError::new(exception::RPC_SERVER, message).into()
        })
    }
}

/// Who opened a connection. The users go by their short names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub user: String,
    /// The user who acts on behalf of `user`, if another.
    pub real_user: Option<String>,
    pub address: SocketAddr,
    pub authentication: Authentication,
}

impl Caller {
    /// Somebody who is taken at their word.
    pub fn simple(user: impl Into<String>, address: SocketAddr) -> Self {
        Self { user: user.into(), real_user: None, address, authentication: Authentication::Simple }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Authentication {
    Simple,
    /// The principal is that of the real user, if there is one.
    Kerberos {
        principal: String,
    },
    /// Both users come from the token.
    Token {
        identifier: Bytes,
    },
}

impl Authentication {
    pub const SIMPLE: &str = "SIMPLE";
    pub const KERBEROS: &str = "KERBEROS";
    pub const TOKEN: &str = "TOKEN";

    /// As Hadoop's negotiation and audit log spell it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Simple => Self::SIMPLE,
            Self::Kerberos { .. } => Self::KERBEROS,
            Self::Token { .. } => Self::TOKEN,
        }
    }
}

/// A protocol's or method's name, which the calls on a connection share.
#[derive(Clone, PartialEq, Eq)]
pub struct Name(Arc<str>);

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&**self, formatter)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Remote(#[from] RemoteError),
    #[error("unsupported method")]
    NoSuchMethod,
    #[error("unsupported protocol")]
    NoSuchProtocol,
    /// Closes the connection with no answer, for a call whose outcome is in doubt.
    #[error("disconnected without an answer")]
    Disconnect,
}

/// A Java exception, as it crosses the wire.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
// Apache's servers append a stack trace to the message.
#[error("{}", message.lines().next().unwrap_or(class))]
pub struct RemoteError {
    /// One of [`exception`]'s names, when Staddle sends it.
    pub class: Cow<'static, str>,
    pub message: String,
}

impl RemoteError {
    pub fn new(class: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self { class: class.into(), message: message.into() }
    }
}
