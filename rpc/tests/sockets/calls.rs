//! Calls, and streams that break the protocol.

use futures::future::join_all;
use staddle_proto::hadoop::{
    rpc_response_header_proto::{RpcErrorCodeProto as Code, RpcStatusProto},
    rpc_sasl_proto::SaslState,
};
use staddle_rpc::{CallTag, Login};
use tonic::codegen::Service as _;

use super::*;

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
async fn a_java_client_with_a_token_falls_back_from_sasl_and_pings() {
    let server = Server::start().await;
    let negotiate = sasl(RpcSaslProto { state: SaslState::Negotiate.into(), ..Default::default() });
    let mut stream = server.send(&[SASL_PREAMBLE, &negotiate].concat()).await;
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
        ([PREAMBLE, &[0, 2, 0, 1]].concat(), Code::FatalDeserializingRequest),
        ([SASL_PREAMBLE, &context("ann")].concat(), Code::FatalInvalidRpcHeader),
        ([SASL_PREAMBLE, &sasl(RpcSaslProto::default())].concat(), Code::FatalUnauthorized),
        (opened(&frame(0, &[names(&[b'x'; 5000]), vec![0]])), Code::FatalDeserializingRequest),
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
    let mut channel = peer::channel(&server.address, &server.trust);
    let mut ask = async || {
        std::future::poll_fn(|context| channel.poll_ready(context)).await?;
        channel.call(hyper::Request::post("/none/None").body(tonic::body::Body::empty()).unwrap()).await
    };
    let status = tonic::Status::from_header_map(ask().await.unwrap().headers()).unwrap();
    assert_eq!(status.code(), tonic::Code::Unimplemented);
    let connection = server.connect().await;
    call(&connection, "echo", "").await.unwrap();

    server.shutdown.cancel();
    server.task.await.unwrap().unwrap();
    connection.closed().await;
    while ask().await.is_ok() {}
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
async fn a_principal_stands_for_its_user() {
    let server = Server::start().await;
    let login = Login::simple("hive/host@ANY").acting_for("ann@ANY");
    let connection = Connection::open_with(&server.address, PROTOCOL, &login).await.unwrap();
    assert_eq!(call(&connection, "how", "").await.unwrap(), "ann Some(\"hive\") SIMPLE");
}

#[tokio::test]
async fn a_closed_protocol_is_closed_to_a_connection_that_named_another() {
    let server = Server::start().await;
    let direct = Connection::open(&server.address, CLOSED_PROTOCOL, "ann").await.unwrap();
    assert!(call(&direct, "echo", "").await.unwrap_err().is(exception::AUTHORIZATION));
    direct.closed().await;

    let sideways = frame(0, &[names_in(CLOSED_PROTOCOL, b"echo"), vec![0]]);
    let mut stream = server.send(&[opening(), sideways, request(1, "echo")].concat()).await;
    assert_eq!(read_reply(&mut stream).await.0.exception_class_name(), exception::AUTHORIZATION);
    assert_eq!(read_reply(&mut stream).await.0.status(), RpcStatusProto::Success);
    assert_eq!(server.refusals(), vec![format!("SIMPLE ann {}", exception::AUTHORIZATION); 2]);
}

#[tokio::test]
async fn a_conversation_needs_no_socket() {
    let input = [opening(), request(7, "echo")].concat();
    let output = staddle_rpc::converse(&input, &Arc::new(Fixture::default()), &Gate::simple()).await;
    let mut reply = &output[4..];
    assert_eq!(RpcResponseHeaderProto::decode_length_delimited(&mut reply).unwrap().call_id, 7);
    assert_eq!(String::decode_length_delimited(reply).unwrap(), "hello");
}
