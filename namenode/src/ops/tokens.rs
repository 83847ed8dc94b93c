//! Issuing, renewing, cancelling and forgetting delegation tokens.

use std::time::Duration;

use bytes::Bytes;
use staddle_security::delegation::{HDFS_KIND, Identifier, MasterKey, Token};

use super::{Failure, Fault, Outcome, Reading, Writing};
use crate::edits::Edit;

/// Each token in force keeps its three names in memory.
const MAX_NAME_BYTES: usize = 256;
/// About 100 µs of looking, and 2 ms if all have expired.
const SWEEP_SLICE_TOKENS: usize = 8_192;

/// The names that go into a new token.
#[derive(Clone, Copy)]
pub struct TokenNames<'a> {
    pub owner: &'a str,
    pub renewer: &'a str,
    pub real_user: &'a str,
}

impl Reading<'_> {
    /// The password of a token that is in force at `time`.
    pub fn token_password(self, identifier: &Identifier, time: i64) -> Outcome<Bytes> {
        match self.state.ledger.tokens.look_up(identifier) {
            Some((expires, password)) if time <= expires => Ok(password),
            Some(_) => Err(Failure::InvalidToken.because(format!("token ({identifier}) is expired"))),
            None => Err(unknown(identifier)),
        }
    }
}

impl Writing<'_> {
    /// `spare_key` becomes the master key, if a new one is due.
    pub fn issue_token(&mut self, names: TokenNames<'_>, spare_key: MasterKey) -> Outcome<Token> {
        let TokenNames { owner, renewer, real_user } = names;
        if let Some(name) = [owner, renewer, real_user].iter().find(|name| name.len() > MAX_NAME_BYTES) {
            let message =
                format!("A token's name has {} bytes, and the limit is {MAX_NAME_BYTES}", name.len());
            return Err(Failure::IllegalArgument.because(message));
        }
        self.check_room_for_token(owner)?;
        let key_id = self.current_token_key(spare_key);
        let identifier = Identifier {
            owner: owner.into(),
            renewer: renewer.into(),
            real_user: real_user.into(),
            issued: self.time,
            max_date: self.after(self.state.settings.tokens.max_lifetime),
            sequence: self.state.ledger.tokens.next_sequence(),
            key_id,
        };
        let expires = self.next_expiry(&identifier);
        self.apply(Edit::IssueToken { identifier: Box::new(identifier.clone()), expires });
        let password = self.read().token_password(&identifier, self.time)?;
        Ok(Token {
            identifier: identifier.encode().into(),
            password,
            kind: HDFS_KIND.into(),
            service: String::new(),
        })
    }

    /// Returns the new time of expiry.
    pub fn renew_token(&mut self, identifier: &Identifier, token: &Token) -> Outcome<i64> {
        let user = &self.request.user.name;
        if identifier.renewer != *user {
            let problem = match &*identifier.renewer {
                "" => "without a renewer",
                _ => "with non-matching renewer",
            };
            let message = format!("{user} tries to renew a token ({identifier}) {problem}");
            return Err(Failure::AccessDenied.because(message));
        }
        check_password(identifier, token, &self.read().token_password(identifier, self.time)?)?;
        let expires = self.next_expiry(identifier);
        self.apply(Edit::RenewToken { sequence: identifier.sequence, expires });
        Ok(expires)
    }

    /// `owner` is the short name of the token's owner.
    pub fn cancel_token(&mut self, identifier: &Identifier, token: &Token, owner: &str) -> Outcome<()> {
        let user = &self.request.user.name;
        if owner != user && identifier.renewer != *user {
            let message = format!("{user} is not authorized to cancel the token ({identifier})");
            return Err(Failure::AccessDenied.because(message));
        }
        let (_, password) =
            self.state.ledger.tokens.look_up(identifier).ok_or_else(|| unknown(identifier))?;
        check_password(identifier, token, &password)?;
        self.commit(Edit::CancelToken { sequence: identifier.sequence })
    }

    /// Forgets the expired among one slice of the tokens. Returns the number at which the next slice starts.
    pub fn sweep_tokens(&mut self, first: i32) -> i32 {
        let mut tokens = self.state.ledger.tokens.starting_at(first);
        let expired = tokens.by_ref().take(SWEEP_SLICE_TOKENS).filter(|issued| issued.expires < self.time);
        let sequences: Vec<_> = expired.map(|issued| issued.identifier.sequence).collect();
        let next = tokens.next().map_or(0, |issued| issued.identifier.sequence);
        drop(tokens);
        if !sequences.is_empty() {
            self.apply(Edit::ExpireTokens { sequences });
        }
        next
    }

    fn check_room_for_token(&self, owner: &str) -> Outcome<()> {
        let (tokens, settings) = (&self.state.ledger.tokens, &self.state.settings.tokens);
        let (holder, limit, key) = match tokens.count_of(owner) >= settings.limit_per_owner {
            true => (owner, settings.limit_per_owner, staddle_config::keys::TOKEN_LIMIT_PER_OWNER),
            false if tokens.count() < settings.limit => return Ok(()),
            false => ("The cluster", settings.limit, staddle_config::keys::TOKEN_LIMIT),
        };
        Err(Failure::Io.because(format!(
            "{holder} has {limit} delegation tokens, which is the limit ({}). Cancel those that are not needed",
            key.name()
        )))
    }

    fn current_token_key(&mut self, spare_key: MasterKey) -> i32 {
        let interval = self.state.settings.tokens.key_update_interval.as_millis() as i64;
        let newest = self.state.ledger.tokens.keys().next_back().map(|(id, key)| (id, key.made));
        match newest {
            Some((id, made)) if self.time - made < interval || id == i32::MAX => id,
            _ => {
                let id = newest.map_or(1, |(id, _)| id + 1);
                self.apply(Edit::RollTokenKey { id, secret: spare_key });
                id
            }
        }
    }

    fn next_expiry(&self, identifier: &Identifier) -> i64 {
        self.after(self.state.settings.tokens.renew_interval).min(identifier.max_date)
    }

    fn after(&self, span: Duration) -> i64 {
        self.time + span.as_millis() as i64
    }
}

/// YARN and Spark know this refusal by its first words.
fn unknown(identifier: &Identifier) -> Fault {
    Failure::InvalidToken
        .because(format!("token ({identifier}) can't be found in cache: it is expired or cancelled"))
}

fn check_password(identifier: &Identifier, token: &Token, password: &[u8]) -> Outcome<()> {
    match token.has_password(password) {
        true => Ok(()),
        false => Err(Failure::AccessDenied.because(format!("token ({identifier}) has the wrong password"))),
    }
}
