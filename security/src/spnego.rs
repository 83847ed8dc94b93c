//! Kerberos over HTTP: the `Negotiate` headers of RFC 4559, and Hadoop's signed `hadoop.auth` cookie, which spares a
//! client the ticket on its further requests.

use std::{fmt, path::Path};

use anyhow::{Context, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ring::hmac;

use crate::{
    gss::{Acceptor, GssError},
    secret::read_private,
};

pub const SCHEME: &str = "Negotiate";
pub const COOKIE_NAME: &str = "hadoop.auth";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/').remove(b'@');
/// Any cookie lets its holder try secrets offline.
const MIN_SECRET_BYTES: usize = 32;
const NTLM_SIGNATURE: &[u8] = b"NTLMSSP\0";

#[derive(Debug, thiserror::Error)]
pub enum SpnegoError {
    #[error("the Negotiate header is not in base64")]
    Encoding,
    #[error("the client offered NTLM, so it has no Kerberos ticket for this host")]
    Ntlm,
    #[error("the client offered no Kerberos ticket")]
    NoTicket,
    #[error("the ticket is for {0}, which is no HTTP principal")]
    OtherService(String),
    #[error(transparent)]
    Gss(#[from] GssError),
}

/// The token in an `Authorization` or `WWW-Authenticate` header, which may be empty. `None` for another scheme.
pub fn decode_header(value: &[u8]) -> Result<Option<Vec<u8>>, SpnegoError> {
    let mut words = value.trim_ascii().splitn(2, |byte| *byte == b' ');
    if !words.next().is_some_and(|scheme| scheme.eq_ignore_ascii_case(SCHEME.as_bytes())) {
        return Ok(None);
    }
    STANDARD
        .decode(words.next().unwrap_or_default().trim_ascii())
        .map(Some)
        .map_err(|_| SpnegoError::Encoding)
}

pub fn encode_header(token: &[u8]) -> String {
    format!("{SCHEME} {}", STANDARD.encode(token))
}

pub struct Accepted {
    pub principal: String,
    /// Proves the server to a client that asked for that, and is otherwise empty.
    pub answer: Vec<u8>,
}

/// Checks a client's token. Kerberos needs one round, so no state outlives a request. It blocks.
pub fn accept(acceptor: &Acceptor, token: &[u8]) -> Result<Accepted, SpnegoError> {
    if token.starts_with(NTLM_SIGNATURE) {
        return Err(SpnegoError::Ntlm);
    }
    let mut context = acceptor.accept();
    let answer = context.step(token)?;
    if !context.is_established() {
        return Err(SpnegoError::NoTicket);
    }
    // A keytab may hold the daemon's RPC key too, and a ticket that was seen there must open nothing here.
    let server = context.server()?;
    if !server.starts_with("HTTP/") {
        return Err(SpnegoError::OtherService(server));
    }
    Ok(Accepted { principal: context.client()?, answer })
}

/// What a cookie vouches for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    pub user: String,
    /// `None` if the user gave only a name.
    pub principal: Option<String>,
    pub expires_millis: u64,
}

/// Signs and checks cookies, in the form that Hadoop's clients parse.
pub struct Cookies(hmac::Key);

impl Cookies {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    pub fn random() -> Self {
        Self::new(&rand::random::<[u8; 32]>())
    }

    /// Whoever knows the secret can be any user, the superuser too.
    pub fn from_file(path: &Path) -> anyhow::Result<Self> {
        let secret = read_private(path).with_context(|| format!("cannot use {path:?}"))?;
        ensure!(
            secret.len() >= MIN_SECRET_BYTES,
            "{path:?} has under {MIN_SECRET_BYTES} bytes: fill it with `head -c 32 /dev/urandom`"
        );
        Ok(Self::new(&secret))
    }

    /// The cookie's value, which is safe between quotes in a header.
    pub fn sign(&self, session: &Session) -> String {
        let escape = |text| utf8_percent_encode(text, ESCAPED);
        let kind = if session.principal.is_some() { "kerberos" } else { "simple" };
        let principal = session.principal.as_deref().unwrap_or(&session.user);
        let claim = format!(
            "u={}&p={}&t={kind}&e={}",
            escape(&session.user),
            escape(principal),
            session.expires_millis
        );
        format!("{claim}&s={}", STANDARD.encode(hmac::sign(&self.0, claim.as_bytes())))
    }

    /// The session in a `Cookie` header, if it has one that is signed with this secret and has not expired. A
    /// browser also sends the cookies of the host's other ports.
    pub fn verify(&self, header: &[u8], now_millis: u64) -> Option<Session> {
        let cookies = str::from_utf8(header).ok()?.split(';');
        let mut values =
            cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='));
        values
            .find_map(|value| self.open(value.trim_matches('"')).filter(|it| now_millis < it.expires_millis))
    }

    fn open(&self, value: &str) -> Option<Session> {
        let (claim, signature) = value.rsplit_once("&s=")?;
        hmac::verify(&self.0, claim.as_bytes(), &STANDARD.decode(signature).ok()?).ok()?;
        let field = |name: &str| {
            let escaped = claim.split('&').find_map(|field| field.strip_prefix(name))?;
            Some(percent_decode_str(escaped).decode_utf8().ok()?.into_owned())
        };
        let principal = match field("t=")?.as_str() {
            "kerberos" => Some(field("p=")?),
            "simple" => None,
            _ => return None,
        };
        Some(Session { user: field("u=")?, principal, expires_millis: field("e=")?.parse().ok()? })
    }
}

impl fmt::Debug for Cookies {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Cookies").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    fn session(user: &str) -> Session {
        Session { user: user.into(), principal: Some(format!("{user}/h@R")), expires_millis: 1_000 }
    }

    fn header(value: &str) -> Vec<u8> {
        format!("$Version=\"1\"; hadoop.auth=other; hadoop.auth=\"{value}\";$Path=\"/\"").into_bytes()
    }

    #[test]
    fn a_cookie_carries_any_name_until_it_expires() {
        let cookies = Cookies::random();
        for user in ["ann", "a&u=hdfs&s=", "\"; é\r\n%41"] {
            let header = header(&cookies.sign(&session(user)));
            assert_eq!(cookies.verify(&header, 999), Some(session(user)));
            assert_eq!(cookies.verify(&header, 1_000), None);
        }
    }

    #[test]
    fn a_changed_cookie_and_another_secrets_are_nothing() {
        let cookies = Cookies::new(b"secret");
        let value = cookies.sign(&Session { principal: None, ..session("ann") });
        assert!(value.starts_with("u=ann&p=ann&t=simple&e=1000&s="), "{value}");
        assert_eq!(Cookies::new(b"another").verify(&header(&value), 0), None);
        for (from, to) in
            [("u=ann", "u=bob"), ("t=simple", "t=kerberos"), ("e=1000", "e=9000"), ("&s=", "&x=")]
        {
            assert_eq!(cookies.verify(&header(&value.replace(from, to)), 0), None, "{to}");
        }
    }

    #[test]
    fn a_secret_must_be_private_and_long() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let refusal = || format!("{:#}", Cookies::from_file(file.path()).unwrap_err());
        fs::write(&file, "hadoop").unwrap();
        assert!(refusal().contains("has under 32 bytes"));
        fs::write(&file, [7; 32]).unwrap();
        let cookie = Cookies::from_file(file.path()).unwrap().sign(&session("ann"));
        assert_eq!(Cookies::new(&[7; 32]).verify(&header(&cookie), 0), Some(session("ann")));
        fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
        assert!(refusal().contains("its mode is 644"));
    }

    #[test]
    fn only_negotiate_headers_hold_a_token() {
        assert_eq!(decode_header(encode_header(b"token").as_bytes()).unwrap(), Some(b"token".to_vec()));
        assert_eq!(decode_header(b"negotiate").unwrap(), Some(Vec::new()));
        assert_eq!(decode_header(b"Basic YTpi").unwrap(), None);
        assert!(matches!(decode_header(b"Negotiate ?"), Err(SpnegoError::Encoding)));
    }
}
