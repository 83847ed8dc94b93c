//! What a route knows of a request's sender.

use std::{net::SocketAddr, sync::Arc};

use hyper::Uri;
use staddle_config::HttpPolicy;

use super::{
    connection::{Connection, Transfer},
    refusal::HttpRefusal,
    resource::Resource,
};
use crate::Caller;

/// A connection keeps an unanswered challenge's report.
const MAX_REPORTED_PATH_BYTES: usize = 512;

/// Every request has one, as an extension. Its URI may hold a token, so it is not `Debug`.
#[derive(Clone)]
pub struct Visit {
    pub address: SocketAddr,
    /// It came over HTTPS.
    pub is_secure: bool,
    pub policy: HttpPolicy,
    /// Files need a ticket or a token, so naming a user changes nothing.
    pub uses_kerberos: bool,
    pub(super) resource: Resource,
    pub(super) uri: Uri,
    pub(super) caller: Option<Caller>,
    pub(super) connection: Arc<Connection>,
}

impl Visit {
    /// Who asks, proven as far as the settings demand for this path. Whether it may act for another user is for the
    /// route to check. It is `None` for a probe, and for WebHDFS when only a delegation token can tell.
    pub fn caller(&self) -> Option<&Caller> {
        self.caller.as_ref()
    }

    /// Has the request audited as refused. `method` is `SIMPLE`, `KERBEROS` or `TOKEN`.
    pub fn report(&self, user: Option<&str>, method: &'static str, reason: &str) {
        self.connection.report(&self.refusal(user, method, reason));
    }

    pub(super) fn refusal(&self, user: Option<&str>, method: &'static str, reason: &str) -> HttpRefusal {
        let path = self.uri.path();
        HttpRefusal {
            address: self.address,
            user: user.map(str::to_owned),
            method,
            command: self.resource.name(),
            path: path[..path.floor_char_boundary(MAX_REPORTED_PATH_BYTES)].to_owned(),
            reason: reason.to_owned(),
        }
    }

    /// For a route that has accepted a delegation token: the connection is no longer a stranger's.
    pub fn prove(&self) {
        self.connection.seat.prove();
    }

    /// For a route that moves a file's bytes, and has a limit of its own on how many do.
    pub fn begin_transfer(&self) -> Transfer {
        Transfer::new(self.connection.clone())
    }
}
