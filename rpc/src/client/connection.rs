//! Many calls at once on one connection, those made together sent in one write.

use std::{
    collections::HashMap,
    future::poll_fn,
    io, mem,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use prost::Message;
use tokio::{
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    CallTag, Login, Reply, RpcError,
    handshake::{self, Opened},
    method_header, read_reply,
};
use crate::{
    MAX_FRAME_BYTES, RemoteError,
    channel::Channel,
    exception,
    frame::{FrameError, Outbox},
};

/// Further calls wait for a reply. A call whose caller gave up counts until it is answered.
const MAX_CALLS_IN_FLIGHT: usize = 8192;

/// Closes when its last clone is dropped.
#[derive(Clone)]
pub struct Connection {
    shared: Arc<Shared>,
    _close_on_drop: Arc<DropGuard>,
}

struct Shared {
    address: String,
    protocol: Bytes,
    fell_back_to_simple: bool,
    state: Mutex<State>,
    /// Wakes the connection's task when there is something to send.
    sender: AtomicWaker,
    room: Arc<Semaphore>,
    closed: CancellationToken,
}

#[derive(Default)]
struct State {
    unsent: Outbox,
    waiting: HashMap<i32, Waiter>,
    failure: Option<RpcError>,
}

struct Waiter {
    reply: oneshot::Sender<Result<Bytes, RemoteError>>,
    _room: OwnedSemaphorePermit,
}

impl Connection {
    /// With simple authentication.
    pub async fn open(address: &str, protocol: &str, user: &str) -> Result<Self, RpcError> {
        Self::open_with(address, protocol, &Login::simple(user)).await
    }

    /// A server that knows the caller and does not admit them says so at the first call.
    pub async fn open_with(address: &str, protocol: &str, login: &Login) -> Result<Self, RpcError> {
        let Opened { stream, channel, is_simple } =
            handshake::open(address, protocol, login, CallTag::fresh().client_id).await?;
        let shared = Arc::new(Shared {
            address: address.into(),
            protocol: Bytes::copy_from_slice(protocol.as_bytes()),
            fell_back_to_simple: is_simple && login.uses_kerberos(),
            state: Mutex::default(),
            sender: AtomicWaker::new(),
            room: Arc::new(Semaphore::new(MAX_CALLS_IN_FLIGHT)),
            closed: CancellationToken::new(),
        });
        tokio::spawn(Driver { shared: shared.clone(), stream, channel }.run());
        Ok(Self { _close_on_drop: Arc::new(shared.closed.clone().drop_guard()), shared })
    }

    pub async fn call<Request: Message, Response: Message + Default>(
        &self,
        method: &str,
        request: &Request,
    ) -> Result<Response, RpcError> {
        self.call_tagged(CallTag::fresh(), method, request).await
    }

    /// Like [`call`](Self::call), for a caller that may send the call again.
    pub async fn call_tagged<Request: Message, Response: Message + Default>(
        &self,
        tag: CallTag,
        method: &str,
        request: &Request,
    ) -> Result<Response, RpcError> {
        if request.encoded_len() >= MAX_FRAME_BYTES {
            let message = format!("the arguments to {method} are over the limit of {MAX_FRAME_BYTES} bytes");
            return Err(RemoteError::new(exception::RPC_SERVER, message).into());
        }
        let shared = &*self.shared;
        let room = shared.room.clone().acquire_owned().await.map_err(|_| shared.failure())?;
        let (reply, answer) = oneshot::channel();
        let names = method_header(shared.protocol.clone(), method);
        {
            let mut state = shared.state.lock();
            if state.failure.is_some() {
                drop(state);
                return Err(shared.failure());
            }
            state.waiting.insert(tag.call_id, Waiter { reply, _room: room });
            state.unsent.push(|frame| {
                tag.put_header(frame);
                frame.put_message(&names);
                frame.put_message(request);
            });
        }
        shared.sender.wake();
        let response = answer.await.map_err(|_| shared.failure())??;
        Ok(Response::decode(response).map_err(FrameError::from)?)
    }

    /// Whether the login is for Kerberos, and the server has none.
    pub fn fell_back_to_simple(&self) -> bool {
        self.shared.fell_back_to_simple
    }

    /// Fails every call in flight, and every later one, on all clones.
    pub fn close(&self) {
        self.shared.closed.cancel();
    }

    pub fn is_closed(&self) -> bool {
        self.shared.closed.is_cancelled()
    }

    /// Returns once the connection has closed, for any reason.
    pub async fn closed(&self) {
        self.shared.closed.cancelled().await;
    }
}

impl Shared {
    /// Why a call got no reply. Each caller gets a copy.
    fn failure(&self) -> RpcError {
        match &self.state.lock().failure {
            Some(RpcError::Remote(error)) => error.clone().into(),
            Some(RpcError::Io(error)) => {
                io::Error::new(error.kind(), format!("lost the connection to {}: {error}", self.address))
                    .into()
            }
            None => io::Error::other("the call was sent again before it was answered").into(),
        }
    }
}

/// The task that owns the socket.
struct Driver {
    shared: Arc<Shared>,
    stream: TcpStream,
    channel: Channel,
}

impl Driver {
    async fn run(mut self) {
        let closed = self.shared.closed.clone();
        let failure = match closed.run_until_cancelled(poll_fn(|context| self.poll_io(context))).await {
            Some(Err(error)) => error,
            _ => io::Error::new(io::ErrorKind::ConnectionAborted, "closed by this side").into(),
        };
        let mut state = self.shared.state.lock();
        state.failure = Some(failure);
        closed.cancel();
        self.shared.room.close();
        state.waiting.clear();
    }

    /// Ready only with an error.
    fn poll_io(&mut self, context: &mut Context<'_>) -> Poll<Result<(), RpcError>> {
        self.shared.sender.register(context.waker());
        while self.channel.poll_flush(&mut self.stream, context)?.is_ready() {
            mem::swap(&mut self.channel.outbox, &mut self.shared.state.lock().unsent);
            if self.channel.outbox.is_empty() {
                break;
            }
        }
        loop {
            ready!(self.channel.poll_fill(&mut self.stream, context))?;
            while let Some(frame) = self.channel.inbox.next_frame()? {
                self.deliver(frame)?;
            }
        }
    }

    fn deliver(&self, frame: Bytes) -> Result<(), RpcError> {
        let Reply { call_id, outcome } = read_reply(frame)?;
        let waiter = self.shared.state.lock().waiting.remove(&call_id);
        if let Some(waiter) = waiter {
            // The caller may have given up.
            let _ = waiter.reply.send(outcome);
        }
        Ok(())
    }
}
