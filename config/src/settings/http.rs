//! What a daemon's HTTP server reads: its ports, whom it serves, and its limits.

use std::{path::PathBuf, time::Duration};

use super::listening::permitted;
use crate::{
    Config, ConfigError, Nameservice, TlsFiles,
    address::{host, is_wildcard, on_host},
    journal_addresses,
    keys::{self, Key},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HttpRole {
    NameNode,
    /// A checkpoint node too.
    BackupNode,
    JournalNode,
    DataNode,
    Zkfc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HttpPolicy {
    HttpOnly,
    HttpsOnly,
    HttpAndHttps,
}

#[derive(Clone, Debug)]
pub struct HttpSettings {
    /// What `_HOST` stands for in a principal.
    pub host: String,
    pub policy: HttpPolicy,
    pub plain: Option<HttpListener>,
    pub secure: Option<(HttpListener, TlsFiles)>,
    pub advertised_secure_port: Option<u16>,
    pub access: HttpAccess,
    pub browsers: BrowserSettings,
    /// For a request's head.
    pub idle_timeout: Duration,
    /// For a body, in either direction.
    pub stall_timeout: Duration,
    pub max_connections: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpListener {
    pub address: String,
    pub key: &'static str,
}

/// What a request must show.
#[derive(Clone, Debug)]
pub struct HttpAccess {
    pub files: HttpProof,
    pub pages: HttpProof,
    pub figures: HttpProof,
    pub figures_need_admin: bool,
    /// Pages and figures that need nothing.
    pub open_paths: Vec<String>,
    pub anonymous_user: String,
    /// Present if anything on this daemon takes a ticket.
    pub spnego: Option<SpnegoSettings>,
    pub cookies: CookieSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HttpProof {
    None,
    /// A user's name, by the caller's own word.
    Name,
    Kerberos,
}

#[derive(Clone, Debug)]
pub struct SpnegoSettings {
    /// `None` for every `HTTP/` key in the keytab.
    pub principal: Option<String>,
    pub keytab: PathBuf,
}

#[derive(Clone, Debug)]
pub struct CookieSettings {
    pub secret_file: Option<PathBuf>,
    pub validity: Duration,
    pub domain: Option<String>,
}

#[derive(Clone, Debug)]
pub struct BrowserSettings {
    /// In lower case: the site's own hosts, and those of `staddle.http.allowed-hosts`.
    pub hosts: Vec<String>,
    pub csrf: Option<CsrfSettings>,
}

#[derive(Clone, Debug)]
pub struct CsrfSettings {
    pub header: String,
    pub ignored_methods: Vec<String>,
    pub browser_patterns: Vec<String>,
}

impl HttpRole {
    /// The keys of its HTTP address, its HTTPS address, and the host that the second is bound on.
    fn keys(self) -> (Key<String>, Key<String>, Option<Key<String>>) {
        match self {
            Self::NameNode => (
                keys::NAMENODE_HTTP_ADDRESS,
                keys::NAMENODE_HTTPS_ADDRESS,
                Some(keys::NAMENODE_HTTPS_BIND_HOST),
            ),
            Self::BackupNode => (keys::NAMENODE_BACKUP_HTTP_ADDRESS, keys::BACKUP_HTTPS_ADDRESS, None),
            Self::JournalNode => (
                keys::JOURNALNODE_HTTP_ADDRESS,
                keys::JOURNALNODE_HTTPS_ADDRESS,
                Some(keys::JOURNALNODE_HTTPS_BIND_HOST),
            ),
            Self::DataNode => (keys::DATANODE_HTTP_ADDRESS, keys::DATANODE_HTTPS_ADDRESS, None),
            Self::Zkfc => (keys::ZKFC_HTTP_ADDRESS, keys::ZKFC_HTTPS_ADDRESS, None),
        }
    }
}

impl HttpPolicy {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(match config.read(keys::HTTP_POLICY)?.as_str() {
            "HTTPS_ONLY" => Self::HttpsOnly,
            "HTTP_AND_HTTPS" => Self::HttpAndHttps,
            _ => Self::HttpOnly,
        })
    }

    /// What commands and links use.
    pub fn scheme(self) -> &'static str {
        if self == Self::HttpsOnly { "https" } else { "http" }
    }

    /// The key of the NameNode's address that goes with [`scheme`](Self::scheme).
    pub fn namenode_key(self) -> Key<String> {
        if self == Self::HttpsOnly { keys::NAMENODE_HTTPS_ADDRESS } else { keys::NAMENODE_HTTP_ADDRESS }
    }
}

/// Where commands reach the daemon whose HTTP address is `plain`.
pub fn web_address(config: &Config, role: HttpRole, plain: &str) -> Result<String, ConfigError> {
    if HttpPolicy::from_config(config)? != HttpPolicy::HttpsOnly {
        return Ok(plain.to_owned());
    }
    let address = config.read(role.keys().1)?;
    Ok(if is_wildcard(&address) { on_host(&address, host(plain)) } else { address })
}

/// The certificates for HTTPS, which `dfs.http.policy` has asked for.
pub fn https_files(config: &Config) -> Result<TlsFiles, ConfigError> {
    if let Some(directory) = config.given(keys::HTTPS_TLS_DIR)? {
        return Ok(TlsFiles::in_directory(&directory));
    }
    TlsFiles::from_config(config)?.ok_or_else(|| {
        let expected = "a directory with ca.pem, cert.pem and key.pem, since dfs.http.policy asks for HTTPS. \
            `staddle certificates` makes them. The Java keystores of ssl-server.xml and ssl-client.xml are not read";
        ConfigError::missing("staddle.tls.dir", expected)
    })
}

impl HttpSettings {
    /// `plain` is where the daemon listens for HTTP, if the policy lets it.
    pub fn from_config(config: &Config, role: HttpRole, plain: &str) -> Result<Self, ConfigError> {
        let policy = HttpPolicy::from_config(config)?;
        let secure = match policy {
            HttpPolicy::HttpOnly => None,
            _ => Some((secure_listener(config, role, plain)?, https_files(config)?)),
        };
        let named_host =
            if role == HttpRole::DataNode { config.given(keys::DATANODE_HOSTNAME)? } else { None };
        Ok(Self {
            host: named_host.unwrap_or_else(|| host(plain).to_owned()),
            policy,
            plain: (policy != HttpPolicy::HttpsOnly)
                .then(|| HttpListener { address: plain.to_owned(), key: role.keys().0.name() }),
            secure,
            advertised_secure_port: config.given(keys::DATANODE_ADVERTISED_HTTPS_PORT)?,
            access: HttpAccess::from_config(config, role)?,
            browsers: BrowserSettings::from_config(config, plain)?,
            idle_timeout: config.read(keys::HTTP_IDLE_TIMEOUT)?,
            stall_timeout: config.read(keys::WEBHDFS_IDLE_TIMEOUT)?,
            max_connections: config.read(keys::HTTP_MAX_CONNECTIONS)?,
        })
    }
}

fn secure_listener(config: &Config, role: HttpRole, plain: &str) -> Result<HttpListener, ConfigError> {
    let (_, key, bind_host) = role.keys();
    let setting = config.setting(key)?;
    let bind_host = bind_host.map(|key| config.given(key)).transpose()?.flatten();
    let address = match bind_host.as_deref().or_else(|| (!setting.is_set()).then(|| host(plain))) {
        Some(host) => on_host(&setting.read()?, host),
        None => setting.read()?,
    };
    Ok(HttpListener { address: permitted(config, key.name(), address)?, key: key.name() })
}

impl HttpAccess {
    fn from_config(config: &Config, role: HttpRole) -> Result<Self, ConfigError> {
        let uses_kerberos = config.uses_kerberos()?;
        let kind = config.setting(keys::HTTP_AUTHENTICATION)?;
        let pages_need_ticket = kind.read()? == "kerberos";
        if pages_need_ticket && !uses_kerberos {
            return Err(kind.invalid("simple, unless hadoop.security.authentication is kerberos too"));
        }
        let figures_need_admin = config.read(keys::INSTRUMENTATION_REQUIRES_ADMIN)?;
        let allows_anonymous = config.read(keys::HTTP_ANONYMOUS_ALLOWED)?;
        let proof = |needs_ticket: bool, allows_anonymous: bool| match (needs_ticket, allows_anonymous) {
            (true, _) => HttpProof::Kerberos,
            (false, false) => HttpProof::Name,
            (false, true) => HttpProof::None,
        };
        // Under Kerberos nobody is an administrator by their own word.
        let figures_need_ticket = pages_need_ticket || (figures_need_admin && uses_kerberos);
        // A DataNode's files take delegation tokens alone.
        let serves_files = matches!(role, HttpRole::NameNode | HttpRole::BackupNode);
        let takes_tickets = figures_need_ticket || (uses_kerberos && serves_files);
        Ok(Self {
            files: proof(
                uses_kerberos,
                config.given(keys::WEB_ANONYMOUS_ALLOWED)?.unwrap_or(allows_anonymous),
            ),
            pages: proof(pages_need_ticket, allows_anonymous),
            figures: proof(figures_need_ticket, allows_anonymous && !figures_need_admin),
            figures_need_admin,
            open_paths: config.given(keys::HTTP_OPEN_PATHS)?.unwrap_or_default(),
            anonymous_user: config.read(keys::HTTP_STATIC_USER)?,
            spnego: takes_tickets.then(|| SpnegoSettings::from_config(config, role)).transpose()?,
            cookies: CookieSettings::from_config(config)?,
        })
    }
}

impl SpnegoSettings {
    fn from_config(config: &Config, role: HttpRole) -> Result<Self, ConfigError> {
        let principal = config.given(keys::WEB_PRINCIPAL)?.or(config.given(keys::HTTP_PRINCIPAL)?);
        let principal = principal.ok_or_else(|| {
            let expected = "the principal that HTTP clients get tickets for, such as HTTP/_HOST@EXAMPLE.COM";
            ConfigError::missing(keys::WEB_PRINCIPAL.name(), expected)
        })?;
        let own_keytab = match role {
            HttpRole::DataNode => config.given(keys::DATANODE_KEYTAB)?,
            HttpRole::JournalNode => None,
            _ => config.given(keys::NAMENODE_KEYTAB)?,
        };
        let keytab = config.given(keys::WEB_KEYTAB)?.or(config.given(keys::HTTP_KEYTAB)?).or(own_keytab);
        let keytab = keytab.ok_or_else(|| {
            ConfigError::missing(keys::WEB_KEYTAB.name(), format!("the keytab of {principal}"))
        })?;
        Ok(Self { principal: Some(principal).filter(|principal| principal != "*"), keytab })
    }
}

impl CookieSettings {
    fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        Ok(Self {
            secret_file: config.given(keys::HTTP_COOKIE_SECRET_FILE)?,
            validity: config.read(keys::HTTP_COOKIE_VALIDITY)?,
            domain: config
                .setting(keys::HTTP_COOKIE_DOMAIN)?
                .parse_given(|name| name.bytes().all(is_in_name).then(|| name.to_owned()))?,
        })
    }
}

impl BrowserSettings {
    fn from_config(config: &Config, plain: &str) -> Result<Self, ConfigError> {
        let namenodes = Nameservice::from_config(config).into_iter().flat_map(|all| all.namenodes);
        let addresses = namenodes
            .flat_map(|namenode| [namenode.rpc, namenode.http])
            .chain(journal_addresses(config).unwrap_or_default())
            .chain([plain.to_owned()]);
        let hosts = addresses
            .map(|address| host(&address).to_owned())
            .chain(config.given(keys::DATANODE_HOSTNAME)?)
            .chain(config.given(keys::HTTP_ALLOWED_HOSTS)?.unwrap_or_default());
        let csrf = CsrfSettings {
            header: config.read(keys::REST_CSRF_HEADER)?,
            ignored_methods: config.read(keys::REST_CSRF_IGNORED_METHODS)?,
            browser_patterns: config.read(keys::REST_CSRF_BROWSERS)?,
        };
        Ok(Self {
            hosts: hosts.map(|host| host.to_ascii_lowercase()).collect(),
            csrf: config.read(keys::REST_CSRF_ENABLED)?.then_some(csrf),
        })
    }
}
