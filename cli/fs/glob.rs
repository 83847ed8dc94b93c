//! Turns operands into items, expanding Hadoop's globs: `*`, `?`, `[a-c]`, `[^a]`, `{a,b}` and `\`.

use std::ops::RangeInclusive;

use anyhow::Result;
use staddle_client::path::{self, Uri};

use super::{
    item::{Item, Place, Remote},
    shell::{NOT_FOUND, Shell, path_error},
};

/// Each group of braces multiplies the patterns to look up.
const MAX_ALTERNATIVES: usize = 10_000;

/// The items of all `operands`. Those that fail or match nothing are reported and left out.
pub async fn expand_all(shell: &Shell, operands: &[String]) -> Result<Vec<Item<Remote>>> {
    let mut items = Vec::new();
    for operand in operands {
        let matches = expand(shell, operand).await.and_then(|matches| match matches.is_empty() {
            true => Err(path_error(operand, NOT_FOUND)),
            false => Ok(matches),
        });
        items.extend(shell.report(matches)?.into_iter().flatten());
    }
    Ok(items)
}

/// What a glob matches, in order. An operand without wildcards is one item, whether or not it exists.
pub async fn expand(shell: &Shell, operand: &str) -> Result<Vec<Item<Remote>>> {
    let uri = Uri::parse(operand);
    let root = Remote { client: shell.client(uri)?, path: "/".into() };
    let home = root.client.home();
    let illegal = |problem| path_error(operand, format_args!("Illegal file pattern: {problem}"));
    let patterns = alternatives(uri.path).map_err(illegal)?;
    let mut has_wildcard = patterns != [uri.path];
    let mut items = Vec::new();
    for pattern in patterns {
        let mut places = vec![root.clone()];
        let pattern = path::resolve(&escape(&home), &pattern);
        let mut names = pattern.split('/').filter(|name| !name.is_empty()).peekable();
        while let Some(name) = names.next() {
            let tokens = parse(name).map_err(illegal)?;
            if let Some(literal) = tokens.iter().map(Token::literal).collect::<Option<String>>() {
                places = places.iter().map(|place| place.join(&literal)).collect();
            } else {
                has_wildcard = true;
                places = matching_children(places, &tokens, names.peek().is_some()).await?;
            }
        }
        for place in places {
            let status = place.status().await?;
            let shown = if status.is_some() { show(uri, &home, &place.path) } else { operand.into() };
            items.push(Item { place, shown, status });
        }
    }
    items.retain(|item| item.status.is_some() || !has_wildcard);
    items.sort_by(|left, right| left.place.path.cmp(&right.place.path));
    items.dedup_by(|left, right| left.place.path == right.place.path);
    Ok(items)
}

async fn matching_children(
    parents: Vec<Remote>,
    tokens: &[Token],
    only_directories: bool,
) -> Result<Vec<Remote>> {
    let mut children = Vec::new();
    for parent in parents {
        if parent.status().await?.is_some_and(|status| status.is_directory) {
            let entries = parent.list().await?.into_iter();
            let wanted = entries
                .filter(|entry| (entry.is_directory || !only_directories) && matches(tokens, &entry.name));
            children.extend(wanted.map(|entry| parent.join(&entry.name)));
        }
    }
    Ok(children)
}

/// `path` in the style of the operand that it came from.
fn show(operand: Uri, home: &str, path: &str) -> String {
    if let Some(scheme) = operand.scheme {
        return format!("{scheme}://{}{path}", operand.authority.unwrap_or_default());
    }
    if operand.path.starts_with('/') {
        return path.into();
    }
    let names = |path| str::split(path, '/').filter(|name| !name.is_empty());
    let shared = names(home).zip(names(path)).take_while(|(left, right)| left == right).count();
    let relative: Vec<_> = names(home).skip(shared).map(|_| "..").chain(names(path).skip(shared)).collect();
    if relative.is_empty() { ".".into() } else { relative.join("/") }
}

fn escape(text: &str) -> String {
    text.chars()
        .flat_map(|letter| "\\*?[".contains(letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}

/// The patterns without braces that `pattern` stands for.
fn alternatives(pattern: &str) -> Result<Vec<String>, &'static str> {
    let mut open = vec![pattern.to_owned()];
    let mut done = Vec::new();
    while let Some(pattern) = open.pop() {
        match first_group(&pattern)?[..] {
            [] => done.push(pattern),
            ref marks => {
                let (before, after) = (&pattern[..marks[0]], &pattern[marks[marks.len() - 1] + 1..]);
                let choices = marks.windows(2).map(|pair| &pattern[pair[0] + 1..pair[1]]);
                open.extend(choices.map(|choice| format!("{before}{choice}{after}")));
            }
        }
        if open.len() + done.len() > MAX_ALTERNATIVES {
            return Err("too many alternatives");
        }
    }
    Ok(done)
}

/// Where the first group's opening brace, own commas and closing brace are.
fn first_group(pattern: &str) -> Result<Vec<usize>, &'static str> {
    let mut marks = Vec::new();
    let (mut depth, mut in_class) = (0, false);
    let mut letters = pattern.char_indices();
    while let Some((index, letter)) = letters.next() {
        match letter {
            '\\' => drop(letters.next()),
            '[' | ']' => in_class = letter == '[',
            _ if in_class => {}
            '{' => {
                depth += 1;
                marks.extend((depth == 1).then_some(index));
            }
            ',' if depth == 1 => marks.push(index),
            '}' if depth == 1 => return Ok([marks, vec![index]].concat()),
            '}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    if depth == 0 { Ok(marks) } else { Err("unclosed group") }
}

enum Token {
    Letter(char),
    AnyLetters,
    /// `?` is the class that excludes nothing.
    Class {
        negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
}

impl Token {
    fn literal(&self) -> Option<char> {
        if let Self::Letter(letter) = self { Some(*letter) } else { None }
    }

    fn accepts(&self, letter: char) -> bool {
        match self {
            Self::Letter(own) => *own == letter,
            Self::AnyLetters => true,
            Self::Class { negated, ranges } => ranges.iter().any(|range| range.contains(&letter)) != *negated,
        }
    }
}

fn parse(name: &str) -> Result<Vec<Token>, &'static str> {
    const UNCLOSED: &str = "unclosed character class";
    let mut tokens = Vec::new();
    let mut letters = name.chars().peekable();
    while let Some(letter) = letters.next() {
        tokens.push(match letter {
            '\\' => Token::Letter(letters.next().ok_or("nothing follows the backslash")?),
            '*' => Token::AnyLetters,
            '?' => Token::Class { negated: true, ranges: Vec::new() },
            '[' => {
                let negated = letters.next_if(|letter| matches!(letter, '^' | '!')).is_some();
                let mut ranges = Vec::new();
                while letters.next_if_eq(&']').is_none() {
                    letters.next_if_eq(&'\\');
                    let low = letters.next().ok_or(UNCLOSED)?;
                    let mut ahead = letters.clone();
                    let is_range = ahead.next() == Some('-') && ahead.next() != Some(']');
                    ranges.push(low..=if is_range { letters.nth(1).ok_or(UNCLOSED)? } else { low });
                }
                Token::Class { negated, ranges }
            }
            other => Token::Letter(other),
        });
    }
    Ok(tokens)
}

fn matches(tokens: &[Token], name: &str) -> bool {
    let letters: Vec<char> = name.chars().collect();
    // Whether the tokens so far can take exactly the first `n` letters. Nothing is tried twice.
    let mut reached = vec![false; letters.len() + 1];
    reached[0] = true;
    for token in tokens {
        if matches!(token, Token::AnyLetters) {
            (1..reached.len()).for_each(|n| reached[n] |= reached[n - 1]);
        } else {
            (1..reached.len())
                .rev()
                .for_each(|n| reached[n] = reached[n - 1] && token.accepts(letters[n - 1]));
            reached[0] = false;
        }
    }
    reached[letters.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_whole_names() {
        let cases = [
            ("*", ".hidden", true),
            ("a*b*c", "abxbc", true),
            ("a*b", "abc", false),
            ("?", "é", true),
            ("?", "", false),
            ("part-[0-2a]", "part-1", true),
            ("[^0-2]", "1", false),
            ("[!a]", "b", true),
            ("[a-]", "-", true),
            (r"\*", "a", false),
            (r"\*", "*", true),
        ];
        for (pattern, name, expected) in cases {
            assert_eq!(matches(&parse(pattern).unwrap(), name), expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn braces_nest_and_span_directories() {
        let mut patterns = alternatives(r"/{a/b,c{1,2}}/\{x}").unwrap();
        patterns.sort();
        assert_eq!(patterns, [r"/a/b/\{x}", r"/c1/\{x}", r"/c2/\{x}"]);
    }

    #[test]
    fn broken_and_explosive_patterns_are_refused() {
        assert_eq!(alternatives("{a,b"), Err("unclosed group"));
        assert_eq!(alternatives(&"{a,b}".repeat(40)), Err("too many alternatives"));
        assert_eq!(parse("[a-").err(), Some("unclosed character class"));
    }

    #[test]
    fn a_match_is_shown_as_its_operand_was_written() {
        let shown = |operand, path| show(Uri::parse(operand), "/user/ann", path);
        assert_eq!(shown("*", "/user/ann/a"), "a");
        assert_eq!(shown("../*", "/user/bob"), "../bob");
        assert_eq!(shown("./", "/user/ann"), ".");
        assert_eq!(shown("hdfs://local/*", "/a"), "hdfs://local/a");
    }
}
