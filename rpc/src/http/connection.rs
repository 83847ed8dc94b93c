//! One connection's account with the server: whether it makes progress, and how many bytes it keeps in buffers.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_util::sync::CancellationToken;

use super::refusal::{HttpRefusal, Reporter};
use crate::admission::Seat;

/// The size of a connection's read buffer, and so the limit on a request's head: a URL of 64 KiB, and as much again
/// for the ticket of a user with many groups.
pub(super) const BUFFER_BYTES: usize = 128 << 10;
/// What all connections may keep in buffers together, apart from transfers.
pub(super) const MAX_BUFFERED_BYTES: usize = 64 << 20;
/// The most that one answer counts for, so that a very long one does not shed itself.
const MAX_COUNTED_BYTES: usize = MAX_BUFFERED_BYTES / 4;
/// Moving less than this is no progress.
const STEP_BYTES: usize = 64 << 10;

pub(super) struct Connection {
    pub seat: Seat,
    pub hang_up: CancellationToken,
    reporter: Reporter,
    flow: Mutex<Flow>,
    /// Every use of SPNEGO starts with a challenge, so one counts as a refusal only if no ticket follows.
    open_challenge: Mutex<Option<HttpRefusal>>,
}

struct Flow {
    /// Since `last_progress`.
    moved: usize,
    last_progress: Instant,
    /// Since the last request began.
    received: usize,
    /// The most that `received` has been. The read buffer keeps the size that it once needed.
    most_received: usize,
    unsent: usize,
    is_answering: bool,
    transfers: usize,
}

impl Connection {
    pub fn new(seat: Seat, reporter: Reporter) -> Self {
        let flow = Flow {
            moved: 0,
            last_progress: Instant::now(),
            received: 0,
            most_received: 0,
            unsent: 0,
            is_answering: false,
            transfers: 0,
        };
        Self {
            seat,
            hang_up: CancellationToken::new(),
            reporter,
            flow: Mutex::new(flow),
            open_challenge: Mutex::new(None),
        }
    }

    pub fn report(&self, refusal: &HttpRefusal) {
        (self.reporter)(refusal);
    }

    pub fn challenged(&self, refusal: HttpRefusal) {
        let unanswered = self.open_challenge.lock().replace(refusal);
        unanswered.iter().for_each(|refusal| self.report(refusal));
    }

    pub fn answered_challenge(&self) {
        self.open_challenge.lock().take();
    }

    pub fn begin_request(&self) {
        self.update(|flow| (flow.received, flow.moved, flow.is_answering) = (0, STEP_BYTES, true));
    }

    /// The rest is up to the client, which has an answer to take.
    pub fn end_request(&self) {
        self.update(|flow| flow.is_answering = false);
    }

    pub fn queued(&self, bytes: usize) {
        self.update(|flow| flow.unsent += bytes);
    }

    fn received(&self, bytes: usize) {
        self.update(|flow| {
            flow.moved += bytes;
            flow.received = (flow.received + bytes).min(BUFFER_BYTES);
            flow.most_received = flow.most_received.max(flow.received);
        });
    }

    fn sent(&self, bytes: usize) {
        self.update(|flow| {
            (flow.moved, flow.unsent) = (flow.moved + bytes, flow.unsent.saturating_sub(bytes))
        });
    }

    fn update(&self, change: impl FnOnce(&mut Flow)) {
        let mut flow = self.flow.lock();
        change(&mut flow);
        if flow.moved >= STEP_BYTES {
            (flow.moved, flow.last_progress) = (0, Instant::now());
            self.seat.touch();
        }
        self.seat.set_busy(flow.is_answering || flow.transfers > 0);
        self.seat.hold(if flow.transfers > 0 {
            0
        } else {
            (flow.most_received + flow.unsent).min(MAX_COUNTED_BYTES)
        });
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(refusal) = self.open_challenge.get_mut().take() {
            self.report(&refusal);
        }
    }
}

/// While it lasts, its connection is among the last to be shed, and its buffers are its route's to bound.
pub struct Transfer(Arc<Connection>);

impl Transfer {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        connection.seat.prove();
        connection.update(|flow| flow.transfers += 1);
        Self(connection)
    }

    /// How long the client has been taking over its present 64 KiB.
    pub fn stalled_for(&self) -> Duration {
        self.0.flow.lock().last_progress.elapsed()
    }

    /// Closes the connection, which breaks an upload off and drops a download.
    pub fn hang_up(&self) {
        self.0.hang_up.cancel();
    }

    pub fn is_hung_up(&self) -> bool {
        self.0.hang_up.is_cancelled()
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.0.update(|flow| flow.transfers -= 1);
    }
}

/// A socket that keeps its connection's account.
pub(super) struct Metered {
    pub stream: TcpStream,
    pub connection: Arc<Connection>,
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.connection.received(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(context, slices))?;
        self.connection.sent(written);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
