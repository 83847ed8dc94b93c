//! A site file. The input's further parts are the files `1`, `2` and so on, which it may include. No real file is
//! read, and no name is resolved.

use std::{io, path::Path};

use staddle_config::{Config, EMPTY_SITE_FILE, keys, set_property};

use crate::inputs::{join, parts};

pub fn run(input: &[u8]) -> bool {
    let files = parts(input);
    let read_file = |path: &Path| {
        let file = path.to_str().and_then(|name| files.get(name.parse::<usize>().ok()?));
        file.map(|bytes| bytes.to_vec()).ok_or(io::Error::from(io::ErrorKind::NotFound))
    };
    if let Ok(xml) = str::from_utf8(files[0]) {
        drop(set_property(xml, "dfs.replication", "2"));
    }
    let Ok(config) = Config::from_file(&read_file, Path::new("0")) else { return false };
    let mut settings = config.raw_settings();
    let are_understood =
        settings.all(|(key, _)| keys::named(key).is_none_or(|row| config.value(row, key).is_ok()));
    config.refuse_lacking_protection().is_ok() && are_understood
}

/// One with each feature of the format, and a few that have every kind of value between them.
pub fn seeds() -> Vec<Vec<u8>> {
    let site = br#"<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE configuration [<!ENTITY disk "/data"><!ENTITY two "&disk;/1,&disk;/2">]>
<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
  <property><name>dfs.data.dir</name><value>[SSD]file:///a%20b,&two;</value><final>true</final></property>
  <property name="dfs.replication" value="${copies.${which}}"/><!-- the short form -->
  <xi:include href="1"/>
  <xi:include href="absent"><xi:fallback><property name="which" value="a"/></xi:fallback></xi:include>
</configuration>"#;
    let included = b"<property><name>copies.a</name><value><![CDATA[0x3]]></value></property>";
    let defaults = Vec::from_iter(keys::rows().filter_map(|row| Some((row.name, row.default?))));
    let sites = defaults.chunks(12).map(|chunk| {
        let add = |xml: String, &(key, value): &(&str, &str)| set_property(&xml, key, value).unwrap();
        chunk.iter().fold(EMPTY_SITE_FILE.to_owned(), add).into_bytes()
    });
    sites.chain([join(&[site, included])]).collect()
}
