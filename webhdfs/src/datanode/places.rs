//! Bounds the transfers in progress. While there is room, one may be as slow as it likes, such as a log's. When
//! there is none, the slowest gives way, so that trickling clients cannot keep the others out.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use staddle_rpc::{
    RemoteError, exception,
    http::{Transfer, Visit},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::answer::Outcome;

/// A transfer that takes longer over 64 KiB is trickling.
const TRICKLING_AFTER: Duration = Duration::from_secs(5);
/// How long a newcomer waits for the transfer that it displaced to clean up.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Places {
    limit: usize,
    free: Arc<Semaphore>,
    taken: Mutex<Vec<Arc<Transfer>>>,
}

pub struct Place {
    places: Arc<Places>,
    transfer: Arc<Transfer>,
    _permit: OwnedSemaphorePermit,
}

impl Places {
    pub fn new(limit: usize) -> Self {
        Self { limit, free: Arc::new(Semaphore::new(limit)), taken: Mutex::default() }
    }

    pub fn are_all_free(&self) -> bool {
        self.free.available_permits() == self.limit
    }

    pub async fn take(self: &Arc<Self>, visit: &Visit) -> Outcome<Place> {
        let permit = match self.free.clone().try_acquire_owned() {
            Ok(permit) => Some(permit),
            Err(_) if self.displace() => {
                timeout(HANDOVER_TIMEOUT, self.free.clone().acquire_owned()).await.ok().and_then(Result::ok)
            }
            Err(_) => None,
        };
        let permit = permit.ok_or_else(|| {
            let message = format!("This DataNode is serving {} requests already", self.limit);
            RemoteError::new(exception::RETRIABLE, message)
        })?;
        let transfer = Arc::new(visit.begin_transfer());
        self.taken.lock().push(transfer.clone());
        Ok(Place { places: self.clone(), transfer, _permit: permit })
    }

    /// Whether a transfer was slow enough to be ended.
    fn displace(&self) -> bool {
        let taken = self.taken.lock();
        let going_on = taken.iter().filter(|it| !it.is_hung_up()).map(|it| (it.stalled_for(), it));
        let slowest = going_on.max_by_key(|it| it.0).filter(|it| it.0 >= TRICKLING_AFTER);
        slowest.inspect(|(_, transfer)| transfer.hang_up()).is_some()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.places.taken.lock().retain(|transfer| !Arc::ptr_eq(transfer, &self.transfer));
    }
}
