//! Delegation tokens in each of their forms, block tokens, and a principal with rules for it. The first byte chooses the form.

use std::time::Duration;

use prost::Message;
use staddle_config::{BlockTokenSettings, Config, keys};
use staddle_proto::{
    BlockId,
    hadoop::{CredentialsProto, credentials_proto::Entry},
};
use staddle_security::{
    block_token::{self, Issuer, Modes},
    delegation::{self, HDFS_KIND, Identifier, Token},
    principal::NameRules,
};

use crate::inputs::{choose, chosen, join, parts};

const FORMS: [fn(&[u8]) -> bool; 5] = [
    read_identifier,
    |bytes| {
        Token::from_url_string(&String::from_utf8_lossy(bytes))
            .is_ok_and(|it| read_identifier(&it.identifier))
    },
    |bytes| {
        delegation::decode_token_file(bytes)
            .is_ok_and(|all| all.iter().all(|it| read_identifier(&it.identifier)))
    },
    |bytes| {
        block_token::Identifier::decode(bytes).is_ok_and(|it| it.permits(BlockId(7), Modes::READ, 0).is_ok())
    },
    map_principal,
];

pub fn run(input: &[u8]) -> bool {
    let (read, input) = choose(&FORMS, input);
    read(input)
}

pub(super) fn token() -> Token {
    let (owner, renewer, real_user) = ("ann@REALM".into(), "yarn".into(), "hive".into());
    let identifier =
        Identifier { owner, renewer, real_user, issued: 1 << 40, max_date: -1, sequence: 300, key_id: 2 };
    Token {
        identifier: identifier.encode().into(),
        password: vec![0xfb; 32].into(),
        kind: HDFS_KIND.into(),
        service: "ha-hdfs:one".into(),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let token = token();
    let credentials = CredentialsProto { tokens: vec![Entry { token: Some(token.clone().into()) }] };
    vec![
        chosen(0, &token.identifier),
        chosen(1, token.to_url_string().as_bytes()),
        chosen(2, &[&b"HDTS\x01"[..], &credentials.encode_length_delimited_to_vec()].concat()),
        chosen(2, &delegation::encode_token_file(&[token.clone(), token])),
        chosen(3, &issuer().token("ann", BlockId(7), Modes::READ | Modes::WRITE).identifier),
        chosen(4, &join(&[b"Nn/a@R", br"RULE:[1:$1](a)s/a/b/ RULE:[2:$1@$0](.n@\QR\E)s/(.*)@.*/$1x/g/L"])),
    ]
}

/// At time 0.
pub(super) fn issuer() -> Issuer {
    let hour = Duration::from_secs(3600);
    Issuer::new(
        &BlockTokenSettings { lifetime: hour, key_interval: hour, encrypts: true, algorithm: None },
        0,
    )
}

/// A password is made from the identifier as it is written again, so that must say the same.
fn read_identifier(bytes: &[u8]) -> bool {
    let Ok(identifier) = Identifier::decode(bytes) else { return false };
    assert_eq!(Identifier::decode(&identifier.encode()).as_ref(), Ok(&identifier));
    assert!(!identifier.to_string().contains(['\n', '\r']), "a name could forge a line of the log");
    true
}

fn map_principal(input: &[u8]) -> bool {
    let [principal, rules] = parts(input)[..] else { return false };
    let [principal, rules] = [principal, rules].map(String::from_utf8_lossy);
    // That rule would have the system's library read this machine's krb5.conf.
    if rules.contains("DEFAULT") {
        return false;
    }
    let config = Config::from_pairs([(keys::AUTH_TO_LOCAL.name(), rules)]);
    NameRules::from_config(&config).is_ok_and(|rules| rules.short_name(&principal).is_ok())
}
