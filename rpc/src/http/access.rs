//! Finds out who sends a request: by a Kerberos ticket, by the cookie that an earlier one earned, or by its own word.

use std::sync::Arc;

use anyhow::Context;
use axum::{
    http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts},
    response::Response,
};
use hyper::ext::ReasonPhrase;
use staddle_config::{Config, HttpAccess, HttpProof, HttpRole, SpnegoSettings, keys, login_name};
use staddle_security::{
    authorization::Authorizer,
    gss::Acceptor,
    principal::{NameRules, with_host},
    spnego::{self, COOKIE_NAME, Cookies, Session},
};
use tokio::sync::Semaphore;

use super::{
    Visit,
    refusal::{denied, exception_response},
    resource::{Resource, parameter},
};
use crate::{Authentication, Caller, unblock, wall_millis};

/// Tickets and groups are checked on other threads, of which strangers get no more than these.
const MAX_BLOCKING_CHECKS: usize = 4;

pub(super) struct Doorkeeper {
    role: HttpRole,
    settings: HttpAccess,
    kerberos: Option<(Acceptor, NameRules)>,
    cookies: Cookies,
    /// Present if the figures are for administrators alone.
    authorizer: Option<Authorizer>,
    checks: Arc<Semaphore>,
}

/// The answer to a request that goes no further.
pub(super) type TurnedAway = Box<Response>;

impl Doorkeeper {
    /// It blocks. `host` is what `_HOST` stands for.
    pub fn open(config: &Config, role: HttpRole, settings: HttpAccess, host: &str) -> anyhow::Result<Self> {
        let open = |SpnegoSettings { principal, keytab }: &SpnegoSettings| {
            let principal = principal.as_ref().map(|pattern| with_host(pattern, host));
            let acceptor = Acceptor::from_keytab(keytab, principal.as_deref())
                .with_context(|| format!("cannot take tickets over HTTP ({})", keys::WEB_PRINCIPAL.name()))?;
            anyhow::Ok((acceptor, NameRules::from_config(config)?))
        };
        let cookies = match &settings.cookies.secret_file {
            Some(path) => Cookies::from_file(path).context(keys::HTTP_COOKIE_SECRET_FILE.name())?,
            None => Cookies::random(),
        };
        Ok(Self {
            role,
            kerberos: settings.spnego.as_ref().map(open).transpose()?,
            cookies,
            authorizer: settings.figures_need_admin.then(|| authorizer(config, host)).transpose()?,
            checks: Arc::new(Semaphore::new(MAX_BLOCKING_CHECKS)),
            settings,
        })
    }

    pub fn uses_kerberos(&self) -> bool {
        self.settings.files == HttpProof::Kerberos
    }

    /// Who asks, unless only a delegation token can tell. `reply` gets the headers that the answer must have.
    pub async fn admit(
        &self,
        head: &Parts,
        visit: &Visit,
        reply: &mut HeaderMap,
    ) -> Result<Option<Caller>, TurnedAway> {
        let (settings, resource) = (&self.settings, visit.resource);
        let is_opened =
            !resource.is_files() && settings.open_paths.iter().any(|path| path == head.uri.path());
        let proof = match resource {
            _ if resource.is_files() => settings.files,
            _ if is_opened => HttpProof::None,
            Resource::Figures => settings.figures,
            _ => settings.pages,
        };
        let takes_token = || self.role == HttpRole::DataNode || parameter(&head.uri, "delegation").is_some();
        let mut caller = match proof {
            HttpProof::Kerberos if resource == Resource::WebHdfs && takes_token() => return Ok(None),
            HttpProof::Kerberos => self.by_ticket(head, visit, reply).await?,
            _ => self.by_name(head, visit, proof, reply)?,
        };
        if resource == Resource::Figures && !is_opened {
            self.check_administrator(&caller, visit).await?;
        }
        let proxied =
            parameter(&head.uri, "doas").filter(|_| resource.is_files()).map(|name| self.shorten(name));
        if let Some(user) = proxied.filter(|user| *user != caller.user) {
            caller.real_user = Some(std::mem::replace(&mut caller.user, user));
        }
        Ok(Some(caller))
    }

    /// A proxy user may name a principal.
    fn shorten(&self, name: String) -> String {
        self.kerberos.as_ref().and_then(|(_, rules)| rules.short_name(&name).ok()).unwrap_or(name)
    }

    fn by_name(
        &self,
        head: &Parts,
        visit: &Visit,
        proof: HttpProof,
        reply: &mut HeaderMap,
    ) -> Result<Caller, TurnedAway> {
        // DFSck has a parameter of its own, to which older versions append the user's groups.
        let ugi = || parameter(&head.uri, "ugi").filter(|_| visit.resource == Resource::Fsck);
        let mut user =
            parameter(&head.uri, "user.name").or_else(|| Some(ugi()?.split(',').next()?.to_owned()));
        // A page's scripts and figures are fetched without its query.
        if proof == HttpProof::Name && !visit.resource.is_files() {
            match &user {
                Some(user) => self.give_cookie(user, None, visit, reply),
                None => user = self.session(head).map(|session| session.user),
            }
        }
        match user.or_else(|| (proof == HttpProof::None).then(|| self.settings.anonymous_user.clone())) {
            Some(user) => Ok(Caller::simple(user, visit.address)),
            None => {
                let reason = "Authentication required: the request has no user.name";
                visit.report(None, "SIMPLE", reason);
                Err(challenge("PseudoAuth", reason))
            }
        }
    }

    async fn by_ticket(
        &self,
        head: &Parts,
        visit: &Visit,
        reply: &mut HeaderMap,
    ) -> Result<Caller, TurnedAway> {
        let refuse = |cause: &dyn std::fmt::Display| {
            let reason = format!("Authentication failed: {cause}");
            visit.connection.answered_challenge();
            visit.report(None, "KERBEROS", &reason);
            Box::new(exception_response(&denied(reason)))
        };
        let offered =
            head.headers.get(header::AUTHORIZATION).map(|value| spnego::decode_header(value.as_bytes()));
        let token =
            offered.transpose().map_err(|error| refuse(&error))?.flatten().filter(|it| !it.is_empty());
        let session = self.session(head).and_then(|session| Some((session.user, session.principal?)));
        let (user, principal) = match (token, session) {
            (Some(token), _) => {
                let (acceptor, rules) =
                    self.kerberos.as_ref().ok_or_else(|| refuse(&"this daemon serves no files"))?;
                let acceptor = acceptor.clone();
                let accepted = self.check(move || spnego::accept(&acceptor, &token)).await;
                let spnego::Accepted { principal, answer } = accepted.map_err(|error| refuse(&error))?;
                let user = rules.short_name(&principal).map_err(|error| refuse(&error))?;
                if !answer.is_empty() {
                    reply.insert(header::WWW_AUTHENTICATE, header_value(spnego::encode_header(&answer)));
                }
                self.give_cookie(&user, Some(&principal), visit, reply);
                (user, principal)
            }
            (None, Some(known)) => known,
            (None, None) => {
                let reason = "Authentication required: the request has no Kerberos ticket";
                visit.connection.challenged(visit.refusal(None, "KERBEROS", reason));
                return Err(challenge(spnego::SCHEME, reason));
            }
        };
        visit.connection.answered_challenge();
        let authentication = Authentication::Kerberos { principal };
        Ok(Caller { authentication, ..Caller::simple(user, visit.address) })
    }

    async fn check_administrator(&self, caller: &Caller, visit: &Visit) -> Result<(), TurnedAway> {
        let Some(authorizer) = self.authorizer.clone() else { return Ok(()) };
        let (user, address) = (caller.user.clone(), caller.address.ip());
        let standing = self.check(move || authorizer.admit("", &user, None, address)).await;
        if standing.is_ok_and(|it| it.is_superuser || it.is_administrator) {
            return Ok(());
        }
        let reason = format!("Access denied for user {}. Only administrators may see this", caller.user);
        visit.report(Some(&caller.user), caller.authentication.name(), &reason);
        Err(Box::new(exception_response(&denied(reason))))
    }

    async fn check<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        // The thread keeps the turn, since it runs on when its client hangs up.
        let turn = self.checks.clone().acquire_owned().await;
        unblock(move || {
            let _turn = turn;
            work()
        })
        .await
    }

    fn session(&self, head: &Parts) -> Option<Session> {
        let mut headers = head.headers.get_all(header::COOKIE).iter();
        headers.find_map(|header| self.cookies.verify(header.as_bytes(), wall_millis()))
    }

    fn give_cookie(&self, user: &str, principal: Option<&str>, visit: &Visit, reply: &mut HeaderMap) {
        let settings = &self.settings.cookies;
        let value = self.cookies.sign(&Session {
            user: user.to_owned(),
            principal: principal.map(str::to_owned),
            expires_millis: wall_millis() + settings.validity.as_millis() as u64,
        });
        let domain = settings.domain.as_ref().map(|domain| format!("; Domain={domain}")).unwrap_or_default();
        let secure = if visit.is_secure { "; Secure" } else { "" };
        let cookie = format!("{COOKIE_NAME}=\"{value}\"; Path=/{domain}{secure}; HttpOnly; SameSite=Strict");
        reply.insert(header::SET_COOKIE, header_value(cookie));
    }
}

/// JournalNodes have no principal, so under Kerberos every daemon takes the NameNode's for the superuser.
fn authorizer(config: &Config, host: &str) -> anyhow::Result<Authorizer> {
    let superuser = match config.given(keys::NAMENODE_PRINCIPAL)? {
        Some(pattern) if config.uses_kerberos()? => {
            NameRules::from_config(config)?.short_name(&with_host(&pattern, host))?
        }
        _ => login_name(),
    };
    Ok(Authorizer::from_config(config, &superuser)?)
}

fn challenge(scheme: &'static str, reason: &str) -> TurnedAway {
    let mut response = exception_response(&denied(reason));
    *response.status_mut() = StatusCode::UNAUTHORIZED;
    response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(scheme));
    // Of a 401, Hadoop's client shows nothing else.
    response.extensions_mut().insert(ReasonPhrase::from_static(b"Authentication required"));
    Box::new(response)
}

fn header_value(text: String) -> HeaderValue {
    text.try_into().expect("base64, escaped names and a checked domain are visible ASCII")
}
