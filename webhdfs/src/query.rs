//! A request's path and parameters, decoded exactly once. As in Hadoop, `+` is itself in a path and a
//! space in a parameter, names of parameters have no case, and an empty parameter is an absent one.

use std::ops::RangeInclusive;

use axum::http::{Method, Uri};
use percent_encoding::percent_decode_str;
use staddle_proto::hadoop::FsPermissionProto;
use staddle_rpc::{RemoteError, exception, http::WEBHDFS_PREFIX};
use staddle_security::delegation::Token;

use crate::answer::{Outcome, illegal};

pub struct Query {
    pub method: Method,
    /// In upper case.
    pub op: String,
    pub path: String,
    parameters: Vec<(String, String)>,
}

/// `what` names the text in an error, which must not quote a token.
fn unescape(text: &str, what: &str) -> Outcome<String> {
    let is_escape =
        |rest: &str| rest.as_bytes().get(..2).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit));
    let decoded =
        percent_decode_str(text).decode_utf8().ok().filter(|_| text.split('%').skip(1).all(is_escape));
    Ok(decoded.ok_or_else(|| illegal(format!("{what} is not percent-encoded UTF-8")))?.into_owned())
}

impl Query {
    pub fn parse(method: Method, uri: &Uri) -> Outcome<Self> {
        let path = uri.path().strip_prefix(WEBHDFS_PREFIX).filter(|path| !path.is_empty()).unwrap_or("/");
        let path = unescape(path, path)?;
        let query = uri.query().unwrap_or_default().replace('+', " ");
        let pairs =
            query.split('&').filter_map(|pair| pair.split_once('=')).filter(|(_, value)| !value.is_empty());
        let parameters = pairs
            .map(|(name, value)| Ok((unescape(name, name)?.to_ascii_lowercase(), unescape(value, name)?)));
        let query = Self { method, op: String::new(), path, parameters: parameters.collect::<Outcome<_>>()? };
        Ok(Self { op: query.text("op").unwrap_or("NULL").to_ascii_uppercase(), ..query })
    }

    /// Unlike other bad values, a bad token is not quoted.
    pub fn token(&self, name: &'static str) -> Outcome<Option<Token>> {
        let malformed = |error| RemoteError::new(exception::INVALID_TOKEN, format!("In {name}, {error}"));
        self.text(name).map(Token::from_url_string).transpose().map_err(malformed)
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.parameters.iter().filter(move |(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self, name: &'static str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn required(&self, name: &'static str) -> Outcome<&str> {
        self.text(name).ok_or_else(|| self.missing(name))
    }

    pub fn missing(&self, name: &str) -> RemoteError {
        illegal(format!("Required param {name} for op: {} is null or empty", self.op))
    }

    /// The value as `parse` reads it; `expected` completes "is not ...".
    pub fn parsed<T>(
        &self,
        name: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Outcome<Option<T>> {
        let invalid = |text| {
            illegal(format!("Invalid value for webhdfs parameter \"{name}\": \"{text}\" is not {expected}"))
        };
        // Java's clients write an absent value in this way.
        let text = self.text(name).filter(|text| *text != "null");
        text.map(|text| parse(text).ok_or_else(|| invalid(text))).transpose()
    }

    pub fn boolean(&self, name: &'static str, default: bool) -> Outcome<bool> {
        Ok(self
            .parsed(name, "true or false", |text| text.to_ascii_lowercase().parse().ok())?
            .unwrap_or(default))
    }

    /// A Java number, as Hadoop's messages carry it: -1 has every bit set.
    pub fn number(&self, name: &'static str, range: RangeInclusive<i64>) -> Outcome<Option<u64>> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(name, &expected, |text| {
            text.parse().ok().filter(|it| range.contains(it)).map(i64::cast_unsigned)
        })
    }

    pub fn mode(&self, name: &'static str) -> Outcome<Option<FsPermissionProto>> {
        self.parsed(name, "an octal mode up to 1777", |text| {
            u32::from_str_radix(text, 8)
                .ok()
                .filter(|mode| *mode <= 0o1777)
                .map(|perm| FsPermissionProto { perm })
        })
    }

    pub fn replication(&self, default: u16) -> Outcome<u32> {
        Ok(self.number("replication", 1..=i16::MAX.into())?.unwrap_or(default.into()) as u32)
    }

    /// The bits of a list of words from `table`, or `None` without the parameter.
    pub fn flags(&self, name: &'static str, table: &[(&str, u32)]) -> Outcome<Option<u32>> {
        let bit = |word: &str| {
            table.iter().find(|(known, _)| known.eq_ignore_ascii_case(word.trim())).map(|it| it.1)
        };
        let words: Vec<_> = table.iter().map(|(word, _)| *word).collect();
        self.parsed(name, &format!("a list of {}", words.join(", ")), |text| {
            text.split(',').try_fold(0, |bits, word| Some(bits | bit(word)?))
        })
    }

    /// The refusal of an operation that this method does not have here.
    pub fn unknown_op(&self) -> RemoteError {
        match self.op.as_str() {
            "NULL" => crate::answer::unsupported("op=NULL is not supported: the request names no op"),
            op => illegal(format!(
                "Invalid value for webhdfs parameter \"op\": {op} is not a valid {} operation.",
                self.method
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use staddle_rpc::http::escape;

    use super::*;

    fn parse(target: &str) -> Outcome<Query> {
        Query::parse(Method::GET, &target.parse().unwrap())
    }

    #[test]
    fn any_text_survives_a_url() {
        for text in ["a b", "100%", "%41", "a+b", "#?;&=", "é𝄞", "\r\nSet-Cookie: a", "\"\\"] {
            let query = parse(&format!("{WEBHDFS_PREFIX}/{0}?op=open&Owner={0}", escape(text))).unwrap();
            assert_eq!((query.path.as_str(), query.op.as_str()), (format!("/{text}").as_str(), "OPEN"));
            assert_eq!(query.text("owner"), Some(text));
        }
    }

    #[test]
    fn a_plus_is_a_space_only_in_a_parameter() {
        let query = parse("/webhdfs/v1/a+b?owner=a+b").unwrap();
        assert_eq!((query.path.as_str(), query.text("owner")), ("/a+b", Some("a b")));
    }

    #[test]
    fn no_error_quotes_a_token() {
        let broken_escape = parse("/webhdfs/v1/?delegation=password%zz").err().unwrap();
        let malformed = parse("/webhdfs/v1/?delegation=password!").unwrap().token("delegation").unwrap_err();
        assert_eq!(broken_escape, illegal("delegation is not percent-encoded UTF-8"));
        assert_eq!(malformed.class, exception::INVALID_TOKEN);
        assert!(!malformed.message.contains("password"), "{malformed}");
    }

    #[test]
    fn broken_escapes_are_refused() {
        for path in ["/100%", "/%4", "/%zz", "/%ff"] {
            let refusal = parse(&format!("{WEBHDFS_PREFIX}{path}")).err();
            assert_eq!(refusal, Some(illegal(format!("{path} is not percent-encoded UTF-8"))));
        }
    }
}
