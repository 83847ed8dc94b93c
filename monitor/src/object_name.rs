//! The patterns with which JMX selects beans: `Hadoop:service=NameNode,name=Rpc*`.

/// Matching takes time in proportion to this.
const MAX_PATTERN_BYTES: usize = 1024;

pub struct Pattern {
    domain: String,
    properties: Vec<(String, String)>,
    /// It has a `*` among its properties, so a bean may have more.
    is_open: bool,
}

impl Pattern {
    pub fn parse(text: &str) -> Option<Self> {
        let text = if text.is_empty() { "*:*" } else { text };
        let (domain, list) = text.split_once(':').filter(|_| text.len() <= MAX_PATTERN_BYTES)?;
        let property = |item: &str| {
            let (key, value) = item.split_once('=').filter(|(key, _)| !key.is_empty())?;
            Some((key.to_owned(), value.to_owned()))
        };
        let properties = list.split(',').filter(|item| *item != "*").map(property).collect::<Option<_>>()?;
        Some(Self { domain: domain.to_owned(), properties, is_open: list.split(',').any(|item| item == "*") })
    }

    /// The order of properties does not matter.
    pub fn matches(&self, name: &str) -> bool {
        let (domain, list) = name.split_once(':').unwrap_or((name, ""));
        let own: Vec<_> = list.split(',').filter_map(|item| item.split_once('=')).collect();
        let has = |(key, value): &(String, String)| own.iter().any(|it| it.0 == key && glob(value, it.1));
        glob(&self.domain, domain)
            && self.properties.iter().all(has)
            && (self.is_open || self.properties.len() == own.len())
    }
}

/// `*` is any text, and `?` any one byte.
fn glob(pattern: &str, text: &str) -> bool {
    // Whether the pattern so far matches the text's first bytes, by their number.
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    for wanted in pattern.bytes() {
        if wanted == b'*' {
            let first = reached.iter().position(|&it| it).unwrap_or(reached.len());
            reached[first..].fill(true);
            continue;
        }
        for (index, byte) in text.bytes().enumerate().rev() {
            reached[index + 1] = reached[index] && (wanted == b'?' || wanted == byte);
        }
        reached[0] = false;
    }
    reached[text.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_select_as_in_java() {
        let selects =
            |text| Pattern::parse(text).map(|it| it.matches("Hadoop:service=NameNode,name=FSNamesystem"));
        for text in [
            "",
            "*:*",
            "Hadoop:*",
            "Had?op:name=FSNamesystem,service=NameNode",
            "Hadoop:service=NameNode,*",
            "Hadoop:*,name=FS*s*m",
            "Hadoop:service=*,name=FSNamesystem*",
        ] {
            assert_eq!(selects(text), Some(true), "{text}");
        }
        for text in ["hadoop:*", "Hadoop:service=NameNode", "Hadoop:name=FSName,*", "Hadoop:type=*,*"] {
            assert_eq!(selects(text), Some(false), "{text}");
        }
        for text in ["Hadoop", "Hadoop:", "Hadoop:name", "Hadoop:=x", "Hadoop:name=x,"] {
            assert_eq!(selects(text), None, "{text}");
        }
    }
}
