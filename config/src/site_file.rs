//! The XML of a site file: its properties in order, with includes in their place.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use roxmltree::{Document, Node, ParsingOptions};

use crate::{
    ConfigError, Fate, Origin, Property,
    kind::{file_path, trim},
};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 1000;

/// The properties of the file at `path`, or `None` if there is no such file. As in Hadoop, an include at any depth is
/// looked for in `conf_dir`, and then beside that file.
pub(crate) fn read(path: &Path, conf_dir: Option<&Path>) -> Result<Option<Vec<Property>>, ConfigError> {
    let roots = conf_dir.into_iter().chain([path.parent().unwrap_or(path)]).collect();
    let mut reader = Reader { roots, ..Reader::default() };
    Ok(reader.file(path)?.then_some(reader.properties))
}

/// Site files may define entities.
pub(crate) fn parse_options<'a>() -> ParsingOptions<'a> {
    ParsingOptions { allow_dtd: true, ..ParsingOptions::default() }
}

#[derive(Default)]
struct Reader<'a> {
    roots: Vec<&'a Path>,
    properties: Vec<Property>,
    depth: usize,
    includes: usize,
}

impl Reader<'_> {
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
                    text.lines().count().max(1) as u32
                }
                _ => error.pos().row,
            };
            malformed(path, line, format!("this is not well-formed XML: {error}"))
        })?;
        self.elements(path, document.root())?;
        Ok(true)
    }

    fn elements(&mut self, path: &Path, parent: Node) -> Result<(), ConfigError> {
        let shared: Arc<Path> = path.into();
        let line_ends: Vec<_> =
            parent.document().input_text().match_indices('\n').map(|(at, _)| at).collect();
        let mut pending: Vec<_> = parent.children().rev().collect();
        while let Some(node) = pending.pop() {
            match node.tag_name().name() {
                "property" => {
                    let line = line_ends.partition_point(|&end| end < node.range().start) as u32 + 1;
                    self.properties.push(property(node, Origin { path: shared.clone(), line }));
                    pending.extend(node.children().rev());
                }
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
        let file = self.roots.iter().map(|root| root.join(&target)).find(|file| file.exists());
        let found = self.file(&file.unwrap_or_else(|| self.roots[0].join(&target)));
        self.depth -= 1;
        found
    }
}

fn property(node: Node, origin: Origin) -> Property {
    let is_unclosed = node.children().any(|child| child.tag_name().name() == "property");
    Property {
        name: name(node),
        value: field(node, "value"),
        is_final: field(node, "final").is_some_and(|text| text == "true"),
        origin: Some(origin),
        fate: if is_unclosed { Fate::Unclosed } else { Fate::InForce },
    }
}

pub(crate) fn name(property: Node) -> String {
    trim(&field(property, "name").unwrap_or_default()).to_owned()
}

/// A child element or, in the short form, an attribute. Comments may split its text.
fn field(property: Node, name: &str) -> Option<String> {
    let texts = property.children().filter(|child| child.tag_name().name() == name).map(|child| {
        child.descendants().filter(Node::is_text).filter_map(|text| text.text()).collect::<String>()
    });
    texts.rev().find(|text| !text.is_empty()).or_else(|| property.attribute(name).map(str::to_owned))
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
