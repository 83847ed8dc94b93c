//! A command's flags, read as Hadoop reads them: one to a word, and only before the operands.

use std::collections::HashMap;

use super::Command;

/// The command was misspelled, so nothing was done.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

pub struct Flags {
    /// A switch's value is empty.
    given: HashMap<String, String>,
    pub operands: Vec<String>,
}

impl Flags {
    pub(super) fn parse(command: &Command, arguments: &[String]) -> Result<Self, UsageError> {
        let mut given = HashMap::new();
        let mut rest = arguments.iter().cloned().peekable();
        while let Some(word) = rest.next_if(|word| word.starts_with('-') && word != "-") {
            let name = &word[1..];
            let value = if name == "-" {
                break;
            } else if command.switches.contains(&name) {
                String::new()
            } else if command.options.contains(&name) {
                rest.next().ok_or_else(|| UsageError(format!("{word} needs a value")))?
            } else {
                return Err(UsageError(format!("Illegal option {word}")));
            };
            given.insert(name.to_owned(), value);
        }
        let operands: Vec<_> = rest.collect();
        if operands.len() < command.min_operands {
            let (expected, found) = (command.min_operands, operands.len());
            return Err(UsageError(format!("Not enough arguments: expected {expected} but got {found}")));
        }
        // An unset shell variable must not come to mean the home directory.
        if operands.iter().any(String::is_empty) {
            return Err(UsageError("a path cannot be empty".into()));
        }
        Ok(Self { given, operands })
    }

    pub fn has(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    pub fn count(&self, name: &str) -> Result<Option<usize>, UsageError> {
        let parse = |value: &String| {
            let count = value.parse().ok().filter(|count| *count > 0);
            count.ok_or_else(|| UsageError(format!("-{name} takes a number above zero, not {value:?}")))
        };
        self.given.get(name).map(parse).transpose()
    }

    pub fn refuse(&self, name: &str) -> Result<(), UsageError> {
        if self.has(name) { Err(UsageError(format!("unsupported option -{name}"))) } else { Ok(()) }
    }

    /// The operands, or else the home directory.
    pub fn operands_or_home(&self) -> Vec<String> {
        if self.operands.is_empty() { vec![".".into()] } else { self.operands.clone() }
    }

    /// Takes the last of several operands. With only one, the destination is the working directory.
    pub fn take_destination(&mut self) -> String {
        let several = self.operands.len() > 1;
        self.operands.pop_if(|_| several).unwrap_or_else(|| ".".into())
    }
}
