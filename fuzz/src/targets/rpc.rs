//! Hadoop RPC. The first byte says whether the rest is all that a client sends to the server, or all that a server
//! answers to the client. The client has no form without a socket, so it gets one on loopback.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use prost::Message;
use staddle_proto::hadoop::{
    IpcConnectionContextProto, RequestHeaderProto, RpcKindProto, RpcRequestHeaderProto,
    RpcResponseHeaderProto, RpcSaslProto, UserInformationProto,
    rpc_sasl_proto::{SaslAuth, SaslState},
};
use staddle_rpc::{Call, CallError, CallTag, Connection, Gate, RemoteError, Service, TokenHolder, Upcoming};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    runtime::{Builder, Runtime},
};

use crate::inputs::{choose, chosen};

const PROTOCOL: &str = "echo";
/// The arguments of a call, and so its answer.
const GREETING: &str = "hello there";
const CONTEXT_CALL_ID: i32 = -3;
const PING_CALL_ID: i32 = -4;
const SASL_CALL_ID: i32 = -33;

struct Echo;

impl Service for Echo {
    async fn call(self: Arc<Self>, call: Call) -> Result<Bytes, CallError> {
        if &*call.method == "echo" { Ok(call.arguments) } else { Err(CallError::NoSuchMethod) }
    }

    fn foresee(&self, upcoming: Upcoming<'_>) {
        upcoming.for_each(drop);
    }

    fn takes_tokens(&self) -> bool {
        true
    }

    async fn token(&self, _identifier: &[u8]) -> Result<TokenHolder, RemoteError> {
        Ok(TokenHolder { user: "ann".into(), real_user: None, password: b"secret".into() })
    }
}

/// It runs on the caller's thread, and only during an input.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
static LISTENER: LazyLock<TcpListener> =
    LazyLock::new(|| RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap());
static GATE: LazyLock<Gate> = LazyLock::new(Gate::simple);

pub fn run(input: &[u8]) -> bool {
    match choose(&[true, false], input) {
        (true, input) => RUNTIME.block_on(send_to_server(input)),
        (false, input) => RUNTIME.block_on(send_to_client(&LISTENER, input)),
    }
}

async fn send_to_server(input: &[u8]) -> bool {
    staddle_rpc::converse(input, &Arc::new(Echo), &GATE).await.ends_with(GREETING.as_bytes())
}

async fn send_to_client(listener: &TcpListener, input: &[u8]) -> bool {
    let address = listener.local_addr().unwrap().to_string();
    let connection = Connection::open(&address, PROTOCOL, "ann").await.unwrap();
    let (mut stream, _) = listener.accept().await.unwrap();
    let tag = CallTag { call_id: 0, ..CallTag::fresh() };
    let call = async move { connection.call_tagged::<_, String>(tag, "echo", &GREETING.to_owned()).await };
    let answer = async {
        // The call must be under way before its answer comes.
        stream.peek(&mut [0]).await?;
        stream.write_all(input).await?;
        stream.shutdown().await?;
        stream.read_to_end(&mut Vec::new()).await
    };
    tokio::join!(call, answer).0.is_ok_and(|text| text == GREETING)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let user_info =
        Some(UserInformationProto { effective_user: Some("ann".into()), real_user: Some("hive".into()) });
    let context = IpcConnectionContextProto { user_info, protocol: Some(PROTOCOL.into()) };
    let session = [
        frame(&[&header(CONTEXT_CALL_ID), &context.encode_to_vec()]),
        frame(&[&header(PING_CALL_ID)]),
        call(0, "absent"),
        call(1, "echo"),
    ]
    .concat();
    let auths = vec![SaslAuth { method: "SIMPLE".into(), ..Default::default() }];
    let sasl = |state: SaslState, auths| {
        frame(&[
            &header(SASL_CALL_ID),
            &RpcSaslProto { state: state.into(), token: None, auths }.encode_to_vec(),
        ])
    };
    let negotiation = [sasl(SaslState::Negotiate, Vec::new()), sasl(SaslState::Initiate, auths)].concat();
    let answer = RpcResponseHeaderProto { state_id: Some(7), ..Default::default() }.encode_to_vec();
    vec![
        chosen(0, &[&b"hrpc\x09\0\0"[..], &session].concat()),
        chosen(0, &[&b"hrpc\x09\0\xdf"[..], &negotiation, &session].concat()),
        chosen(1, &frame(&[&answer, &GREETING.to_owned().encode_to_vec()])),
    ]
}

fn frame(messages: &[&[u8]]) -> Vec<u8> {
    let mut body = Vec::new();
    for message in messages {
        prost::encode_length_delimiter(message.len(), &mut body).unwrap();
        body.extend(*message);
    }
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}

fn header(call_id: i32) -> Vec<u8> {
    let header = RpcRequestHeaderProto {
        rpc_kind: Some(RpcKindProto::RpcProtocolBuffer.into()),
        rpc_op: Some(0),
        call_id,
        client_id: vec![7; 16].into(),
        retry_count: Some(0),
        caller_context: Some(Bytes::from_static(b"\x0a\x03job")),
        state_id: Some(5),
    };
    header.encode_to_vec()
}

fn call(id: i32, method: &'static str) -> Vec<u8> {
    let (method_name, declaring_class_protocol_name) = (method.into(), PROTOCOL.into());
    let route = RequestHeaderProto { method_name, declaring_class_protocol_name, client_protocol_version: 1 };
    frame(&[&header(id), &route.encode_to_vec(), &GREETING.to_owned().encode_to_vec()])
}
