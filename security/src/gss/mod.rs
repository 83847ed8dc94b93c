//! Kerberos, through the system's GSSAPI library. Nothing loads that until Kerberos is used.
//!
//! Making a credential and each step of a handshake block: they read files, and may ask the KDC. Keys and tickets
//! are looked up for each handshake, so a replaced keytab or a new `kinit` needs no restart.

mod library;

use std::{
    borrow::Cow,
    ffi::{CStr, CString},
    fmt,
    fs::File,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use library::{KERBEROS, Keys, Name, Oid, PRINCIPAL_NAME, SERVICE_NAME, SPNEGO, Session, Usage};
use parking_lot::Mutex;

use crate::principal;

/// One line, with no secret in it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct GssError(Cow<'static, str>);

/// For whoever asks a client for a credential that it has no reason to have.
pub static NO_CREDENTIAL: GssError = GssError(Cow::Borrowed("this client has not logged in with Kerberos"));

impl GssError {
    fn within(self, what: impl fmt::Display) -> Self {
        Self(format!("{what}: {self}").into())
    }
}

/// The one that `krb5.conf` names.
pub fn default_realm() -> Result<String, GssError> {
    let principal = canonical("anybody").map_err(|error| error.within("cannot find the default realm"))?;
    Ok(principal.rsplit_once('@').map_or("", |(_, realm)| realm).to_owned())
}

fn canonical(principal: &str) -> Result<String, GssError> {
    Name::import(principal, &PRINCIPAL_NAME)?.canonical()?.text()
}

fn c_string(bytes: &[u8]) -> Result<CString, GssError> {
    CString::new(bytes).map_err(|_| GssError("a keytab's or ticket cache's name holds a zero byte".into()))
}

/// A server's keys.
#[derive(Clone)]
pub struct Acceptor {
    keytab: Arc<CStr>,
    principal: Option<Arc<str>>,
}

impl Acceptor {
    /// Without a principal, a ticket for any key in the keytab is good. The KDC is not asked.
    pub fn from_keytab(keytab: &Path, principal: Option<&str>) -> Result<Self, GssError> {
        let open = || {
            // The library takes a file that it may not read for an empty one.
            File::open(keytab).map_err(|error| GssError(error.to_string().into()))?;
            let acceptor = Self {
                keytab: c_string(&[b"FILE:", keytab.as_os_str().as_bytes()].concat())?.into(),
                principal: principal.map(canonical).transpose()?.map(Arc::from),
            };
            acceptor.keys(&[&KERBEROS])?;
            Ok(acceptor)
        };
        open().map_err(|error: GssError| {
            error.within(format_args!("cannot use the keytab {}", keytab.display()))
        })
    }

    /// For a client that sends Kerberos tokens, bare or inside SPNEGO's.
    pub fn accept(&self) -> Context {
        static BOTH: [&Oid; 2] = [&KERBEROS, &SPNEGO];
        Context::new(Side::Server { acceptor: self.clone(), mechanisms: &BOTH, keys: None })
    }

    pub(crate) fn accept_bare(&self) -> Context {
        static BARE: [&Oid; 1] = [&KERBEROS];
        Context::new(Side::Server { acceptor: self.clone(), mechanisms: &BARE, keys: None })
    }

    fn keys(&self, mechanisms: &[&'static Oid]) -> Result<Keys, GssError> {
        let name = self.principal.as_deref().map(|name| Name::import(name, &PRINCIPAL_NAME)).transpose()?;
        Keys::acquire(name.as_ref(), mechanisms, Usage::Accept, &[(c"keytab", &self.keytab)])
    }
}

/// What a client proves itself with.
#[derive(Clone)]
pub struct Credential(Arc<Source>);

struct Source {
    principal: String,
    /// Locked while it is read, so that handshakes which start together get one new ticket between them.
    store: Mutex<Vec<(&'static CStr, CString)>>,
}

fn client_keys(
    principal: Option<&str>,
    mechanism: &'static Oid,
    store: &[(&'static CStr, CString)],
) -> Result<Keys, GssError> {
    let name = principal.map(|name| Name::import(name, &PRINCIPAL_NAME)).transpose()?;
    let store = Vec::from_iter(store.iter().map(|(key, value)| (*key, value.as_c_str())));
    Keys::acquire(name.as_ref(), &[mechanism], Usage::Initiate, &store)
}

impl Credential {
    /// Without a name, the cache that `kinit` fills.
    pub fn from_ticket_cache(cache: Option<&str>) -> Result<Self, GssError> {
        let cache = cache.map(|cache| c_string(cache.as_bytes())).transpose()?;
        let store = Vec::from_iter(cache.map(|cache| (c"ccache", cache)));
        let principal = client_keys(None, &KERBEROS, &store).and_then(|keys| keys.name()?.text());
        let principal = principal.map_err(|error| error.within("no Kerberos ticket (run kinit)"))?;
        Ok(Self(Arc::new(Source { principal, store: Mutex::new(store) })))
    }

    /// Its tickets stay in memory. The first is fetched when it is needed, and the next halfway through its life.
    pub fn from_keytab(keytab: &Path, principal: &str) -> Result<Self, GssError> {
        static CACHES: AtomicU64 = AtomicU64::new(0);
        let Acceptor { keytab, .. } = Acceptor::from_keytab(keytab, Some(principal))?;
        let cache = format!("MEMORY:staddle-{}", CACHES.fetch_add(1, Ordering::Relaxed));
        let store =
            vec![(c"client_keytab", CString::from(&*keytab)), (c"ccache", c_string(cache.as_bytes())?)];
        Ok(Self(Arc::new(Source { principal: canonical(principal)?, store: Mutex::new(store) })))
    }

    /// With its realm.
    pub fn principal(&self) -> &str {
        &self.0.principal
    }

    /// Starts a handshake with the holder of exactly this principal.
    pub fn initiate(&self, target_principal: &str) -> Result<Context, GssError> {
        self.initiate_with(Name::import(target_principal, &PRINCIPAL_NAME)?, &KERBEROS)
    }

    /// Starts a handshake with the web server of `host`.
    pub fn initiate_spnego(&self, host: &str) -> Result<Context, GssError> {
        let service = format!("HTTP@{}", principal::host_name(host));
        self.initiate_with(Name::import(&service, &SERVICE_NAME)?, &SPNEGO)
    }

    fn initiate_with(&self, target: Name, mechanism: &'static Oid) -> Result<Context, GssError> {
        let Source { principal, store } = &*self.0;
        let keys = client_keys(Some(principal), mechanism, &store.lock())
            .map_err(|error| error.within(format_args!("no Kerberos ticket for {principal}")))?;
        Ok(Context::new(Side::Client { keys, target, mechanism }))
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Credential").field(&self.principal()).finish()
    }
}

/// One handshake, and then the keys that it agreed on.
pub struct Context(State);

enum State {
    Shaking(Option<Session>, Side),
    Established(Session),
    Failed,
}

enum Side {
    Client { keys: Keys, target: Name, mechanism: &'static Oid },
    Server { acceptor: Acceptor, mechanisms: &'static [&'static Oid], keys: Option<Keys> },
}

impl Context {
    fn new(side: Side) -> Self {
        Self(State::Shaking(None, side))
    }

    /// Takes the other side's token, and returns the one to send, which may be empty. A client starts with none.
    pub fn step(&mut self, input: &[u8]) -> Result<Vec<u8>, GssError> {
        let State::Shaking(session, mut side) = std::mem::replace(&mut self.0, State::Failed) else {
            return Err(GssError("a Kerberos token came after the handshake had ended".into()));
        };
        let mut session = session.map_or_else(Session::new, Ok)?;
        let (output, is_complete) = match &mut side {
            Side::Client { keys, target, mechanism } => session.initiate(keys, target, mechanism, input)?,
            Side::Server { .. } if input.is_empty() => {
                return Err(GssError("the Kerberos token is empty".into()));
            }
            Side::Server { keys: Some(keys), .. } => session.accept(keys, input)?,
            Side::Server { acceptor, mechanisms, keys } => {
                session.accept(keys.insert(acceptor.keys(mechanisms)?), input)?
            }
        };
        self.0 = if is_complete { State::Established(session) } else { State::Shaking(Some(session), side) };
        Ok(output)
    }

    pub fn is_established(&self) -> bool {
        matches!(self.0, State::Established(_))
    }

    /// The client's principal, once it is proven.
    pub fn client(&self) -> Result<String, GssError> {
        let principal = self.names()?.0.text()?;
        // A KDC that allows it gives this one's ticket to anybody.
        if principal.starts_with("WELLKNOWN/ANONYMOUS@") {
            return Err(GssError("the client is anonymous".into()));
        }
        Ok(principal)
    }

    /// The principal that the client's ticket is for.
    pub fn server(&self) -> Result<String, GssError> {
        self.names()?.1.text()
    }

    fn names(&self) -> Result<(Name, Name), GssError> {
        let State::Established(session) = &self.0 else { return Err(unfinished()) };
        session.names()
    }

    /// Appends `plain`, signed, and encrypted if `is_private`. It does not block.
    pub(crate) fn wrap(&mut self, is_private: bool, plain: &[u8], out: &mut Vec<u8>) -> Result<(), GssError> {
        let State::Established(session) = &mut self.0 else { return Err(unfinished()) };
        require_privacy(is_private, session.wrap(is_private, plain, out)?)
    }

    /// Appends the message in the next token. It does not block.
    pub(crate) fn unwrap(
        &mut self,
        is_private: bool,
        token: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), GssError> {
        let State::Established(session) = &mut self.0 else { return Err(unfinished()) };
        require_privacy(is_private, session.unwrap(token, out)?)
    }
}

fn unfinished() -> GssError {
    GssError("the Kerberos handshake is not complete".into())
}

fn require_privacy(is_private: bool, is_encrypted: bool) -> Result<(), GssError> {
    if is_private && !is_encrypted {
        return Err(GssError("a message is not encrypted, though privacy was agreed".into()));
    }
    Ok(())
}
