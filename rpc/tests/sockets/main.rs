//! The server and the client, over loopback sockets.

mod calls;
mod limits;
mod tokens;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use bytes::Bytes;
use prost::Message;
use staddle_config::{Account, Config};
use staddle_proto::hadoop::*;
use staddle_rpc::{
    Call, CallError, Caller, Connection, Gate, Refusal, RemoteError, RpcError, Service, TokenHolder,
    exception,
    peer::{self, Trust},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

const PROTOCOL: &str = "test";
const PREAMBLE: &[u8] = b"hrpc\x09\0\0";
const SASL_PREAMBLE: &[u8] = b"hrpc\x09\0\xDF";
/// Nobody is admitted to it.
const CLOSED_PROTOCOL: &str = "closed";
const PASSWORD: &[u8] = b"password";

#[derive(Default)]
struct Fixture {
    /// The `wait` calls in progress.
    waiting: watch::Sender<usize>,
    release: CancellationToken,
    large_replies: AtomicUsize,
    takes_tokens: bool,
    refusals: watch::Sender<Vec<Refusal>>,
}

struct Waiting<'a>(&'a watch::Sender<usize>);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Service for Fixture {
    async fn call(self: Arc<Self>, call: Call) -> Result<Bytes, CallError> {
        let reply = |text: String| Ok(text.encode_to_vec().into());
        if &*call.protocol != PROTOCOL {
            return Err(CallError::NoSuchProtocol);
        }
        match &*call.method {
            "echo" => reply(call.decode()?),
            "who" => reply(format!(
                "{} {:?} {} {}",
                call.caller.user, call.client_id, call.call_id, call.retry_count
            )),
            "how" => reply(format!(
                "{} {:?} {}",
                call.caller.user,
                call.caller.real_user,
                call.caller.authentication.name()
            )),
            "wait" => {
                self.waiting.send_modify(|count| *count += 1);
                let _waiting = Waiting(&self.waiting);
                self.release.cancelled().await;
                reply(call.decode()?)
            }
            "late" => {
                self.release.cancelled().await;
                self.large_replies.fetch_add(1, SeqCst);
                reply("x".repeat(1 << 20))
            }
            "large" => {
                self.large_replies.fetch_add(1, SeqCst);
                reply("x".repeat(1 << 20))
            }
            "fail" => Err(RemoteError::new(exception::FILE_NOT_FOUND, "gone").into()),
            "disconnect" => Err(CallError::Disconnect),
            _ => Err(CallError::NoSuchMethod),
        }
    }

    fn takes_tokens(&self) -> bool {
        self.takes_tokens
    }

    async fn token(&self, identifier: &[u8]) -> Result<TokenHolder, RemoteError> {
        match identifier {
            b"good" => Ok(TokenHolder {
                user: "ann".into(),
                real_user: Some("hive".into()),
                password: PASSWORD.into(),
            }),
            b"new" => Err(RemoteError::new(exception::STANDBY, "ask the other")),
            _ => Err(RemoteError::new(exception::INVALID_TOKEN, "cancelled")),
        }
    }

    async fn admit(&self, _: &Caller, protocol: &str) -> Result<(), RemoteError> {
        match protocol {
            CLOSED_PROTOCOL => Err(RemoteError::new(exception::AUTHORIZATION, "closed")),
            _ => Ok(()),
        }
    }

    fn refused(&self, refusal: &Refusal) {
        self.refusals.send_modify(|all| all.push(refusal.clone()));
    }
}

struct Server {
    address: String,
    fixture: Arc<Fixture>,
    gate: Gate,
    trust: Trust,
    shutdown: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Server {
    async fn start() -> Self {
        Self::start_with(Fixture::default(), &[]).await
    }

    async fn start_with(fixture: Fixture, settings: &[(&str, &str)]) -> Self {
        let listener = staddle_rpc::listen("127.0.0.1:0", "test").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let gate =
            Gate::from_config(&Config::from_pairs(settings.iter().copied()), Account::NameNode, "").unwrap();
        let (fixture, trust, shutdown) = (Arc::new(fixture), Trust::ephemeral(), CancellationToken::new());
        let peers = Some(peer::Server::new(Routes::default(), trust.clone()));
        let task = tokio::spawn(staddle_rpc::serve(
            listener,
            fixture.clone(),
            gate.clone(),
            peers,
            shutdown.clone(),
        ));
        Self { address, fixture, gate, trust, shutdown, task }
    }

    /// The method, user and exception of each so far.
    fn refusals(&self) -> Vec<String> {
        let describe =
            |it: &Refusal| format!("{} {} {}", it.method, it.user.as_deref().unwrap_or("-"), it.error.class);
        self.fixture.refusals.borrow().iter().map(describe).collect()
    }

    async fn connect(&self) -> Connection {
        Connection::open(&self.address, PROTOCOL, "ann").await.unwrap()
    }

    async fn send(&self, bytes: &[u8]) -> TcpStream {
        let mut stream = staddle_rpc::connect(&self.address).await.unwrap();
        stream.write_all(bytes).await.unwrap();
        stream
    }

    async fn until_waiting(&self, count: usize) {
        self.fixture.waiting.subscribe().wait_for(|waiting| *waiting == count).await.unwrap();
    }

    /// Gives every other connection many turns.
    async fn serve_others(&self) {
        let connection = self.connect().await;
        for _ in 0..200 {
            assert_eq!(call(&connection, "echo", "still here").await.unwrap(), "still here");
        }
    }
}

async fn call(connection: &Connection, method: &str, text: &str) -> Result<String, RpcError> {
    connection.call(method, &text.to_owned()).await
}

fn frame(call_id: i32, rest: &[Vec<u8>]) -> Vec<u8> {
    let header = RpcRequestHeaderProto { rpc_kind: Some(2), rpc_op: Some(0), call_id, ..Default::default() };
    let body = [header.encode_length_delimited_to_vec(), rest.concat()].concat();
    [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
}

fn context(user: &str) -> Vec<u8> {
    let user_info = Some(UserInformationProto { effective_user: Some(user.into()), real_user: None });
    let context = IpcConnectionContextProto { user_info, protocol: Some(PROTOCOL.into()) };
    frame(-3, &[context.encode_length_delimited_to_vec()])
}

fn sasl(message: RpcSaslProto) -> Vec<u8> {
    frame(-33, &[message.encode_length_delimited_to_vec()])
}

fn names(method: &'static [u8]) -> Vec<u8> {
    names_in(PROTOCOL, method)
}

fn names_in(protocol: &'static str, method: &'static [u8]) -> Vec<u8> {
    let names = RequestHeaderProto {
        method_name: method.into(),
        declaring_class_protocol_name: protocol.into(),
        client_protocol_version: 1,
    };
    names.encode_length_delimited_to_vec()
}

fn request(call_id: i32, method: &'static str) -> Vec<u8> {
    frame(call_id, &[names(method.as_bytes()), "hello".to_owned().encode_length_delimited_to_vec()])
}

fn opening() -> Vec<u8> {
    [PREAMBLE, &context("ann")].concat()
}

async fn read_reply(stream: &mut TcpStream) -> (RpcResponseHeaderProto, Bytes) {
    let mut frame = vec![0; stream.read_u32().await.unwrap() as usize];
    stream.read_exact(&mut frame).await.unwrap();
    let mut frame = Bytes::from(frame);
    (RpcResponseHeaderProto::decode_length_delimited(&mut frame).unwrap(), frame)
}
