//! Parses XML within limits, so that the time and memory that a file takes are in proportion to its size.

use std::collections::{BTreeMap, BTreeSet};

use roxmltree::{Document, ParsingOptions};

const MAX_DEPTH: usize = 64;
const MAX_NODES: u32 = 1_000_000;
/// The parser compares each attribute, namespace and entity with the others of its kind.
const MAX_ATTRIBUTES: usize = 256;
const MAX_NAMESPACES: usize = 16;
const MAX_ENTITIES: usize = 256;
/// What all of a file's references to entities may stand for.
const MAX_ENTITY_BYTES: usize = 16 << 20;
/// The parser's own limit.
const MAX_ENTITY_DEPTH: usize = 10;

pub(crate) struct XmlError {
    pub line: u32,
    pub problem: String,
}

pub(crate) fn parse(text: &str) -> Result<Document<'_>, XmlError> {
    let refuse = |(offset, problem): Excess| XmlError { line: line_at(text, offset), problem };
    check_attributes(text).and_then(|()| check_namespaces(text)).map_err(refuse)?;
    check_entities(text).map_err(refuse)?;
    let options = ParsingOptions { allow_dtd: true, nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text, options).map_err(|error| explain(text, &error))?;
    let too_deep = document
        .descendants()
        .find(|node| node.is_element() && node.ancestors().nth(MAX_DEPTH + 1).is_some());
    match too_deep.map(|node| node.range().start) {
        Some(offset) => Err(refuse((offset, format!("elements are nested more than {MAX_DEPTH} deep")))),
        None => Ok(document),
    }
}

fn explain(text: &str, error: &roxmltree::Error) -> XmlError {
    use roxmltree::Error::*;
    let line = match error {
        UnclosedRootNode | UnexpectedEndOfStream => text.lines().count().max(1) as u32,
        _ => error.pos().row,
    };
    let problem = match error {
        NodesLimitReached => format!("it has more than {MAX_NODES} elements, texts and comments"),
        // The parser's message quotes the name, which may be a piece of a password.
        UnknownEntityReference(..) => "this is not well-formed XML: unknown entity; write & as &amp;".into(),
        _ => format!("this is not well-formed XML: {error}"),
    };
    XmlError { line, problem }
}

fn line_at(text: &str, offset: usize) -> u32 {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u32 + 1
}

/// Where a limit is passed, and which. The checks come before the parser, and so count what only looks like
/// markup too: they may count too much, and never too little.
type Excess = (usize, String);

/// No attribute holds a `<`, so all of an element's lie between two of those.
fn check_attributes(text: &str) -> Result<(), Excess> {
    let mut count = 0;
    for (offset, mark) in text.match_indices(['<', '=']) {
        let opens_value = || text[offset + 1..].trim_start().starts_with(['"', '\'']);
        count = if mark == "<" { 0 } else { count + usize::from(opens_value()) };
        if count > MAX_ATTRIBUTES {
            return Err((offset, format!("an element has more than {MAX_ATTRIBUTES} attributes")));
        }
    }
    Ok(())
}

fn check_namespaces(text: &str) -> Result<(), Excess> {
    let mut prefixes = BTreeSet::new();
    for (offset, mark) in text.match_indices("xmlns:") {
        prefixes.extend(text[offset + mark.len()..].split(['=', ':']).next());
        if prefixes.len() > MAX_NAMESPACES {
            return Err((offset, format!("it declares more than {MAX_NAMESPACES} namespace prefixes")));
        }
    }
    Ok(())
}

/// Every text that is declared under each name.
#[derive(Default)]
struct Entities<'a>(BTreeMap<&'a str, Vec<&'a str>>);

fn check_entities(text: &str) -> Result<(), Excess> {
    let (mut entities, mut first) = (Entities::default(), None);
    for (count, (offset, mark)) in text.match_indices("<!ENTITY").enumerate() {
        if count == MAX_ENTITIES {
            return Err((offset, format!("it declares more than {MAX_ENTITIES} entities")));
        }
        first.get_or_insert(offset);
        entities.declare(&text[offset + mark.len()..]);
    }
    let mut room = MAX_ENTITY_BYTES;
    match first.filter(|_| entities.expand(text, 0, &mut room).is_none()) {
        Some(offset) => {
            Err((offset, format!("its entities stand for more than {} MiB", MAX_ENTITY_BYTES >> 20)))
        }
        None => Ok(()),
    }
}

impl<'a> Entities<'a> {
    /// From `NAME "TEXT"` or `% NAME "TEXT"`.
    fn declare(&mut self, declaration: &'a str) -> Option<()> {
        let is_space = |letter: char| letter.is_ascii_whitespace();
        let (name, rest) =
            declaration.trim_start_matches(|it| is_space(it) || it == '%').split_once(is_space)?;
        let mut rest = rest.trim_start_matches(is_space).chars();
        let quote = rest.next().filter(|letter| ['"', '\''].contains(letter))?;
        self.0.entry(name).or_default().push(rest.as_str().split_once(quote)?.0);
        Some(())
    }

    /// Takes from `room` what the references in `text` stand for. `None` once it is used up.
    fn expand(&self, text: &str, depth: usize, room: &mut usize) -> Option<()> {
        let names = text.split('&').skip(1).filter_map(|rest| Some(rest.split_once(';')?.0));
        for value in names.filter_map(|name| self.0.get(name)).flatten() {
            *room = room.checked_sub(value.len() + 1)?;
            if depth < MAX_ENTITY_DEPTH {
                self.expand(value, depth + 1, room)?;
            }
        }
        Some(())
    }
}
