//! Who a client is, what it can prove that with, and which servers it believes.

use std::{fmt, net::IpAddr, sync::Arc};

use staddle_config::{Config, KerberosSettings, Qop, keys};
use staddle_security::{
    gss::{self, Credential, GssError},
    principal::{NameRules, Pattern, Principal, with_host},
    sasl::{self, DigestClient},
};
use tokio::sync::Semaphore;

use crate::protocol;

const MAX_KDC_THREADS: usize = 4;

#[derive(Clone)]
pub struct Login {
    user: String,
    real_user: Option<String>,
    pub(super) protection: Vec<Qop>,
    pub(super) token: Option<Arc<Token>>,
    pub(super) kerberos: Option<Arc<Kerberos>>,
}

/// As DIGEST-MD5 spells them.
pub(super) struct Token {
    identifier: String,
    password: String,
}

pub(super) struct Kerberos {
    /// A client that has a token needs none.
    pub credential: Result<Credential, GssError>,
    /// Whom the credential stands for.
    user: String,
    pub settings: KerberosSettings,
    namenode_pattern: Option<Pattern>,
    /// Threads that may wait for the KDC. One goes on waiting after its caller has given up and tried again.
    pub threads: Arc<Semaphore>,
}

impl Login {
    pub fn simple(user: impl Into<String>) -> Self {
        let protection = vec![Qop::Authentication];
        Self { user: user.into(), real_user: None, protection, token: None, kerberos: None }
    }

    /// Under Kerberos, the owner of the ticket cache, and otherwise `simple_user`. It blocks. The lack of a ticket is an
    /// error only once a server asks for one.
    pub fn from_config(config: &Config, simple_user: &str) -> anyhow::Result<Self> {
        let settings = KerberosSettings::from_config(config)?;
        if !settings.enabled {
            return Ok(Self { protection: settings.protection, ..Self::simple(simple_user) });
        }
        let credential = Credential::from_ticket_cache(settings.ticket_cache.as_deref());
        let user = match credential.as_ref().map(Credential::principal) {
            // The server has the last word, and may have rules that this machine lacks.
            Ok(principal) => {
                NameRules::from_config(config)?.short_name(principal).unwrap_or_else(|_| principal.into())
            }
            Err(_) => simple_user.into(),
        };
        Self::with_credential(config, settings, credential, user)
    }

    /// For a server that calls others with its callers' tokens, and must never do so in its own name. It does not block.
    pub fn without_credentials(settings: &KerberosSettings) -> Self {
        let kerberos = settings.enabled.then(|| {
            let settings = KerberosSettings { allows_simple_fallback: false, ..settings.clone() };
            let credential = Err(gss::NO_CREDENTIAL.clone());
            Kerberos::new(credential, String::new(), settings, None)
        });
        Self { protection: settings.protection.clone(), kerberos, ..Self::simple("") }
    }

    pub(crate) fn with_credential(
        config: &Config,
        settings: KerberosSettings,
        credential: Result<Credential, GssError>,
        user: String,
    ) -> anyhow::Result<Self> {
        let namenode_pattern =
            config.setting(keys::NAMENODE_PRINCIPAL_PATTERN)?.parse_given(Pattern::parse)?;
        let (protection, simple) = (settings.protection.clone(), Self::simple(&user));
        let kerberos = Some(Kerberos::new(credential, user, settings, namenode_pattern));
        Ok(Self { protection, kerberos, ..simple })
    }

    /// The same client as `owner`, by a token wherever a server takes tokens. Elsewhere it uses its ticket, so a daemon
    /// that passes a caller's token on starts from [`without_credentials`](Self::without_credentials).
    #[must_use]
    pub fn with_token(&self, owner: &str, identifier: &[u8], password: &[u8]) -> Self {
        let token = Token { identifier: sasl::encode(identifier), password: sasl::encode(password) };
        // A server that takes no tokens must still hear who acts for the owner.
        let real_user = self.real_user.clone().filter(|_| owner == self.user);
        Self { user: owner.into(), real_user, token: Some(Arc::new(token)), ..self.clone() }
    }

    /// The same client as a proxy for `user`. A token proves one user only, so it is left behind.
    #[must_use]
    pub fn acting_for(&self, user: impl Into<String>) -> Self {
        let user = user.into();
        if user == self.user {
            return self.clone();
        }
        let real_user = Some(self.real_user().unwrap_or(&self.user).to_owned());
        Self { user, real_user, token: None, ..self.clone() }
    }

    /// In whose name the calls are made.
    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn real_user(&self) -> Option<&str> {
        self.real_user.as_deref()
    }

    pub fn uses_kerberos(&self) -> bool {
        self.kerberos.is_some()
    }

    pub fn credential(&self) -> Result<&Credential, &GssError> {
        self.kerberos.as_ref().map_or(Err(&gss::NO_CREDENTIAL), |kerberos| kerberos.credential.as_ref())
    }

    /// The user to name after a Kerberos handshake. It is the principal, unless this client acts for another.
    pub(super) fn kerberos_name(&self) -> &str {
        let is_own = self.kerberos.as_ref().is_some_and(|kerberos| kerberos.user == self.user);
        self.credential().ok().filter(|_| is_own).map_or(&self.user, Credential::principal)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Login");
        fields.field("user", &self.user).field("real_user", &self.real_user).finish_non_exhaustive()
    }
}

impl Token {
    pub fn client(&self, protocol: &str, server_name: &str, wanted: &[Qop]) -> DigestClient {
        DigestClient::new(&self.identifier, self.password.as_bytes(), protocol, server_name, wanted)
    }
}

/// A server, as the client reached it and as it describes itself.
pub(super) struct Claim {
    pub protocol: String,
    pub host: String,
    pub address: IpAddr,
    /// `service/host`
    pub name: String,
}

impl Kerberos {
    fn new(
        credential: Result<Credential, GssError>,
        user: String,
        settings: KerberosSettings,
        namenode_pattern: Option<Pattern>,
    ) -> Arc<Self> {
        Arc::new(Self {
            credential,
            user,
            settings,
            namenode_pattern,
            threads: Semaphore::new(MAX_KDC_THREADS).into(),
        })
    }

    /// The principal to get a ticket for, if the settings expect this one. Else anybody with a keytab could pose as the
    /// server. It may ask DNS.
    pub fn server_principal(&self, claim: &Claim) -> Result<String, String> {
        let KerberosSettings { namenode_principals, datanode_principals, .. } = &self.settings;
        let (configured, pattern, key) = match claim.protocol.as_str() {
            protocol::CLIENT_DATANODE => (datanode_principals.clone(), None, keys::DATANODE_PRINCIPAL),
            // Both kinds of daemon serve it.
            protocol::RECONFIGURATION => {
                let both = [&namenode_principals[..], &datanode_principals[..]].concat();
                (both, self.namenode_pattern.as_ref(), keys::NAMENODE_PRINCIPAL)
            }
            _ => (namenode_principals.clone(), self.namenode_pattern.as_ref(), keys::NAMENODE_PRINCIPAL),
        };
        let is_claimed = |principal: &String| principal.split('@').next() == Some(&*claim.name);
        let on = |host: &str| Vec::from_iter(configured.iter().map(|principal| with_host(principal, host)));
        let expected = on(&claim.host);
        // A host that was reached by an alias goes by its address's name.
        let found = expected.iter().find(|principal| is_claimed(principal)).cloned();
        let found = found.or_else(|| on(&claim.address.to_string()).into_iter().find(is_claimed));
        let by_pattern = || {
            let realm = expected.iter().find_map(|principal| Some(principal.split_once('@')?.1.to_owned()));
            let principal = format!("{}@{}", claim.name, realm.or_else(|| gss::default_realm().ok())?);
            (Principal::parse(&principal).is_ok() && pattern?.matches(&principal)).then_some(principal)
        };
        found.or_else(by_pattern).ok_or_else(|| {
            let expected = if expected.is_empty() { "nothing".into() } else { expected.join(" or ") };
            format!(
                "Server has invalid Kerberos principal: it is {:?}, and {} names {expected}",
                claim.name,
                key.name()
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server_principal(pairs: &[(&str, &str)], protocol: &str, name: &str) -> Result<String, String> {
        let config = Config::from_pairs(pairs.iter().copied());
        let settings = KerberosSettings::from_config(&config).unwrap();
        let login =
            Login::with_credential(&config, settings, Err(gss::NO_CREDENTIAL.clone()), "ann".into()).unwrap();
        let claim = Claim {
            protocol: protocol.into(),
            host: "One".into(),
            address: [127, 0, 0, 1].into(),
            name: name.into(),
        };
        login.kerberos.unwrap().server_principal(&claim)
    }

    #[test]
    fn a_server_must_have_the_principal_of_its_kind_and_host() {
        let site = [
            ("dfs.namenode.kerberos.principal", "nn/_HOST@R"),
            ("dfs.datanode.kerberos.principal", "dn/_HOST@R"),
        ];
        assert_eq!(server_principal(&site, protocol::CLIENT, "nn/one").as_deref(), Ok("nn/one@R"));
        assert_eq!(server_principal(&site, protocol::CLIENT_DATANODE, "dn/one").as_deref(), Ok("dn/one@R"));
        assert_eq!(server_principal(&site, protocol::RECONFIGURATION, "dn/one").as_deref(), Ok("dn/one@R"));
        for name in ["dn/one", "nn/two", "nn/one@EVIL"] {
            let error = server_principal(&site, protocol::CLIENT, name).unwrap_err();
            assert!(error.ends_with("dfs.namenode.kerberos.principal names nn/one@R"), "{error}");
        }
    }

    #[test]
    fn a_pattern_admits_more_namenodes_and_no_datanodes() {
        let site = [
            ("dfs.namenode.kerberos.principal", "nn/x@R"),
            ("dfs.namenode.kerberos.principal.pattern", "nn/*"),
        ];
        assert_eq!(server_principal(&site, protocol::CLIENT, "nn/two").as_deref(), Ok("nn/two@R"));
        assert!(server_principal(&site, protocol::CLIENT, "nn/two@EVIL").is_err());
        assert!(server_principal(&site, protocol::CLIENT, "web/two").is_err());
        assert!(server_principal(&site, protocol::CLIENT_DATANODE, "nn/two").is_err());
    }

    #[test]
    fn a_login_shows_no_password() {
        let login = Login::simple("hive").acting_for("ann").with_token("ann", b"id", b"password");
        assert_eq!(format!("{login:?}"), r#"Login { user: "ann", real_user: Some("hive"), .. }"#);
        assert!(login.acting_for("bob").token.is_none());
    }
}
