//! Named values in order, and how they are written as XML and as JSON. Whatever a name holds stays text in both.

use std::io::{self, Write};

use staddle_client::notation::{Encoding, acl_entry_string};
use staddle_proto::hadoop::XAttrProto;
use staddle_proto::{BlockId, Epoch, GenStamp, InodeId, TxId};

use crate::namespace::{AclEntry, QUOTA_TYPES, Quota, XAttr};

pub type Fields = Vec<(&'static str, Value)>;

pub enum Value {
    /// Left out of XML, and null in JSON.
    Absent,
    Number(i128),
    Flag(bool),
    Text(String),
    Group(Fields),
    /// The element is repeated in XML.
    Many(Vec<Value>),
}

macro_rules! fields {
    ($($name:literal: $value:expr),* $(,)?) => {
        vec![$(($name, $crate::viewer::value::Value::from($value))),*]
    };
}
pub(super) use fields;

macro_rules! values {
    ($($type:ty),* => $convert:expr) => {
        $(impl From<$type> for Value {
            fn from(value: $type) -> Self {
                let convert: fn($type) -> Self = $convert;
                convert(value)
            }
        })*
    };
}

values!(u8, u16, u32, u64, i32, i64, usize => |number| Self::Number(number as i128));
values!(BlockId, Epoch, GenStamp, InodeId, TxId => |id| Self::Number(id.0.into()));
values!(bool => Self::Flag);
values!(String => Self::Text);
values!(Fields => Self::Group);
values!(&str => |text| Self::Text(text.into()));
values!(&[u8] => |text| Self::Text(String::from_utf8_lossy(text).into()));
values!(&[AclEntry] => |acl| acl.iter().map(|entry| acl_entry_string(&entry.into())).collect());

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self::Many(values.into_iter().map(Into::into).collect())
    }
}

/// `USER`, as Hadoop names it.
pub fn namespace_name(namespace: i32) -> &'static str {
    XAttrProto { namespace, ..Default::default() }.namespace().as_str_name()
}

pub fn hex(xattr: &XAttr) -> String {
    Encoding::Hex.encode(&xattr.value)
}

/// A quota as Hadoop prints it.
pub fn limit(quota: Option<u64>) -> i64 {
    quota.map_or(-1, u64::cast_signed)
}

/// Each storage type that has a quota.
pub fn type_quotas(quota: Quota) -> impl Iterator<Item = (&'static str, u64)> {
    QUOTA_TYPES.into_iter().zip(quota.by_type).filter_map(|(kind, bytes)| Some((kind.as_str_name(), bytes?)))
}

impl Value {
    /// On one line, or with each element on its own line from this depth.
    pub fn write_xml(&self, tag: &str, depth: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
        let (indent, end) = depth.map_or((0, ""), |depth| (2 * depth, "\n"));
        match self {
            Self::Absent => Ok(()),
            Self::Number(number) => write!(out, "{:indent$}<{tag}>{number}</{tag}>{end}", ""),
            Self::Flag(flag) => write!(out, "{:indent$}<{tag}>{flag}</{tag}>{end}", ""),
            Self::Text(text) => write!(out, "{:indent$}<{tag}>{}</{tag}>{end}", "", xml_text(text)),
            Self::Many(values) => values.iter().try_for_each(|value| value.write_xml(tag, depth, out)),
            Self::Group(fields) => {
                write!(out, "{:indent$}<{tag}>{end}", "")?;
                for (tag, value) in fields {
                    value.write_xml(tag, depth.map(|depth| depth + 1), out)?;
                }
                write!(out, "{:indent$}</{tag}>{end}", "")
            }
        }
    }

    /// On one line, with the names in lower case.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let comma = |index| if index == 0 { "" } else { "," };
        match self {
            Self::Absent => write!(out, "null"),
            Self::Number(number) => write!(out, "{number}"),
            Self::Flag(flag) => write!(out, "{flag}"),
            Self::Text(text) => Ok(serde_json::to_writer(out, text)?),
            Self::Many(values) => {
                write!(out, "[")?;
                for (index, value) in values.iter().enumerate() {
                    write!(out, "{}", comma(index))?;
                    value.write_json(out)?;
                }
                write!(out, "]")
            }
            Self::Group(fields) => {
                write!(out, "{{")?;
                for (index, (name, value)) in fields.iter().enumerate() {
                    write!(out, "{}\"{}\":", comma(index), name.to_ascii_lowercase())?;
                    value.write_json(out)?;
                }
                write!(out, "}}")
            }
        }
    }
}

/// Writes the items of a JSON array, each on its own line.
#[derive(Default)]
pub struct JsonLines {
    has_items: bool,
}

impl JsonLines {
    pub fn write(&mut self, item: Fields, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", if std::mem::replace(&mut self.has_items, true) { "," } else { "" })?;
        Value::Group(item).write_json(out)
    }
}

/// What XML cannot hold, and the backslash, are in Hadoop's notation: `\001b;`.
fn xml_text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&apos;",
            '\t' | '\n' | '\r' => escaped += &format!("&#{};", u32::from(letter)),
            '\0'..' ' | '\\' | '\u{fffe}' | '\u{ffff}' => escaped += &format!("\\{:04x};", u32::from(letter)),
            _ => escaped.push(letter),
        }
    }
    escaped
}
