//! ACL entries and extended attributes as users write them, in the shell and in WebHDFS.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use bytes::Bytes;
use staddle_proto::{
    hadoop::{
        AclEntryProto, XAttrProto,
        acl_entry_proto::{AclEntryScopeProto as Scope, AclEntryTypeProto as Kind},
        x_attr_proto::XAttrNamespaceProto as Namespace,
    },
    mode_string,
};
use staddle_rpc::{RemoteError, exception};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// How an attribute's value is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Text,
    Hex,
    Base64,
}

impl Encoding {
    /// In any case.
    pub fn named(name: &str) -> Option<Self> {
        let all = [("text", Self::Text), ("hex", Self::Hex), ("base64", Self::Base64)];
        all.into_iter().find_map(|(known, encoding)| known.eq_ignore_ascii_case(name).then_some(encoding))
    }

    pub fn encode(self, value: &[u8]) -> String {
        match self {
            Self::Text => format!("\"{}\"", String::from_utf8_lossy(value)),
            Self::Hex => format!("0x{}", hex(value)),
            Self::Base64 => format!("0s{}", BASE64.encode(value)),
        }
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// An attribute's value: text, with or without quotes, `0x` and hex, or `0s` and base64.
pub fn parse_value(text: &str) -> Result<Bytes, RemoteError> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first()?)? << 4 | digit(pair.get(1)?)?) as u8);
    let (bytes, expected) = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits.as_bytes().chunks(2).map(byte).collect(), "hex"),
        Some(("0s" | "0S", digits)) => (BASE64.decode(digits).ok(), "base64"),
        _ => {
            let unquoted = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            return Ok(Bytes::copy_from_slice(unquoted.unwrap_or(text).as_bytes()));
        }
    };
    bytes
        .map(Bytes::from)
        .ok_or_else(|| RemoteError::new(exception::IO, format!("{text} is not valid {expected}")))
}

/// `user.name`, as an attribute without a value.
pub fn parse_attribute(text: &str) -> Result<XAttrProto, RemoteError> {
    let (prefix, name) = text.split_once('.').unwrap_or_default();
    let namespace = Namespace::from_str_name(&prefix.to_ascii_uppercase()).ok_or_else(|| {
        illegal("An XAttr name must be prefixed with user/trusted/security/system/raw, followed by a '.'")
    })?;
    if name.is_empty() {
        return Err(illegal("XAttr name cannot be empty."));
    }
    Ok(XAttrProto { namespace: namespace.into(), name: name.into(), value: None })
}

pub fn attribute_name(attribute: &XAttrProto) -> String {
    format!("{}.{}", attribute.namespace().as_str_name().to_ascii_lowercase(), attribute.name)
}

/// The bits of `r-x`.
pub fn parse_access(text: &str) -> Option<u32> {
    (0..8).find(|&bits| access_string(bits) == text)
}

pub fn access_string(bits: u32) -> String {
    mode_string(false, bits & 7).split_off(7)
}

/// `user:ann:rw-,default:mask::r--`. Entries that are to be removed come without permissions.
pub fn parse_acl(text: &str, with_permissions: bool) -> Result<Vec<AclEntryProto>, RemoteError> {
    text.split(',')
        .filter(|entry| !entry.is_empty())
        .map(|entry| parse_entry(entry, with_permissions))
        .collect()
}

fn parse_entry(text: &str, with_permissions: bool) -> Result<AclEntryProto, RemoteError> {
    let malformed = || illegal(format!("Invalid <aclSpec> : {text}"));
    let mut fields = text.trim_end_matches(':').split_terminator(':').peekable();
    let scope = if fields.next_if_eq(&"default").is_some() { Scope::Default } else { Scope::Access };
    let kind = Kind::from_str_name(&fields.next().ok_or_else(malformed)?.to_ascii_uppercase())
        .ok_or_else(|| illegal(format!("Invalid type of acl in <aclSpec> :{text}")))?;
    let name = fields.next().filter(|name| !name.is_empty()).map(String::from);
    let permissions = match with_permissions {
        true => parse_access(fields.next().ok_or_else(malformed)?)
            .ok_or_else(|| illegal(format!("Invalid permission in <aclSpec> : {text}")))?,
        false => 0,
    };
    if fields.next().is_some() {
        return Err(malformed());
    }
    Ok(AclEntryProto { r#type: kind.into(), scope: scope.into(), permissions: permissions as i32, name })
}

pub fn acl_entry_string(entry: &AclEntryProto) -> String {
    let scope = if entry.scope() == Scope::Default { "default:" } else { "" };
    let kind = entry.r#type().as_str_name().to_ascii_lowercase();
    format!("{scope}{kind}:{}:{}", entry.name(), access_string(entry.permissions as u32))
}

fn illegal(message: impl Into<String>) -> RemoteError {
    RemoteError::new(exception::HADOOP_ILLEGAL_ARGUMENT, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acl_entries_read_back_as_they_were_written() {
        let text = "user::rwx,user:ann:r-x,default:group:staff:-w-,default:mask::---";
        let entries: Vec<_> = parse_acl(text, true).unwrap().iter().map(acl_entry_string).collect();
        assert_eq!(entries.join(","), text);
        assert_eq!(parse_acl("user:ann:,default:mask::", false).unwrap().len(), 2);
        for (wrong, with_permissions, message) in [
            ("user:ann", true, "Invalid <aclSpec> : user:ann"),
            ("user:ann:rwx", false, "Invalid <aclSpec> : user:ann:rwx"),
            ("default:", true, "Invalid <aclSpec> : default:"),
            ("team:ann:rwx", true, "Invalid type of acl in <aclSpec> :team:ann:rwx"),
            ("user:ann:xwr", true, "Invalid permission in <aclSpec> : user:ann:xwr"),
        ] {
            assert_eq!(parse_acl(wrong, with_permissions), Err(illegal(message)));
        }
    }

    #[test]
    fn values_read_back_in_every_encoding() {
        for encoding in [Encoding::Text, Encoding::Hex, Encoding::Base64] {
            for value in ["", "é", "0x1", "\"a\""] {
                assert_eq!(parse_value(&encoding.encode(value.as_bytes())).unwrap(), value);
            }
        }
        assert_eq!(parse_value("\"").unwrap(), "\"");
        assert_eq!(parse_value("0x1").unwrap_err().message, "0x1 is not valid hex");
    }
}
