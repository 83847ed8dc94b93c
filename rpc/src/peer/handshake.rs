//! How the two ends of a connection prove to each other that they are daemons of one cluster.
//!
//! | | With the cluster secret | With certificates |
//! |---|---|---|
//! | caller | greeting | greeting |
//! | server | verdict, nonce | verdict |
//! | both | | TLS 1.3, which carries the rest |
//! | caller | nonce, proof, purpose | purpose |
//! | server | verdict, proof | verdict |
//!
//! Each end has one method, so there is nothing to negotiate and nothing to downgrade. After the secret's proofs the
//! bytes are plain, so a proof names both ends of its connection and holds on no other: whoever takes a free port
//! cannot pass on what a daemon says to it.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use staddle_config::{Config, PeerSettings};
use staddle_security::{
    secret::{ClusterSecret, Nonce, Proof, nonce},
    tls::{self, DaemonTls},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::PeerStream;
use crate::socket;

/// Neither Hadoop's RPC nor an HTTP request starts with it.
pub const FIRST_BYTE: u8 = 0xD5;
/// Its last byte is the protocol's version. The method's byte follows.
const GREETING: [u8; 6] = [FIRST_BYTE, b'p', b'e', b'e', b'r', 1];
const WELCOME: u8 = 0;
/// For the whole of the server's side.
const DEADLINE: Duration = Duration::from_secs(10);

/// What a connection will carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// gRPC.
    Calls = 1,
    /// gRPC for the failover lock, which must not wait behind a disk.
    Lock = 2,
    /// The journal writer's [`Messages`](crate::Messages).
    Edits = 3,
}

/// The verdicts other than [`WELCOME`], in words that are true at either end.
#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Objection {
    #[error("the two ends do not speak the same version of the protocol between daemons")]
    Protocol = 1,
    #[error("one end has certificates and the other the cluster secret: set staddle.tls.dir for both")]
    Method = 2,
    #[error("the cluster secret serves one machine only: set staddle.tls.dir for every daemon")]
    Distance = 3,
    #[error(
        "the two ends have different cluster secrets (staddle.cluster.secret.file), or a relay between them"
    )]
    Secret = 4,
    #[error("the caller's certificate lacks the name {}", tls::DAEMON_NAME)]
    Name = 5,
}

impl From<Objection> for io::Error {
    fn from(objection: Objection) -> Self {
        Self::new(io::ErrorKind::PermissionDenied, objection)
    }
}

/// Why a caller was turned away.
#[derive(Debug, thiserror::Error)]
#[error("not proven to be a daemon of this cluster: {cause}")]
pub struct Unproven {
    method: &'static str,
    cause: String,
    /// As a check of the port does, or a daemon that has given up waiting.
    pub(crate) hung_up: bool,
}

impl Unproven {
    /// The proof that was asked for, as an audit line names it.
    pub fn method(&self) -> &'static str {
        self.method
    }
}

/// What a daemon proves itself with, and asks of others. Clones share it.
#[derive(Clone)]
pub struct Trust(Arc<Method>);

enum Method {
    Secret(ClusterSecret),
    Certificates(DaemonTls),
}

impl Trust {
    /// It reads files and resolves names.
    pub fn from_config(config: &Config) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(match PeerSettings::from_config(config)? {
            PeerSettings::Secret(file) => Method::Secret(ClusterSecret::open_or_create(&file)?),
            PeerSettings::Tls(files) => Method::Certificates(DaemonTls::open(&files)?),
        })))
    }

    /// A secret that only this value's clones have.
    pub fn ephemeral() -> Self {
        Self(Arc::new(Method::Secret(ClusterSecret::random())))
    }

    /// Connects to the daemon at `address`. It sets no timeout, and the error names the address. A proof that
    /// either end refuses is `PermissionDenied`.
    pub async fn connect(&self, address: &str, purpose: Purpose) -> io::Result<PeerStream> {
        let stream = socket::connect(address).await?;
        self.call(stream, purpose).await.map_err(|error| {
            let kind =
                if tls_error(&error).is_some() { io::ErrorKind::PermissionDenied } else { error.kind() };
            io::Error::new(kind, format!("cannot exchange proofs with {address}: {}", explain(&error)))
        })
    }

    /// Hears out a caller of whom nothing has been read yet.
    pub async fn accept(&self, stream: TcpStream) -> Result<(PeerStream, Purpose), Unproven> {
        let late =
            |_| Err(io::Error::new(io::ErrorKind::TimedOut, format!("it gave no proof in {DEADLINE:?}")));
        timeout(DEADLINE, self.answer(stream)).await.unwrap_or_else(late).map_err(|error| Unproven {
            method: self.0.name(),
            cause: explain(&error),
            hung_up: is_hang_up(&error),
        })
    }

    async fn call(&self, mut stream: TcpStream, purpose: Purpose) -> io::Result<PeerStream> {
        send(&mut stream, &[&GREETING, &[self.0.byte()]]).await?;
        hear_verdict(&mut stream).await?;
        match &*self.0 {
            Method::Secret(secret) => {
                let ends = Ends::new(stream.local_addr()?, stream.peer_addr()?);
                if !ends.are_on_one_machine() {
                    return Err(Objection::Distance.into());
                }
                let nonces = [receive(&mut stream).await?, nonce()];
                let proof = secret.prove(&ends.statement("caller", &nonces));
                send(&mut stream, &[&nonces[1], &proof, &[purpose as u8]]).await?;
                hear_verdict(&mut stream).await?;
                match secret.accepts(&ends.statement("server", &nonces), &receive(&mut stream).await?) {
                    true => Ok(PeerStream::plain(stream)),
                    false => Err(Objection::Secret.into()),
                }
            }
            Method::Certificates(tls) => {
                let mut stream =
                    TlsConnector::from(tls.client.clone()).connect(tls::daemon_name(), stream).await?;
                send(&mut stream, &[&[purpose as u8]]).await?;
                hear_verdict(&mut stream).await?;
                Ok(PeerStream::encrypted(stream))
            }
        }
    }

    async fn answer(&self, mut stream: TcpStream) -> io::Result<(PeerStream, Purpose)> {
        let [greeting @ .., method] = receive::<{ GREETING.len() + 1 }>(&mut stream).await?;
        require(&mut stream, greeting == GREETING, Objection::Protocol).await?;
        require(&mut stream, method == self.0.byte(), Objection::Method).await?;
        match &*self.0 {
            Method::Secret(secret) => {
                let (ends, own_nonce) = (Ends::new(stream.peer_addr()?, stream.local_addr()?), nonce());
                require(&mut stream, ends.are_on_one_machine(), Objection::Distance).await?;
                send(&mut stream, &[&[WELCOME], &own_nonce]).await?;
                let nonces = [own_nonce, receive(&mut stream).await?];
                let proof: Proof = receive(&mut stream).await?;
                let purpose = hear_purpose(&mut stream).await?;
                let is_proven = secret.accepts(&ends.statement("caller", &nonces), &proof);
                require(&mut stream, is_proven, Objection::Secret).await?;
                send(&mut stream, &[&[WELCOME], &secret.prove(&ends.statement("server", &nonces))]).await?;
                Ok((PeerStream::plain(stream), purpose))
            }
            Method::Certificates(tls) => {
                send(&mut stream, &[&[WELCOME]]).await?;
                let mut stream = TlsAcceptor::from(tls.server.clone()).accept(stream).await?;
                let purpose = hear_purpose(&mut stream).await?;
                let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
                let is_daemon = chain.first().is_some_and(tls::is_daemon);
                require(&mut stream, is_daemon, Objection::Name).await?;
                send(&mut stream, &[&[WELCOME]]).await?;
                Ok((PeerStream::encrypted(stream), purpose))
            }
        }
    }
}

impl Method {
    fn byte(&self) -> u8 {
        match self {
            Self::Secret(_) => b's',
            Self::Certificates(_) => b'c',
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Secret(_) => "SECRET",
            Self::Certificates(_) => "CERTIFICATE",
        }
    }
}

/// A connection's addresses, in a form that both ends agree on.
struct Ends {
    caller: SocketAddr,
    server: SocketAddr,
}

impl Ends {
    fn new(caller: SocketAddr, server: SocketAddr) -> Self {
        // A listener on `::` sees IPv4 addresses in IPv6 form.
        let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        Self { caller: plain(caller), server: plain(server) }
    }

    /// The kernel takes no packet from outside whose source is loopback or its own address.
    fn are_on_one_machine(&self) -> bool {
        self.caller.ip().is_loopback() || self.caller.ip() == self.server.ip()
    }

    /// What `speaker` proves. Its role is in it, so that no proof can be sent back to its maker.
    fn statement(&self, speaker: &str, nonces: &[Nonce; 2]) -> Vec<u8> {
        let words = format!("{speaker} between {} and {}", self.caller, self.server);
        [&GREETING, nonces.as_flattened(), words.as_bytes()].concat()
    }
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), parts: &[&[u8]]) -> io::Result<()> {
    stream.write_all(&parts.concat()).await?;
    stream.flush().await
}

async fn receive<const BYTES: usize>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// Tells the caller of the `objection`, unless the condition holds.
async fn require(
    stream: &mut (impl AsyncWrite + Unpin),
    holds: bool,
    objection: Objection,
) -> io::Result<()> {
    if holds {
        return Ok(());
    }
    // It is refused whether or not it still listens.
    let _ = send(stream, &[&[objection as u8]]).await;
    Err(objection.into())
}

async fn hear_verdict(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
    let verdict = stream.read_u8().await?;
    if verdict == WELCOME {
        return Ok(());
    }
    let known = [Objection::Method, Objection::Distance, Objection::Secret, Objection::Name];
    Err(known.into_iter().find(|objection| *objection as u8 == verdict).unwrap_or(Objection::Protocol).into())
}

async fn hear_purpose(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Purpose> {
    let byte = stream.read_u8().await?;
    let known = [Purpose::Calls, Purpose::Lock, Purpose::Edits];
    Ok(known.into_iter().find(|purpose| *purpose as u8 == byte).ok_or(Objection::Protocol)?)
}

fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe | NotConnected)
}

fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

fn explain(error: &io::Error) -> String {
    match tls_error(error) {
        Some(error) => tls::explain(error),
        None if is_hang_up(error) => "it closed the connection".into(),
        None => error.to_string(),
    }
}
