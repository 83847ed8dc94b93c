//! The server and the client, over loopback sockets.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use bytes::Bytes;
use futures::future::join_all;
use prost::Message;
use staddle_proto::hadoop::{
    rpc_response_header_proto::{RpcErrorCodeProto as Code, RpcStatusProto},
    rpc_sasl_proto::SaslState,
    *,
};
use staddle_rpc::{
    Call, CallError, CallTag, Connection, RemoteError, RpcError, Service, exception, peer, status,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;
use tonic::{codegen::Service as _, service::Routes};

const PROTOCOL: &str = "test";
const PREAMBLE: &[u8] = b"hrpc\x09\0\0";
/// The server's bound on the calls that one connection has waiting.
const MAX_PENDING_CALLS: usize = 8192;

#[derive(Default)]
struct Fixture {
    /// The `wait` calls in progress.
    waiting: watch::Sender<usize>,
    release: CancellationToken,
    large_replies: AtomicUsize,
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
            "wait" => {
                self.waiting.send_modify(|count| *count += 1);
                let _waiting = Waiting(&self.waiting);
                self.release.cancelled().await;
                reply(call.decode()?)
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
}

struct Server {
    address: String,
    fixture: Arc<Fixture>,
    shutdown: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Server {
    async fn start() -> Self {
        let listener = staddle_rpc::listen("127.0.0.1:0", "test").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (fixture, shutdown) = (Arc::new(Fixture::default()), CancellationToken::new());
        let task = tokio::spawn(staddle_rpc::serve(
            listener,
            fixture.clone(),
            Some(Routes::default()),
            shutdown.clone(),
        ));
        Self { address, fixture, shutdown, task }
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
    frame(-3, &[IpcConnectionContextProto { user_info, protocol: None }.encode_length_delimited_to_vec()])
}

fn names(method: &'static [u8]) -> Vec<u8> {
    let names = RequestHeaderProto {
        method_name: method.into(),
        declaring_class_protocol_name: PROTOCOL.into(),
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

#[tokio::test(flavor = "multi_thread")]
async fn each_of_many_calls_in_flight_gets_its_own_reply() {
    let server = Server::start().await;
    let connection = server.connect().await;
    let texts: Vec<_> = (0..10_000)
        .map(|number| number.to_string().repeat(number % 50))
        .chain(["y".repeat(3 << 20)])
        .collect();
    let replies = join_all(texts.iter().map(|text| call(&connection, "echo", text))).await;
    assert!(replies.into_iter().map(Result::unwrap).eq(texts));
}

#[tokio::test]
async fn a_waiting_call_holds_up_no_other() {
    let server = Server::start().await;
    let connection = server.connect().await;
    let (slow, ()) = tokio::join!(call(&connection, "wait", "slow"), async {
        server.until_waiting(1).await;
        assert_eq!(call(&connection, "echo", "quick").await.unwrap(), "quick");
        server.fixture.release.cancel();
    });
    assert_eq!(slow.unwrap(), "slow");
}

#[tokio::test]
async fn a_resent_call_keeps_its_ids_on_another_connection() {
    let server = Server::start().await;
    let first = CallTag::fresh();
    for (tag, retries) in [(first, 0), (first.resent(), 1)] {
        let seen: String = server.connect().await.call_tagged(tag, "who", &Empty {}).await.unwrap();
        assert_eq!(seen, format!("ann {:?} {} {retries}", Some(first.client_id), first.call_id));
    }
}

#[tokio::test]
async fn a_failed_call_names_its_exception_and_keeps_the_connection() {
    let server = Server::start().await;
    let connection = server.connect().await;
    assert!(call(&connection, "fail", "").await.unwrap_err().is(exception::FILE_NOT_FOUND));
    assert!(call(&connection, "other", "").await.unwrap_err().is(exception::NO_SUCH_METHOD));
    assert!(connection.call::<u64, String>("echo", &7).await.unwrap_err().is(exception::RPC_SERVER));
    assert_eq!(call(&connection, "echo", "fine").await.unwrap(), "fine");
    let stranger = Connection::open(&server.address, "other", "ann").await.unwrap();
    assert!(call(&stranger, "echo", "").await.unwrap_err().is(exception::NO_SUCH_PROTOCOL));
}

#[tokio::test]
async fn a_disconnect_leaves_every_call_unanswered() {
    let server = Server::start().await;
    let connection = server.connect().await;
    let (waiting, closing) = tokio::join!(call(&connection, "wait", ""), call(&connection, "disconnect", ""));
    for outcome in [waiting, closing, call(&connection, "echo", "").await] {
        assert!(matches!(outcome, Err(RpcError::Io(_))), "{outcome:?}");
    }
    connection.closed().await;
    server.until_waiting(0).await;
}

#[tokio::test]
async fn waiting_calls_are_dropped_with_their_connection() {
    let server = Server::start().await;
    let stream = server.send(&[opening(), request(0, "wait"), request(1, "wait")].concat()).await;
    server.until_waiting(2).await;
    drop(stream);
    server.until_waiting(0).await;
}

#[tokio::test]
async fn calls_past_the_bound_start_only_when_others_finish() {
    let server = Server::start().await;
    let calls = MAX_PENDING_CALLS + 100;
    let requests = (0..calls).flat_map(|id| request(id as i32, "wait"));
    let mut stream = server.send(&opening().into_iter().chain(requests).collect::<Vec<_>>()).await;
    server.until_waiting(MAX_PENDING_CALLS).await;
    server.serve_others().await;
    assert_eq!(*server.fixture.waiting.borrow(), MAX_PENDING_CALLS);
    server.fixture.release.cancel();
    for _ in 0..calls {
        assert_eq!(read_reply(&mut stream).await.0.status(), RpcStatusProto::Success);
    }
}

#[tokio::test]
async fn a_client_that_reads_no_replies_is_not_served_until_it_does() {
    let server = Server::start().await;
    let requests = (0..200).flat_map(|id| request(id, "large"));
    let mut stream = server.send(&opening().into_iter().chain(requests).collect::<Vec<_>>()).await;
    server.serve_others().await;
    // The kernel's socket buffers take some.
    assert!(server.fixture.large_replies.load(SeqCst) < 100);
    for id in 0..200 {
        assert_eq!(read_reply(&mut stream).await.0.call_id, id);
    }
}

#[tokio::test]
async fn a_java_client_with_a_token_falls_back_from_sasl_and_pings() {
    let server = Server::start().await;
    let negotiate = RpcSaslProto { state: SaslState::Negotiate.into() }.encode_length_delimited_to_vec();
    let mut stream = server.send(&[&b"hrpc\x09\0\xDF"[..], &frame(-33, &[negotiate])].concat()).await;
    let (header, body) = read_reply(&mut stream).await;
    assert_eq!(header.call_id.cast_signed(), -33);
    assert_eq!(RpcSaslProto::decode_length_delimited(body).unwrap().state(), SaslState::Success);
    for byte in [context("ann"), frame(-4, &[]), request(5, "echo")].concat() {
        stream.write_u8(byte).await.unwrap();
        tokio::task::yield_now().await;
    }
    let (header, body) = read_reply(&mut stream).await;
    assert_eq!((header.call_id, String::decode_length_delimited(body).unwrap()), (5, "hello".into()));
}

#[tokio::test]
async fn a_broken_stream_gets_a_fatal_reply_and_harms_no_other() {
    let server = Server::start().await;
    let bystander = server.connect().await;
    let opened = |bytes: &[u8]| [&opening(), bytes].concat();
    let cases = [
        (b"SSH-2.0-x\r\n".to_vec(), Code::FatalVersionMismatch),
        (b"hrpc\x08\0\0".to_vec(), Code::FatalVersionMismatch),
        (b"hrpc\x09\0\x07".to_vec(), Code::FatalUnauthorized),
        ([PREAMBLE, &context("")].concat(), Code::FatalUnauthorized),
        ([PREAMBLE, &request(0, "echo")].concat(), Code::FatalInvalidRpcHeader),
        (opened(&context("root")), Code::FatalInvalidRpcHeader),
        (opened(&frame(-9, &[])), Code::FatalInvalidRpcHeader),
        (opened(&[0x08, 0, 0, 1]), Code::FatalDeserializingRequest),
        (opened(&[0xFF; 64]), Code::FatalDeserializingRequest),
        (opened(&[0; 4]), Code::FatalDeserializingRequest),
        (opened(&[0, 0, 0, 2, 0xFF, 0xFF]), Code::FatalDeserializingRequest),
        (opened(&frame(0, &[names(b"\xFF"), vec![0]])), Code::FatalDeserializingRequest),
        (opened(&frame(0, &[names(b"echo"), vec![100]])), Code::FatalDeserializingRequest),
    ];
    for (bytes, code) in cases {
        let mut stream = server.send(&bytes).await;
        let (header, _) = read_reply(&mut stream).await;
        assert_eq!((header.status(), header.error_detail()), (RpcStatusProto::Fatal, code), "{bytes:?}");
        assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(call(&bystander, "echo", "fine").await.unwrap(), "fine");
    }
}

#[tokio::test]
async fn the_client_reports_a_fatal_reply() {
    let server = Server::start().await;
    let nameless = Connection::open(&server.address, PROTOCOL, "").await.unwrap();
    assert!(call(&nameless, "echo", "").await.unwrap_err().is(exception::ACCESS_CONTROL));
}

#[tokio::test]
async fn a_browser_is_told_that_this_is_the_wrong_port() {
    let server = Server::start().await;
    let mut page = String::new();
    server.send(b"GET / HTTP/1.1\r\n\r\n").await.read_to_string(&mut page).await.unwrap();
    assert!(page.starts_with("HTTP/1.1 404") && page.contains("Hadoop RPC"), "{page}");
}

#[tokio::test]
async fn peers_share_the_port_and_shutdown_closes_both_kinds() {
    let server = Server::start().await;
    let mut channel = peer::channel(&server.address);
    let mut ask = async || {
        std::future::poll_fn(|context| channel.poll_ready(context)).await?;
        channel.call(hyper::Request::post("/none/None").body(tonic::body::Body::empty()).unwrap()).await
    };
    let status = tonic::Status::from_header_map(ask().await.unwrap().headers()).unwrap();
    assert_eq!(status.code(), tonic::Code::Unimplemented);
    let mut peer = server.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await;
    peer.read_u8().await.unwrap();
    let connection = server.connect().await;
    call(&connection, "echo", "").await.unwrap();

    server.shutdown.cancel();
    server.task.await.unwrap().unwrap();
    connection.closed().await;
    // The close is a reset if the peers' thread had not yet read the preface.
    if let Err(error) = peer.read_to_end(&mut Vec::new()).await {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
}

#[tokio::test]
async fn a_port_in_use_is_named_with_its_setting() {
    let server = Server::start().await;
    let error = format!("{:#}", staddle_rpc::listen(&server.address, "some.key").await.unwrap_err());
    assert!(
        error.starts_with(&format!("cannot listen on {} (some.key): Address", server.address)),
        "{error}"
    );
}

#[tokio::test]
async fn a_status_is_served_and_other_pages_are_not() {
    let listener = staddle_rpc::listen("127.0.0.1:0", "test").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(status::serve(
        listener,
        axum::Router::new(),
        || status::Status::new("up"),
        CancellationToken::new(),
    ));
    assert_eq!(status::fetch(&address).await.unwrap(), status::Status::new("up"));
    let error = staddle_rpc::http::get(&address, "/other").await.err().unwrap();
    assert_eq!(error.to_string(), format!("http://{address}/other answered 404 Not Found"));
}
