//! `/jmx`, as Hadoop's servlet answers it. Scripts search its text, so the layout is Hadoop's too.

use std::{collections::HashMap, fmt::Write};

use axum::http::StatusCode;
use serde_json::Value;

use crate::object_name::Pattern;

pub type Attributes = Vec<(String, Value)>;

/// Makes [`Attributes`] of `"Name" => value` pairs.
#[macro_export]
macro_rules! attributes {
    ($($name:expr => $value:expr),* $(,)?) => {
        vec![$((String::from($name), $crate::Value::from($value))),*]
    };
}

/// The beans that one request asks for.
pub struct Beans {
    service: &'static str,
    pattern: Pattern,
    /// The one attribute that `get` names.
    attribute: Option<String>,
    found: Vec<(Attributes, Attributes)>,
}

impl Beans {
    pub(crate) fn asked_for(
        service: &'static str,
        query: &HashMap<String, String>,
    ) -> Result<Self, (StatusCode, String)> {
        let refuse = |message: &str| (StatusCode::BAD_REQUEST, object(&failure(message), "") + "\n");
        let (pattern, attribute) = match query.get("get") {
            Some(get) => match get.split("::").collect::<Vec<_>>()[..] {
                [pattern, attribute] if !attribute.is_empty() => (pattern, Some(attribute.to_owned())),
                _ => return Err(refuse("get must be BEAN::ATTRIBUTE")),
            },
            None => (query.get("qry").map_or("", String::as_str), None),
        };
        let pattern =
            Pattern::parse(pattern).ok_or_else(|| refuse("a bean's name is DOMAIN:KEY=VALUE,..."))?;
        Ok(Self { service, pattern, attribute, found: Vec::new() })
    }

    pub(crate) fn service(&self) -> &'static str {
        self.service
    }

    /// Whether the request asks for the daemon's bean of this name.
    pub fn wants(&self, name: &str) -> bool {
        self.pattern.matches(&self.full_name(name))
    }

    /// One of the daemon's beans. Exporters choose by `modeler_type` too.
    pub fn add(&mut self, name: &str, modeler_type: &str, attributes: Attributes) {
        self.add_named(&self.full_name(name), modeler_type, attributes);
    }

    /// One of the beans of Hadoop's metrics system, which are of their own type and carry tags.
    pub fn add_source(&mut self, name: &str, context: &str, attributes: Attributes) {
        let system = rustix::system::uname();
        let host = system.nodename().to_string_lossy().into_owned();
        let tags = attributes!["tag.Context" => context, "tag.Hostname" => host];
        self.add(name, name, tags.into_iter().chain(attributes).collect());
    }

    pub(crate) fn add_named(&mut self, name: &str, modeler_type: &str, attributes: Attributes) {
        if self.pattern.matches(name) {
            self.found.push((attributes!["name" => name, "modelerType" => modeler_type], attributes));
        }
    }

    fn full_name(&self, name: &str) -> String {
        format!("Hadoop:service={},name={name}", self.service)
    }

    pub(crate) fn finish(self) -> (StatusCode, String) {
        let (mut status, mut beans) = (StatusCode::OK, Vec::new());
        for (mut bean, mut attributes) in self.found {
            if let Some(wanted) = &self.attribute {
                attributes.retain(|(name, _)| name == wanted);
                if attributes.is_empty() {
                    status = StatusCode::NOT_FOUND;
                    attributes = failure(&format!("No attribute with name {wanted} was found."));
                }
            }
            bean.extend(attributes);
            beans.push(format!(" {}", object(&bean, "  ")));
            if status != StatusCode::OK {
                break;
            }
        }
        (status, format!("{{\n  \"beans\" : [{} ]\n}}\n", beans.join(",")))
    }
}

fn failure(message: &str) -> Attributes {
    attributes!["result" => "ERROR", "message" => message]
}

fn object(attributes: &[(String, Value)], indent: &str) -> String {
    let mut text = String::new();
    for (index, (name, value)) in attributes.iter().enumerate() {
        let lead = if index == 0 { '{' } else { ',' };
        let _ = write!(text, "{lead}\n{indent}  {} : {value}", Value::from(name.as_str()));
    }
    format!("{text}\n{indent}}}")
}
