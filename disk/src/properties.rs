//! The text of a VERSION file: `key=value` lines, then a line with their checksum.

use std::collections::BTreeMap;

pub(crate) type Properties = BTreeMap<String, String>;

const CHECKSUM: &str = "checksum=";

pub(crate) fn encode(properties: &Properties) -> String {
    let lines: String = properties.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
    format!("{lines}{CHECKSUM}{:08x}\n", crc32fast::hash(lines.as_bytes()))
}

/// `None` when the text is damaged.
pub(crate) fn decode(bytes: &[u8]) -> Option<Properties> {
    let (lines, checksum) = str::from_utf8(bytes).ok()?.rsplit_once(CHECKSUM)?;
    if u32::from_str_radix(checksum.trim_end(), 16).ok()? != crc32fast::hash(lines.as_bytes()) {
        return None;
    }
    lines.lines().map(|line| line.split_once('=').map(|(key, value)| (key.into(), value.into()))).collect()
}
