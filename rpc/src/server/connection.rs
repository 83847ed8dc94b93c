//! One client's connection, driven in turns: read, start the calls that arrived, collect the
//! calls that finished, write once. A call that finishes at its first poll costs no allocation,
//! task or channel here. A client that outruns its service, or reads no replies, stops being read.

use std::{
    future::poll_fn,
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    task::{coop::unconstrained, yield_now},
    time::timeout,
};

use super::{
    reply::{Disconnect, Fatal, HTTP_HINT, ReplyTo},
    session::Session,
};
use crate::{
    Call, CallError, Service, Upcoming,
    frame::{Inbox, Outbox},
};

const MAX_PENDING_CALLS: usize = 8192;
const MAX_PENDING_REQUEST_BYTES: usize = 16 << 20;
const MAX_UNSENT_BYTES: usize = 1 << 20;
const MAX_HELD_BYTES: usize = 32 << 10;
/// After this, the other connections get their turn. A health check waits for one turn of each busy connection.
const TURN: Duration = Duration::from_micros(100);
/// How long a connection that is being closed gets to take its last replies.
const LINGER: Duration = Duration::from_secs(2);

type Outcome = Result<Bytes, CallError>;

pub(super) async fn run(
    mut stream: TcpStream,
    address: SocketAddr,
    preamble: [u8; 7],
    service: &Arc<impl Service>,
) -> io::Result<()> {
    let mut outbox = Outbox::default();
    let end = match Session::begin(preamble, address) {
        Ok(session) => {
            let call = |call| service.clone().call(call);
            Connection::new(&mut stream, &mut outbox, session, &**service, call).serve().await
        }
        Err(_) if preamble.starts_with(b"GET ") => End::Http,
        Err(fatal) => End::Fatal(fatal),
    };
    match end {
        End::Io(error) => return Err(error),
        End::Disconnect => {}
        End::Http => outbox.put_unframed(HTTP_HINT),
        End::Fatal(fatal) => {
            tracing::warn!("closing the RPC connection from {address}: {}", fatal.message);
            fatal.send(&mut outbox);
        }
    }
    timeout(LINGER, close(stream, outbox)).await?
}

async fn close(mut stream: TcpStream, mut outbox: Outbox) -> io::Result<()> {
    poll_fn(|context| outbox.poll_flush(&mut stream, context)).await?;
    stream.shutdown().await?;
    // Closing with unread input would reset the connection, and could lose the replies just sent.
    // Boxed so that its buffer is no part of every open connection.
    Box::pin(tokio::io::copy(&mut stream, &mut tokio::io::sink())).await.map(drop)
}

enum End {
    Io(io::Error),
    Fatal(Fatal),
    Disconnect,
    Http,
}

impl From<Fatal> for End {
    fn from(fatal: Fatal) -> Self {
        Self::Fatal(fatal)
    }
}

impl From<Disconnect> for End {
    fn from(Disconnect: Disconnect) -> Self {
        Self::Disconnect
    }
}

/// Where a call's future lives. The next call reuses it unless this one has to wait.
type Slot<F> = Pin<Box<Option<F>>>;

fn poll_slot<F: Future>(slot: &mut Slot<F>, context: &mut Context<'_>) -> Poll<F::Output> {
    slot.as_mut().as_pin_mut().expect("a slot is filled before it is polled").poll(context)
}

struct PendingCall<F> {
    slot: Slot<F>,
    reply_to: Option<ReplyTo>,
    request_bytes: usize,
}

impl<F: Future<Output = Outcome>> Future for PendingCall<F> {
    type Output = (ReplyTo, Outcome, usize);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(poll_slot(&mut self.slot, context));
        Poll::Ready((self.reply_to.take().expect("a call finishes once"), outcome, self.request_bytes))
    }
}

struct Connection<'a, S, C, F> {
    stream: &'a mut TcpStream,
    outbox: &'a mut Outbox,
    inbox: Inbox,
    session: Session,
    service: &'a S,
    /// Stands for `Service::call`, whose future has no name.
    call: C,
    /// How many more frames the service has been shown.
    foreseen: usize,
    spare_slot: Option<Slot<F>>,
    pending: FuturesUnordered<PendingCall<F>>,
    pending_request_bytes: usize,
}

impl<'a, S: Service, C: Fn(Call) -> F, F: Future<Output = Outcome>> Connection<'a, S, C, F> {
    fn new(
        stream: &'a mut TcpStream,
        outbox: &'a mut Outbox,
        session: Session,
        service: &'a S,
        call: C,
    ) -> Self {
        Self {
            stream,
            outbox,
            inbox: Inbox::default(),
            session,
            service,
            call,
            foreseen: 0,
            spare_slot: None,
            pending: FuturesUnordered::new(),
            pending_request_bytes: 0,
        }
    }

    async fn serve(mut self) -> End {
        loop {
            // Turns bound the work. Tokio's budget would cut a batch of finished calls short, and
            // have the rest of them polled again and again.
            if let Err(end) = unconstrained(poll_fn(|context| self.poll_turn(context))).await {
                return end;
            }
            yield_now().await;
        }
    }

    /// Ready when there is more to do at once, so that the task should yield rather than sleep.
    fn poll_turn(&mut self, context: &mut Context<'_>) -> Poll<Result<(), End>> {
        self.flush(context)?;
        let is_backed_up = !self.outbox.is_empty();
        let input_drained = self.start_calls(context)?;
        self.finish_calls(context)?;
        // Waking a client costs more than a dozen calls. So small replies leave at the next turn, right beside
        // those of the other ready connections, and a client with several is woken once.
        if !is_backed_up && (1..MAX_HELD_BYTES).contains(&self.outbox.len()) {
            return Poll::Ready(Ok(()));
        }
        self.flush(context)?;
        if !input_drained && self.has_room() {
            return Poll::Ready(Ok(()));
        }
        if self.pending.is_empty() {
            self.inbox.release_if_empty();
            self.outbox.release_if_empty();
            self.spare_slot = None;
        }
        Poll::Pending
    }

    /// What the socket does not take now waits in the outbox, and counts against `has_room`.
    fn flush(&mut self, context: &mut Context<'_>) -> Result<(), End> {
        let _ = self.outbox.poll_flush(self.stream, context).map_err(End::Io)?;
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.pending.len() < MAX_PENDING_CALLS
            && self.pending_request_bytes < MAX_PENDING_REQUEST_BYTES
            && self.outbox.len() < MAX_UNSENT_BYTES
    }

    /// Returns whether it went on until the socket had nothing more.
    fn start_calls(&mut self, context: &mut Context<'_>) -> Result<bool, End> {
        let end = Instant::now() + TURN;
        while self.has_room() {
            if let Some(frame) = self.inbox.next_frame().map_err(Fatal::from)? {
                self.start(frame)?;
                if Instant::now() >= end {
                    break;
                }
                self.foreseen -= 1;
                if self.foreseen == 0 {
                    self.foresee();
                }
            } else if self.inbox.poll_fill(self.stream, context).map_err(End::Io)?.is_ready() {
                self.foresee();
            } else {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn foresee(&mut self) {
        self.foreseen = Upcoming::MAX_CALLS;
        if matches!(self.session, Session::Open(..)) {
            self.service.foresee(self.inbox.upcoming());
        }
    }

    fn start(&mut self, frame: Bytes) -> Result<(), End> {
        let request_bytes = frame.len();
        let Some((call, reply_to)) = self.session.receive(frame, self.outbox)? else { return Ok(()) };
        let mut slot = self.spare_slot.take().unwrap_or_else(|| Box::pin(None));
        slot.set(Some((self.call)(call)));
        // No waker is needed yet: `pending` polls each newcomer with its own, later in this turn.
        match poll_slot(&mut slot, &mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => {
                slot.set(None);
                self.spare_slot = Some(slot);
                reply_to.answer(outcome, self.service, self.outbox)?;
            }
            Poll::Pending => {
                self.pending_request_bytes += request_bytes;
                self.pending.push(PendingCall { slot, reply_to: Some(reply_to), request_bytes });
            }
        }
        Ok(())
    }

    /// Goes on even while replies are unsent: a call left unpolled might hold a lock that others need.
    fn finish_calls(&mut self, context: &mut Context<'_>) -> Result<(), End> {
        while let Poll::Ready(Some((reply_to, outcome, request_bytes))) =
            self.pending.poll_next_unpin(context)
        {
            self.pending_request_bytes -= request_bytes;
            reply_to.answer(outcome, self.service, self.outbox)?;
        }
        Ok(())
    }
}
