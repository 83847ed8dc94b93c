//! A command's flags, read as Hadoop reads them: one to a word, and only before the operands.

use std::{collections::HashMap, ops::RangeInclusive, str::FromStr};

/// No limit on the number of operands.
pub const MANY: usize = usize::MAX;

/// The command cannot go on with these arguments.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

pub fn misuse(problem: impl Into<String>) -> anyhow::Error {
    UsageError(problem.into()).into()
}

pub struct Flags {
    /// A switch's value is empty.
    given: HashMap<String, String>,
    pub operands: Vec<String>,
}

impl Flags {
    /// `known` lists the flags, without their dashes. One that ends in `=` takes a value, which is empty
    /// if none can be spared. With `*` in the list, an unknown flag is an operand.
    pub fn parse(words: Vec<String>, known: &str, count: RangeInclusive<usize>) -> Result<Self, UsageError> {
        let is_known = |name: &str| known.split_whitespace().any(|one| one == name);
        let (mut given, mut operands) = (HashMap::new(), Vec::new());
        let mut rest = words.into_iter().peekable();
        while let Some(word) = rest.next_if(|word| word.starts_with('-') && word != "-") {
            let name = &word[1..];
            if name == "-" {
                break;
            } else if is_known(&format!("{name}=")) {
                let can_spare = rest.len() > *count.start();
                let value = rest.next_if(|value| can_spare && !value.starts_with('-'));
                given.insert(name.to_owned(), value.unwrap_or_default());
            } else if is_known(name) && !name.ends_with(['=', '*']) {
                given.insert(name.to_owned(), String::new());
            } else if is_known("*") {
                operands.push(word);
            } else {
                return Err(UsageError(format!("Illegal option {word}")));
            }
        }
        operands.extend(rest);
        let (problem, expected) = match operands.len() {
            found if found < *count.start() => ("Not enough", count.start()),
            found if found > *count.end() => ("Too many", count.end()),
            _ => return Ok(Self { given, operands }),
        };
        Err(UsageError(format!("{problem} arguments: expected {expected} but got {}", operands.len())))
    }

    pub fn has(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.given.get(name).map(String::as_str)
    }

    /// The operands, or else `default`.
    pub fn operands_or(&self, default: &str) -> Vec<String> {
        if self.operands.is_empty() { vec![default.into()] } else { self.operands.clone() }
    }

    /// Takes the last of several operands. With only one, the destination is the working directory.
    pub fn take_destination(&mut self) -> String {
        let several = self.operands.len() > 1;
        self.operands.pop_if(|_| several).unwrap_or_else(|| ".".into())
    }
}

/// Takes the first word that `is_wanted`, wherever it stands before a `--`, and says where that was.
pub fn take_word(words: &mut Vec<String>, is_wanted: impl Fn(&str) -> bool) -> Option<(usize, String)> {
    let index = words.iter().take_while(|word| *word != "--").position(|word| is_wanted(word))?;
    Some((index, words.remove(index)))
}

/// Takes `flag` and its value, for the commands that let flags follow operands.
pub fn take_option(words: &mut Vec<String>, flag: &str) -> Result<Option<String>, UsageError> {
    match take_word(words, |word| word == flag) {
        None => Ok(None),
        Some((index, _)) if index < words.len() => Ok(Some(words.remove(index))),
        Some(_) => Err(UsageError(format!("option {flag} requires 1 argument."))),
    }
}

pub fn number<T: FromStr>(text: &str) -> Result<T, UsageError> {
    text.parse().map_err(|_| UsageError(format!("For input string: \"{text}\"")))
}
