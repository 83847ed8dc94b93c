//! A connection that has yet to earn a thread, which it does by bringing a whole request that is allowed. Until then
//! it is a task with a deadline and a seat that can be taken from it, so strangers cannot use up the threads.

use std::{io, net::SocketAddr};

use staddle_proto::packet::{Request, parse_delimited};
use staddle_rpc::{admission::Seat, wall_millis};
use staddle_security::{
    block_token::Denial,
    transfer::{Layer, Sealer, ServerHandshake, parse_opening},
};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};

use super::{
    Connection, TransferError, access,
    connection::LINGER,
    inbox::{Inbox, Parser},
};
use crate::{keys::await_key, node::Node};

struct Newcomer<'a> {
    node: &'a Node,
    seat: &'a Seat,
    socket: TcpStream,
    inbox: Inbox,
    sealer: Option<Sealer>,
}

/// The connection, with its first request still in its inbox, and that request's user. `None` once it has been
/// turned away.
pub async fn greet(
    node: &Node,
    seat: &Seat,
    socket: TcpStream,
    peer: SocketAddr,
) -> Option<(Connection, String)> {
    let mut newcomer = Newcomer { node, seat, socket, inbox: Inbox::default(), sealer: None };
    let judged = timeout(node.settings.socket_timeout, newcomer.judge()).await;
    match judged.unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into())) {
        Ok(user) => {
            let Newcomer { socket, inbox, sealer, .. } = newcomer;
            let socket = socket.into_std().map_err(|error| TransferError::from(error).log(peer)).ok()?;
            Some((Connection::new(socket, inbox, sealer), user))
        }
        Err(error) => {
            error.log(peer);
            let news = error.answer()?;
            // What it holds may be as long as a request.
            drop(error);
            _ = timeout(LINGER, newcomer.part_with(&news)).await;
            None
        }
    }
}

impl Newcomer<'_> {
    async fn judge(&mut self) -> Result<String, TransferError> {
        if self.receive(parse_opening).await? {
            self.shake_hands().await?;
        } else if self.node.settings.transfer.needs_handshake {
            return Err(TransferError::NoHandshake);
        }
        let key = match self.check_request().await {
            Err(TransferError::Denied { denial: Denial::UnknownKey(id), .. }) => id,
            checked => return checked,
        };
        await_key(&self.node.keys, key).await;
        self.check_request().await
    }

    async fn shake_hands(&mut self) -> Result<(), TransferError> {
        let Node { settings, keys, .. } = self.node;
        let (challenge, handshake) = ServerHandshake::start(&settings.transfer)?;
        self.socket.write_all(&challenge).await?;
        let claim = handshake.receive(&self.receive(parse_delimited).await?)?;
        if let Some(id) = claim.key_id() {
            await_key(keys, id).await;
        }
        let user = claim.user().map(str::to_owned);
        let (last, layer) =
            claim.verify(keys, wall_millis()).map_err(|cause| TransferError::Handshake { user, cause })?;
        self.socket.write_all(&last).await?;
        if let Some(Layer { sealer, opener }) = layer {
            self.sealer = Some(sealer);
            self.inbox.open_with(opener)?;
        }
        Ok(())
    }

    /// Leaves the request where it is. Only its bytes are kept, since only those are counted.
    async fn check_request(&mut self) -> Result<String, TransferError> {
        let (request, _) = self.peek(Request::parse).await?;
        access::check(self.node, &request).map(str::to_owned)
    }

    async fn receive<T>(&mut self, parse: impl Parser<T>) -> Result<T, TransferError> {
        let (frame, bytes) = self.peek(parse).await?;
        self.inbox.consume(bytes);
        Ok(frame)
    }

    async fn peek<T>(&mut self, parse: impl Parser<T>) -> Result<(T, usize), TransferError> {
        loop {
            if let Some(parsed) = parse(self.inbox.received())? {
                return Ok(parsed);
            }
            self.fill().await?;
        }
    }

    async fn fill(&mut self) -> io::Result<()> {
        // Readiness alone never makes a task give way, and a flood is always ready.
        tokio::task::coop::consume_budget().await;
        self.socket.readable().await?;
        let filled = self.inbox.fill(|room| self.socket.try_read(room));
        self.seat.hold(self.inbox.capacity());
        filled.or_else(|error| if error.kind() == io::ErrorKind::WouldBlock { Ok(()) } else { Err(error) })
    }

    /// As [`Connection::part_with`].
    async fn part_with(&mut self, news: &[u8]) -> io::Result<()> {
        let mut sealed = Vec::new();
        match &mut self.sealer {
            Some(sealer) => sealer.seal(news, &mut sealed)?,
            None => sealed.extend(news),
        }
        self.socket.write_all(&sealed).await?;
        self.socket.shutdown().await?;
        loop {
            self.inbox.consume(self.inbox.received().len());
            self.fill().await?;
        }
    }
}
