//! Paths as users write them: absolute, relative, or `hdfs://` URIs. Nothing is percent-decoded.

/// A path split as `scheme://authority/path`. The first two parts are optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uri<'a> {
    pub scheme: Option<&'a str>,
    pub authority: Option<&'a str>,
    pub path: &'a str,
}

impl<'a> Uri<'a> {
    pub fn parse(text: &'a str) -> Self {
        let is_scheme = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_alphabetic())
                && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter))
        };
        let with_scheme =
            text.split_once(':').filter(|(word, rest)| is_scheme(word) && rest.starts_with('/'));
        let Some((scheme, rest)) = with_scheme else {
            return Self { scheme: None, authority: None, path: text };
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash)),
            None => ("", rest),
        };
        Self { scheme: Some(scheme), authority: Some(authority).filter(|name| !name.is_empty()), path }
    }
}

/// `path` made absolute from the directory `base`, without empty, `.` or `..` components. A `..`
/// that would leave the root stays, for the NameNode to refuse: it must not come to mean the root.
pub fn resolve(base: &str, path: &str) -> String {
    let base = if path.starts_with('/') { "" } else { base };
    let mut names = Vec::new();
    for name in base.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." if names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
            _ => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}

pub fn join(directory: &str, name: &str) -> String {
    format!("{}/{name}", directory.strip_suffix('/').unwrap_or(directory))
}

/// The parent and the last name of a resolved path; `None` for the root.
pub fn split(path: &str) -> Option<(&str, &str)> {
    let (parent, name) = path.rsplit_once('/').filter(|(_, name)| !name.is_empty())?;
    Some((if parent.is_empty() { "/" } else { parent }, name))
}

/// Whether the resolved `path` is `directory` or lies under it.
pub fn is_within(path: &str, directory: &str) -> bool {
    path == directory || path.starts_with(&join(directory, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uris_are_split() {
        let parts = |text| {
            let Uri { scheme, authority, path } = Uri::parse(text);
            (scheme, authority, path)
        };
        assert_eq!(parts("hdfs://host:8020/a b"), (Some("hdfs"), Some("host:8020"), "/a b"));
        assert_eq!(parts("hdfs://local"), (Some("hdfs"), Some("local"), "/"));
        assert_eq!(parts("hdfs:///a"), (Some("hdfs"), None, "/a"));
        assert_eq!(parts("file:/a"), (Some("file"), None, "/a"));
        assert_eq!(parts("a/b:/c"), (None, None, "a/b:/c"));
    }

    #[test]
    fn paths_resolve_without_leaving_the_root() {
        assert_eq!(resolve("/user/ann", "a//b/./"), "/user/ann/a/b");
        assert_eq!(resolve("/user/ann", "../.."), "/");
        assert_eq!(resolve("/user/ann", "/../../a"), "/../../a");
    }

    #[test]
    fn a_longer_name_is_not_a_child() {
        assert!(is_within("/a/b", "/a") && is_within("/a", "/a") && is_within("/a", "/"));
        assert!(!is_within("/ab", "/a"));
    }
}
