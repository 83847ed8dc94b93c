//! Keeps other sites' pages from using a visitor's browser against a daemon, and costs other clients nothing.
//!
//! It goes by headers that a browser sets and a page can neither forge nor remove.

use std::{collections::HashMap, net::IpAddr};

use anyhow::Context;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header, request::Parts, uri::Authority};
use regex_lite::Regex;
use staddle_config::{BrowserSettings, CsrfSettings, HttpRole, keys};
use staddle_security::principal::host_name;
use tokio::sync::Mutex;

use super::{
    Visit,
    refusal::denied,
    resource::{Resource, parameter},
};
use crate::{RemoteError, exception, unblock};

/// For every answer that does not set its own. Nothing is cached, sniffed, framed, embedded or run.
const PROTECTIVE_HEADERS: [(HeaderName, &str); 5] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (header::REFERRER_POLICY, "no-referrer"),
];

pub(super) fn protect(headers: &mut HeaderMap) {
    for (name, value) in PROTECTIVE_HEADERS {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
}

pub(super) struct BrowserGuard {
    role: HttpRole,
    hosts: Vec<String>,
    /// The machine's own name, and what DNS calls each of its addresses, looked up when a browser first uses another name.
    own_names: Mutex<HashMap<IpAddr, [String; 2]>>,
    csrf: Option<CsrfFilter>,
}

/// Hadoop's filter: a browser must add a header, which no other site's page can make it do.
struct CsrfFilter {
    header: HeaderName,
    ignored_methods: Vec<String>,
    browsers: Vec<Regex>,
}

impl BrowserGuard {
    pub fn new(role: HttpRole, settings: BrowserSettings) -> anyhow::Result<Self> {
        let csrf = settings.csrf.map(CsrfFilter::new).transpose()?;
        Ok(Self { role, hosts: settings.hosts, own_names: Mutex::default(), csrf })
    }

    /// `local` is the address that the request came to.
    pub async fn check(&self, head: &Parts, visit: &Visit, local: IpAddr) -> Result<(), RemoteError> {
        // Over HTTPS the certificate already tells the browser that a name is not this machine's.
        if !visit.is_secure && is_browser(&head.headers) {
            self.check_host(text(&head.headers, "host").unwrap_or_default(), local).await?;
        }
        if visit.resource.is_files() && is_from_another_site(&head.headers) && !self.is_download(head) {
            return Err(denied("A page of another site may not use this address"));
        }
        if visit.resource == Resource::WebHdfs && asks_blindly_for_a_token(head) {
            return Err(denied(
                "A browser gets a token only from this daemon's own page, or with X-XSRF-HEADER",
            ));
        }
        match &self.csrf {
            Some(filter) if visit.resource == Resource::WebHdfs => filter.check(head),
            _ => Ok(()),
        }
    }

    /// A site can point its own name at this machine, and its pages then count as this daemon's own.
    async fn check_host(&self, authority: &str, local: IpAddr) -> Result<(), RemoteError> {
        let host = authority.parse::<Authority>().map(|it| it.host().to_ascii_lowercase());
        let host = host.as_deref().unwrap_or(authority).trim_end_matches('.');
        if is_known(host, &self.hosts) || self.own_names(local).await.iter().any(|name| name == host) {
            return Ok(());
        }
        let key = keys::HTTP_ALLOWED_HOSTS.name();
        Err(denied(format!("This daemon does not know itself as {host:?}: if it is, add that to {key}")))
    }

    async fn own_names(&self, address: IpAddr) -> [String; 2] {
        let mut names = self.own_names.lock().await;
        if let Some(known) = names.get(&address) {
            return known.clone();
        }
        let found = unblock(move || [host_name(""), host_name(&address.to_string())]).await;
        names.entry(address).or_insert(found).clone()
    }

    /// The link on a NameNode's page leads to a DataNode, which is another site. What it gets is only ever saved.
    fn is_download(&self, head: &Parts) -> bool {
        self.role == HttpRole::DataNode
            && head.method == Method::GET
            && text(&head.headers, "sec-fetch-mode") == Some("navigate")
            && text(&head.headers, "sec-fetch-dest") == Some("document")
    }
}

impl CsrfFilter {
    fn new(settings: CsrfSettings) -> anyhow::Result<Self> {
        let compile = |pattern: &String| {
            Regex::new(&format!("^(?:{pattern})$"))
                .with_context(|| format!("{} holds {pattern:?}", keys::REST_CSRF_BROWSERS.name()))
        };
        let header = &settings.header;
        Ok(Self {
            header: header
                .parse()
                .with_context(|| format!("{} is {header:?}", keys::REST_CSRF_HEADER.name()))?,
            browsers: settings.browser_patterns.iter().map(compile).collect::<Result<_, _>>()?,
            ignored_methods: settings.ignored_methods,
        })
    }

    fn check(&self, head: &Parts) -> Result<(), RemoteError> {
        let is_listed = |agent| self.browsers.iter().any(|pattern| pattern.is_match(agent));
        if head.headers.contains_key(&self.header)
            || self.ignored_methods.iter().any(|method| method == head.method.as_str())
            || !text(&head.headers, "user-agent").is_some_and(is_listed)
        {
            return Ok(());
        }
        let message = format!("Missing Required Header for CSRF Vulnerability Protection: {}", self.header);
        Err(RemoteError::new(exception::ILLEGAL_ARGUMENT, message))
    }
}

/// A header that is no text is there all the same.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A script may rename its browser, but cannot take `Accept-Language` away. `Referer` says nothing: Go's and Rust's
/// clients send it after a redirect.
fn is_browser(headers: &HeaderMap) -> bool {
    ["accept-language", "origin", "sec-fetch-site"].iter().any(|name| headers.contains_key(*name))
        || text(headers, "user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"))
}

/// Browsers send `Sec-Fetch-Site` only to HTTPS and to loopback. Elsewhere the page's own address has to do.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    if let Some(site) = text(headers, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    let page = text(headers, "origin").or_else(|| text(headers, "referer").filter(|_| is_browser(headers)));
    page.is_some_and(|page| {
        let page = page.parse::<Uri>().ok().filter(|page| page.scheme().is_some());
        !page
            .as_ref()
            .and_then(Uri::authority)
            .zip(text(headers, "host"))
            .is_some_and(|(page, own)| page == own)
    })
}

/// A page can hide where a GET comes from, and this GET leaves something behind that its user has only so many of.
fn asks_blindly_for_a_token(head: &Parts) -> bool {
    let signs = ["sec-fetch-site", "origin", "referer", "x-xsrf-header"];
    is_browser(&head.headers)
        && !signs.iter().any(|name| head.headers.contains_key(*name))
        && parameter(&head.uri, "op").is_some_and(|op| op.eq_ignore_ascii_case("GETDELEGATIONTOKEN"))
}

/// No site on the internet can have an address for its name, or a name without a dot.
fn is_known(host: &str, hosts: &[String]) -> bool {
    let is_listed =
        |known: &String| known == host || known == "*" || (known.starts_with('.') && host.ends_with(known));
    !host.contains('.')
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || host.ends_with(".localhost")
        || hosts.iter().any(is_listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_browser_on_another_sites_page_is_from_another_site() {
        let browser = ("accept-language", "en");
        let cases: [(&[(&str, &str)], bool); 11] = [
            (&[], false),
            (&[("referer", "http://nn:9870/webhdfs")], false),
            (&[browser], false),
            (&[browser, ("referer", "http://dn:9864/")], false),
            (&[browser, ("referer", "http://site.example/")], true),
            (&[("origin", "http://DN:9864")], false),
            (&[("origin", "http://dn:80")], true),
            (&[("origin", "null")], true),
            (&[("origin", "https://proxy.example"), ("sec-fetch-site", "same-origin")], false),
            (&[("sec-fetch-site", "none")], false),
            (&[("sec-fetch-site", "same-site")], true),
        ];
        for (pairs, expected) in cases {
            let all = pairs.iter().chain(&[("host", "dn:9864")]);
            let headers: HeaderMap =
                all.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(is_from_another_site(&headers), expected, "{pairs:?}");
        }
    }

    #[test]
    fn a_name_is_known_only_whole_or_within_a_listed_domain() {
        let hosts = ["nn.example.com".to_owned(), ".corp.example".to_owned()];
        for host in
            ["nn", "10.0.0.1", "[::ffff:10.0.0.1]", "a.localhost", "nn.example.com", "dn.corp.example"]
        {
            assert!(is_known(host, &hosts), "{host}");
        }
        for host in
            ["nn.example.com.site.example", "xnn.example.com", "xcorp.example", "10.0.0.1.site.example"]
        {
            assert!(!is_known(host, &hosts) && is_known(host, &["*".into()]), "{host}");
        }
    }
}
