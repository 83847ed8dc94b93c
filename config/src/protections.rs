//! Settings that ask for protection that Staddle lacks. Ignoring one would leave open what its author meant to
//! close, so no daemon starts with it. A row goes when its protection is built.

use crate::{Config, ConfigError, keys::GROUP_MAPPING, kind::items};

pub struct Protection {
    pub key: &'static str,
    /// Completes "asks for ...".
    pub asks_for: &'static str,
    /// The values that ask for nothing, in any case. A list may hold any of them.
    pub harmless: &'static [&'static str],
    /// Whether Hadoop lists the first of them as its default.
    pub is_default_listed: bool,
}

const fn listed(key: &'static str, asks_for: &'static str, harmless: &'static [&'static str]) -> Protection {
    Protection { key, asks_for, harmless, is_default_listed: true }
}

const fn unlisted(
    key: &'static str,
    asks_for: &'static str,
    harmless: &'static [&'static str],
) -> Protection {
    Protection { key, asks_for, harmless, is_default_listed: false }
}

const OFF: &[&str] = &["false"];
const RESOLVER: &str = "a Java class that chooses each connection's protection";
const OLD_HTTPS: &str = "the switch for HTTPS that came before dfs.http.policy";
const SASL_RESOLVER: &[&str] = &["org.apache.hadoop.security.SaslPropertiesResolver"];
pub(crate) const NO_GROUPS: &str = "org.apache.hadoop.security.NullGroupsMapping";

pub const PROTECTIONS: &[Protection] = &[
    unlisted("hadoop.security.saslproperties.resolver.class", RESOLVER, SASL_RESOLVER),
    unlisted("dfs.data.transfer.saslproperties.resolver.class", RESOLVER, SASL_RESOLVER),
    unlisted("dfs.encrypt.data.overwrite.downstream.new.qop", "another protection between DataNodes", &[]),
    unlisted("hadoop.security.key.provider.path", "encryption zones", &[]),
    unlisted("dfs.https.enable", OLD_HTTPS, OFF),
    unlisted("hadoop.ssl.enabled", OLD_HTTPS, OFF),
    listed("dfs.client.https.need-auth", "client certificates", OFF),
    listed("hadoop.ssl.require.client.cert", "client certificates", OFF),
    listed(
        "hadoop.http.filter.initializers",
        "an HTTP filter",
        &[
            "org.apache.hadoop.http.lib.StaticUserWebFilter",
            // These only open: to other origins, and to whoever the keys for authentication let in.
            "org.apache.hadoop.security.HttpCrossOriginFilterInitializer",
            "org.apache.hadoop.security.AuthenticationFilterInitializer",
            "org.apache.hadoop.hdfs.web.AuthFilterInitializer",
            "org.apache.hadoop.security.authentication.server.ProxyUserAuthenticationFilterInitializer",
        ],
    ),
    unlisted("dfs.web.authentication.filter", "an HTTP filter", &["org.apache.hadoop.hdfs.web.AuthFilter"]),
    listed(
        "dfs.datanode.httpserver.filter.handlers",
        "an HTTP filter",
        &["org.apache.hadoop.hdfs.server.datanode.web.RestCsrfPreventionFilterHandler"],
    ),
    unlisted("dfs.web.authentication.host.allow.rules", "WebHDFS rules by host", &[]),
    unlisted("dfs.namenode.inode.attributes.provider.class", "an external authorizer, such as Ranger", &[]),
    unlisted("dfs.namenode.authorization.provider.class", "an external authorizer, such as Sentry", &[]),
    unlisted("fs.protected.directories", "directories that cannot be deleted", &[]),
    listed(
        GROUP_MAPPING.name(),
        "groups from elsewhere than the machine (give LDAP to its name service, with sssd or nslcd)",
        &[
            GROUP_MAPPING.row.default.unwrap(),
            "org.apache.hadoop.security.JniBasedUnixGroupsMapping",
            "org.apache.hadoop.security.ShellBasedUnixGroupsMapping",
            NO_GROUPS,
        ],
    ),
    unlisted(
        "hadoop.security.impersonation.provider.class",
        "other rules for proxy users",
        &["org.apache.hadoop.security.authorize.DefaultImpersonationProvider"],
    ),
    listed(
        "dfs.namenode.audit.loggers",
        "an audit logger in Java (staddle.namenode.audit.dir turns on Staddle's own)",
        &["default", "org.apache.hadoop.hdfs.server.namenode.top.TopAuditLogger"],
    ),
    listed("dfs.ha.zkfc.client.ssl.enabled", "TLS to ZooKeeper", OFF),
];

impl Protection {
    pub fn of(key: &str) -> Option<&'static Self> {
        PROTECTIONS.iter().find(|row| row.key == key)
    }

    pub fn listed_default(&self) -> Option<&'static str> {
        self.is_default_listed.then(|| self.harmless[0])
    }
}

impl Config {
    /// An error for each setting that asks for protection that Staddle lacks, or asks in the wrong file.
    pub fn lacking_protections(&self) -> impl Iterator<Item = ConfigError> {
        let lacking = self.raw_settings().filter_map(|(key, _)| {
            let (row, value) = (Protection::of(key)?, self.get(key)?);
            if items(&value).all(|item| row.harmless.iter().any(|it| it.eq_ignore_ascii_case(item))) {
                return None;
            }
            let other =
                row.harmless.first().map(|value| format!(" or set it to {value}")).unwrap_or_default();
            let problem =
                format!("asks for {}, which Staddle lacks; to run without, remove it{other}", row.asks_for);
            Some(ConfigError::Unprotected { key: key.to_owned(), problem, origin: self.origin(key).cloned() })
        });
        lacking.chain(self.misplaced_protections())
    }

    /// The first of them.
    pub fn refuse_lacking_protection(&self) -> Result<(), ConfigError> {
        self.lacking_protections().next().map_or(Ok(()), Err)
    }
}
