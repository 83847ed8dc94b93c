//! DIGEST-MD5's messages: `name=value` between commas, where a value may be in quotes.

use super::SaslError::{self, Malformed};

/// Room for a token that holds three long names.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

pub(super) struct Directives<'a>(Vec<(&'a str, String)>);

impl<'a> Directives<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, SaslError> {
        if message.len() > MAX_MESSAGE_BYTES {
            return Err(Malformed("it is over 8 KiB"));
        }
        let mut rest = str::from_utf8(message).map_err(|_| Malformed("it is not UTF-8"))?;
        let mut all = Vec::new();
        loop {
            rest = rest.trim_start_matches([',', ' ', '\t', '\r', '\n']);
            if rest.is_empty() {
                return Ok(Self(all));
            }
            let (name, after) = rest.split_once('=').ok_or(Malformed("a directive has no value"))?;
            let value;
            (value, rest) = match after.trim_start().strip_prefix('"') {
                Some(quoted) => unquote(quoted)?,
                None => {
                    let (value, rest) = after.split_once(',').unwrap_or((after, ""));
                    (value.trim().to_owned(), rest)
                }
            };
            all.push((name.trim_end(), value));
        }
    }

    /// Of one that may come once.
    pub fn get(&self, name: &str) -> Result<Option<&str>, SaslError> {
        let mut values = self.0.iter().filter(|(other, _)| other.eq_ignore_ascii_case(name));
        match (values.next(), values.next()) {
            (only, None) => Ok(only.map(|(_, value)| value.as_str())),
            _ => Err(Malformed("a directive comes twice")),
        }
    }

    pub fn require(&self, name: &str, missing: &'static str) -> Result<&str, SaslError> {
        self.get(name)?.ok_or(Malformed(missing))
    }
}

/// The value up to its closing quote, and what follows.
fn unquote(text: &str) -> Result<(String, &str), SaslError> {
    let (mut value, mut letters) = (String::new(), text.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '"' => return Ok((value, letters.as_str())),
            '\\' => value.extend(letters.next()),
            _ => value.push(letter),
        }
    }
    Err(Malformed("a quote is not closed"))
}

pub(super) fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
}
