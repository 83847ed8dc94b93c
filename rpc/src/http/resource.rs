//! What a request asks for, as far as that decides who may ask.

use hyper::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub const WEBHDFS_PREFIX: &str = "/webhdfs/v1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resource {
    /// For supervisors and load balancers, which have no credentials.
    Probe,
    /// Whatever is not listed here, so that a new route starts out guarded.
    Page,
    Figures,
    WebHdfs,
    Fsck,
    Image,
}

impl Resource {
    /// Routes match the path as it was sent, and so does this.
    pub fn at(path: &str) -> Self {
        match path {
            "/health" | "/ready" | "/status" | "/isActive" => Self::Probe,
            "/metrics" | "/jmx" => Self::Figures,
            "/fsck" => Self::Fsck,
            "/imagetransfer" => Self::Image,
            _ if path.starts_with("/api/") => Self::Figures,
            _ if path.starts_with(WEBHDFS_PREFIX) => Self::WebHdfs,
            _ => Self::Page,
        }
    }

    /// Whether it shows or changes the file system.
    pub fn is_files(self) -> bool {
        matches!(self, Self::WebHdfs | Self::Fsck | Self::Image)
    }

    /// Its command in the audit log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Probe | Self::Page => "page",
            Self::Figures => "metrics",
            Self::WebHdfs => "webhdfs",
            Self::Fsck => "fsck",
            Self::Image => "imagetransfer",
        }
    }
}

/// Makes a path or a parameter's value safe in a URL, and so in a header.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// As in Hadoop, a parameter's name has no case, and an empty one is absent.
pub(super) fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let mut pairs = uri.query()?.split('&').filter_map(|pair| pair.split_once('='));
    pairs
        .find(|(given, value)| !value.is_empty() && decode(given).eq_ignore_ascii_case(name))
        .map(|it| decode(it.1))
}
