//! The file in which `fetchdt`, YARN and Spark hand tokens to a process.

use prost::Message;
use staddle_proto::hadoop::CredentialsProto;
use staddle_proto::writable::put_number;

use super::writable::{Reader, put_bytes};
use super::{Malformed, Token};

const MAGIC: &[u8] = b"HDTS";
const WRITABLE: u8 = 0;
const PROTOBUF: u8 = 1;

/// In the older form, which every Hadoop reads.
pub fn encode_token_file(tokens: &[Token]) -> Vec<u8> {
    let mut out = [MAGIC, &[WRITABLE]].concat();
    put_number(&mut out, tokens.len() as i64);
    for token in tokens {
        put_bytes(&mut out, token.service.as_bytes());
        token.put(&mut out);
    }
    let secret_keys = 0;
    put_number(&mut out, secret_keys);
    out
}

/// The tokens of every kind, without the file's aliases and secret keys.
pub fn decode_token_file(bytes: &[u8]) -> Result<Vec<Token>, Malformed> {
    let mut reader = Reader(bytes.strip_prefix(MAGIC).ok_or(Malformed("this is not a file of tokens"))?);
    match reader.byte()? {
        WRITABLE => {
            let count: usize = reader.number()?;
            (0..count).map(|_| reader.bytes().and_then(|_alias| Token::take(&mut reader))).collect()
        }
        PROTOBUF => {
            let file = CredentialsProto::decode_length_delimited(reader.0);
            let entries = file.map_err(|_| Malformed("the file is damaged"))?.tokens;
            Ok(entries.into_iter().filter_map(|entry| entry.token).map(Token::from).collect())
        }
        _ => Err(Malformed("the file's format is unknown")),
    }
}

#[cfg(test)]
mod tests {
    use staddle_proto::hadoop::{TokenProto, credentials_proto::Entry};

    use super::super::tests::token;
    use super::*;

    #[test]
    fn both_forms_are_read() {
        let newer = CredentialsProto { tokens: vec![Entry { token: Some(token().into()) }] };
        let newer = [&b"HDTS\x01"[..], &newer.encode_length_delimited_to_vec()].concat();
        for file in [encode_token_file(&[token()]), newer] {
            let tokens = decode_token_file(&file).unwrap();
            assert_eq!(Vec::from_iter(tokens.into_iter().map(TokenProto::from)), [token().into()]);
        }
    }

    #[test]
    fn a_declared_count_allocates_nothing() {
        let file = b"HDTS\0\x88\x7f\xff\xff\xff\xff\xff\xff\xff";
        assert_eq!(decode_token_file(file).unwrap_err(), Malformed("it is cut short"));
    }
}
