//! A connection from its first byte to its close: who it is for, its handshake, its calls, and its last words.

use std::{
    future::poll_fn,
    io,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, timeout, timeout_at},
};

use super::{
    Gate,
    calls::{self, End},
    handshake::{Handshake, PREAMBLE_BYTES},
    reply::{Fatal, HTTP_HINT},
    report,
    session::Session,
};
use crate::{
    Refusal, RemoteError, Service, Throttle,
    admission::Seat,
    channel::{Channel, Side},
    exception,
    frame::MAX_HANDSHAKE_FRAME_BYTES,
    peer::{self, Entrance},
};

/// How long a connection that is being closed gets to take its last replies.
const LINGER: Duration = Duration::from_secs(2);

static OPEN_CONNECTIONS: AtomicUsize = AtomicUsize::new(0);

/// The connections that this process's RPC ports have open, but for those of proven daemons.
pub fn open_connections() -> usize {
    OPEN_CONNECTIONS.load(Ordering::Relaxed)
}

struct Counted;

impl Counted {
    fn new() -> Self {
        OPEN_CONNECTIONS.fetch_add(1, Ordering::Relaxed);
        Self
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        OPEN_CONNECTIONS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// What the connections to one listener share.
pub(super) struct Port<S> {
    pub service: Arc<S>,
    pub gate: Gate,
    pub entrance: Option<Entrance>,
}

// What a connection does once is boxed, so that it is no part of every idle one.
impl<S: Service> Port<S> {
    pub async fn serve(self: Arc<Self>, stream: TcpStream, address: SocketAddr, seat: Seat) {
        let _counted = Counted::new();
        seat.run(pin!(self.attend(stream, address, &seat))).await;
    }

    async fn attend(&self, mut stream: TcpStream, address: SocketAddr, seat: &Seat) -> io::Result<()> {
        let (deadline, mut first) = (Instant::now() + self.gate.limits.handshake_timeout, [0]);
        Box::pin(timeout_at(deadline, stream.peek(&mut first))).await??;
        if let Some(entrance) = self.entrance.as_ref().filter(|_| first == [peer::FIRST_BYTE]) {
            Box::pin(self.pass_on(entrance, stream, address)).await;
            return Ok(());
        }
        let mut channel = Channel::new(Side::Server);
        let end = match Box::pin(self.greet(&mut stream, &mut channel, address, seat, deadline)).await {
            Ok(session) => {
                seat.prove();
                calls::serve(
                    &mut stream,
                    &mut channel,
                    session,
                    &self.service,
                    seat,
                    self.gate.limits.stall_timeout,
                )
                .await
            }
            Err(end) => end,
        };
        static LOG: Throttle = Throttle::new();
        match end {
            End::Io(error) => return Err(error),
            End::Stalled => {
                LOG.warn(format_args!(
                    "closing the RPC connection from {address}: it is stalled (staddle.rpc.stall.timeout)"
                ));
                return Ok(());
            }
            End::Disconnect => {}
            End::Http => channel.outbox.put_unframed(HTTP_HINT),
            End::Fatal(fatal) => {
                if !fatal.is_logged {
                    LOG.warn(format_args!("closing the RPC connection from {address}: {}", fatal.error));
                }
                fatal.send(&mut channel.outbox);
            }
        }
        seat.set_busy(false);
        seat.hold(channel.held_bytes());
        Box::pin(timeout(LINGER, close(stream, channel))).await?
    }

    async fn pass_on(&self, entrance: &Entrance, stream: TcpStream, address: SocketAddr) {
        if let Err(unproven) = entrance.admit(stream).await
            && !unproven.hung_up
        {
            let error = RemoteError::new(exception::ACCESS_CONTROL, unproven.to_string());
            let refusal = Refusal {
                address,
                method: unproven.method(),
                user: None,
                protocol: Some("peer".into()),
                error,
            };
            report(&*self.service, &refusal);
        }
    }

    /// One deadline covers it all, so trickling gains nothing.
    async fn greet(
        &self,
        stream: &mut TcpStream,
        channel: &mut Channel,
        address: SocketAddr,
        seat: &Seat,
        deadline: Instant,
    ) -> Result<Session, End> {
        let mut preamble = [0; PREAMBLE_BYTES];
        timeout_at(deadline, stream.read_exact(&mut preamble)).await.map_err(io::Error::from)??;
        if preamble.starts_with(b"GET ") {
            return Err(End::Http);
        }
        let mut handshake = Handshake::begin(preamble, address, &self.gate, &*self.service)?;
        let exchange = async {
            loop {
                if let Some(session) = take_handshake(&mut handshake, channel).await? {
                    return Ok(session);
                }
                poll_fn(|context| channel.poll_flush(stream, context)).await?;
                channel.shrink(false);
                seat.hold(channel.held_bytes());
                poll_fn(|context| channel.poll_fill(stream, context)).await?;
            }
        };
        let outcome = timeout_at(deadline, exchange).await.unwrap_or_else(|late| Err(End::Io(late.into())));
        if let Err(End::Io(_)) = outcome {
            handshake.abandon();
        }
        outcome
    }
}

/// Takes the frames that have arrived, as far as the handshake's last.
async fn take_handshake(
    handshake: &mut Handshake<'_, impl Service>,
    channel: &mut Channel,
) -> Result<Option<Session>, Fatal> {
    while let Some(frame) = channel.inbox.next_frame_within(MAX_HANDSHAKE_FRAME_BYTES)? {
        if let Some(session) = handshake.receive(frame, channel).await? {
            return Ok(Some(session));
        }
    }
    Ok(None)
}

async fn close(mut stream: TcpStream, mut channel: Channel) -> io::Result<()> {
    poll_fn(|context| channel.poll_flush(&mut stream, context)).await?;
    drop(channel);
    stream.shutdown().await?;
    // Closing with unread input would reset the connection, and could lose the replies just sent.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

/// What the server sends to a client that sends `input` from its preamble on, with one call made at a time. It needs no
/// socket, and so suits a fuzzer.
pub async fn converse(input: &[u8], service: &Arc<impl Service>, gate: &Gate) -> Vec<u8> {
    let Some((preamble, frames)) = input.split_first_chunk() else { return Vec::new() };
    let mut channel = Channel::new(Side::Server);
    channel.inbox.extend(frames);
    let exchange = async {
        let mut handshake = Handshake::begin(*preamble, ([127, 0, 0, 1], 0).into(), gate, &**service)?;
        let Some(mut session) = take_handshake(&mut handshake, &mut channel).await? else { return Ok(()) };
        service.foresee(channel.inbox.upcoming());
        while let Some(frame) = channel.inbox.next_frame()? {
            if let Some((call, reply_to)) = session.receive(frame)? {
                let outcome = calls::make(service, call, reply_to.route.is_admitted).await;
                reply_to.answer(outcome, &**service, &mut channel.outbox)?;
            }
        }
        Ok::<_, End>(())
    };
    if let Err(End::Fatal(fatal)) = exchange.await {
        fatal.send(&mut channel.outbox);
    }
    channel.into_unsent()
}
