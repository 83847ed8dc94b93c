//! Expansion of `${name}` in values: the environment, Java's usual properties, then other settings.

use std::{env, ops::Range};

use crate::login_name;

/// Hadoop's bound, which also ends a loop of variables.
const MAX_SUBSTITUTIONS: usize = 20;

pub struct Expansion {
    pub text: String,
    /// The variables that were replaced.
    pub variables: Vec<String>,
}

impl Expansion {
    /// Whether it stopped at the bound, with variables left.
    pub fn is_too_deep(&self) -> bool {
        self.variables.len() == MAX_SUBSTITUTIONS && first_variable(&self.text).is_some()
    }
}

/// Replaces variables from the left, and leaves the rest as it is once one has no value. One whose value holds
/// itself leaves the whole text as it was.
pub(crate) fn expand<'a>(text: &str, setting: impl Fn(&str) -> Option<&'a str>) -> Expansion {
    let (mut expanded, mut variables) = (text.to_owned(), Vec::new());
    while let Some(span) = first_variable(&expanded).filter(|_| variables.len() < MAX_SUBSTITUTIONS) {
        let name = &expanded[span.start + 2..span.end - 1];
        let Some(value) = from_process(name).or_else(|| setting(name).map(str::to_owned)) else { break };
        if value.contains(&expanded[span.clone()]) {
            return Expansion { text: text.to_owned(), variables: Vec::new() };
        }
        variables.push(name.to_owned());
        expanded.replace_range(span, &value);
    }
    Expansion { text: expanded, variables }
}

/// The first `${name}` that holds no other, so that nested variables expand from the inside.
pub(crate) fn first_variable(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let name = &text[start + 2..];
        let length = name.find(['}', ' ', '$'])?;
        (length > 0 && name[length..].starts_with('}')).then_some(start..start + length + 3)
    })
}

fn from_process(name: &str) -> Option<String> {
    match name {
        "user.name" => Some(login_name()),
        "user.home" => env::home_dir()?.into_os_string().into_string().ok(),
        "user.dir" => env::current_dir().ok()?.into_os_string().into_string().ok(),
        "java.io.tmpdir" => Some("/tmp".to_owned()),
        "file.separator" => Some("/".to_owned()),
        "path.separator" => Some(":".to_owned()),
        // Hadoop's scripts pass it to Java.
        "hadoop.home.dir" => env::var("HADOOP_HOME").ok(),
        _ => from_environment(name.strip_prefix("env.")?),
    }
}

/// `NAME`, `NAME-default` (when unset) or `NAME:-default` (when unset or empty).
fn from_environment(reference: &str) -> Option<String> {
    let Some((name, default)) = reference.split_once('-') else { return env::var(reference).ok() };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
        None => env::var(name).ok(),
    };
    Some(value.unwrap_or_else(|| default.to_owned()))
}
