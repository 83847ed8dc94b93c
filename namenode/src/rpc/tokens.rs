//! Delegation tokens at the edge: ClientProtocol's three calls, and whom a token lets in.

use std::net::SocketAddr;

use staddle_proto::hadoop::*;
use staddle_rpc::{Authentication, CallError, Caller, RemoteError, TokenHolder, exception};
use staddle_security::delegation::{Identifier, MasterKey, Token};

use super::{Edge, Exchange, Reply, empty, reply};
use crate::clock;
use crate::ops::{Failure, Reading, Request, TokenNames, Writing};

impl Edge {
    /// Who presents `token` over HTTP, where its password comes with it.
    pub async fn caller_of_token(&self, token: &Token, address: SocketAddr) -> Result<Caller, CallError> {
        let TokenHolder { user, real_user, password } = self.token_holder(&token.identifier).await?;
        if !token.has_password(&password) {
            return Err(invalid("the token's password is wrong").into());
        }
        let authentication = Authentication::Token { identifier: token.identifier.clone() };
        Ok(Caller { user, real_user, address, authentication })
    }

    /// Any NameNode lets in a token that it knows to be in force, and its role then decides about each call. Only
    /// the active refuses one: another may not yet have heard of its issue or its renewal.
    pub(super) async fn token_holder(&self, identifier: &[u8]) -> Result<TokenHolder, RemoteError> {
        let (node, identifier) = (&self.node, decode(identifier)?);
        let password = |view: Reading<'_>| view.token_password(&identifier, clock::wall_millis());
        let password =
            match node.glance(password) {
                Ok(password) => password,
                Err(_) => node.read(&Request::new(node.own_request.user.clone()), password).await.map_err(
                    |error| match error {
                        CallError::Remote(error) => error,
                        other => RemoteError::new(exception::STANDBY, other.to_string()),
                    },
                )?,
            };
        let real_user = Some(&identifier.real_user).filter(|name| !name.is_empty());
        Ok(TokenHolder {
            user: self.short_name(&identifier.owner).map_err(invalid)?,
            real_user: real_user.map(|name| self.short_name(name)).transpose().map_err(invalid)?,
            password: password.into(),
        })
    }

    fn short_name(&self, principal: &str) -> Result<String, String> {
        self.node.gate.name_rules().short_name(principal).map_err(|error| error.to_string())
    }
}

impl Exchange<'_> {
    pub(super) async fn get_token(&self) -> Reply {
        let GetDelegationTokenRequestProto { renewer } = self.call.decode()?;
        // Every job asks, and takes no token for an answer.
        if !self.node.issues_tokens() {
            return empty(self.node.read(self.request, |_| Ok(())).await?);
        }
        let (caller, principal) = (&*self.call.caller, self.principal("issued")?);
        let renewer = match &*renewer {
            "" => renewer,
            named => self.edge.short_name(named).map_err(|why| Failure::IllegalArgument.because(why))?,
        };
        let names = match caller.real_user {
            Some(_) => TokenNames { owner: &caller.user, renewer: &renewer, real_user: principal },
            None => TokenNames { owner: principal, renewer: &renewer, real_user: "" },
        };
        // The token must come back as this very user, whatever a proxy user calls it.
        if self.edge.short_name(names.owner).as_ref() != Ok(&caller.user) {
            let message = format!("{:?} is not a short name, so it cannot own a token", caller.user);
            return Err(Failure::IllegalArgument.because(message).into());
        }
        let spare_key = MasterKey::random();
        let token = self.node.change(self.request, |tx| tx.issue_token(names, spare_key)).await?;
        reply(GetDelegationTokenResponseProto { token: Some(token.into()) })
    }

    pub(super) async fn renew_token(&self) -> Reply {
        let token = Token::from(self.call.decode::<RenewDelegationTokenRequestProto>()?.token);
        self.principal("renewed")?;
        let identifier = decode(&token.identifier)?;
        let expires = self.node.change(self.request, |tx| tx.renew_token(&identifier, &token)).await?;
        reply(RenewDelegationTokenResponseProto { new_expiry_time: expires.cast_unsigned() })
    }

    pub(super) async fn cancel_token(&self) -> Reply {
        let token = Token::from(self.call.decode::<CancelDelegationTokenRequestProto>()?.token);
        let identifier = decode(&token.identifier)?;
        let owner = self.edge.short_name(&identifier.owner).map_err(invalid)?;
        let cancel = |tx: &mut Writing<'_>| tx.cancel_token(&identifier, &token, &owner);
        empty(self.node.change_once(self.request, cancel, |_| Ok(())).await?)
    }

    /// The full name of whoever authenticated. A token must not be able to prolong itself, or to beget another.
    fn principal(&self, action: &str) -> Result<&str, CallError> {
        let caller = &*self.call.caller;
        match &caller.authentication {
            Authentication::Kerberos { principal } => Ok(principal),
            Authentication::Simple if !self.node.gate.uses_kerberos() => {
                Ok(caller.real_user.as_ref().unwrap_or(&caller.user))
            }
            _ => Err(Failure::Io
                .because(format!("Delegation Token can be {action} only with kerberos or web authentication"))
                .into()),
        }
    }
}

fn decode(identifier: &[u8]) -> Result<Identifier, RemoteError> {
    Identifier::decode(identifier).map_err(|error| invalid(error.to_string()))
}

fn invalid(message: impl Into<String>) -> RemoteError {
    RemoteError::new(exception::INVALID_TOKEN, message)
}
