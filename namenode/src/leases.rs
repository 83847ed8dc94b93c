//! When each writer was last heard from.
//!
//! Who holds a file is in the namespace. These times are the active's alone: a new active gives every
//! holder a fresh lease.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ahash::{HashMap, HashSet};
use staddle_proto::InodeId;

use crate::namespace::{Namespace, Writer};
use crate::ops::{Request, User};

/// After this, another client may take the file. Clients renew at half of it.
const SOFT_LIMIT: Duration = Duration::from_secs(60);
/// After this, a block recovery that has not ended starts again. It doubles with each try, until it is
/// longer than the DataNodes may take.
const FIRST_RECOVERY_LIMIT: Duration = Duration::from_secs(15);
const LAST_RECOVERY_LIMIT: Duration = Duration::from_secs(70);
/// About a millisecond of work. The rest wait for the next check.
pub const MAX_FILES_PER_EXPIRY: usize = 1_024;
/// How many holders without an open file may linger.
const SPARE_HOLDERS: usize = 100_000;

pub struct Leases {
    hard_limit: Duration,
    leases: HashMap<Box<str>, Lease>,
}

struct Lease {
    renewed: Duration,
    /// Where it was last renewed from.
    address: Option<IpAddr>,
    /// Who opened files under it, if this active saw that, and it was one user.
    user: Option<Arc<User>>,
    soft_limit: Duration,
    hard_limit: Duration,
}

impl Leases {
    pub fn new(hard_limit: Duration, namespace: &Namespace, now: Duration) -> Self {
        let mut leases = Self { hard_limit, leases: HashMap::default() };
        namespace.open_files().for_each(|(_, writer)| leases.grant(writer, None, now));
        leases
    }

    pub fn grant(&mut self, writer: &Writer, request: Option<&Request>, now: Duration) {
        let (address, user) = (request.and_then(|it| it.address), request.map(|it| &it.user));
        if let Some(lease) = self.leases.get_mut(&writer.holder) {
            (lease.renewed, lease.address) = (now, address);
            lease.user.take_if(|first| user.is_some_and(|user| user.name != first.name));
            return;
        }
        let recovery_limit =
            LAST_RECOVERY_LIMIT.min(FIRST_RECOVERY_LIMIT * (1 << writer.recoveries.min(8)) / 2);
        let (soft_limit, hard_limit) = match writer.recovery {
            Some(_) => (recovery_limit, recovery_limit),
            None => (SOFT_LIMIT.min(self.hard_limit), self.hard_limit),
        };
        let lease = Lease { renewed: now, address, user: user.cloned(), soft_limit, hard_limit };
        self.leases.insert(writer.holder.clone(), lease);
    }

    pub fn renew(&mut self, holder: &str, address: Option<IpAddr>, now: Duration) {
        if let Some(lease) = self.leases.get_mut(holder) {
            (lease.renewed, lease.address) = (now, address);
        }
    }

    pub fn was_granted_to(&self, writer: &Writer, user: &User) -> bool {
        self.leases
            .get(&writer.holder)
            .and_then(|lease| lease.user.as_ref())
            .is_some_and(|it| it.name == user.name)
    }

    pub fn address_of(&self, writer: &Writer) -> Option<IpAddr> {
        self.leases.get(&writer.holder)?.address
    }

    /// Whether the writer is still protected from other clients.
    pub fn protects(&self, writer: &Writer, now: Duration) -> bool {
        self.leases.get(&writer.holder).is_some_and(|lease| now < lease.renewed + lease.soft_limit)
    }

    /// Returns files whose writers are past the hard limit. A lease ends with the last of its files.
    pub fn expire(&mut self, namespace: &Namespace, now: Duration) -> Vec<InodeId> {
        if self.leases.len() > 2 * namespace.open_file_count() + SPARE_HOLDERS {
            let writing: HashSet<&str> = namespace.open_files().map(|(_, writer)| &*writer.holder).collect();
            self.leases.retain(|holder, _| writing.contains(&**holder));
        }
        let has_ended = |lease: &Lease| now >= lease.renewed + lease.hard_limit;
        if !self.leases.values().any(has_ended) {
            return Vec::new();
        }
        let lapsed = namespace
            .open_files()
            .filter(|(_, writer)| self.leases.get(&writer.holder).is_some_and(has_ended));
        let files: Vec<_> = lapsed.map(|(file, _)| file.id()).take(MAX_FILES_PER_EXPIRY).collect();
        if files.len() < MAX_FILES_PER_EXPIRY {
            self.leases.retain(|_, lease| !has_ended(lease));
        }
        files
    }
}
