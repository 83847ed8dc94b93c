//! What a ZKFC tells a monitoring system.

use staddle_monitor::{Beans, Daemon, Metrics};
use staddle_rpc::status::Status;

use crate::{election::Standing, shared::Shared};

pub struct Monitor {
    pub controller: Shared,
    pub namenode: String,
}

impl Daemon for Monitor {
    const SERVICE: &'static str = "ZKFC";

    fn status(&self) -> Status {
        let detail = self.controller.read(|controller| controller.detail(&self.namenode));
        Status { detail, ..Status::new("up") }
    }

    fn obstacle(&self) -> Option<String> {
        self.controller.read(|controller| controller.obstacle(&self.namenode))
    }

    async fn metrics(&self, out: &mut Metrics) {
        self.controller.read(|controller| {
            let can_elect = !matches!(controller.standing(), Standing::Unavailable(_));
            for (name, help, holds) in [
                ("election_available", "Whether the election service answers.", can_elect),
                ("namenode_fit", "Whether its NameNode could be the active.", controller.is_namenode_fit()),
                (
                    "leading",
                    "Whether it holds the lock, and has made its NameNode active.",
                    controller.leads(),
                ),
            ] {
                out.gauge(&format!("staddle_zkfc_{name}"), help, holds);
            }
            let help = "How often it has entered the election, as it does after each failed check.";
            out.counter("staddle_zkfc_candidacies_total", help, controller.candidacies());
        });
    }

    /// Hadoop's has no bean of its own either.
    async fn beans(&self, _: &mut Beans) {}
}
