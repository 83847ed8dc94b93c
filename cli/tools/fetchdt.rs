//! `staddle fetchdt`: gets a delegation token into a file, and renews, cancels or prints the tokens in one.

use std::{path::Path, process::ExitCode};

use anyhow::{Context, Result, ensure};
use staddle_client::{
    Client, LOGICAL_SERVICE_PREFIX, command_login, path::Uri, read_token_file, token_service,
};
use staddle_config::{Config, Nameservice};
use staddle_proto::hadoop::{
    CancelDelegationTokenRequestProto, Empty, GetDelegationTokenRequestProto,
    GetDelegationTokenResponseProto, RenewDelegationTokenRequestProto, RenewDelegationTokenResponseProto,
};
use staddle_security::delegation::{
    HDFS_KIND, Identifier, SWEBHDFS_KIND, Token, WEBHDFS_KIND, encode_token_file,
};

use super::usage;
use crate::{
    dfsadmin::java_date,
    fs::{Shell, client_for},
};

const USAGE: &str = "fetchdt [--renewer NAME] [--webservice hdfs://NAME] FILE
       staddle fetchdt --renew | --cancel | --print [--verbose] FILE
Gets a delegation token into FILE, or acts on the tokens in it. Only the renewer can renew a token.";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Action {
    #[default]
    Fetch,
    Renew,
    Cancel,
    Print,
}

#[derive(Default)]
struct Order<'a> {
    action: Action,
    renewer: &'a str,
    file_system: &'a str,
    is_verbose: bool,
    file: &'a str,
}

impl<'a> Order<'a> {
    /// Hadoop takes each option with one dash or two.
    fn parse(words: &'a [String]) -> Option<Self> {
        let (mut order, mut words) = (Self::default(), words.iter());
        while let Some(word) = words.next() {
            let is_first_action = order.action == Action::Fetch;
            match word.strip_prefix("--").or_else(|| word.strip_prefix('-')) {
                Some("renewer") => order.renewer = words.next()?,
                Some("webservice") => order.file_system = words.next()?,
                Some("verbose") => order.is_verbose = true,
                Some("renew") if is_first_action => order.action = Action::Renew,
                Some("cancel") if is_first_action => order.action = Action::Cancel,
                Some("print") if is_first_action => order.action = Action::Print,
                None if order.file.is_empty() => order.file = word,
                _ => return None,
            }
        }
        (!order.file.is_empty()).then_some(order)
    }
}

pub async fn run(config: Config, words: Vec<String>) -> Result<ExitCode> {
    let Some(order) = Order::parse(&words) else { return usage(USAGE, &words) };
    super::run("fetchdt", config, async |shell| {
        if order.action == Action::Fetch {
            return fetch(shell, &order).await;
        }
        let (tokens, mut has_acted) = (read_token_file(Path::new(order.file))?, false);
        for token in tokens {
            let is_ours = [HDFS_KIND, WEBHDFS_KIND, SWEBHDFS_KIND].contains(&&*token.kind);
            match order.action {
                Action::Print => shell.print(describe(&token, is_ours, order.is_verbose)?)?,
                Action::Renew if is_ours => renew(shell, token).await?,
                Action::Cancel if is_ours => cancel(shell, token).await?,
                _ => continue,
            }
            has_acted = true;
        }
        ensure!(has_acted, "{} holds no token of HDFS", order.file);
        Ok(())
    })
    .await
}

async fn fetch(shell: &Shell, order: &Order<'_>) -> Result<()> {
    let client = by_ticket(&shell.config, client_for(&shell.config, Uri::parse(order.file_system))?)?;
    let service = token_service(&shell.config, client.nameservice())?;
    let request = GetDelegationTokenRequestProto { renewer: order.renewer.into() };
    let GetDelegationTokenResponseProto { token } = client.call("getDelegationToken", &request).await?;
    let token = token.with_context(|| {
        format!("hdfs://{} issues no tokens, since it does not use Kerberos", client.nameservice().id)
    })?;
    let contents = encode_token_file(&[Token { service: service.clone(), ..token.into() }]);
    staddle_disk::replace_file(Path::new(order.file), &contents)
        .with_context(|| format!("cannot write {}", order.file))?;
    shell.print(format_args!("Fetched token for {service} into {}", order.file))
}

async fn renew(shell: &Shell, token: Token) -> Result<()> {
    let (client, service) = (issuer(&shell.config, &token)?, token.service.clone());
    let request = RenewDelegationTokenRequestProto { token: token.into() };
    let RenewDelegationTokenResponseProto { new_expiry_time } =
        client.call("renewDelegationToken", &request).await?;
    shell.print(format_args!("Renewed token for {service} until: {}", java_date(new_expiry_time)))
}

async fn cancel(shell: &Shell, token: Token) -> Result<()> {
    let (client, service) = (issuer(&shell.config, &token)?, token.service.clone());
    let request = CancelDelegationTokenRequestProto { token: token.into() };
    let Empty {} = client.call("cancelDelegationToken", &request).await?;
    shell.print(format_args!("Cancelled token for {service}"))
}

/// A token from WebHDFS names no RPC address, so it is taken for the default file system's.
fn issuer(config: &Config, token: &Token) -> Result<Client> {
    if token.kind != HDFS_KIND {
        return by_ticket(config, client_for(config, Uri::parse("/"))?);
    }
    let name = token.service.strip_prefix(LOGICAL_SERVICE_PREFIX).unwrap_or(&token.service);
    by_ticket(config, Client::of(config, Nameservice::named(config, name)?)?)
}

/// Other commands prefer a token that they were given. Here it may be the very one to be replaced.
fn by_ticket(config: &Config, client: Client) -> Result<Client> {
    let login = command_login(config)?;
    if !login.uses_kerberos() || login.credential().is_err() {
        return Ok(client);
    }
    Ok(Client::with_login(client.nameservice().clone(), client.settings().clone(), login))
}

fn describe(token: &Token, is_ours: bool, is_verbose: bool) -> Result<String> {
    let (kind, service) = (token.kind.escape_debug(), token.service.escape_debug());
    if !is_ours {
        return Ok(format!("Token ({kind}) for {service}"));
    }
    let identifier = Identifier::decode(&token.identifier)?;
    if !is_verbose {
        return Ok(format!("Token ({identifier}) for {service}"));
    }
    let Identifier { owner, renewer, real_user, issued, max_date, sequence, key_id } = &identifier;
    let [owner, renewer, real_user] = [owner, renewer, real_user].map(|name| name.escape_debug());
    Ok(format!(
        "Token ({kind} owner={owner}, renewer={renewer}, realUser={real_user}, issueDate={issued}, \
         maxDate={max_date}, sequenceNumber={sequence}, masterKeyId={key_id}) for {service}"
    ))
}
