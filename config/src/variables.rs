//! Expansion of `${name}` in values: the environment, Java's usual properties, then other settings.

use std::{env, ops::Range};

use crate::login_name;

/// Hadoop's bound, which also ends a loop of variables.
const MAX_SUBSTITUTIONS: usize = 20;

/// Replaces variables from the left, and leaves the rest as it is once one has no value.
pub(crate) fn expand<'a>(text: &str, setting: impl Fn(&str) -> Option<&'a str>) -> String {
    let mut expanded = text.to_owned();
    for _ in 0..MAX_SUBSTITUTIONS {
        let Some(span) = first_variable(&expanded) else { break };
        let name = &expanded[span.start + 2..span.end - 1];
        let value = from_process(name).or_else(|| setting(name).or_else(|| default(name)).map(str::to_owned));
        match value {
            Some(value) if !value.contains(&expanded[span.clone()]) => expanded.replace_range(span, &value),
            _ => break,
        }
    }
    expanded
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

/// Variables that site files use without defining them.
fn default(name: &str) -> Option<&'static str> {
    match name {
        "hadoop.tmp.dir" => Some("/tmp/hadoop-${user.name}"),
        "java.io.tmpdir" => Some("/tmp"),
        _ => None,
    }
}
