//! An admitted client's calls, served in turns: read, start the calls that arrived, collect the
//! calls that finished, write once. A call that finishes at its first poll costs no allocation,
//! task or channel here. A client that outruns its service, or reads no replies, stops being read.

use std::{
    future::poll_fn,
    io, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{StreamExt, future::Either, stream::FuturesUnordered};
use tokio::{
    net::TcpStream,
    task::{coop::unconstrained, yield_now},
    time::{Sleep, sleep},
};

use super::{
    reply::{Disconnect, Fatal, ReplyTo},
    session::{Session, admit_and_call},
};
use crate::{
    Call, CallError, Service, Upcoming,
    admission::Seat,
    channel::{Channel, ChannelError},
    frame::{FrameError, MAX_KEPT_BUFFER_BYTES},
};

const MAX_PENDING_CALLS: usize = 8192;
const MAX_PENDING_REQUEST_BYTES: usize = 16 << 20;
const MAX_UNSENT_BYTES: usize = 1 << 20;
const MAX_HELD_BYTES: usize = 32 << 10;
/// After this, the other connections get their turn. A health check waits for one turn of each busy connection.
const TURN: Duration = Duration::from_micros(100);

type Outcome = Result<Bytes, CallError>;

pub(super) async fn serve(
    stream: &mut TcpStream,
    channel: &mut Channel,
    session: Session,
    service: &Arc<impl Service>,
    seat: &Seat,
    stall_timeout: Duration,
) -> End {
    let mut calls = Calls {
        stream,
        channel,
        session,
        service: &**service,
        call: |call, is_admitted| make(service, call, is_admitted),
        foreseen: Upcoming::MAX_CALLS,
        spare_slot: None,
        pending: FuturesUnordered::new(),
        pending_request_bytes: 0,
        uncharged_bytes: 0,
        seat,
        has_progressed: false,
        stall_timeout,
        stall: None,
    };
    loop {
        // Turns bound the work. Tokio's budget would cut a batch of finished calls short, and
        // have the rest of them polled again and again.
        if let Err(end) = unconstrained(poll_fn(|context| calls.poll_turn(context))).await {
            return end;
        }
        yield_now().await;
    }
}

#[inline]
pub(super) fn make<S: Service>(
    service: &Arc<S>,
    call: Call,
    is_admitted: bool,
) -> impl Future<Output = Outcome> + Send + use<S> {
    match is_admitted {
        true => Either::Left(service.clone().call(call)),
        false => Either::Right(admit_and_call(service.clone(), call)),
    }
}

/// Why a connection is to be closed.
pub(super) enum End {
    Io(io::Error),
    Fatal(Fatal),
    Disconnect,
    Stalled,
    Http,
}

impl From<io::Error> for End {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<FrameError> for End {
    fn from(error: FrameError) -> Self {
        Self::Fatal(error.into())
    }
}

impl From<ChannelError> for End {
    fn from(error: ChannelError) -> Self {
        match error {
            ChannelError::Io(error) => error.into(),
            ChannelError::Frame(error) => error.into(),
        }
    }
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

struct Calls<'a, S, C, F> {
    stream: &'a mut TcpStream,
    channel: &'a mut Channel,
    session: Session,
    service: &'a S,
    /// Stands for [`make`], whose future has no name.
    call: C,
    /// How many more frames the service has been shown.
    foreseen: usize,
    spare_slot: Option<Slot<F>>,
    pending: FuturesUnordered<PendingCall<F>>,
    pending_request_bytes: usize,
    /// Of the frames since the last call that had to wait.
    uncharged_bytes: usize,
    seat: &'a Seat,
    /// Whether a whole frame came or any reply left since the connection last slept.
    has_progressed: bool,
    stall_timeout: Duration,
    /// Runs only while the server waits for the client to finish something.
    stall: Option<Pin<Box<Sleep>>>,
}

impl<S: Service, C: Fn(Call, bool) -> F, F: Future<Output = Outcome>> Calls<'_, S, C, F> {
    /// Ready when there is more to do at once, so that the task should yield rather than sleep.
    fn poll_turn(&mut self, context: &mut Context<'_>) -> Poll<Result<(), End>> {
        self.flush(context)?;
        let is_backed_up = self.channel.unsent_bytes() > 0;
        let input_drained = self.start_calls(context)?;
        self.finish_calls(context)?;
        if self.has_progressed {
            self.seat.touch();
        }
        if self.held_bytes() > MAX_KEPT_BUFFER_BYTES {
            self.account()?;
        }
        // Waking a client costs more than a dozen calls. So small replies leave at the next turn, right beside
        // those of the other ready connections, and a client with several is woken once.
        if !is_backed_up && (1..MAX_HELD_BYTES).contains(&self.channel.unsent_bytes()) {
            return Poll::Ready(Ok(()));
        }
        self.flush(context)?;
        if !input_drained && self.has_room() {
            return Poll::Ready(Ok(()));
        }
        self.rest(input_drained, context)?;
        Poll::Pending
    }

    /// What the socket does not take now waits in the outbox, and counts against `has_room`.
    fn flush(&mut self, context: &mut Context<'_>) -> Result<(), End> {
        let unsent = self.channel.unsent_bytes();
        if unsent > 0 {
            let _ = self.channel.poll_flush(self.stream, context)?;
            self.has_progressed |= self.channel.unsent_bytes() < unsent;
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.pending.len() < MAX_PENDING_CALLS
            && self.pending_request_bytes < MAX_PENDING_REQUEST_BYTES
            && self.channel.unsent_bytes() < MAX_UNSENT_BYTES
    }

    fn held_bytes(&self) -> usize {
        self.channel.held_bytes() + self.pending_request_bytes + self.pending.len() * size_of::<F>()
    }

    /// Counts what the connection holds against the budget of all.
    fn account(&self) -> Result<(), End> {
        self.seat.hold(self.held_bytes());
        if self.seat.is_shed() { Err(End::Io(io::ErrorKind::OutOfMemory.into())) } else { Ok(()) }
    }

    /// Readies the connection to sleep.
    fn rest(&mut self, input_drained: bool, context: &mut Context<'_>) -> Result<(), End> {
        let is_busy = !self.pending.is_empty();
        self.channel.shrink(is_busy);
        if !is_busy {
            self.spare_slot = None;
        }
        self.seat.set_busy(is_busy);
        self.account()?;
        let waits_for_client =
            self.channel.unsent_bytes() > 0 || (input_drained && self.channel.has_unread());
        if mem::take(&mut self.has_progressed) || !waits_for_client {
            self.stall = None;
        }
        if waits_for_client {
            let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(self.stall_timeout)));
            if stall.as_mut().poll(context).is_ready() {
                return Err(End::Stalled);
            }
        }
        Ok(())
    }

    /// Returns whether it went on until the socket had nothing more.
    fn start_calls(&mut self, context: &mut Context<'_>) -> Result<bool, End> {
        let end = Instant::now() + TURN;
        let mut has_just_read = false;
        while self.has_room() {
            if let Some(frame) = self.channel.inbox.next_frame()? {
                (self.has_progressed, has_just_read) = (true, false);
                self.start(frame)?;
                if Instant::now() >= end {
                    break;
                }
                self.foreseen -= 1;
                if self.foreseen == 0 {
                    self.foresee();
                }
            } else if has_just_read && Instant::now() >= end {
                // A large frame takes many turns.
                break;
            } else if self.channel.poll_fill(self.stream, context)?.is_ready() {
                has_just_read = true;
                self.foresee();
            } else {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn foresee(&mut self) {
        self.foreseen = Upcoming::MAX_CALLS;
        self.service.foresee(self.channel.inbox.upcoming());
    }

    fn start(&mut self, frame: Bytes) -> Result<(), End> {
        self.uncharged_bytes = self.uncharged_bytes.saturating_add(frame.len());
        let Some((call, reply_to)) = self.session.receive(frame)? else { return Ok(()) };
        let mut slot = self.spare_slot.take().unwrap_or_else(|| Box::pin(None));
        slot.set(Some((self.call)(call, reply_to.route.is_admitted)));
        // No waker is needed yet: `pending` polls each newcomer with its own, later in this turn.
        match poll_slot(&mut slot, &mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => {
                slot.set(None);
                self.spare_slot = Some(slot);
                reply_to.answer(outcome, self.service, &mut self.channel.outbox)?;
            }
            Poll::Pending => {
                // Its arguments keep the buffer that they came in, with whatever came before them.
                let request_bytes = mem::take(&mut self.uncharged_bytes).min(self.channel.inbox.held_bytes());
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
            reply_to.answer(outcome, self.service, &mut self.channel.outbox)?;
            if self.channel.outbox.len() > MAX_UNSENT_BYTES {
                self.account()?;
            }
        }
        Ok(())
    }
}
