//! A data transfer connection to a DataNode, as reads and writes both open it.

use std::{borrow::Cow, io, time::Duration};

use bytes::{Bytes, BytesMut};
use prost::Message;
use staddle_config::ClientSettings;
use staddle_proto::{
    hadoop::{
        BaseHeaderProto, BlockOpResponseProto, ClientOperationHeaderProto, DatanodeInfoProto,
        ExtendedBlockProto, Status, TokenProto,
    },
    packet::{self, FrameError, Op},
};
use staddle_security::transfer::{ClientHandshake, HandshakeError, Layer, Opened, Opener, Sealer};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::{Client, protection};

/// Several packets at a time.
pub(crate) const DATA_READ_BYTES: usize = 512 << 10;
/// Replies and acks are a few bytes each.
pub(crate) const REPLY_READ_BYTES: usize = 1 << 10;
const DENIAL: io::ErrorKind = io::ErrorKind::PermissionDenied;

pub(crate) struct Link {
    pub stream: TcpStream,
    pub inbox: Inbox,
    pub address: String,
    sealer: Option<Sealer>,
}

/// A request, and the block token in it.
pub(crate) type Request<'a, M> = (Op, &'a M, &'a TokenProto);

impl Link {
    /// Sends `request` to `node` and waits, up to `limit`, for its reply. What follows the reply is read with it,
    /// up to `read_bytes`.
    pub async fn open(
        client: &Client,
        node: &DatanodeInfoProto,
        (op, request, token): Request<'_, impl Message>,
        read_bytes: usize,
        limit: Duration,
    ) -> io::Result<(Self, BlockOpResponseProto)> {
        let (links, port) = (client.links(), node.id.xfer_port);
        let (address, request) =
            (address(client.settings(), node, port), packet::encode_request(op, request));
        if let Some(mut link) = links.idle.take(&address) {
            match within(limit, link.ask(&request, read_bytes)).await {
                Ok(reply) => return Ok((link, reply)),
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error),
                // The DataNode may have closed it meanwhile, which says nothing against the DataNode.
                Err(_) => {}
            }
        }
        let mut is_retry = false;
        loop {
            let handshake = protection::handshake(client, port, token).await?;
            let stream = within(client.settings().connect_timeout, staddle_rpc::connect(&address)).await?;
            let mut link = Self { stream, inbox: Inbox::default(), address: address.clone(), sealer: None };
            let ask = async {
                if let Some(handshake) = handshake {
                    Box::pin(link.shake_hands(handshake)).await?;
                }
                link.ask(&request, read_bytes).await
            };
            let asked: io::Result<BlockOpResponseProto> = within(limit, ask).await;
            // Its encryption key may be out of date, or what it knows of the need for one.
            if asked.as_ref().map_or_else(is_denial, |reply| reply.status == Status::ErrorAccessToken as i32)
            {
                let had_key = links.encryption.forget().await;
                if had_key && asked.is_err() && !is_retry {
                    is_retry = true;
                    continue;
                }
            }
            return asked.map(|reply| (link, reply));
        }
    }

    async fn shake_hands(&mut self, handshake: ClientHandshake) -> io::Result<()> {
        let failed = |error: HandshakeError| match error {
            HandshakeError::Refused { is_stale: true, .. } => io::Error::new(DENIAL, error),
            _ => io::Error::other(error),
        };
        let challenge = self.ask(&handshake.opening(), REPLY_READ_BYTES).await?;
        let (response, proof) = handshake.respond(&challenge).map_err(failed)?;
        let last = self.ask(&response, REPLY_READ_BYTES).await?;
        // Anything that came early would pass for having been sealed.
        if !self.inbox.received.is_empty() {
            return Err(io::Error::other("sent more than its part of the SASL handshake"));
        }
        if let Some(Layer { sealer, opener }) = proof.verify(&last).map_err(failed)? {
            (self.sealer, self.inbox.opener) = (Some(sealer), Some(opener));
        }
        Ok(())
    }

    async fn ask<M: Message + Default>(&mut self, request: &[u8], read_bytes: usize) -> io::Result<M> {
        let request = self.seal(&[request])?.map_or(Cow::Borrowed(request), Cow::Owned);
        self.stream.write_all(&request).await?;
        Ok(self.inbox.receive(&mut self.stream, read_bytes, packet::parse_delimited).await?.0)
    }

    /// What must be sent next for `parts`, unless they go as they are.
    pub fn seal(&mut self, parts: &[&[u8]]) -> io::Result<Option<Vec<u8>>> {
        let Some(sealer) = &mut self.sealer else { return Ok(None) };
        let mut sealed = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
        parts.iter().try_for_each(|part| sealer.seal(part, &mut sealed))?;
        Ok(Some(sealed))
    }

    /// Keeps the connection, whose request has ended well, for the next.
    pub fn release(mut self, client: &Client) {
        if self.inbox.received.is_empty() {
            self.inbox.received = BytesMut::new();
            client.links().idle.keep(self);
        }
    }
}

/// What has been received and not yet used.
#[derive(Default)]
pub(crate) struct Inbox {
    received: BytesMut,
    /// Those at its end that are the start of a SASL frame.
    pending_bytes: usize,
    opener: Option<Opener>,
}

impl Inbox {
    /// Reads until `parse` finds a whole frame; returns what it made of it, and its bytes. Cancel-safe.
    pub async fn receive<T>(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        read_bytes: usize,
        parse: impl Fn(&[u8]) -> Result<Option<(T, usize)>, FrameError>,
    ) -> io::Result<(T, Bytes)> {
        let received = &mut self.received;
        loop {
            let end = received.len() - self.pending_bytes;
            if let Some((parsed, length)) = parse(&received[..end]).map_err(io::Error::other)? {
                return Ok((parsed, received.split_to(length).freeze()));
            }
            if received.capacity() - received.len() < read_bytes / 4 {
                received.reserve(read_bytes);
            }
            if stream.read_buf(received).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "closed the connection"));
            }
            if let Some(opener) = &mut self.opener {
                let Opened { plain_bytes, pending_bytes } = opener.open(&mut received[end..])?;
                received.truncate(end + plain_bytes + pending_bytes);
                self.pending_bytes = pending_bytes;
            }
        }
    }
}

pub(crate) async fn within<T, E: From<io::Error>>(
    limit: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    timeout(limit, work).await.map_err(|_| silent_for(limit))?
}

pub(crate) fn silent_for(limit: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {limit:?}"))
}

/// Where to reach one of `node`'s ports.
pub fn address(settings: &ClientSettings, node: &DatanodeInfoProto, port: u32) -> String {
    let host = if settings.use_datanode_hostname { &node.id.host_name } else { &node.id.ip_addr };
    if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

/// How DataNodes, and messages, name `node`.
pub(crate) fn name(node: &DatanodeInfoProto) -> String {
    format!("{}:{}", node.id.ip_addr, node.id.xfer_port)
}

pub(crate) fn operation_header(
    client: &Client,
    block: ExtendedBlockProto,
    token: &TokenProto,
) -> ClientOperationHeaderProto {
    let base_header = BaseHeaderProto { block, token: Some(token.clone()) };
    ClientOperationHeaderProto { base_header, client_name: client.name().into() }
}

/// What a reply that is not a success says.
pub(crate) fn refusal(reply: &BlockOpResponseProto) -> io::Error {
    let kind = if reply.status == Status::ErrorAccessToken as i32 { DENIAL } else { io::ErrorKind::Other };
    io::Error::new(kind, format!("refused with status {} {}", reply.status, reply.message()).trim_end())
}

/// Whether a DataNode has refused a block token or a key, so that a fresh one may help.
pub(crate) fn is_denial(error: &io::Error) -> bool {
    error.kind() == DENIAL
}
