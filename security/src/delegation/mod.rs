//! Delegation tokens as Hadoop's clients carry them, and the keys that their passwords come from.
//!
//! A token is an identifier, which anybody may read, and a password: the identifier's HMAC under a master key.
//! Which tokens are in force is the NameNode's business.

mod file;
mod writable;

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use ring::hmac;
use serde::{Deserialize, Serialize};
use staddle_proto::hadoop::TokenProto;
use staddle_proto::writable::put_number;
use subtle::ConstantTimeEq;

pub use file::{decode_token_file, encode_token_file};
use writable::{Reader, put_bytes};

pub const HDFS_KIND: &str = "HDFS_DELEGATION_TOKEN";
pub const WEBHDFS_KIND: &str = "WEBHDFS delegation";
pub const SWEBHDFS_KIND: &str = "SWEBHDFS delegation";

const IDENTIFIER_VERSION: u8 = 0;
/// Ample for three names. A stranger's identifier is quoted in refusals.
const MAX_IDENTIFIER_BYTES: usize = 4 << 10;

/// It never quotes the input, which may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the token cannot be read: {0}")]
pub struct Malformed(&'static str);

#[derive(Clone)]
pub struct Token {
    pub identifier: Bytes,
    pub password: Bytes,
    pub kind: String,
    /// Where it is good, in a form that clients choose and servers ignore.
    pub service: String,
}

impl Token {
    /// The form of WebHDFS's `delegation=`, which holds the password.
    pub fn to_url_string(&self) -> String {
        let mut bytes = Vec::new();
        self.put(&mut bytes);
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// Takes both alphabets, with or without padding, as Hadoop does.
    pub fn from_url_string(text: &str) -> Result<Self, Malformed> {
        let text = text.trim_end_matches('=').replace('+', "-").replace('/', "_");
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).map_err(|_| Malformed("it is not Base64"))?;
        Self::take(&mut Reader(&bytes))
    }

    /// Compares in constant time.
    pub fn has_password(&self, password: &[u8]) -> bool {
        self.password[..].ct_eq(password).into()
    }

    fn put(&self, out: &mut Vec<u8>) {
        for part in [&self.identifier[..], &self.password[..], self.kind.as_bytes(), self.service.as_bytes()]
        {
            put_bytes(out, part);
        }
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            identifier: Bytes::copy_from_slice(reader.bytes()?),
            password: Bytes::copy_from_slice(reader.bytes()?),
            kind: reader.text()?,
            service: reader.text()?,
        })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut token = formatter.debug_struct("Token");
        token.field("kind", &self.kind).field("service", &self.service).finish_non_exhaustive()
    }
}

impl From<TokenProto> for Token {
    fn from(TokenProto { identifier, password, kind, service }: TokenProto) -> Self {
        Self { identifier, password, kind, service }
    }
}

impl From<Token> for TokenProto {
    fn from(Token { identifier, password, kind, service }: Token) -> Self {
        Self { identifier, password, kind, service }
    }
}

/// What a token says. Times are in milliseconds since 1970. Edits and images hold these fields in this order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identifier {
    pub owner: String,
    /// The short name of the one user who may renew it. Empty if nobody may.
    pub renewer: String,
    /// The proxy user who asked for it. Empty if the owner did.
    pub real_user: String,
    pub issued: i64,
    /// No renewal takes it past this.
    pub max_date: i64,
    pub sequence: i32,
    pub key_id: i32,
}

impl Identifier {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![IDENTIFIER_VERSION];
        for name in [&self.owner, &self.renewer, &self.real_user] {
            put_bytes(&mut out, name.as_bytes());
        }
        for number in [self.issued, self.max_date, self.sequence.into(), self.key_id.into()] {
            put_number(&mut out, number);
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        if bytes.len() > MAX_IDENTIFIER_BYTES {
            return Err(Malformed("its identifier is too long"));
        }
        let mut reader = Reader(bytes);
        if reader.byte()? != IDENTIFIER_VERSION {
            return Err(Malformed("it is not a delegation token"));
        }
        Ok(Self {
            owner: reader.text()?,
            renewer: reader.text()?,
            real_user: reader.text()?,
            issued: reader.number()?,
            max_date: reader.number()?,
            sequence: reader.number()?,
            key_id: reader.number()?,
        })
    }
}

/// The names are escaped, since a stranger may have chosen them.
impl fmt::Display for Identifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (owner, renewer) = (self.owner.escape_debug(), self.renewer.escape_debug());
        write!(formatter, "{HDFS_KIND} token {} for {owner} with renewer {renewer}", self.sequence)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct MasterKey([u8; 32]);

impl MasterKey {
    pub fn random() -> Self {
        Self(rand::random())
    }

    pub fn password(&self, identifier: &Identifier) -> Bytes {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), &identifier.encode());
        Bytes::copy_from_slice(tag.as_ref())
    }
}

impl PartialEq for MasterKey {
    fn eq(&self, other: &Self) -> bool {
        self.0[..].ct_eq(&other.0[..]).into()
    }
}

impl Eq for MasterKey {}

impl fmt::Debug for MasterKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("MasterKey(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identifier() -> Identifier {
        let (owner, renewer, real_user) = ("ann@A".into(), "yarn".into(), String::new());
        Identifier { owner, renewer, real_user, issued: 256, max_date: 257, sequence: 7, key_id: 2 }
    }

    pub(super) fn token() -> Token {
        let (identifier, password) = (identifier().encode().into(), Bytes::from_static(b"\xfb\xff secret"));
        Token { identifier, password, kind: HDFS_KIND.into(), service: "ha-hdfs:one".into() }
    }

    #[test]
    fn an_identifier_has_hadoops_layout() {
        let bytes = b"\0\x05ann@A\x04yarn\0\x8e\x01\0\x8e\x01\x01\x07\x02";
        assert_eq!(identifier().encode(), bytes);
        assert_eq!(Identifier::decode(bytes), Ok(identifier()));
        for length in 0..bytes.len() {
            assert_eq!(Identifier::decode(&bytes[..length]), Err(Malformed("it is cut short")));
        }
    }

    #[test]
    fn a_password_depends_on_the_key_and_on_the_identifier() {
        let (key, forged) = (MasterKey::random(), Identifier { owner: "hdfs".into(), ..identifier() });
        let token = Token { password: key.password(&identifier()), ..token() };
        assert!(token.has_password(&key.password(&identifier())));
        assert!(!token.has_password(&key.password(&forged)));
        assert!(!token.has_password(&MasterKey::random().password(&identifier())));
        assert!(!token.has_password(&[]));
    }

    #[test]
    fn a_token_survives_a_url_and_shows_no_password() {
        let padded = token().to_url_string().replace('-', "+").replace('_', "/") + "==";
        for text in [token().to_url_string(), padded] {
            assert_eq!(TokenProto::from(Token::from_url_string(&text).unwrap()), token().into());
        }
        assert_eq!(Token::from_url_string("not base64").unwrap_err(), Malformed("it is not Base64"));
        assert!(!format!("{:?}", token()).contains("secret"));
    }
}
