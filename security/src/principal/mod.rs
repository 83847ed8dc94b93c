//! Kerberos principals: their parts, `_HOST`, patterns of them, and the users that they stand for.

mod rules;

use std::net::IpAddr;

use regex_lite::Regex;
pub use rules::NameRules;

/// In a configured principal, this stands for the host's name.
const HOST_PLACEHOLDER: &str = "_HOST";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PrincipalError {
    #[error("{0:?} is not a principal of the form name/host@REALM or name@REALM")]
    Malformed(String),
    #[error("no rule of hadoop.security.auth_to_local applies to {0:?}")]
    NoRule(String),
    #[error("hadoop.security.auth_to_local turns {principal:?} into {name:?}, which is no user's name")]
    NotAName { principal: String, name: String },
}

/// `name/host@REALM`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Principal<'a> {
    pub name: &'a str,
    pub host: Option<&'a str>,
    pub realm: Option<&'a str>,
}

impl<'a> Principal<'a> {
    pub fn parse(text: &'a str) -> Result<Self, PrincipalError> {
        let split =
            |text: &'a str, at| text.split_once(at).map_or((text, None), |(first, rest)| (first, Some(rest)));
        let (rest, realm) = split(text, '@');
        let (name, host) = split(rest, '/');
        // Kerberos writes a separator that is part of a name with a backslash, and such a name must not pass for another.
        let is_plain = |part: &str| !part.is_empty() && !part.contains(['/', '@', '\\']);
        if [Some(name), host, realm].into_iter().flatten().all(is_plain) {
            Ok(Self { name, host, realm })
        } else {
            Err(PrincipalError::Malformed(text.to_owned()))
        }
    }
}

/// `pattern` with the [`host_name`] of `host` in the place of `_HOST`.
pub fn with_host(pattern: &str, host: &str) -> String {
    match Principal::parse(pattern) {
        Ok(Principal { name, host: Some(HOST_PLACEHOLDER), realm }) => {
            let realm = realm.map(|realm| format!("@{realm}")).unwrap_or_default();
            format!("{name}/{}{realm}", host_name(host))
        }
        _ => pattern.to_owned(),
    }
}

/// A host as principals spell it. An address is looked up, which blocks, and a wildcard stands for this machine.
pub fn host_name(host: &str) -> String {
    let name = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) if address.is_unspecified() => own_name(),
        Ok(address) => dns_lookup::lookup_addr(&address).ok(),
        Err(_) if host.is_empty() => own_name(),
        Err(_) => None,
    };
    name.as_deref().unwrap_or(host).to_ascii_lowercase()
}

/// With its domain, if the resolver knows that.
fn own_name() -> Option<String> {
    let name = dns_lookup::get_hostname().ok()?;
    let address = dns_lookup::lookup_host(&name).ok().and_then(|mut all| all.next());
    Some(address.and_then(|address| dns_lookup::lookup_addr(&address).ok()).unwrap_or(name))
}

/// A glob over whole principals, with `*`, `?`, `[a-z]`, `[!a-z]` and `{a,b}`.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn parse(glob: &str) -> Option<Self> {
        let literal = |letter: char| regex_lite::escape(letter.encode_utf8(&mut [0; 4]));
        let (mut regex, mut letters) = (String::new(), glob.chars().peekable());
        let (mut open_braces, mut is_in_set) = (0_usize, false);
        while let Some(letter) = letters.next() {
            match letter {
                '\\' => regex += &literal(letters.next()?),
                ']' | '-' if is_in_set => {
                    is_in_set = letter == '-';
                    regex.push(letter);
                }
                _ if is_in_set => regex += &literal(letter),
                '[' => {
                    is_in_set = true;
                    regex +=
                        if letters.next_if(|next| matches!(next, '!' | '^')).is_some() { "[^" } else { "[" };
                }
                '*' => regex += ".*",
                '?' => regex += ".",
                '{' => {
                    open_braces += 1;
                    regex += "(?:";
                }
                ',' if open_braces > 0 => regex += "|",
                '}' if open_braces > 0 => {
                    open_braces -= 1;
                    regex += ")";
                }
                _ => regex += &literal(letter),
            }
        }
        Regex::new(&format!("^(?:{regex})$")).ok().map(Self)
    }

    pub fn matches(&self, principal: &str) -> bool {
        self.0.is_match(principal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_principal_has_up_to_three_parts() {
        let parts = Principal { name: "nn", host: Some("a.b"), realm: Some("R") };
        assert_eq!(Principal::parse("nn/a.b@R"), Ok(parts));
        assert_eq!(Principal::parse("nn"), Ok(Principal { host: None, realm: None, ..parts }));
        for text in ["", "@R", "a@", "a/@R", "a/b/c@R", "a@b@R", "a@R/b", r"hdfs\/x@R"] {
            assert_eq!(Principal::parse(text), Err(PrincipalError::Malformed(text.into())));
        }
    }

    #[test]
    fn only_a_whole_host_part_is_replaced() {
        assert_eq!(with_host("nn/_HOST@R", "One.Example"), "nn/one.example@R");
        assert_eq!(with_host("nn/_HOST", "one"), "nn/one");
        for fixed in ["nn/other@R", "_HOST@R", "nn/_HOST.example@R"] {
            assert_eq!(with_host(fixed, "one"), fixed);
        }
    }

    #[test]
    fn a_pattern_matches_whole_principals() {
        for (glob, principal, matches) in [
            ("*", "nn/a@R", true),
            ("{nn,hdfs}/*.example@R", "hdfs/a.example@R", true),
            ("{nn,hdfs}/*.example@R", "dn/a.example@R", false),
            ("nn/*.example@R", "nn/a-example@R", false),
            ("nn/host[1-3]@?", "nn/host2@R", true),
            ("nn/host[!1-3]@R", "nn/host2@R", false),
            ("nn/a", "nn/a@R", false),
        ] {
            assert_eq!(Pattern::parse(glob).unwrap().matches(principal), matches, "{glob} {principal}");
        }
        assert!(["{a", "[a", "a\\"].into_iter().all(|glob| Pattern::parse(glob).is_none()));
    }
}
