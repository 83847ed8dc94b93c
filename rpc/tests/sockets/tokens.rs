//! Logging in with a token, and the protection of what follows. Tickets need a KDC, and are in `tests/security`.

use futures::future::join_all;
use staddle_config::{KerberosSettings, Qop};
use staddle_proto::hadoop::{rpc_response_header_proto::RpcStatusProto, rpc_sasl_proto::SaslState};
use staddle_rpc::Login;
use staddle_security::sasl::{DigestClient, Layer, encode};

use super::*;

async fn server(protection: &str) -> Server {
    let fixture = Fixture { takes_tokens: true, ..Fixture::default() };
    Server::start_with(fixture, &[("hadoop.rpc.protection", protection)]).await
}

async fn any_server() -> Server {
    server("authentication,integrity,privacy").await
}

/// One that is set up for Kerberos, and has no ticket.
fn secure_login(protection: &str) -> Login {
    let config = Config::from_pairs([
        ("hadoop.security.authentication", "kerberos"),
        ("hadoop.rpc.protection", protection),
    ]);
    Login::without_credentials(&KerberosSettings::from_config(&config).unwrap())
}

async fn open(
    server: &Server,
    protection: &str,
    identifier: &[u8],
    password: &[u8],
) -> Result<Connection, RpcError> {
    Connection::open_with(
        &server.address,
        PROTOCOL,
        &secure_login(protection).with_token("ann", identifier, password),
    )
    .await
}

fn message(state: SaslState, token: Option<Vec<u8>>) -> RpcSaslProto {
    RpcSaslProto { state: state.into(), token: token.map(Bytes::from), auths: Vec::new() }
}

async fn ask(stream: &mut TcpStream, request: RpcSaslProto) -> RpcSaslProto {
    stream.write_all(&sasl(request)).await.unwrap();
    RpcSaslProto::decode_length_delimited(read_reply(stream).await.1).unwrap()
}

/// A client whose every frame the test chooses, after a handshake for integrity.
struct Bare {
    stream: TcpStream,
    layer: Layer,
}

impl Bare {
    async fn open(server: &Server) -> Self {
        let mut stream = server.send(SASL_PREAMBLE).await;
        let offer = ask(&mut stream, message(SaslState::Negotiate, None)).await.auths.remove(0);
        let client = DigestClient::new(
            &encode(b"good"),
            encode(PASSWORD).as_bytes(),
            "",
            "default",
            &[Qop::Integrity],
        );
        let (response, proof) = client.respond(offer.challenge()).unwrap();
        let choice = RpcSaslProto { auths: vec![offer], ..message(SaslState::Initiate, Some(response)) };
        let layer = proof.verify(ask(&mut stream, choice).await.token()).unwrap().layer.unwrap();
        assert_eq!(
            ask(&mut stream, message(SaslState::Response, None)).await,
            message(SaslState::Success, None)
        );
        Self { stream, layer }
    }

    fn wrap(&mut self, plain: &[u8]) -> Vec<u8> {
        let mut token = Vec::new();
        self.layer.wrapper.wrap(plain, &mut token).unwrap();
        sasl(message(SaslState::Wrap, Some(token)))
    }

    /// The header of the first reply in the next token.
    async fn exchange(&mut self, bytes: &[u8]) -> RpcResponseHeaderProto {
        self.stream.write_all(bytes).await.unwrap();
        let wrapped = RpcSaslProto::decode_length_delimited(read_reply(&mut self.stream).await.1).unwrap();
        let mut plain = Vec::new();
        self.layer.unwrapper.unwrap(wrapped.token(), &mut plain).unwrap();
        RpcResponseHeaderProto::decode_length_delimited(&plain[4..]).unwrap()
    }
}

#[tokio::test]
async fn calls_of_any_size_cross_each_protection() {
    let server = any_server().await;
    let texts = Vec::from_iter((0..300).map(|number| "x".repeat(number)).chain(["y".repeat(70 << 10)]));
    for qop in Qop::ALL {
        let connection = open(&server, qop.name(), b"good", PASSWORD).await.unwrap();
        assert_eq!(call(&connection, "how", "").await.unwrap(), "ann Some(\"hive\") TOKEN");
        let replies = join_all(texts.iter().map(|text| call(&connection, "echo", text))).await;
        assert!(replies.iter().map(|reply| reply.as_ref().unwrap()).eq(&texts));
    }
}

#[tokio::test]
async fn a_bad_token_gets_its_exception_and_is_heard_of() {
    let server = any_server().await;
    for (identifier, password, class) in [
        (&b"cancelled"[..], PASSWORD, exception::INVALID_TOKEN),
        (b"good", b"guess", exception::SASL),
        (b"new", PASSWORD, exception::STANDBY),
    ] {
        assert!(open(&server, "privacy", identifier, password).await.err().unwrap().is(class));
    }
    let expected =
        [format!("TOKEN - {}", exception::INVALID_TOKEN), format!("TOKEN ann {}", exception::SASL)];
    assert_eq!(server.refusals(), expected);
}

#[tokio::test]
async fn a_secure_client_settles_for_nothing_less() {
    let weak = server("authentication").await;
    let error = open(&weak, "privacy", b"good", PASSWORD).await.err().unwrap();
    assert!(error.is(exception::SASL) && error.to_string().contains("no protection in common"), "{error}");
    // One offers simple authentication beside tokens, and the other at once.
    for server in [weak, Server::start().await] {
        let error =
            Connection::open_with(&server.address, PROTOCOL, &secure_login("privacy")).await.err().unwrap();
        assert!(error.is(exception::ACCESS_CONTROL) && error.to_string().contains("fall back"), "{error}");
    }
}

#[tokio::test]
async fn a_client_without_a_token_may_choose_simple() {
    let server = any_server().await;
    let mut stream = server.send(SASL_PREAMBLE).await;
    let auths = ask(&mut stream, message(SaslState::Negotiate, None)).await.auths;
    assert_eq!(Vec::from_iter(auths.iter().map(|auth| auth.method.as_str())), ["TOKEN", "SIMPLE"]);
    let choice = sasl(RpcSaslProto { auths: auths[1..].into(), ..message(SaslState::Initiate, None) });
    stream.write_all(&[choice, context("bob"), request(0, "how")].concat()).await.unwrap();
    assert_eq!(String::decode_length_delimited(read_reply(&mut stream).await.1).unwrap(), "bob None SIMPLE");
}

#[tokio::test]
async fn a_frame_may_be_split_among_tokens() {
    let mut client = Bare::open(&any_server().await).await;
    let plain = [context("ann"), request(3, "echo")].concat();
    let pieces = Vec::from_iter(plain.chunks(3).flat_map(|piece| client.wrap(piece)));
    let header = client.exchange(&pieces).await;
    assert_eq!((header.call_id, header.status()), (3, RpcStatusProto::Success));
}

#[tokio::test]
async fn a_protected_connection_takes_nothing_plain_changed_or_repeated() {
    let server = any_server().await;
    for fault in ["plain", "changed", "repeated"] {
        let mut client = Bare::open(&server).await;
        let first = client.wrap(&[context("ann"), request(0, "echo")].concat());
        assert_eq!(client.exchange(&first).await.status(), RpcStatusProto::Success);
        let mut changed = client.wrap(&request(1, "echo"));
        let in_arguments = changed.len() - 17;
        changed[in_arguments] ^= 1;
        let (bytes, cause) = match fault {
            "plain" => (request(1, "echo"), "lacks the protection"),
            "changed" => (changed, "was changed"),
            _ => (first, "repeated"),
        };
        let header = client.exchange(&bytes).await;
        assert!(header.status() == RpcStatusProto::Fatal && header.error_msg().contains(cause), "{header:?}");
    }
}

#[tokio::test]
async fn a_tokens_holder_may_neither_skip_the_protection_nor_name_another_user() {
    let server = any_server().await;
    let plain = [context("ann"), request(4, "echo")].concat();
    let header = Bare::open(&server).await.exchange(&plain).await;
    assert_eq!(header.error_msg(), "a frame lacks the protection that was agreed");

    let mut client = Bare::open(&server).await;
    let as_root = client.wrap(&[context("root"), request(0, "echo")].concat());
    assert!(client.exchange(&as_root).await.error_msg().contains("claims to be \"root\""));
    assert!(server.refusals().contains(&format!("TOKEN ann {}", exception::ACCESS_CONTROL)));
}

#[tokio::test]
async fn a_tokens_holder_may_send_its_context_plain() {
    let mut client = Bare::open(&any_server().await).await;
    let bytes = [context("ann"), client.wrap(&request(0, "echo"))].concat();
    assert_eq!(client.exchange(&bytes).await.status(), RpcStatusProto::Success);
}

#[test]
fn protection_that_simple_authentication_cannot_give_is_refused() {
    let config = Config::from_pairs([("hadoop.rpc.protection", "privacy")]);
    let error = Gate::from_config(&config, Account::NameNode, "").err().unwrap().to_string();
    assert!(error.starts_with("hadoop.rpc.protection is \"privacy\": expected authentication"), "{error}");
}
