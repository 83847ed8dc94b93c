//! The DataNodes, counted or listed.

use serde::{Deserialize, Serialize};
use staddle_proto::hadoop::datanode_info_proto::AdminState;

use super::Monitor;
use crate::blocks::{Contact, RosterEntry};
use crate::clock;

/// Tens of microseconds of work.
const SLICE_DATANODES: usize = 128;

/// In the order of [`AdminState`]'s numbers.
pub const DUTIES: [&str; 5] =
    ["in_service", "decommissioning", "decommissioned", "entering_maintenance", "in_maintenance"];

/// By duty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DataNodeCounts {
    pub heard: [u64; DUTIES.len()],
    pub silent: [u64; DUTIES.len()],
    pub dead: [u64; DUTIES.len()],
    pub transfers: u64,
    pub copies: u64,
}

/// How many of them the cluster relies on: the others may be turned off.
pub fn needed(by_duty: [u64; DUTIES.len()]) -> u64 {
    let duties = [AdminState::Normal, AdminState::DecommissionInprogress, AdminState::EnteringMaintenance];
    duties.iter().map(|&duty| by_duty[duty as usize]).sum()
}

#[derive(Serialize)]
pub struct DataNodeRow {
    pub uuid: String,
    pub host: String,
    pub ip: String,
    pub transfer_port: u32,
    pub http_port: u32,
    pub https_port: u32,
    pub rack: String,
    pub contact: Contact,
    pub duty: &'static str,
    pub silence_seconds: u64,
    pub capacity: u64,
    pub used: u64,
    pub remaining: u64,
    pub disks: usize,
    pub replicas: u64,
    pub transfers: u32,
    pub holdouts: usize,
}

impl From<RosterEntry<'_>> for DataNodeRow {
    fn from(entry: RosterEntry<'_>) -> Self {
        let (address, usage) = (entry.address, entry.usage());
        Self {
            uuid: address.uuid.clone(),
            host: if address.host_name.is_empty() { &address.ip } else { &address.host_name }.clone(),
            ip: address.ip.clone(),
            transfer_port: address.transfer_port,
            http_port: address.http_port,
            https_port: address.https_port,
            rack: entry.rack.to_owned(),
            contact: entry.contact,
            duty: DUTIES[entry.admin_state as usize],
            silence_seconds: entry.silence.as_secs(),
            capacity: usage.capacity,
            used: usage.used,
            remaining: usage.remaining,
            disks: entry.disks(),
            replicas: entry.replicas(),
            transfers: entry.transfers,
            holdouts: if entry.admin_state == AdminState::Normal { 0 } else { entry.holdouts() },
        }
    }
}

impl Monitor {
    pub(super) async fn count_datanodes(&self) -> DataNodeCounts {
        let mut counts = DataNodeCounts::default();
        self.visit_datanodes(|entry| {
            let by_duty = match entry.contact {
                Contact::Heard => &mut counts.heard,
                Contact::Silent => &mut counts.silent,
                Contact::Dead => &mut counts.dead,
            };
            by_duty[entry.admin_state as usize] += 1;
            counts.transfers += u64::from(if entry.contact == Contact::Dead { 0 } else { entry.transfers });
            counts.copies += u64::from(entry.copies);
        })
        .await;
        counts
    }

    /// `render` runs on a thread that serves no calls, for one request at a time.
    pub async fn list_datanodes<T: Send + 'static>(
        &self,
        render: impl FnOnce(Vec<DataNodeRow>) -> T + Send + 'static,
    ) -> T {
        let _turn = self.listing.lock().await;
        let mut rows = Vec::new();
        self.visit_datanodes(|entry| rows.push(DataNodeRow::from(entry))).await;
        staddle_rpc::unblock(move || render(rows)).await
    }

    async fn visit_datanodes(&self, mut visit: impl FnMut(RosterEntry<'_>)) {
        for start in (0..).step_by(SLICE_DATANODES) {
            {
                let (guarded, end) = (self.node.guarded.read(), start + SLICE_DATANODES);
                guarded.state.blocks.roster(start..end, clock::now()).for_each(&mut visit);
                if end >= guarded.state.blocks.roster_len() {
                    return;
                }
            }
            tokio::task::yield_now().await;
        }
    }
}
