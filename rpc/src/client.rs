//! The Hadoop RPC client: many calls at once on one connection, those made together sent in one write.
//! It neither retries nor times out; its callers decide that.

use std::{
    collections::HashMap,
    future::poll_fn,
    io, mem,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use prost::Message;
use staddle_proto::hadoop::{
    IpcConnectionContextProto, RequestHeaderProto, RpcKindProto, RpcResponseHeaderProto,
    UserInformationProto, rpc_request_header_proto::OperationProto,
    rpc_response_header_proto::RpcStatusProto,
};
use tokio::{
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    MAX_FRAME_BYTES, RemoteError, Reply, exception,
    frame::{
        AUTH_NONE, CONTEXT_CALL_ID, FrameError, Inbox, MAGIC, Outbox, VERSION, last_message, take_message,
    },
    socket,
};

/// Further calls wait for a reply. A call whose caller gave up counts until it is answered.
const MAX_CALLS_IN_FLIGHT: usize = 8192;
/// Every protocol that Staddle speaks has had only this version.
const PROTOCOL_VERSION: u64 = 1;

#[derive(Debug, thiserror::Error)]
pub enum RpcError {
    /// The server refused the call.
    #[error(transparent)]
    Remote(#[from] RemoteError),
    /// No answer came, so the call may or may not have taken effect.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl RpcError {
    /// Whether the server answered with the Java exception `class`.
    pub fn is(&self, class: &str) -> bool {
        matches!(self, Self::Remote(error) if error.class == class)
    }
}

impl From<FrameError> for RpcError {
    fn from(error: FrameError) -> Self {
        io::Error::new(io::ErrorKind::InvalidData, format!("malformed reply: {error}")).into()
    }
}

/// Names one call across resends and connections, so that a server runs it once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallTag {
    pub client_id: [u8; 16],
    pub call_id: i32,
    pub retry_count: i32,
    /// With this, an observer may answer, once it has reached the txid.
    pub seen_txid: Option<i64>,
}

impl CallTag {
    /// A tag that no other call, from any process, has had.
    pub fn fresh() -> Self {
        static PROCESS_ID: LazyLock<u128> = LazyLock::new(|| uuid::Uuid::new_v4().as_u128());
        static CALLS: AtomicU64 = AtomicU64::new(0);
        // Call ids have 31 bits. Each time they run out, the client id changes.
        let number = CALLS.fetch_add(1, Ordering::Relaxed);
        let client_id = (*PROCESS_ID ^ u128::from(number >> 31)).to_be_bytes();
        Self { client_id, call_id: number as i32 & i32::MAX, retry_count: 0, seen_txid: None }
    }

    /// The tag to send the same call again with.
    #[must_use]
    pub fn resent(self) -> Self {
        Self { retry_count: self.retry_count.saturating_add(1), ..self }
    }

    /// Writes an `RpcRequestHeaderProto`.
    #[inline]
    pub(crate) fn put_header(self, frame: &mut Outbox) {
        frame.put_fields(|header| {
            header.number(1, RpcKindProto::RpcProtocolBuffer as u32);
            header.number(2, OperationProto::RpcFinalPacket as u32);
            header.sint32(3, self.call_id);
            header.bytes(4, self.client_id);
            header.sint32(5, self.retry_count);
            self.seen_txid.into_iter().for_each(|txid| header.number(8, txid.cast_unsigned()));
        });
    }
}

/// Queues what a connection opens with.
pub(crate) fn greet(
    outbox: &mut Outbox,
    tag: CallTag,
    protocol: &str,
    user: &str,
    real_user: Option<String>,
) {
    outbox.put_unframed(&MAGIC);
    outbox.put_unframed(&[VERSION, 0, AUTH_NONE]);
    outbox.push(|frame| {
        CallTag { call_id: CONTEXT_CALL_ID, retry_count: -1, ..tag }.put_header(frame);
        frame.put_message(&IpcConnectionContextProto {
            user_info: Some(UserInformationProto { effective_user: Some(user.into()), real_user }),
            protocol: Some(protocol.into()),
        });
    });
}

pub(crate) fn method_header(protocol: Bytes, method: &str) -> RequestHeaderProto {
    RequestHeaderProto {
        method_name: Bytes::copy_from_slice(method.as_bytes()),
        declaring_class_protocol_name: protocol,
        client_protocol_version: PROTOCOL_VERSION,
    }
}

/// Fails if the server has ended the connection.
pub(crate) fn read_reply(mut frame: Bytes) -> Result<Reply, RpcError> {
    let header: RpcResponseHeaderProto = take_message(&mut frame)?;
    let error = || RemoteError::new(header.exception_class_name().to_owned(), header.error_msg());
    let outcome = match RpcStatusProto::try_from(header.status) {
        Ok(RpcStatusProto::Success) => Ok(last_message(frame)?),
        Ok(RpcStatusProto::Error) => Err(error()),
        Ok(RpcStatusProto::Fatal) | Err(_) => return Err(error().into()),
    };
    Ok(Reply { call_id: header.call_id.cast_signed(), outcome })
}

/// Closes when its last clone is dropped.
#[derive(Clone)]
pub struct Connection {
    shared: Arc<Shared>,
    _close_on_drop: Arc<DropGuard>,
}

struct Shared {
    address: String,
    protocol: Bytes,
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
    pub async fn open(address: &str, protocol: &str, user: &str) -> Result<Self, RpcError> {
        Self::open_as(address, protocol, user, None).await
    }

    /// With `real_user`, that proxy user makes the calls on behalf of `user`.
    pub async fn open_as(
        address: &str,
        protocol: &str,
        user: &str,
        real_user: Option<String>,
    ) -> Result<Self, RpcError> {
        let stream = socket::connect(address).await?;
        let mut state = State::default();
        greet(&mut state.unsent, CallTag::fresh(), protocol, user, real_user);
        let shared = Arc::new(Shared {
            address: address.into(),
            protocol: Bytes::copy_from_slice(protocol.as_bytes()),
            state: Mutex::new(state),
            sender: AtomicWaker::new(),
            room: Arc::new(Semaphore::new(MAX_CALLS_IN_FLIGHT)),
            closed: CancellationToken::new(),
        });
        let driver =
            Driver { shared: shared.clone(), stream, inbox: Inbox::default(), sending: Outbox::default() };
        tokio::spawn(driver.run());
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
    inbox: Inbox,
    sending: Outbox,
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
        while self.sending.poll_flush(&mut self.stream, context)?.is_ready() {
            mem::swap(&mut self.sending, &mut self.shared.state.lock().unsent);
            if self.sending.is_empty() {
                break;
            }
        }
        loop {
            ready!(self.inbox.poll_fill(&mut self.stream, context))?;
            while let Some(frame) = self.inbox.next_frame()? {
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
