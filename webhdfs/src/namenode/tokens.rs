//! Delegation tokens: the three operations, and the token with which a redirect lets a DataNode act for its client.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::json;
use staddle_proto::hadoop::{
    CancelDelegationTokenRequestProto, GetDelegationTokenRequestProto, GetDelegationTokenResponseProto,
    RenewDelegationTokenRequestProto, RenewDelegationTokenResponseProto, TokenProto,
};
use staddle_rpc::{Authentication, RemoteError, exception, http::escape};
use staddle_security::delegation::{SWEBHDFS_KIND, Token, WEBHDFS_KIND};

use super::Exchange;
use crate::answer::{self, Answer, Outcome, illegal};

/// Further callers get a token for each redirect.
const MAX_KEPT_TOKENS: usize = 4_096;
/// A token is handed out again for this part of its life, so that a transfer has nearly all of it.
const REUSE_SHARE: u32 = 24;

/// A user, and the principal that proved itself for that user.
type Owner = (String, String);

/// Each token costs an edit, and memory for a day, so a client's redirects share one.
pub(super) struct RedirectTokens {
    reuse_for: Duration,
    kept: Mutex<HashMap<Owner, (Token, Instant)>>,
}

impl RedirectTokens {
    pub fn new(lifetime: Duration) -> Self {
        Self { reuse_for: lifetime / REUSE_SHARE, kept: Mutex::default() }
    }

    fn get(&self, owner: &Owner) -> Option<Token> {
        self.kept
            .lock()
            .get(owner)
            .filter(|(_, issued)| issued.elapsed() < self.reuse_for)
            .map(|it| it.0.clone())
    }

    fn keep(&self, owner: Owner, token: Token) {
        let (mut kept, now) = (self.kept.lock(), Instant::now());
        if kept.len() >= MAX_KEPT_TOKENS {
            kept.retain(|_, (_, issued)| now.duration_since(*issued) < self.reuse_for);
        }
        if kept.len() < MAX_KEPT_TOKENS {
            kept.insert(owner, (token, now));
        }
    }
}

impl Exchange {
    pub(super) async fn get_token(&self) -> Answer {
        let query = &self.query;
        if query.text("delegation").is_some() {
            return Err(illegal("delegation parameter is not null."));
        }
        let token = self.issue(query.text("renewer").unwrap_or(&self.caller.user)).await?.map(|token| {
            let kind = query.text("kind").map_or(token.kind, String::from);
            let service = query.text("service").map_or(token.service, String::from);
            json!({ "urlString": Token { kind, service, ..token }.to_url_string() })
        });
        Ok(answer::json(&json!({ "Token": token })))
    }

    pub(super) async fn renew_token(&self) -> Answer {
        let request = RenewDelegationTokenRequestProto { token: self.named_token()? };
        let RenewDelegationTokenResponseProto { new_expiry_time } =
            self.call("renewDelegationToken", request).await?;
        Ok(answer::json(&json!({ "long": new_expiry_time })))
    }

    pub(super) async fn cancel_token(&self) -> Answer {
        self.run("cancelDelegationToken", CancelDelegationTokenRequestProto { token: self.named_token()? })
            .await
    }

    /// The parameters by which a DataNode will know the caller.
    pub(super) async fn credentials(&self) -> Outcome<String> {
        let caller = &self.caller;
        Ok(match (&caller.authentication, &caller.real_user) {
            (Authentication::Simple, None) => format!("user.name={}", escape(&caller.user)),
            (Authentication::Simple, Some(proxy)) => {
                format!("user.name={}&doas={}", escape(proxy), escape(&caller.user))
            }
            (Authentication::Token { .. }, _) => {
                format!("delegation={}", escape(self.query.required("delegation")?))
            }
            (Authentication::Kerberos { principal }, _) => {
                let token = self.redirect_token((caller.user.clone(), principal.clone())).await?;
                format!("delegation={}", token.to_url_string())
            }
        })
    }

    async fn redirect_token(&self, owner: Owner) -> Outcome<Token> {
        let site = &self.site;
        // Its owner may have cancelled it.
        if let Some(token) = site.redirect_tokens.get(&owner)
            && site.namenode.token_caller(&token, self.caller.address).await.is_ok()
        {
            return Ok(token);
        }
        // Whoever sees the URL has the token, so nobody may renew it.
        let token = self.issue("").await?;
        let token = token.ok_or_else(|| RemoteError::new(exception::IO, "This NameNode issues no tokens"))?;
        site.redirect_tokens.keep(owner, token.clone());
        Ok(token)
    }

    /// `None` without Kerberos.
    async fn issue(&self, renewer: &str) -> Outcome<Option<Token>> {
        let request = GetDelegationTokenRequestProto { renewer: renewer.into() };
        let GetDelegationTokenResponseProto { token } = self.call("getDelegationToken", request).await?;
        let kind = if self.is_secure { SWEBHDFS_KIND } else { WEBHDFS_KIND };
        Ok(token.map(|token| Token {
            kind: kind.into(),
            service: self.site.nameservice.clone(),
            ..token.into()
        }))
    }

    fn named_token(&self) -> Outcome<TokenProto> {
        Ok(self.query.token("token")?.ok_or_else(|| self.query.missing("token"))?.into())
    }
}
