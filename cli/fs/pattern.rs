//! Hadoop's patterns for one name: `*`, `?`, `[a-c]`, `[^a]`, `{a,b}` and `\`.

use std::ops::RangeInclusive;

/// Each group of braces multiplies the patterns to try.
const MAX_ALTERNATIVES: usize = 10_000;
const UNCLOSED_CLASS: &str = "Unclosed character class";

/// Worded as Hadoop words it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("Illegal file pattern: {0}")]
pub struct BadPattern(pub String);

impl BadPattern {
    fn syntax(problem: &str, pattern: &str, index: usize) -> Self {
        let position = pattern[..index].encode_utf16().count();
        Self(format!("error parsing regexp: {problem} at pos {position}: `{pattern}`"))
    }
}

pub struct Pattern {
    alternatives: Vec<Vec<Token>>,
    has_braces: bool,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, BadPattern> {
        check_syntax(text)?;
        let choices = alternatives(text, |_| true)?;
        let parse =
            |choice: &String| tokens(choice).map_err(|problem| BadPattern(format!("{problem} in `{text}`")));
        Ok(Self {
            alternatives: choices.iter().map(parse).collect::<Result<_, _>>()?,
            has_braces: choices != [text],
        })
    }

    /// The one name that it stands for, if it has no wildcard.
    pub fn literal(&self) -> Option<String> {
        self.alternatives[0].iter().map(Token::literal).collect::<Option<_>>().filter(|_| !self.has_braces)
    }

    pub fn matches(&self, name: &str) -> bool {
        let letters: Vec<char> = name.chars().collect();
        self.alternatives.iter().any(|tokens| matches(tokens, &letters))
    }
}

fn check_syntax(text: &str) -> Result<(), BadPattern> {
    let (mut depth, mut in_class) = (0usize, false);
    let mut letters = text.char_indices();
    while let Some((index, letter)) = letters.next() {
        match letter {
            '\\' if letters.next().is_none() => {
                return Err(BadPattern::syntax("Missing escaped character", text, text.len()));
            }
            '[' if in_class => return Err(BadPattern::syntax(UNCLOSED_CLASS, text, index)),
            '[' | ']' => in_class = letter == '[',
            '{' if !in_class => depth += 1,
            '}' if !in_class => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    match (in_class, depth) {
        (false, 0) => Ok(()),
        (false, _) => Err(BadPattern::syntax("Unclosed group", text, text.len())),
        (true, _) => Err(BadPattern::syntax(UNCLOSED_CLASS, text, text.len())),
    }
}

/// What `pattern` stands for once the groups of braces whose text `is_wanted` are multiplied out.
pub fn alternatives(pattern: &str, is_wanted: fn(&str) -> bool) -> Result<Vec<String>, BadPattern> {
    let (mut open, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = open.pop() {
        match first_group(&pattern, is_wanted)[..] {
            [] => done.push(pattern),
            ref marks => {
                let (before, after) = (&pattern[..marks[0]], &pattern[marks[marks.len() - 1] + 1..]);
                let choices = marks.windows(2).rev().map(|pair| &pattern[pair[0] + 1..pair[1]]);
                open.extend(choices.map(|choice| format!("{before}{choice}{after}")));
            }
        }
        if open.len() + done.len() > MAX_ALTERNATIVES {
            return Err(BadPattern(format!("more than {MAX_ALTERNATIVES} alternatives")));
        }
    }
    Ok(done)
}

/// Where the first wanted group's opening brace, own commas and closing brace are.
fn first_group(pattern: &str, is_wanted: fn(&str) -> bool) -> Vec<usize> {
    let mut marks = Vec::new();
    let (mut depth, mut in_class) = (0, false);
    let mut letters = pattern.char_indices();
    while let Some((index, letter)) = letters.next() {
        match letter {
            '\\' => drop(letters.next()),
            '[' | ']' => in_class = letter == '[',
            _ if in_class => {}
            '{' if depth == 0 => (depth, marks) = (1, vec![index]),
            '{' => depth += 1,
            ',' if depth == 1 => marks.push(index),
            '}' if depth == 1 && is_wanted(&pattern[marks[0]..index]) => {
                return [marks, vec![index]].concat();
            }
            '}' if depth > 0 => depth -= 1,
            _ => {}
        }
    }
    Vec::new()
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

fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
    let mut tokens = Vec::new();
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        tokens.push(match letter {
            '\\' => Token::Letter(letters.next().unwrap_or(letter)),
            '*' => Token::AnyLetters,
            '?' => Token::Class { negated: true, ranges: Vec::new() },
            '[' => {
                let negated = letters.next_if(|letter| matches!(letter, '^' | '!')).is_some();
                let mut ranges = Vec::new();
                // A bracket that comes first is a member.
                while ranges.is_empty() || letters.next_if_eq(&']').is_none() {
                    letters.next_if_eq(&'\\');
                    let low = letters.next().ok_or(UNCLOSED_CLASS)?;
                    let mut high = low;
                    let mut ahead = letters.clone();
                    if ahead.next() == Some('-') && ahead.next() != Some(']') {
                        letters.next();
                        letters.next_if_eq(&'\\');
                        high = letters.next().ok_or(UNCLOSED_CLASS)?;
                    }
                    ranges.push((low <= high).then_some(low..=high).ok_or("A backward range")?);
                }
                Token::Class { negated, ranges }
            }
            other => Token::Letter(other),
        });
    }
    Ok(tokens)
}

fn matches(tokens: &[Token], letters: &[char]) -> bool {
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
            ("{a,b{1,2}}x", "b2x", true),
            ("[{]a,b}", "{a,b}", true),
            (r"\*", "a", false),
            (r"\*", "*", true),
        ];
        for (pattern, name, expected) in cases {
            assert_eq!(Pattern::parse(pattern).unwrap().matches(name), expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn only_the_wanted_groups_are_multiplied_out() {
        let patterns = alternatives(r"/{x,y}/{a/b,c{1,2}}/\{x}", |group| group.contains('/')).unwrap();
        assert_eq!(patterns, [r"/{x,y}/a/b/\{x}", r"/{x,y}/c{1,2}/\{x}"]);
    }

    #[test]
    fn broken_and_explosive_patterns_are_refused() {
        let problem = |text: &str| Pattern::parse(text).err().unwrap().0;
        assert_eq!(problem("{a,b"), "error parsing regexp: Unclosed group at pos 4: `{a,b`");
        assert_eq!(problem(&"{a,b}".repeat(40)), "more than 10000 alternatives");
        assert_eq!(problem("[z-a]"), "A backward range in `[z-a]`");
        assert_eq!(problem("[]"), "Unclosed character class in `[]`");
    }
}
