//! How a client opens a connection: the preamble, SASL if it has anything to prove, and the context that names its user.

use std::future::poll_fn;

use bytes::Bytes;
use prost::Message;
use staddle_config::split_address;
use staddle_proto::hadoop::{
    IpcConnectionContextProto, RpcSaslProto, UserInformationProto,
    rpc_sasl_proto::{SaslAuth, SaslState},
};
use staddle_security::sasl::{self, Agreed, KerberosClient, SaslError, Step};
use tokio::net::TcpStream;

use super::{
    CallTag, Login, RpcError,
    login::{Claim, Token},
    read_reply,
};
use crate::{
    Authentication, RemoteError,
    channel::{Channel, Side, sasl_message},
    exception,
    frame::{AUTH_NONE, AUTH_SASL, CONTEXT_CALL_ID, FrameError, MAGIC, MAX_HANDSHAKE_FRAME_BYTES, VERSION},
    socket, unblock,
};

/// The context is queued, and leaves with the first flush.
pub(super) struct Opened {
    pub stream: TcpStream,
    pub channel: Channel,
    pub is_simple: bool,
}

pub(super) async fn open(
    address: &str,
    protocol: &str,
    login: &Login,
    client_id: [u8; 16],
) -> Result<Opened, RpcError> {
    let (mut stream, mut channel) = (socket::connect(address).await?, Channel::new(Side::Client));
    let has_proof = login.uses_kerberos() || login.token.is_some();
    channel.outbox.put_unframed(&MAGIC);
    channel.outbox.put_unframed(&[VERSION, 0, if has_proof { AUTH_SASL } else { AUTH_NONE }]);
    let mut proven = None;
    if has_proof {
        let mut negotiation =
            Negotiation { stream: &mut stream, channel: &mut channel, address, protocol, login };
        // Boxed so that it is no part of every future that may open a connection.
        proven = Box::pin(negotiation.run()).await?;
    }
    let is_simple = proven.is_none();
    let users = proven.unwrap_or_else(|| UserInformationProto {
        effective_user: Some(login.user().into()),
        real_user: login.real_user().map(str::to_owned),
    });
    channel.outbox.push(|frame| {
        CallTag::control(client_id, CONTEXT_CALL_ID).put_header(frame);
        frame.put_message(&IpcConnectionContextProto {
            user_info: Some(users),
            protocol: Some(protocol.into()),
        });
    });
    Ok(Opened { stream, channel, is_simple })
}

struct Negotiation<'a> {
    stream: &'a mut TcpStream,
    channel: &'a mut Channel,
    address: &'a str,
    protocol: &'a str,
    login: &'a Login,
}

impl Negotiation<'_> {
    /// What the context must add to the proof, or `None` if the server takes the client at its word.
    async fn run(&mut self) -> Result<Option<UserInformationProto>, RpcError> {
        let (login, answer) = (self.login, self.ask(sasl_message(SaslState::Negotiate, None)).await?);
        if answer.state == i32::from(SaslState::Success) {
            return self.allow_simple().map(|()| None);
        }
        let offer = |method: &str, mechanism: &str| {
            answer.auths.iter().find(|auth| auth.method == method && auth.mechanism == mechanism).cloned()
        };
        let (agreed, effective_user) = if let Some(token) = &login.token
            && let Some(offer) = offer(Authentication::TOKEN, sasl::DIGEST_MD5)
        {
            (self.by_token(token, offer).await?, None)
        } else if let Some(offer) = offer(Authentication::KERBEROS, sasl::GSSAPI) {
            (self.by_kerberos(offer).await?, Some(login.kerberos_name().into()))
        } else if let Some(offer) = offer(Authentication::SIMPLE, "") {
            self.allow_simple()?;
            self.channel.put_sasl(&initiate(offer, Vec::new()));
            return Ok(None);
        } else {
            return Err(self.refusal(exception::ACCESS_CONTROL, "it offers no method that this client has"));
        };
        if let Some(layer) = agreed.layer {
            self.channel.protect(layer, false)?;
        }
        Ok(Some(UserInformationProto { effective_user, real_user: None }))
    }

    fn allow_simple(&self) -> Result<(), RpcError> {
        if self.login.kerberos.as_ref().is_some_and(|kerberos| !kerberos.settings.allows_simple_fallback) {
            let why = "it asks to fall back to SIMPLE authentication, which needs ipc.client.fallback-to-simple-auth-allowed";
            return Err(self.refusal(exception::ACCESS_CONTROL, why));
        }
        Ok(())
    }

    async fn by_token(&mut self, token: &Token, offer: SaslAuth) -> Result<Agreed, RpcError> {
        let client = token.client(offer.protocol(), offer.server_id(), &self.login.protection);
        let (response, proof) = client.respond(offer.challenge()).map_err(|error| self.failure(error))?;
        let answer = self.ask(initiate(offer, response)).await?;
        let agreed = proof.verify(answer.token()).map_err(|error| self.failure(error))?;
        // Apache's servers send their proof with their success.
        if answer.state != i32::from(SaslState::Success) {
            self.expect(sasl_message(SaslState::Response, Some(Vec::new())), SaslState::Success).await?;
        }
        Ok(agreed)
    }

    async fn by_kerberos(&mut self, offer: SaslAuth) -> Result<Agreed, RpcError> {
        let lacking =
            |why| self.refusal(exception::ACCESS_CONTROL, format_args!("it asks for Kerberos: {why}"));
        let credential = self.login.credential().map_err(lacking)?.clone();
        let kerberos = self.login.kerberos.clone().expect("a login with a credential uses Kerberos");
        let claim = Claim {
            protocol: self.protocol.into(),
            host: split_address(self.address).map_or(self.address, |(host, _)| host).into(),
            address: self.stream.peer_addr()?.ip(),
            name: format!("{}/{}", offer.protocol(), offer.server_id()),
        };
        let turn = kerberos.threads.clone().acquire_owned().await;
        let start = unblock(move || {
            let _turn = turn;
            let server = kerberos.server_principal(&claim)?;
            KerberosClient::start(&credential, &server, &kerberos.settings.protection)
                .map_err(|error| error.to_string())
        });
        let (token, mut client) = start.await.map_err(|why| self.refusal(exception::SASL, why))?;
        let mut request = initiate(offer, token);
        loop {
            let challenge = self.expect(request, SaslState::Challenge).await?;
            match unblock(move || client.step(&challenge)).await.map_err(|error| self.failure(error))? {
                Step::More(token, next) => {
                    (request, client) = (sasl_message(SaslState::Response, Some(token)), next)
                }
                Step::Done((token, agreed)) => {
                    self.expect(sasl_message(SaslState::Response, Some(token)), SaslState::Success).await?;
                    return Ok(agreed);
                }
            }
        }
    }

    /// The token of an answer in this state. So a server cannot cut short the steps in which it proves itself.
    async fn expect(&mut self, request: RpcSaslProto, state: SaslState) -> Result<Bytes, RpcError> {
        let answer = self.ask(request).await?;
        if answer.state != i32::from(state) {
            return Err(self.failure(SaslError::Malformed("it is out of turn")));
        }
        Ok(answer.token.unwrap_or_default())
    }

    async fn ask(&mut self, request: RpcSaslProto) -> Result<RpcSaslProto, RpcError> {
        self.channel.put_sasl(&request);
        poll_fn(|context| self.channel.poll_flush(self.stream, context)).await?;
        loop {
            if let Some(frame) = self.channel.inbox.next_frame_within(MAX_HANDSHAKE_FRAME_BYTES)? {
                return Ok(RpcSaslProto::decode(read_reply(frame)?.outcome?).map_err(FrameError::from)?);
            }
            poll_fn(|context| self.channel.poll_fill(self.stream, context)).await?;
        }
    }

    fn failure(&self, error: SaslError) -> RpcError {
        self.refusal(exception::SASL, error)
    }

    fn refusal(&self, class: &'static str, why: impl std::fmt::Display) -> RpcError {
        RemoteError::new(class, format!("cannot authenticate to {}: {why}", self.address)).into()
    }
}

fn initiate(offer: SaslAuth, token: Vec<u8>) -> RpcSaslProto {
    RpcSaslProto {
        auths: vec![SaslAuth { challenge: None, ..offer }],
        ..sasl_message(SaslState::Initiate, Some(token))
    }
}
