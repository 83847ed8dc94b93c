//! Block tokens, and the protection of data transfer. A combination that would protect less than it says is refused.

use std::time::Duration;

use crate::{Config, ConfigError, Qop, keys};

/// Only root listens below this port, which Hadoop's clients take as proof that they have reached a DataNode.
const FIRST_UNPRIVILEGED_PORT: u32 = 1024;
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
/// Bounds the keys that DataNodes have to keep.
const MAX_KEYS_PER_LIFETIME: u32 = 100;

/// How a NameNode issues block tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockTokenSettings {
    pub lifetime: Duration,
    /// How long one key is signed with.
    pub key_interval: Duration,
    /// Whether clients are given encryption keys.
    pub encrypts: bool,
    /// The cipher of DIGEST-MD5 that those name.
    pub algorithm: Option<String>,
}

impl BlockTokenSettings {
    /// `None` if block tokens are off.
    pub fn from_config(config: &Config) -> Result<Option<Self>, ConfigError> {
        let encrypts = config.read(keys::ENCRYPT_TRANSFER)?;
        let enabled = config.setting(keys::BLOCK_TOKENS)?;
        if !enabled.read()? {
            return match (config.uses_kerberos()?, encrypts) {
                (true, _) => Err(enabled.invalid("true under Kerberos, or anybody could read any block")),
                (_, true) => Err(enabled.invalid("true, since dfs.encrypt.data.transfer uses its keys")),
                _ => Ok(None),
            };
        }
        let period = |key| {
            let setting = config.setting(key)?;
            let period: Duration = setting.read()?;
            if period < SHORTEST_PERIOD { Err(setting.invalid("a second or more")) } else { Ok(period) }
        };
        let lifetime = period(keys::BLOCK_TOKEN_LIFETIME)?;
        Ok(Some(Self {
            lifetime,
            key_interval: period(keys::BLOCK_KEY_INTERVAL)?.max(lifetime / MAX_KEYS_PER_LIFETIME),
            encrypts,
            algorithm: config.given(keys::ENCRYPT_TRANSFER_ALGORITHM)?,
        }))
    }
}

/// What a client or a DataNode asks of a connection that it opens with a block token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TransferSettings {
    /// Empty without Kerberos.
    pub protections: Vec<Qop>,
}

impl TransferSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let protections = config.setting(keys::TRANSFER_PROTECTION)?.parse_given(Qop::parse_list)?;
        let uses_kerberos = config.uses_kerberos()?;
        Ok(Self { protections: protections.filter(|_| uses_kerberos).unwrap_or_default() })
    }

    /// Empty if a connection to this port has no handshake.
    pub fn protections_towards(&self, port: u32) -> &[Qop] {
        if port < FIRST_UNPRIVILEGED_PORT { &[] } else { &self.protections }
    }
}

/// What a DataNode asks of those who connect to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransferPolicy {
    pub checks_tokens: bool,
    /// Handshakes rest on encryption keys instead of block tokens, and agree on privacy.
    pub encrypts: bool,
    pub sasl: TransferSettings,
    /// Otherwise a connection may do without.
    pub needs_handshake: bool,
    pub aes_key_bytes: usize,
}

impl TransferPolicy {
    /// `port` is the one that clients connect to, or 0 for any free one.
    pub fn from_config(config: &Config, port: u16) -> Result<Self, ConfigError> {
        let (encrypts, sasl) = (config.read(keys::ENCRYPT_TRANSFER)?, TransferSettings::from_config(config)?);
        let is_privileged = (1..FIRST_UNPRIVILEGED_PORT).contains(&port.into());
        if !encrypts {
            check_protection(config, &sasl.protections, is_privileged)?;
        }
        // Refuses a suite other than AES, which Hadoop's client would otherwise replace with 3DES unnoticed.
        config.given(keys::ENCRYPT_TRANSFER_SUITES)?;
        let key_bits: usize = config.setting(keys::ENCRYPT_TRANSFER_KEY_BITS)?.parse(|it| it.parse().ok())?;
        Ok(Self {
            checks_tokens: BlockTokenSettings::from_config(config)?.is_some(),
            needs_handshake: encrypts || !(is_privileged || sasl.protections.is_empty()),
            encrypts,
            sasl,
            aes_key_bytes: key_bits / 8,
        })
    }

    /// What a handshake may agree on. Empty if there is none.
    pub fn protections(&self) -> &[Qop] {
        if self.encrypts { &[Qop::Privacy] } else { &self.sasl.protections }
    }
}

/// Hadoop's clients skip the handshake without Kerberos, and on a privileged port.
fn check_protection(config: &Config, protections: &[Qop], is_privileged: bool) -> Result<(), ConfigError> {
    let setting = config.setting(keys::TRANSFER_PROTECTION)?;
    let (uses_kerberos, is_set) = (config.uses_kerberos()?, setting.is_set());
    if is_set && !uses_kerberos {
        return Err(setting.invalid(
            "nothing without Kerberos, since clients would ignore it (dfs.encrypt.data.transfer works without)",
        ));
    }
    if is_set && is_privileged && !protections.contains(&Qop::Authentication) {
        return Err(setting.invalid(
            "nothing on a port below 1024, where clients skip SASL (move dfs.datanode.address to a higher one)",
        ));
    }
    if uses_kerberos && !is_set && !is_privileged && config.given(keys::IGNORE_SECURE_PORTS)? != Some(true) {
        let expected =
            "authentication, integrity or privacy, so that a DataNode under Kerberos proves itself";
        return Err(ConfigError::missing(setting.name(), expected));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERBEROS: (&str, &str) = ("hadoop.security.authentication", "kerberos");
    const PRIVACY: (&str, &str) = ("dfs.data.transfer.protection", "privacy");
    const ENCRYPT: (&str, &str) = ("dfs.encrypt.data.transfer", "true");
    const NO_TOKENS: (&str, &str) = ("dfs.block.access.token.enable", "false");

    /// Whether a handshake is needed, or the key that is refused.
    fn judge(settings: &[(&str, &str)], port: u16) -> Result<bool, String> {
        let config = Config::from_pairs(settings.iter().copied());
        TransferPolicy::from_config(&config, port).map(|it| it.needs_handshake).map_err(|error| match error {
            ConfigError::Invalid { key, .. } | ConfigError::Missing { key, .. } => key,
            other => other.to_string(),
        })
    }

    #[test]
    fn a_datanode_never_protects_less_than_its_settings_say() {
        assert_eq!(judge(&[], 9866), Ok(false));
        assert_eq!(judge(&[NO_TOKENS], 9866), Ok(false));
        assert_eq!(judge(&[ENCRYPT], 1004), Ok(true));
        assert_eq!(judge(&[KERBEROS, PRIVACY], 0), Ok(true));
        assert_eq!(judge(&[KERBEROS, ENCRYPT], 9866), Ok(true));
        assert_eq!(judge(&[KERBEROS], 1004), Ok(false));
        assert_eq!(judge(&[KERBEROS, ("ignore.secure.ports.for.testing", "true")], 9866), Ok(false));

        assert_eq!(judge(&[PRIVACY], 9866), Err(PRIVACY.0.into()));
        assert_eq!(judge(&[KERBEROS], 9866), Err(PRIVACY.0.into()));
        assert_eq!(judge(&[KERBEROS, PRIVACY], 1004), Err(PRIVACY.0.into()));
        assert_eq!(judge(&[KERBEROS, PRIVACY, NO_TOKENS], 9866), Err(NO_TOKENS.0.into()));
        assert_eq!(judge(&[ENCRYPT, NO_TOKENS], 9866), Err(NO_TOKENS.0.into()));
    }
}
