//! Where ZooKeeper is, and who may touch the election's znodes there.

use std::{fs, time::Duration};

use crate::{
    Config, ConfigError,
    address::with_port,
    keys::{self, Key},
    kind::items,
};

const PORT: u16 = 2181;
/// In the order of their bits.
const PERMISSION_LETTERS: &str = "rwcda";
/// A client gets these identities by Kerberos or TLS, which Staddle does not speak to ZooKeeper.
const UNREACHABLE_SCHEMES: [&str; 2] = ["sasl", "x509"];

#[derive(Clone, Debug)]
pub struct ZooKeeperSettings {
    pub quorum: String,
    /// The nameservice's znode.
    pub directory: String,
    pub session_timeout: Duration,
}

impl ZooKeeperSettings {
    /// `None` if the JournalNodes hold the election.
    pub fn from_config(config: &Config, nameservice: &str) -> Result<Option<Self>, ConfigError> {
        let Some(quorum) =
            config.setting_for(keys::ZOOKEEPER_QUORUM, &[nameservice]).parse_given(connect_string)?
        else {
            return Ok(None);
        };
        // `-formatZK` is no daemon, and must not ignore a protection either.
        config.refuse_lacking_protection()?;
        let below = |parent: &str| {
            let is_path = parent.starts_with('/') && !parent.contains("//");
            is_path.then(|| format!("{}/{nameservice}", parent.trim_end_matches('/')))
        };
        Ok(Some(Self {
            quorum,
            directory: config.setting_for(keys::ZOOKEEPER_PARENT_ZNODE, &[nameservice]).parse(below)?,
            session_timeout: config.setting_for(keys::ZOOKEEPER_SESSION_TIMEOUT, &[nameservice]).read()?,
        }))
    }
}

/// ZooKeeper's list of servers, which may end in a root path, with every port filled in.
fn connect_string(text: &str) -> Option<String> {
    let (servers, root) = text.split_at(text.find('/').unwrap_or(text.len()));
    let servers: Vec<_> = items(servers).map(|server| with_port(server, PORT)).collect::<Option<_>>()?;
    (!servers.is_empty()).then(|| servers.join(",") + root)
}

/// It holds passwords, so it has no `Debug`.
pub struct ZooKeeperAccess {
    /// Each is a scheme and what proves an identity in it.
    pub credentials: Vec<(String, String)>,
    /// Empty for the identities of whoever makes the znode.
    pub acl: Vec<ZooKeeperGrant>,
    /// Otherwise the ACL is open, and is not forced on znodes that exist.
    pub is_acl_given: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZooKeeperGrant {
    pub scheme: String,
    pub id: String,
    /// Read, write, create, delete and administer.
    pub permissions: [bool; 5],
}

impl ZooKeeperAccess {
    /// Reads the files that the settings name, which only a ZKFC's user may be able to.
    pub fn from_config(config: &Config, nameservice: &str) -> Result<Self, ConfigError> {
        let credential =
            |item: &str| item.split_once(':').map(|(scheme, proof)| (scheme.into(), proof.into()));
        let credentials = list(config, keys::ZOOKEEPER_AUTH, nameservice, credential)?;
        let acl = list(config, keys::ZOOKEEPER_ACL, nameservice, ZooKeeperGrant::parse)?;
        let setting = config.setting_for(keys::ZOOKEEPER_ACL, &[nameservice]);
        let is_usable = |grant: &ZooKeeperGrant| match grant.scheme.as_str() {
            "digest" | "auth" => !credentials.is_empty(),
            scheme => !UNREACHABLE_SCHEMES.contains(&scheme),
        };
        if !(acl.iter().any(is_usable) || (acl.is_empty() && !credentials.is_empty())) {
            let problem = format!(
                "would lock the ZKFC out. It has no Kerberos or TLS to ZooKeeper: grant to a digest identity, and \
                 put its password in {}",
                keys::ZOOKEEPER_AUTH.name()
            );
            return Err(refusal(config, setting.name(), problem));
        }
        Ok(Self { credentials, acl, is_acl_given: setting.is_set() })
    }
}

impl ZooKeeperGrant {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once(':')?;
        let (id, letters) = rest.rsplit_once(':')?;
        let mut permissions = [false; 5];
        for letter in letters.chars() {
            permissions[PERMISSION_LETTERS.find(letter)?] = true;
        }
        Some(Self { scheme: scheme.into(), id: id.into(), permissions })
    }
}

/// The items between the commas of a value, or of the file that it names after `@`.
fn list<T>(
    config: &Config,
    key: Key<String>,
    nameservice: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, ConfigError> {
    let setting = config.setting_for(key, &[nameservice]);
    let mut text = config.get(setting.name()).or(key.row.default.map(str::to_owned)).unwrap_or_default();
    if let Some(path) = text.strip_prefix('@').map(str::trim) {
        text =
            fs::read_to_string(path).map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
    }
    let parsed = items(&text).map(parse).collect::<Option<_>>();
    parsed.ok_or_else(|| refusal(config, setting.name(), format!("is not {}", key.row.kind.expected())))
}

/// An error that leaves the value out.
fn refusal(config: &Config, key: &str, problem: String) -> ConfigError {
    ConfigError::Unprotected { key: key.to_owned(), problem, origin: config.origin(key).cloned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(auth: &str, acl: &str) -> Result<ZooKeeperAccess, String> {
        let config = Config::from_pairs([("ha.zookeeper.auth", auth), ("ha.zookeeper.acl.ns", acl)]);
        ZooKeeperAccess::from_config(&config, "ns").map_err(|error| error.to_string())
    }

    #[test]
    fn ids_and_passwords_may_hold_colons_and_come_from_a_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "digest:hdfs:pass:word\n").unwrap();
        let found =
            access(&format!("@{}", file.path().display()), "digest:hdfs:aGFzaA==:cdrw, world:anyone:r");
        let ZooKeeperAccess { credentials, acl, .. } = found.unwrap();
        assert_eq!(credentials, [("digest".to_owned(), "hdfs:pass:word".to_owned())]);
        let grants = Vec::from_iter(acl.iter().map(|grant| (grant.id.as_str(), grant.permissions)));
        let (all_but_admin, read) = ([true, true, true, true, false], [true, false, false, false, false]);
        assert_eq!(grants, [("hdfs:aGFzaA==", all_but_admin), ("anyone", read)]);
    }

    #[test]
    fn a_bad_value_is_refused_and_not_shown() {
        for (auth, acl, expected) in [
            ("hunter2", "", "ha.zookeeper.auth is not"),
            ("", "world:hunter2", "ha.zookeeper.acl.ns is not"),
            ("", "world:hunter2:rx", "ha.zookeeper.acl.ns is not"),
            ("digest:a:hunter2", "sasl:nn:rwcda", "would lock the ZKFC out"),
            ("", "digest:a:hunter2:rwcda", "would lock the ZKFC out"),
            ("@/nonexistent/auth", "", "cannot read /nonexistent/auth"),
        ] {
            let refusal = access(auth, acl).err().unwrap();
            assert!(refusal.contains(expected) && !refusal.contains("hunter2"), "{refusal}");
        }
    }
}
