//! The XML of a site file: its properties in order, with includes in their place.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use roxmltree::{Document, Node, ParsingOptions};

use crate::{ConfigError, typed::file_path};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 1000;

pub(crate) struct Property {
    pub name: String,
    pub value: Option<String>,
    pub is_final: bool,
}

/// The properties of the file at `path`, or `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<Property>>, ConfigError> {
    let mut reader = Reader::default();
    Ok(reader.file(path)?.then_some(reader.properties))
}

/// Site files may define entities.
pub(crate) fn parse_options<'a>() -> ParsingOptions<'a> {
    ParsingOptions { allow_dtd: true, ..ParsingOptions::default() }
}

#[derive(Default)]
struct Reader {
    properties: Vec<Property>,
    depth: usize,
    includes: usize,
}

impl Reader {
    /// Returns whether the file exists.
    fn file(&mut self, path: &Path) -> Result<bool, ConfigError> {
        let bytes = match read_bounded(path) {
            Ok(bytes) => bytes,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
            Err(cause) => return Err(ConfigError::Unreadable { path: path.to_owned(), cause }),
        };
        let text = decode(path, &bytes)?;
        let document = Document::parse_with_options(&text, parse_options()).map_err(|error| {
            let line = match error {
                roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream => {
                    text.lines().count() as u32
                }
                _ => error.pos().row,
            };
            malformed(path, line, format!("this is not well-formed XML: {error}"))
        })?;
        self.elements(path, document.root())?;
        Ok(true)
    }

    fn elements(&mut self, path: &Path, parent: Node) -> Result<(), ConfigError> {
        let mut pending: Vec<_> = parent.children().rev().collect();
        while let Some(node) = pending.pop() {
            match node.tag_name().name() {
                "property" => self.properties.extend(property(node)),
                "include" if !self.include(path, node)? => {
                    let fallback = node.children().find(|child| child.tag_name().name() == "fallback");
                    let href = node.attribute("href").unwrap_or_default();
                    let missing = || at(path, node, format!("the included file {href:?} does not exist"));
                    pending.extend(fallback.ok_or_else(missing)?.children().rev());
                }
                "include" => {}
                _ => pending.extend(node.children().rev()),
            }
        }
        Ok(())
    }

    /// Returns whether the included file exists.
    fn include(&mut self, path: &Path, node: Node) -> Result<bool, ConfigError> {
        let href = node.attribute("href").ok_or_else(|| at(path, node, "an include needs an href".into()))?;
        let target = file_path(href)
            .ok_or_else(|| at(path, node, format!("only local files can be included, not {href:?}")))?;
        self.includes += 1;
        if self.depth == MAX_INCLUDE_DEPTH || self.includes > MAX_INCLUDES {
            let limits = format!("more than {MAX_INCLUDE_DEPTH} deep or {MAX_INCLUDES} in all");
            return Err(at(
                path,
                node,
                format!("too many includes ({limits}); does {href:?} include itself?"),
            ));
        }
        self.depth += 1;
        let found = self.file(&path.parent().unwrap_or(path).join(target));
        self.depth -= 1;
        found
    }
}

pub(crate) fn property(node: Node) -> Option<Property> {
    // Each field is a child element or, in the short form, an attribute. Comments may split its text.
    let field = |name: &str| {
        let texts = node.children().filter(|child| child.tag_name().name() == name).map(|child| {
            child.descendants().filter(Node::is_text).filter_map(|text| text.text()).collect::<String>()
        });
        texts.rev().find(|text| !text.is_empty()).or_else(|| node.attribute(name).map(str::to_owned))
    };
    Some(Property {
        name: field("name")?.trim().to_owned(),
        value: field("value"),
        is_final: field("final").is_some_and(|text| text == "true"),
    })
}

pub(crate) fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}

/// XML's own rule: a byte-order mark decides, then the declaration, and otherwise it is UTF-8.
fn decode<'a>(path: &Path, bytes: &'a [u8]) -> Result<Cow<'a, str>, ConfigError> {
    let declared = match (bytes, declared_encoding(bytes)) {
        ([b'<', 0, ..], _) => UTF_16LE,
        ([0, b'<', ..], _) => UTF_16BE,
        (_, None) => UTF_8,
        // A declaration that reads as ASCII is not in UTF-16, whatever it says.
        (_, Some(label)) => Encoding::for_label(label.as_bytes())
            .ok_or_else(|| malformed(path, 1, format!("the encoding {label:?} is unknown")))?
            .output_encoding(),
    };
    let (text, encoding, damaged) = declared.decode(bytes);
    if damaged {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        let problem =
            format!("this is not {}; save the file as UTF-8, or declare its encoding", encoding.name());
        return Err(malformed(path, line as u32, problem));
    }
    Ok(text)
}

fn declared_encoding(bytes: &[u8]) -> Option<&str> {
    let declaration = bytes.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    str::from_utf8(declaration).ok()?.split_once("encoding")?.1.split(['"', '\'']).nth(1)
}

fn at(path: &Path, node: Node, problem: String) -> ConfigError {
    malformed(path, node.document().text_pos_at(node.range().start).row, problem)
}

pub(crate) fn malformed(path: &Path, line: u32, problem: String) -> ConfigError {
    ConfigError::Malformed { path: path.to_owned(), line, problem }
}
