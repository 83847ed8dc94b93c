//! A connection's frames as they cross the wire under SASL's protection. Each holds a token, and the tokens' contents
//! run on from one to the next. Much work at once goes to another thread, or a few clients with a slow cipher could
//! keep a daemon from its health checks.

use std::{
    io, mem,
    pin::Pin,
    sync::LazyLock,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use staddle_proto::{
    fields::{Fields, Malformed, Value, sint32},
    hadoop::rpc_sasl_proto::SaslState,
};
use staddle_security::sasl::{Layer, SaslError, Unwrapper, Wrapper};
use tokio::{net::TcpStream, sync::Semaphore, task::JoinHandle};

use crate::{
    MAX_FRAME_BYTES,
    channel::{ChannelError, Side, sasl_message},
    frame::{CONTEXT_CALL_ID, FrameError, Inbox, Outbox, SASL_CALL_ID},
    unblock,
};

/// Room for the largest reply, with its own header, inside a token inside another frame.
const MAX_WRAPPED_REPLY_BYTES: usize = MAX_FRAME_BYTES + (4 << 10);
/// Other connections' long work waits for a token, and 3DES takes 50 ms for each MiB.
const MAX_WRAPPED_REQUEST_BYTES: usize = 4 << 20;

pub(crate) struct Protected {
    pub inbox: Inbox,
    pub outbox: Outbox,
    /// A server learns it from the first frame, and it never changes.
    pub is_input_wrapped: Option<bool>,
    /// The Go client sends a DataNode its context plain, and wraps its calls. Beside a token, a context decides nothing.
    pub takes_plain_context: bool,
    side: Side,
    quick_bytes: usize,
    wrapper: Worker<Wrapper>,
    unwrapper: Worker<Unwrapper>,
}

impl Protected {
    /// The boxes hold what was received and queued before the protection began.
    pub fn new(Layer { wrapper, unwrapper }: Layer, side: Side, inbox: Inbox, outbox: Outbox) -> Self {
        let (is_input_wrapped, quick_bytes) = ((side == Side::Client).then_some(true), wrapper.quick_bytes());
        let (wrapper, unwrapper) = (Worker::new(wrapper), Worker::new(unwrapper));
        Self {
            inbox,
            outbox,
            is_input_wrapped,
            takes_plain_context: false,
            side,
            quick_bytes,
            wrapper,
            unwrapper,
        }
    }

    pub fn unsent_bytes(&self) -> usize {
        self.outbox.len() + self.wrapper.bytes
    }

    pub fn held_bytes(&self) -> usize {
        self.inbox.held_bytes() + self.outbox.held_bytes() + self.wrapper.bytes + self.unwrapper.bytes
    }

    pub fn poll_flush(
        &mut self,
        plain: &mut Outbox,
        stream: &mut TcpStream,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        let wrapped = self.poll_wrap(plain, context).map_err(io::Error::other)?;
        ready!(self.outbox.poll_flush(stream, context))?;
        wrapped.map(Ok)
    }

    fn poll_wrap(&mut self, plain: &mut Outbox, context: &mut Context<'_>) -> Poll<Result<(), SaslError>> {
        loop {
            if let Some(frames) = ready!(self.wrapper.poll_result(context))? {
                self.outbox.put_unframed(&frames);
            }
            if plain.len() <= self.quick_bytes {
                return Poll::Ready(self.wrap_now(plain));
            }
            let (mut plain, side) = (mem::take(plain), self.side);
            self.wrapper.send_away(plain.len(), move |wrapper| {
                let mut wire = Outbox::default();
                wrap(wrapper, side, &mut plain, &mut wire).map(|()| wire.into_unsent())
            });
        }
    }

    /// Only while no other thread is wrapping.
    pub fn wrap_now(&mut self, plain: &mut Outbox) -> Result<(), SaslError> {
        wrap(self.wrapper.here(), self.side, plain, &mut self.outbox)
    }

    /// Reads once, and adds to `plain` what that completes.
    pub fn poll_fill(
        &mut self,
        plain: &mut Inbox,
        stream: &mut TcpStream,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), ChannelError>> {
        loop {
            if let Some(contents) = ready!(self.unwrapper.poll_result(context)).map_err(FrameError::from)? {
                plain.extend(&contents);
                return Poll::Ready(Ok(()));
            }
            ready!(self.inbox.poll_fill(stream, context))?;
            let tokens = self.take_tokens(plain)?;
            let bytes = tokens.iter().map(Bytes::len).sum();
            if bytes <= self.quick_bytes {
                plain.extend(&unwrap(self.unwrapper.here(), &tokens).map_err(FrameError::from)?);
                return Poll::Ready(Ok(()));
            }
            self.unwrapper.send_away(bytes, move |unwrapper| unwrap(unwrapper, &tokens));
        }
    }

    /// For what came right behind the handshake.
    pub fn unwrap_now(&mut self, plain: &mut Inbox) -> Result<(), FrameError> {
        let tokens = self.take_tokens(plain)?;
        plain.extend(&unwrap(self.unwrapper.here(), &tokens)?);
        Ok(())
    }

    /// The frames of a client that wraps none go straight to `plain`.
    fn take_tokens(&mut self, plain: &mut Inbox) -> Result<Vec<Bytes>, FrameError> {
        let limit =
            if self.side == Side::Server { MAX_WRAPPED_REQUEST_BYTES } else { MAX_WRAPPED_REPLY_BYTES };
        let mut tokens = Vec::new();
        while let Some(frame) = self.inbox.next_frame_within(limit)? {
            let (call_id, token) = call_id_and_token(&frame, self.side)?;
            let is_excused = mem::take(&mut self.takes_plain_context) && call_id == Some(CONTEXT_CALL_ID);
            match (*self.is_input_wrapped.get_or_insert(token.is_some() || is_excused), token) {
                (true, Some(token)) => tokens.push(frame.slice_ref(token)),
                (true, None) if !is_excused => return Err(FrameError::Unprotected),
                _ => {
                    plain.extend(&(frame.len() as u32).to_be_bytes());
                    plain.extend(&frame);
                }
            }
        }
        Ok(tokens)
    }
}

/// One token takes many frames, which spares most of its cost. No frame is split, as the Go client needs.
fn wrap(wrapper: &mut Wrapper, side: Side, plain: &mut Outbox, wire: &mut Outbox) -> Result<(), SaslError> {
    plain.drain_runs(wrapper.max_bytes(), |frames| {
        let mut token = Vec::new();
        wrapper.wrap(frames, &mut token)?;
        side.put_sasl(wire, &sasl_message(SaslState::Wrap, Some(token)));
        Ok(())
    })
}

fn unwrap(unwrapper: &mut Unwrapper, tokens: &[Bytes]) -> Result<Vec<u8>, SaslError> {
    let mut contents = Vec::new();
    tokens.iter().try_for_each(|token| unwrapper.unwrap(token, &mut contents)).map(|()| contents)
}

/// Of a frame that `receiver` got. Only a wrapped one has a token.
fn call_id_and_token(mut frame: &[u8], receiver: Side) -> Result<(Option<i32>, Option<&[u8]>), Malformed> {
    let number = |message, field| {
        last_field(message, field)
            .map(|value| if let Some(Value::Number(number)) = value { Some(number) } else { None })
    };
    let header = Fields::delimited(&mut frame)?;
    let call_id = match receiver {
        Side::Client => number(header, 1)?.map(|id| id as i32),
        Side::Server => number(header, 3)?.map(sint32),
    };
    if call_id != Some(SASL_CALL_ID) {
        return Ok((call_id, None));
    }
    let message = Fields::delimited(&mut frame)?;
    let token = match last_field(message, 3)? {
        Some(Value::Bytes(token)) if number(message, 2)? == Some(SaslState::Wrap as u64) => Some(token),
        _ => None,
    };
    Ok((call_id, token))
}

fn last_field(mut message: Fields<'_>, wanted: u32) -> Result<Option<Value<'_>>, Malformed> {
    let mut found = None;
    while let Some((field, value)) = message.read()? {
        if field == wanted {
            found = Some(value);
        }
    }
    Ok(found)
}

type Work = Result<Vec<u8>, SaslError>;

/// Half of a layer, which is here or away with one job.
struct Worker<Half> {
    half: Option<Half>,
    /// A task of its own, since a connection that stops polling it must not keep its turn.
    job: Option<JoinHandle<(Half, Work)>>,
    /// What the job took along.
    bytes: usize,
}

impl<Half> Drop for Worker<Half> {
    fn drop(&mut self) {
        self.job.iter().for_each(JoinHandle::abort);
    }
}

impl<Half: Send + 'static> Worker<Half> {
    fn new(half: Half) -> Self {
        Self { half: Some(half), job: None, bytes: 0 }
    }

    fn here(&mut self) -> &mut Half {
        self.half.as_mut().expect("a job's result is awaited before the next work")
    }

    /// Connections take turns on the threads.
    fn send_away(&mut self, bytes: usize, work: impl FnOnce(&mut Half) -> Work + Send + 'static) {
        static THREADS: LazyLock<Semaphore> =
            LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
        let mut half = self.half.take().expect("a job's result is awaited before the next work");
        self.bytes = bytes;
        self.job = Some(tokio::spawn(async move {
            let turn = THREADS.acquire().await;
            unblock(move || {
                let (_turn, result) = (turn, work(&mut half));
                (half, result)
            })
            .await
        }));
    }

    /// `None` if there is no job.
    fn poll_result(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Vec<u8>>, SaslError>> {
        let Some(job) = &mut self.job else { return Poll::Ready(Ok(None)) };
        // It fails only as the runtime stops, which drops the connection too.
        let Ok((half, result)) = ready!(Pin::new(job).poll(context)) else { return Poll::Pending };
        *self = Self::new(half);
        Poll::Ready(result.map(Some))
    }
}
