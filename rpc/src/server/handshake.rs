//! What a client must say before its first call, and in which order: the preamble, SASL if it asked for that, and the
//! context that names its user. Owns no socket.

use std::{mem, net::SocketAddr};

use bytes::Bytes;
use staddle_proto::hadoop::{
    IpcConnectionContextProto, RpcSaslProto,
    rpc_response_header_proto::RpcErrorCodeProto as Code,
    rpc_sasl_proto::{SaslAuth, SaslState},
};
use staddle_security::sasl::{self, Agreed, DigestServer, KerberosServer, SaslError, Step};

use super::{Gate, headers::Header, reply::Fatal, report, session::Session};
use crate::{
    Authentication, Caller, Refusal, RemoteError, Service, TokenHolder,
    channel::{Channel, sasl_message},
    exception,
    frame::{AUTH_NONE, AUTH_SASL, CONTEXT_CALL_ID, MAGIC, SASL_CALL_ID, VERSION, take_message},
    unblock,
};

pub(super) const PREAMBLE_BYTES: usize = 7;
/// User names are kept for as long as a connection lasts, and stored as the owners of files.
const MAX_NAME_BYTES: usize = 1024;
/// What a token's handshake calls the server.
const TOKEN_SERVER_NAME: &str = "default";
const NO_METHOD: &str = "NONE";

pub(super) struct Handshake<'a, S> {
    gate: &'a Gate,
    service: &'a S,
    address: SocketAddr,
    stage: Stage,
    /// What is known of the client so far, for the record of a refusal.
    method: &'static str,
    user: Option<String>,
    protocol: Option<String>,
}

/// What the server waits for.
enum Stage {
    Negotiation,
    /// The client's choice among the methods offered. The offer of tokens came with their first challenge.
    Choice(Option<DigestServer>),
    Kerberos(KerberosServer),
    /// A token's holder has been sent the server's proof.
    Acknowledgement(Caller, Agreed),
    /// With whoever has been proven.
    Context(Option<Caller>),
    /// The first call of a client that was refused at its context. The Go client shows only an error that answers a call.
    DoomedCall(Fatal),
    Nothing,
}

fn denied(message: impl Into<String>) -> Fatal {
    Fatal::from(RemoteError::new(exception::ACCESS_CONTROL, message))
}

impl From<SaslError> for Fatal {
    fn from(error: SaslError) -> Self {
        RemoteError::new(exception::SASL, error.to_string()).into()
    }
}

impl<'a, S: Service> Handshake<'a, S> {
    pub fn begin(
        preamble: [u8; PREAMBLE_BYTES],
        address: SocketAddr,
        gate: &'a Gate,
        service: &'a S,
    ) -> Result<Self, Fatal> {
        let [magic @ .., version, _service_class, auth] = preamble;
        if magic != MAGIC {
            return Err(Fatal::new(
                Code::FatalVersionMismatch,
                "this port speaks Hadoop RPC, which opens with hrpc",
            ));
        }
        if version != VERSION {
            let message =
                format!("this server speaks RPC version {VERSION}, and the client version {version}");
            return Err(Fatal::new(Code::FatalVersionMismatch, message));
        }
        let (stage, method) = match auth {
            AUTH_NONE => (Stage::Context(None), Authentication::SIMPLE),
            AUTH_SASL => (Stage::Negotiation, NO_METHOD),
            _ => return Err(denied(format!("unknown authentication protocol {auth}"))),
        };
        Ok(Self { gate, service, address, stage, method, user: None, protocol: None })
    }

    /// Takes one frame, and returns the session if it was the last.
    pub async fn receive(&mut self, frame: Bytes, channel: &mut Channel) -> Result<Option<Session>, Fatal> {
        let mut rest = &frame[..];
        let call_id = Header::take(&mut rest)?.call_id;
        let fatal = match self.advance(call_id, frame.slice_ref(rest), channel).await {
            Ok(session) => return Ok(session),
            Err(fatal) => Fatal { call_id, ..fatal },
        };
        if fatal.code != Code::FatalUnauthorized || fatal.is_logged {
            return Err(fatal);
        }
        // A standby that cannot tell yet has refused nobody.
        if ![exception::STANDBY, exception::RETRIABLE].contains(&&*fatal.error.class) {
            self.report(fatal.error.clone());
        }
        let fatal = Fatal { is_logged: true, ..fatal };
        if call_id == CONTEXT_CALL_ID && self.user.is_some() {
            self.stage = Stage::DoomedCall(fatal);
            return Ok(None);
        }
        Err(fatal)
    }

    /// The client left, or ran out of time. One that has no credentials leaves when it sees the offer.
    pub fn abandon(&self) {
        if matches!(self.stage, Stage::Choice(_)) && self.gate.uses_kerberos() {
            let why = "the client left when it was asked for a ticket or a token";
            self.report(RemoteError::new(exception::ACCESS_CONTROL, why));
        }
    }

    fn report(&self, error: RemoteError) {
        let (user, protocol) = (self.user.clone(), self.protocol.clone());
        report(self.service, &Refusal { address: self.address, method: self.method, user, protocol, error });
    }

    async fn advance(
        &mut self,
        call_id: i32,
        mut body: Bytes,
        channel: &mut Channel,
    ) -> Result<Option<Session>, Fatal> {
        match (mem::replace(&mut self.stage, Stage::Nothing), call_id) {
            (Stage::Context(proven), CONTEXT_CALL_ID) => {
                self.open(proven, take_message(&mut body)?, channel).await.map(Some)
            }
            (Stage::Context(_), _) => Err(Fatal::out_of_turn("the connection context", call_id)),
            (Stage::DoomedCall(fatal), _) => Err(fatal),
            (stage, SASL_CALL_ID) => {
                self.stage = self.negotiate(stage, take_message(&mut body)?, channel).await?;
                Ok(None)
            }
            _ => Err(Fatal::out_of_turn("SASL negotiation", call_id)),
        }
    }

    async fn negotiate(
        &mut self,
        stage: Stage,
        message: RpcSaslProto,
        channel: &mut Channel,
    ) -> Result<Stage, Fatal> {
        let token = message.token.unwrap_or_default();
        match (stage, SaslState::try_from(message.state), &message.auths[..]) {
            (Stage::Negotiation, Ok(SaslState::Negotiate), _) => Ok(self.offer(channel)),
            // A client that knows the server may choose without an offer.
            (Stage::Negotiation, Ok(SaslState::Initiate), [choice]) => {
                self.initiate(choice, None, token, channel).await
            }
            (Stage::Choice(digest), Ok(SaslState::Initiate), [choice]) => {
                self.initiate(choice, digest, token, channel).await
            }
            (Stage::Kerberos(server), Ok(SaslState::Response), _) => {
                self.check_ticket(server, token, channel).await
            }
            (Stage::Acknowledgement(caller, agreed), Ok(SaslState::Response), _) => {
                succeed(caller, agreed, channel)
            }
            _ => Err(SaslError::Malformed("it is out of turn").into()),
        }
    }

    /// Clients take the first method that they have credentials for.
    fn offer(&mut self, channel: &mut Channel) -> Stage {
        let digest = self
            .service
            .takes_tokens()
            .then(|| DigestServer::new("", TOKEN_SERVER_NAME, &self.gate.protection));
        if digest.is_none() && !self.gate.uses_kerberos() {
            // Success at once tells a client to go on without SASL.
            channel.put_sasl(&sasl_message(SaslState::Success, None));
            self.method = Authentication::SIMPLE;
            return Stage::Context(None);
        }
        let offer = |method: &str, mechanism: &str, names: Option<(&str, &str)>| SaslAuth {
            method: method.into(),
            mechanism: mechanism.into(),
            protocol: names.map(|(service, _)| service.into()),
            server_id: names.map(|(_, host)| host.into()),
            challenge: None,
        };
        let by_token = digest.as_ref().map(|digest| SaslAuth {
            challenge: Some(digest.challenge().into()),
            ..offer(Authentication::TOKEN, sasl::DIGEST_MD5, Some(("", TOKEN_SERVER_NAME)))
        });
        let otherwise = match &self.gate.keys {
            Some(keys) => offer(Authentication::KERBEROS, sasl::GSSAPI, Some((&keys.service, &keys.host))),
            None => offer(Authentication::SIMPLE, "", None),
        };
        let auths = by_token.into_iter().chain([otherwise]).collect();
        channel.put_sasl(&RpcSaslProto { auths, ..sasl_message(SaslState::Negotiate, None) });
        Stage::Choice(digest)
    }

    async fn initiate(
        &mut self,
        choice: &SaslAuth,
        digest: Option<DigestServer>,
        token: Bytes,
        channel: &mut Channel,
    ) -> Result<Stage, Fatal> {
        match (choice.method.as_str(), choice.mechanism.as_str(), digest, &self.gate.keys) {
            (Authentication::TOKEN, sasl::DIGEST_MD5, Some(digest), _) => {
                self.method = Authentication::TOKEN;
                self.check_token(digest, &token, channel).await
            }
            (Authentication::KERBEROS, sasl::GSSAPI, _, Some(keys)) => {
                self.method = Authentication::KERBEROS;
                self.check_ticket(KerberosServer::new(&keys.acceptor, &self.gate.protection), token, channel)
                    .await
            }
            // It gets no answer. Under Kerberos it is refused once it has named its user.
            (Authentication::SIMPLE, ..) => {
                self.method = Authentication::SIMPLE;
                Ok(Stage::Context(None))
            }
            _ => Err(self.not_enabled("That")),
        }
    }

    fn not_enabled(&self, method: &str) -> Fatal {
        let tokens = if self.service.takes_tokens() { "TOKEN, " } else { "" };
        let other = if self.gate.uses_kerberos() { Authentication::KERBEROS } else { Authentication::SIMPLE };
        denied(format!("{method} authentication is not enabled.  Available:[{tokens}{other}]"))
    }

    async fn check_token(
        &mut self,
        digest: DigestServer,
        response: &[u8],
        channel: &mut Channel,
    ) -> Result<Stage, Fatal> {
        let claim = digest.receive(response)?;
        let identifier = sasl::decode(claim.user())?;
        let TokenHolder { user, real_user, password } = self.service.token(&identifier).await?;
        self.user = Some(user.clone());
        let (proof, agreed) = claim.verify(sasl::encode(&password).as_bytes())?;
        // The Go client needs the proof as a challenge of its own, and the others take it either way.
        channel.put_sasl(&sasl_message(SaslState::Challenge, Some(proof)));
        let authentication = Authentication::Token { identifier: identifier.into() };
        Ok(Stage::Acknowledgement(Caller { user, real_user, address: self.address, authentication }, agreed))
    }

    async fn check_ticket(
        &mut self,
        server: KerberosServer,
        response: Bytes,
        channel: &mut Channel,
    ) -> Result<Stage, Fatal> {
        let keys = self.gate.keys.as_ref().expect("only a server with keys starts on Kerberos");
        let turn = keys.checks.clone().acquire_owned().await;
        let step = unblock(move || {
            // Held by the thread, which goes on even if the connection closes.
            let _turn = turn;
            server.step(&response)
        });
        match step.await? {
            Step::More(challenge, server) => {
                channel.put_sasl(&sasl_message(SaslState::Challenge, Some(challenge)));
                Ok(Stage::Kerberos(server))
            }
            Step::Done((principal, agreed)) => {
                let user = self.short_name(&principal)?;
                let authentication = Authentication::Kerberos { principal };
                succeed(
                    Caller { user, real_user: None, address: self.address, authentication },
                    agreed,
                    channel,
                )
            }
        }
    }

    /// Also notes the name, unless an earlier one was noted.
    fn short_name(&mut self, name: &str) -> Result<String, Fatal> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(denied(format!(
                "the connection context must name a user, in at most {MAX_NAME_BYTES} bytes"
            )));
        }
        let short_name = self.gate.name_rules().short_name(name);
        self.user.get_or_insert_with(|| short_name.as_deref().unwrap_or(name).into());
        short_name.map_err(|error| denied(error.to_string()))
    }

    async fn open(
        &mut self,
        proven: Option<Caller>,
        context: IpcConnectionContextProto,
        channel: &Channel,
    ) -> Result<Session, Fatal> {
        self.protocol = context.protocol.filter(|protocol| protocol.len() <= MAX_NAME_BYTES);
        let by_kerberos = self.method == Authentication::KERBEROS;
        if channel.is_input_unprotected() && !(by_kerberos && self.gate.allows_unwrapped_calls) {
            let hint = if by_kerberos { "; staddle.rpc.unwrapped-calls.allowed would let it in" } else { "" };
            return Err(denied(format!("the client agreed to protect its calls, and does not{hint}")));
        }
        let users = context.user_info.unwrap_or_default();
        let caller = match proven {
            Some(caller) => self.with_named_user(caller, users.effective_user)?,
            None => self.by_word(&users.effective_user.unwrap_or_default(), users.real_user)?,
        };
        // Without a protocol here, each call is admitted by itself.
        if let Some(protocol) = &self.protocol {
            self.service.admit(&caller, protocol).await?;
        }
        Ok(Session::new(caller, self.protocol.take()))
    }

    fn by_word(&mut self, user: &str, real_user: Option<String>) -> Result<Caller, Fatal> {
        let user = self.short_name(user);
        if self.gate.uses_kerberos() {
            return Err(self.not_enabled(Authentication::SIMPLE));
        }
        let user = user?;
        let real_user =
            real_user.filter(|name| !name.is_empty()).map(|name| self.short_name(&name)).transpose()?;
        Ok(Caller {
            real_user: real_user.filter(|real_user| *real_user != user),
            ..Caller::simple(user, self.address)
        })
    }

    /// A proven caller who names another user acts for them, if the service then admits that.
    fn with_named_user(&mut self, proven: Caller, named: Option<String>) -> Result<Caller, Fatal> {
        let Some(named) = named.filter(|name| !name.is_empty() && *name != proven.user) else {
            return Ok(proven);
        };
        let user = self.short_name(&named)?;
        if user == proven.user {
            Ok(proven)
        } else if matches!(proven.authentication, Authentication::Token { .. }) {
            Err(denied(format!("the token is {:?}'s, and the client claims to be {user:?}", proven.user)))
        } else {
            Ok(Caller { user, real_user: Some(proven.user), ..proven })
        }
    }
}

fn succeed(caller: Caller, agreed: Agreed, channel: &mut Channel) -> Result<Stage, Fatal> {
    channel.put_sasl(&sasl_message(SaslState::Success, None));
    if let Some(layer) = agreed.layer {
        channel.protect(layer, matches!(caller.authentication, Authentication::Token { .. }))?;
    }
    Ok(Stage::Context(Some(caller)))
}
