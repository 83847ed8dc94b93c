//! Says who was refused, in the log of a daemon that has no audit log, and in the words of the NameNode's.

use std::{fmt::Display, net::SocketAddr};

use crate::Throttle;

/// A stranger chooses some of the words.
const MAX_LETTERS: usize = 300;

pub struct Refused<'a> {
    pub address: SocketAddr,
    /// Unproven, if that is the reason.
    pub user: Option<&'a str>,
    /// How the caller tried to authenticate.
    pub method: &'a str,
    pub command: &'a str,
    /// The path or the block that was asked for.
    pub source: Option<&'a str>,
    pub reason: &'a dyn Display,
}

impl Refused<'_> {
    pub fn log(&self) {
        static LINES: Throttle = Throttle::new();
        let Self { address, user, method, command, source, reason } = self;
        let cut = |text: &str| String::from_iter(text.chars().take(MAX_LETTERS));
        LINES.warn(format_args!(
            "audit: allowed=false\tugi={:?} (auth:{method})\tip=/{}\tcmd={}\tsrc={}\treason={:?}",
            cut(user.unwrap_or_default()),
            address.ip().to_canonical(),
            cut(command).escape_debug(),
            cut(source.unwrap_or("null")).escape_debug(),
            cut(&reason.to_string()),
        ));
    }
}
