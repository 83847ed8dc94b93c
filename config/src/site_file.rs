//! The XML of a site file: its properties in order, with includes in their place.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use roxmltree::Node;

use crate::{
    ConfigError, Fate, Origin, Property,
    kind::{file_path, trim},
    xml,
};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// Of a file with all that it includes.
const MAX_TOTAL_BYTES: usize = 64 << 20;
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 1000;

/// Gives a file's bytes.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<Vec<u8>>;

/// The properties of the file at `path`, or `None` if there is no such file. As in Hadoop, an include at any depth is
/// looked for in `conf_dir`, and then beside that file.
pub(crate) fn read(
    read_file: ReadFile<'_>,
    path: &Path,
    conf_dir: Option<&Path>,
) -> Result<Option<Vec<Property>>, ConfigError> {
    let roots = conf_dir.into_iter().chain([path.parent().unwrap_or(path)]).collect();
    let mut reader = Reader { read_file, roots, properties: Vec::new(), depth: 0, includes: 0, bytes: 0 };
    Ok(reader.file(path)?.then_some(reader.properties))
}

struct Reader<'a> {
    read_file: ReadFile<'a>,
    roots: Vec<&'a Path>,
    properties: Vec<Property>,
    depth: usize,
    includes: usize,
    /// Of the files, and of the names and values in them, which entities can make much longer.
    bytes: usize,
}

impl Reader<'_> {
    /// Returns whether the file exists.
    fn file(&mut self, path: &Path) -> Result<bool, ConfigError> {
        let bytes = match (self.read_file)(path) {
            Ok(bytes) => bytes,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
            Err(cause) => return Err(ConfigError::Unreadable { path: path.to_owned(), cause }),
        };
        self.count(path, 1, bytes.len())?;
        let text = decode(path, &bytes)?;
        let document = xml::parse(&text).map_err(|error| malformed(path, error.line, error.problem))?;
        self.elements(path, document.root())?;
        Ok(true)
    }

    fn count(&mut self, path: &Path, line: u32, bytes: usize) -> Result<(), ConfigError> {
        self.bytes += bytes;
        if self.bytes > MAX_TOTAL_BYTES {
            let problem = format!("a file and its includes come to more than {} MiB", MAX_TOTAL_BYTES >> 20);
            return Err(malformed(path, line, problem));
        }
        Ok(())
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
                    let property = property(node, Origin { path: shared.clone(), line });
                    self.count(
                        path,
                        line,
                        property.name.len() + property.value.as_ref().map_or(0, String::len),
                    )?;
                    self.properties.push(property);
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
        let mut found = false;
        for root in self.roots.clone() {
            found = found || self.file(&root.join(&target))?;
        }
        self.depth -= 1;
        Ok(found)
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
