//! As whom a command calls: by a delegation token if it was given one, and otherwise as its user.
//! All of it blocks, on files and on DNS.

use std::{
    env, fs,
    io::{self, Read},
    net::{SocketAddr, ToSocketAddrs},
    path::Path,
};

use anyhow::{Context, Result};
use staddle_config::{ClientSettings, Config, Nameservice, keys};
use staddle_rpc::Login;
use staddle_security::{
    delegation::{HDFS_KIND, Identifier, Token, decode_token_file},
    principal::NameRules,
};

/// What comes before a nameservice's name in the service of its tokens.
pub const LOGICAL_SERVICE_PREFIX: &str = "ha-hdfs:";
const MAX_TOKEN_FILE_BYTES: u64 = 16 << 20;

/// The ticket cache under Kerberos, and otherwise the user's word. It acts for `HADOOP_PROXY_USER`, if that is set.
pub fn command_login(config: &Config) -> Result<Login> {
    let login = Login::from_config(config, &ClientSettings::from_config(config)?.user)?;
    Ok(match env::var("HADOOP_PROXY_USER").ok().filter(|user| !user.is_empty()) {
        Some(user) => login.acting_for(user),
        None => login,
    })
}

/// `base`, but with `token` wherever a server takes tokens.
pub fn token_login(base: &Login, token: &Token) -> Result<Login> {
    let Identifier { owner, .. } = Identifier::decode(&token.identifier)?;
    Ok(base.with_token(&owner, &token.identifier, &token.password))
}

/// The last of the given tokens that is for this nameservice, or else [`command_login`].
pub(crate) fn login_for(config: &Config, nameservice: &Nameservice) -> Result<Login> {
    let login = command_login(config)?;
    if !login.uses_kerberos() {
        return Ok(login);
    }
    let tokens = given_tokens(config)?;
    let token = tokens.iter().rfind(|token| token.kind == HDFS_KIND && serves(nameservice, &token.service));
    let Some(token) = token else { return Ok(login) };
    // The home directory goes by the short name. The server has the last word on who the owner is.
    let Identifier { owner, .. } = Identifier::decode(&token.identifier)?;
    let owner = NameRules::from_config(config)?.short_name(&owner).unwrap_or(owner);
    Ok(login.with_token(&owner, &token.identifier, &token.password))
}

/// How Hadoop's clients expect the tokens of a nameservice to be labelled.
pub fn token_service(config: &Config, nameservice: &Nameservice) -> Result<String> {
    let address = &nameservice.namenodes[0].rpc;
    if nameservice.id != *address {
        return Ok(format!("{LOGICAL_SERVICE_PREFIX}{}", nameservice.id));
    }
    if !config.read(keys::TOKEN_SERVICE_USES_IP)? {
        return Ok(address.to_lowercase());
    }
    let found = address.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    Ok(found.with_context(|| format!("cannot resolve {address}"))?.to_string())
}

pub fn read_token_file(path: &Path) -> Result<Vec<Token>> {
    let read = || {
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(MAX_TOKEN_FILE_BYTES).read_to_end(&mut bytes)?;
        anyhow::Ok(decode_token_file(&bytes)?)
    };
    read().with_context(|| format!("cannot read the tokens in {}", path.display()))
}

fn given_tokens(config: &Config) -> Result<Vec<Token>> {
    let from_environment = env::var("HADOOP_TOKEN_FILE_LOCATION").unwrap_or_default();
    let configured = config.given(keys::TOKEN_FILES)?.unwrap_or_default();
    let mut tokens = Vec::new();
    let files = configured.iter().map(String::as_str).chain(from_environment.split(',').map(str::trim));
    for file in files.filter(|file| !file.is_empty()) {
        match read_token_file(Path::new(file)) {
            Ok(more) => tokens.extend(more),
            // As in Hadoop, so that the variable can name the file that `fetchdt` is about to write.
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::NotFound) =>
            {
                tracing::warn!("{error:#}");
            }
            Err(error) => return Err(error),
        }
    }
    Ok(tokens)
}

fn serves(nameservice: &Nameservice, service: &str) -> bool {
    if let Some(name) = service.strip_prefix(LOGICAL_SERVICE_PREFIX) {
        return name == nameservice.id;
    }
    let resolves_to_it = |address: &str| {
        let Ok(service) = service.parse::<SocketAddr>() else { return false };
        address.to_socket_addrs().is_ok_and(|mut found| found.any(|it| it == service))
    };
    nameservice.namenodes.iter().any(|it| it.rpc.eq_ignore_ascii_case(service) || resolves_to_it(&it.rpc))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_for_the_nameservice_that_its_service_names() {
        let config = Config::from_pairs([
            ("dfs.nameservices", "one"),
            ("dfs.ha.namenodes.one", "a,b"),
            ("dfs.namenode.rpc-address.one.a", "127.0.0.1:1"),
            ("dfs.namenode.rpc-address.one.b", "127.0.0.1:2"),
        ]);
        let [logical, lone] = ["one", "127.0.0.1:2"].map(|name| Nameservice::named(&config, name).unwrap());
        assert_eq!(token_service(&config, &logical).unwrap(), "ha-hdfs:one");
        assert_eq!(token_service(&config, &lone).unwrap(), "127.0.0.1:2");
        let services = ["ha-hdfs:one", "ha-hdfs:two", "127.0.0.1:2", "127.0.0.1:3"];
        assert_eq!(services.map(|service| serves(&logical, service)), [true, false, true, false]);
        assert_eq!(services.map(|service| serves(&lone, service)), [false, false, true, false]);
    }
}
