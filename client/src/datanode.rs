//! A data transfer connection to a DataNode, as reads and writes both open it.

use std::{io, time::Duration};

use bytes::{Bytes, BytesMut};
use prost::Message;
use staddle_config::ClientSettings;
use staddle_proto::{
    hadoop::{
        BaseHeaderProto, BlockOpResponseProto, ClientOperationHeaderProto, DatanodeInfoProto,
        ExtendedBlockProto,
    },
    packet::{self, FrameError, Op},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::Client;

/// Several packets at a time.
pub(crate) const DATA_READ_BYTES: usize = 512 << 10;
/// Replies and acks are a few bytes each.
pub(crate) const REPLY_READ_BYTES: usize = 1 << 10;

pub(crate) struct Link {
    pub stream: TcpStream,
    pub received: BytesMut,
    address: String,
}

impl Link {
    /// Sends `request` to `node` and waits, up to `limit`, for its reply. What follows the reply is read with it,
    /// up to `read_bytes`.
    pub async fn open(
        client: &Client,
        node: &DatanodeInfoProto,
        (op, request): (Op, &impl Message),
        read_bytes: usize,
        limit: Duration,
    ) -> io::Result<(Self, BlockOpResponseProto)> {
        let address = address(client.settings(), node, node.id.xfer_port);
        let request = packet::encode_request(op, request);
        let mut kept = client.idle_sockets().take(&address);
        loop {
            let (was_kept, mut stream) = match kept.take() {
                Some(stream) => (true, stream),
                None => {
                    (false, within(client.settings().connect_timeout, staddle_rpc::connect(&address)).await?)
                }
            };
            let mut received = BytesMut::new();
            let ask = async {
                stream.write_all(&request).await?;
                receive(&mut stream, &mut received, read_bytes, packet::parse_delimited).await
            };
            match within(limit, ask).await {
                Ok((reply, _)) => return Ok((Self { stream, received, address }, reply)),
                // The DataNode may have closed it meanwhile, which says nothing against the DataNode.
                Err(error) if was_kept && error.kind() != io::ErrorKind::TimedOut => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Keeps the connection, whose request has ended well, for the next.
    pub fn release(self, client: &Client) {
        if self.received.is_empty() {
            client.idle_sockets().keep(self.address, self.stream);
        }
    }
}

/// Reads until `parse` finds a whole frame; returns what it made of it, and its bytes. Cancel-safe.
pub(crate) async fn receive<T>(
    stream: &mut (impl AsyncRead + Unpin),
    received: &mut BytesMut,
    read_bytes: usize,
    parse: impl Fn(&[u8]) -> Result<Option<(T, usize)>, FrameError>,
) -> io::Result<(T, Bytes)> {
    loop {
        if let Some((parsed, length)) = parse(received).map_err(io::Error::other)? {
            return Ok((parsed, received.split_to(length).freeze()));
        }
        if received.capacity() - received.len() < read_bytes / 4 {
            received.reserve(read_bytes);
        }
        if stream.read_buf(received).await? == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "closed the connection"));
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

pub(crate) fn operation_header(client: &Client, block: ExtendedBlockProto) -> ClientOperationHeaderProto {
    ClientOperationHeaderProto { base_header: BaseHeaderProto { block }, client_name: client.name().into() }
}

/// What a reply that is not a success says.
pub(crate) fn refusal(reply: &BlockOpResponseProto) -> String {
    format!("refused with status {} {}", reply.status, reply.message()).trim_end().to_owned()
}
