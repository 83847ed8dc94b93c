//! `hadoop.security.auth_to_local`: the rules that turn a principal into a user's name.

use std::sync::Arc;

use regex_lite::Regex;
use staddle_config::{Config, keys};

use super::{Principal, PrincipalError};
use crate::gss;

const KERBEROS_RULES: &str = "DEFAULT";
/// Without Kerberos, any principal that a client names stands for its first part.
const SIMPLE_RULES: &str = "RULE:[1:$1] RULE:[2:$1]";

#[derive(Clone, Debug)]
pub struct NameRules {
    rules: Arc<[Rule]>,
    default_realm: Option<Arc<str>>,
    /// MIT's way, in which a name may keep its `@` or `/`.
    is_lenient: bool,
}

#[derive(Debug)]
struct Rule {
    /// `None` for `DEFAULT`, which takes the first part of a principal in the default realm.
    rewrite: Option<Rewrite>,
    lowers_case: bool,
}

/// `RULE:[parts:format](filter)s/pattern/replacement/g`
#[derive(Debug)]
struct Rewrite {
    parts: usize,
    format: Vec<Piece>,
    filter: Option<Regex>,
    substitution: Option<Substitution>,
}

#[derive(Debug)]
struct Substitution {
    pattern: Regex,
    replacement: Vec<Piece>,
    is_global: bool,
}

#[derive(Debug)]
enum Piece {
    Letter(char),
    /// `$1`
    Numbered(usize),
}

impl NameRules {
    /// It reads `krb5.conf` if a rule needs the default realm.
    pub fn from_config(config: &Config) -> anyhow::Result<Self> {
        let (uses_kerberos, setting) = (config.uses_kerberos()?, config.setting(keys::AUTH_TO_LOCAL)?);
        let unset = if uses_kerberos { KERBEROS_RULES } else { SIMPLE_RULES };
        let rules = parse_rules(setting.given()?.as_deref().unwrap_or(unset))
            .map_err(|expected| setting.invalid(expected))?;
        let default_realm = match rules.iter().any(|rule| rule.rewrite.is_none()).then(gss::default_realm) {
            Some(Err(error)) if uses_kerberos => return Err(error.into()),
            found => found.and_then(Result::ok).map(Arc::from),
        };
        let is_lenient = config.read(keys::AUTH_TO_LOCAL_MECHANISM)? == "mit";
        Ok(Self { rules: rules.into(), default_realm, is_lenient })
    }

    /// What the first rule that applies makes of it. A name with neither host nor realm is a user's already.
    pub fn short_name(&self, principal: &str) -> Result<String, PrincipalError> {
        let parts = match Principal::parse(principal) {
            Ok(parts) if parts.host.is_some() || parts.realm.is_some() => parts,
            Err(error) if principal.contains('@') => return Err(error),
            _ => return Ok(principal.to_owned()),
        };
        match self.rules.iter().find_map(|rule| rule.apply(parts, self.default_realm.as_deref())) {
            Some(name) if name.is_empty() || (!self.is_lenient && name.contains(['/', '@'])) => {
                Err(PrincipalError::NotAName { principal: principal.to_owned(), name })
            }
            Some(name) => Ok(name),
            None if self.is_lenient => Ok(principal.to_owned()),
            None => Err(PrincipalError::NoRule(principal.to_owned())),
        }
    }
}

impl Rule {
    fn apply(&self, principal: Principal<'_>, default_realm: Option<&str>) -> Option<String> {
        let name = match &self.rewrite {
            Some(rewrite) => rewrite.apply(principal)?,
            None => (principal.realm? == default_realm?).then(|| principal.name.to_owned())?,
        };
        Some(if self.lowers_case { name.to_lowercase() } else { name })
    }
}

impl Rewrite {
    fn apply(&self, Principal { name, host, realm }: Principal<'_>) -> Option<String> {
        if self.parts != 1 + usize::from(host.is_some()) {
            return None;
        }
        let text = fill(&self.format, |number| [realm, Some(name), host].get(number).copied().flatten());
        if self.filter.as_ref().is_some_and(|filter| !filter.is_match(&text)) {
            return None;
        }
        let Some(Substitution { pattern, replacement, is_global }) = &self.substitution else {
            return Some(text);
        };
        let replace = |groups: &regex_lite::Captures<'_>| {
            fill(replacement, |number| Some(groups.get(number)?.as_str()))
        };
        Some(pattern.replacen(&text, if *is_global { 0 } else { 1 }, replace).into_owned())
    }
}

fn fill<'a>(pieces: &[Piece], numbered: impl Fn(usize) -> Option<&'a str>) -> String {
    let mut text = String::new();
    for piece in pieces {
        match *piece {
            Piece::Letter(letter) => text.push(letter),
            Piece::Numbered(number) => text += numbered(number).unwrap_or_default(),
        }
    }
    text
}

/// The error completes "expected ...".
fn parse_rules(text: &str) -> Result<Vec<Rule>, String> {
    let (mut rules, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let start = rest.split_whitespace().next().unwrap_or_default();
        rules.push(take_rule(&mut rest).map_err(|expected| format!("{expected} at {start:?}"))?);
        rest = rest.trim_start();
    }
    Ok(rules)
}

fn take_rule(rest: &mut &str) -> Result<Rule, String> {
    let rewrite = if skip(rest, "DEFAULT") {
        None
    } else if skip(rest, "RULE:[") {
        Some(take_rewrite(rest)?)
    } else {
        return Err("DEFAULT or RULE:[".into());
    };
    skip(rest, "/");
    // Hadoop reads it after DEFAULT too, and ignores it there.
    let lowers_case = skip(rest, "L") && rewrite.is_some();
    Ok(Rule { rewrite, lowers_case })
}

fn take_rewrite(rest: &mut &str) -> Result<Rewrite, String> {
    let parts = take_until(rest, ':')?.parse().map_err(|_| "a number of parts")?;
    // Here a backslash is a letter like any other.
    let format = pieces(&take_until(rest, ']')?.replace('\\', r"\\"), parts)?;
    let filter = match skip(rest, "(") {
        true => Some(regex(&format!("^(?:{})$", without_quotes(take_until(rest, ')')?)))?),
        false => None,
    };
    let mut substitution = None;
    if skip(rest, "s/") {
        let pattern = regex(&without_quotes(take_until(rest, '/')?))?;
        let replacement = pieces(take_until(rest, '/')?, pattern.captures_len() - 1)?;
        substitution = Some(Substitution { pattern, replacement, is_global: skip(rest, "g") });
    }
    Ok(Rewrite { parts, format, filter, substitution })
}

fn skip(rest: &mut &str, word: &str) -> bool {
    rest.strip_prefix(word).map(|after| *rest = after).is_some()
}

fn take_until<'a>(rest: &mut &'a str, end: char) -> Result<&'a str, String> {
    let (taken, after) = rest.split_once(end).ok_or_else(|| format!("a closing {end}"))?;
    *rest = after;
    Ok(taken)
}

/// Text with `$0` up to `$highest`, in which a backslash makes the next letter plain.
fn pieces(text: &str, highest: usize) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut letters) = (Vec::new(), text.chars());
    while let Some(letter) = letters.next() {
        pieces.push(match letter {
            '\\' => Piece::Letter(letters.next().ok_or("a letter after the backslash")?),
            '$' => {
                let number =
                    letters.next().and_then(|digit| digit.to_digit(10)).map(|number| number as usize);
                Piece::Numbered(
                    number.filter(|number| *number <= highest).ok_or(format!("$0 up to ${highest}"))?,
                )
            }
            _ => Piece::Letter(letter),
        });
    }
    Ok(pieces)
}

fn regex(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| format!("a regular expression ({error})"))
}

/// Escapes what stands between Java's `\Q` and `\E`, with which Cloudera Manager writes realms.
fn without_quotes(mut java: &str) -> String {
    let mut regex = String::new();
    while let Some((before, rest)) = java.split_once(r"\Q") {
        let quoted;
        (quoted, java) = rest.split_once(r"\E").unwrap_or((rest, ""));
        regex = regex + before + &regex_lite::escape(quoted);
    }
    regex + java
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(text: &str, is_lenient: bool) -> NameRules {
        NameRules { rules: parse_rules(text).unwrap().into(), default_realm: Some("HOME".into()), is_lenient }
    }

    #[test]
    fn the_first_rule_that_applies_decides() {
        let rules = rules(
            r"RULE:[2:$1@$0]([nd]n@HOME)s/.*/hdfs/
              RULE:[1:$1@$0](.*@\QA.B\E$)s/@\QA.B\E$///L
              RULE:[2:$2;$1](admin;.*)s/(.*);(.*)/$2_$1\$/
              RULE:[1:$1](.*\..*)s/\./-/gRULE:[1:$1](UP)/L RULE:[1:AD\$1](AD.win) DEFAULT/L",
            false,
        );
        for (principal, user) in [
            ("dn/host@HOME", "hdfs"),
            ("xdn/host@HOME", "xdn"),
            ("Ann@A.B", "ann"),
            ("ann/admin@AWAY", "ann_admin$"),
            ("a.b.c@AWAY", "a-b-c"),
            ("UP@AWAY", "up"),
            ("win@AWAY", r"AD\win"),
            ("HDFS@HOME", "HDFS"),
            ("Plain Name", "Plain Name"),
        ] {
            assert_eq!(rules.short_name(principal).as_deref(), Ok(user));
        }
        for stranger in ["ann@AxB", "hdfs@AWAY", "dn/host@HOME.EVIL", "hdfs/host"] {
            assert_eq!(rules.short_name(stranger), Err(PrincipalError::NoRule(stranger.into())));
        }
        assert_eq!(rules.short_name("a@b@HOME"), Err(PrincipalError::Malformed("a@b@HOME".into())));
    }

    #[test]
    fn only_mits_mechanism_lets_a_name_keep_its_realm() {
        let text = "RULE:[1:$1@$0](a.*) RULE:[1:$1](b)s/b//";
        assert!(matches!(rules(text, false).short_name("ann@R"), Err(PrincipalError::NotAName { .. })));
        assert_eq!(rules(text, true).short_name("ann@R").as_deref(), Ok("ann@R"));
        assert_eq!(rules(text, true).short_name("x/y@R").as_deref(), Ok("x/y@R"));
        assert!(matches!(rules(text, true).short_name("b@R"), Err(PrincipalError::NotAName { .. })));
    }

    #[test]
    fn without_kerberos_a_principal_stands_for_its_first_part() {
        let rules = NameRules::from_config(&Config::default()).unwrap();
        assert_eq!(rules.short_name("ann/host@ANY").as_deref(), Ok("ann"));
    }

    #[test]
    fn a_bad_rule_is_named() {
        for (text, expected) in [
            ("RULE:[1:$1] default", "expected DEFAULT or RULE:[ at \"default\""),
            ("RULE:[x:$1]", "expected a number of parts"),
            ("RULE:[1:$2]", "expected $0 up to $1"),
            ("RULE:[1:$1](a", "expected a closing )"),
            ("RULE:[1:$1]([)", "expected a regular expression"),
            ("RULE:[1:$1]s/a/$1/", "expected $0 up to $0"),
        ] {
            let config = Config::from_pairs([("hadoop.security.auth_to_local", text)]);
            let error = NameRules::from_config(&config).unwrap_err().to_string();
            assert!(
                error.starts_with("hadoop.security.auth_to_local is") && error.contains(expected),
                "{error}"
            );
        }
    }
}
