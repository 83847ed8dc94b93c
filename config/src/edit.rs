//! Changes one setting in a site file's text, and leaves the rest as it was written.

use crate::{ConfigError, old_keys::current_name, site_file};

pub const EMPTY_SITE_FILE: &str =
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<configuration>\n</configuration>\n";

/// `xml` with the properties named `key` removed, and a new one at the end, where it wins.
pub fn set_property(xml: &str, key: &str, value: &str) -> Result<String, ConfigError> {
    let refuse = |expected: &str| ConfigError::invalid(key, value, expected);
    if key.contains(char::is_control) || value.contains(|letter: char| letter.is_control() && letter != '\n')
    {
        return Err(refuse("no control characters"));
    }
    let not_a_site_file = || refuse("a site file that ends in </configuration> to store it in");
    let document = crate::xml::parse(xml).map_err(|_| not_a_site_file())?;
    let root = document.root_element();
    let is_closing_tag = |&at: &usize| at > root.range().start && xml[at..].starts_with("</configuration");
    let end = xml[..root.range().end].rfind('<').filter(is_closing_tag).ok_or_else(not_a_site_file)?;
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let (name, value) = (escape(key), escape(value));
    let mut edited = xml.to_owned();
    edited.insert_str(
        end,
        &format!("  <property>\n    <name>{name}</name>\n    <value>{value}</value>\n  </property>\n"),
    );
    // A property that an entity stands for lies before the root, and is left for the new one to replace.
    for node in root.children().rev().filter(|node| node.range().start > root.range().start) {
        if node.has_tag_name("property") && current_name(&site_file::name(node)) == current_name(key) {
            edited.replace_range(xml[..node.range().start].trim_end().len()..node.range().end, "");
        }
    }
    Ok(edited)
}
