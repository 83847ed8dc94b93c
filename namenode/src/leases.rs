//! When each writer was last heard from.
//!
//! Who holds a file is in the namespace. These times are the active's alone: a new active gives every
//! holder a fresh lease.

use std::time::Duration;

use ahash::{HashMap, HashSet};

use crate::namespace::{Namespace, Writer};

/// After this, another client may take the file. Clients renew at half of it.
const SOFT_LIMIT: Duration = Duration::from_secs(60);
/// After this, a block recovery that has not ended starts again.
const RECOVERY_LIMIT: Duration = Duration::from_secs(15);
/// How many holders without an open file may linger.
const SPARE_HOLDERS: usize = 100_000;

pub struct Leases {
    hard_limit: Duration,
    leases: HashMap<Box<str>, Lease>,
}

struct Lease {
    renewed: Duration,
    hard_limit: Duration,
}

impl Leases {
    pub fn new(hard_limit: Duration, namespace: &Namespace, now: Duration) -> Self {
        let mut leases = Self { hard_limit, leases: HashMap::default() };
        for (_, writer) in namespace.open_files() {
            leases.grant(&writer.holder, writer.recovery.is_some(), now);
        }
        leases
    }

    pub fn grant(&mut self, holder: &str, for_recovery: bool, now: Duration) {
        if !self.renew(holder, now) {
            let hard_limit = if for_recovery { RECOVERY_LIMIT } else { self.hard_limit };
            self.leases.insert(holder.into(), Lease { renewed: now, hard_limit });
        }
    }

    /// Says whether the holder has a lease.
    pub fn renew(&mut self, holder: &str, now: Duration) -> bool {
        self.leases.get_mut(holder).map(|lease| lease.renewed = now).is_some()
    }

    /// Whether the writer is still protected from other clients.
    pub fn protects(&self, writer: &Writer, now: Duration) -> bool {
        self.leases
            .get(&writer.holder)
            .is_some_and(|lease| now < lease.renewed + SOFT_LIMIT.min(lease.hard_limit))
    }

    /// Ends the leases past their hard limit, and returns their holders.
    pub fn expire(&mut self, namespace: &Namespace, now: Duration) -> HashSet<Box<str>> {
        if self.leases.len() > 2 * namespace.open_file_count() + SPARE_HOLDERS {
            let writing: HashSet<&str> = namespace.open_files().map(|(_, writer)| &*writer.holder).collect();
            self.leases.retain(|holder, _| writing.contains(&**holder));
        }
        self.leases
            .extract_if(|_, lease| now >= lease.renewed + lease.hard_limit)
            .map(|(holder, _)| holder)
            .collect()
    }
}
