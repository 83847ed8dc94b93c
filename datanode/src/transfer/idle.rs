//! Connections to other DataNodes that are between writes. Using one again spares a small block a handshake at
//! every hop.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::Connection;

const MAX_IDLE_CONNECTIONS: usize = 128;

/// What two writes must have in common to share a connection.
#[derive(Clone, PartialEq, Eq)]
pub struct Route {
    pub host: String,
    pub port: u16,
    /// Whose token the handshake rests on, if any. That user can work out its keys, so no other's bytes may use it.
    pub user: Option<String>,
}

/// Oldest first.
#[derive(Default)]
pub struct IdleConnections(Mutex<VecDeque<(Route, Instant, Connection)>>);

impl IdleConnections {
    pub(super) fn take(&self, route: &Route, max_age: Duration) -> Option<Connection> {
        let mut idle = self.0.lock();
        while idle.pop_front_if(|(_, since, _)| since.elapsed() > max_age).is_some() {}
        let newest = idle.iter().rposition(|(other, ..)| other == route)?;
        idle.remove(newest).map(|(.., connection)| connection)
    }

    pub(super) fn keep(&self, route: Route, connection: Connection) {
        let mut idle = self.0.lock();
        if idle.len() == MAX_IDLE_CONNECTIONS {
            idle.pop_front();
        }
        idle.push_back((route, Instant::now(), connection));
    }
}
