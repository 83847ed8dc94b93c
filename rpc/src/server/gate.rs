//! What a daemon's RPC ports share: its keys, what it asks of callers, and the limits on them all together.

use std::{ops::Deref, sync::Arc};

use anyhow::Context;
use staddle_config::{Account, AccountSettings, Config, KerberosSettings, Qop, RpcLimits, keys, login_name};
use staddle_security::{
    gss::{Acceptor, Credential},
    principal::{NameRules, Principal, with_host},
};
use tokio::sync::Semaphore;

use crate::{
    Login,
    admission::{self, Admission},
};

/// The rest is for files, and for the daemon's other ports.
const DESCRIPTORS_PERCENT: usize = 50;
/// Threads that check tickets at once. Strangers can make them work, so they must not take every thread that may block.
const MAX_TICKET_CHECKS: usize = 4;

#[derive(Clone)]
pub struct Gate(Arc<Policy>);

pub struct Policy {
    pub(super) admission: Admission,
    pub(super) limits: RpcLimits,
    pub(super) protection: Vec<Qop>,
    pub(super) allows_unwrapped_calls: bool,
    pub(super) keys: Option<Keys>,
    name_rules: NameRules,
    login: Login,
}

pub(super) struct Keys {
    pub acceptor: Acceptor,
    /// The first two parts of the principal.
    pub service: String,
    pub host: String,
    pub checks: Arc<Semaphore>,
}

impl Gate {
    /// `host` takes the place of `_HOST`. Under Kerberos it blocks, to read the keytab, but does not need the KDC.
    pub fn from_config(config: &Config, account: Account, host: &str) -> anyhow::Result<Self> {
        let (settings, limits) = (KerberosSettings::from_config(config)?, RpcLimits::from_config(config)?);
        let (protection, allows_unwrapped_calls) =
            (settings.protection.clone(), settings.allows_unwrapped_calls);
        let name_rules = NameRules::from_config(config)?;
        let (keys, login) = if settings.enabled {
            let (keys, credential) = read_keytab(config, account, host)?;
            let user =
                name_rules.short_name(credential.principal()).context("this daemon has no user name")?;
            (Some(keys), Login::with_credential(config, settings, Ok(credential), user)?)
        } else if protection.contains(&Qop::Authentication) {
            (None, Login::simple(login_name()))
        } else {
            let expected = "authentication, since only Kerberos can protect calls and hadoop.security.authentication is simple";
            return Err(config.setting(keys::RPC_PROTECTION)?.invalid(expected).into());
        };
        let max_connections = limits.max_connections.min(admission::descriptors(DESCRIPTORS_PERCENT));
        let admission = Admission::new("RPC", max_connections, limits.max_buffered_bytes);
        Ok(Self(Arc::new(Policy {
            admission,
            limits,
            protection,
            allows_unwrapped_calls,
            keys,
            name_rules,
            login,
        })))
    }

    /// With every setting at its default.
    pub fn simple() -> Self {
        Self::from_config(&Config::default(), Account::NameNode, "").expect("the defaults are valid")
    }
}

impl Deref for Gate {
    type Target = Policy;

    fn deref(&self) -> &Policy {
        &self.0
    }
}

impl Policy {
    pub fn uses_kerberos(&self) -> bool {
        self.keys.is_some()
    }

    pub fn name_rules(&self) -> &NameRules {
        &self.name_rules
    }

    /// The daemon as a client of others.
    pub fn login(&self) -> Login {
        self.login.clone()
    }

    /// What its connections hold in requests and replies.
    pub fn buffered_bytes(&self) -> usize {
        self.admission.bytes()
    }
}

fn read_keytab(config: &Config, account: Account, host: &str) -> anyhow::Result<(Keys, Credential)> {
    let AccountSettings { principal, keytab } = AccountSettings::from_config(config, account)?;
    let principal = with_host(&principal, host);
    let read = || {
        let Principal { name, host, .. } = Principal::parse(&principal)?;
        let keys = Keys {
            acceptor: Acceptor::from_keytab(&keytab, Some(&principal))?,
            service: name.into(),
            host: host.unwrap_or_default().into(),
            checks: Arc::new(Semaphore::new(MAX_TICKET_CHECKS)),
        };
        anyhow::Ok((keys, Credential::from_keytab(&keytab, &principal)?))
    };
    let (principal_key, keytab_key) = (account.principal_key().name(), account.keytab_key().name());
    read().with_context(|| format!("cannot log in as {principal} ({principal_key}, {keytab_key})"))
}
