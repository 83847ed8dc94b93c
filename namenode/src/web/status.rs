//! What `/status` says of a NameNode.

use staddle_rpc::status::Status;

use crate::ha::Phase;
use crate::node::NameNode;

/// An active without `detail` accepts writes. A checkpoint or backup node is not a member.
pub fn status(node: &NameNode, is_member: bool) -> Status {
    let phase = node.phase.borrow().clone();
    let guarded = node.guarded.read();
    let blocks = &guarded.state.blocks;
    let obstacle = || {
        let refusal = guarded.role.writer().and_then(|writer| writer.admit().err()).map(|it| it.to_string());
        let safe_mode = || blocks.safe_mode().map(|mode| format!("safe mode: {}", mode.reason));
        let no_datanode = || (blocks.live_datanodes() == 0).then(|| "no DataNode is live".into());
        refusal.or_else(safe_mode).or_else(no_datanode).or_else(|| node.disk.reason_to_yield())
    };
    let (state, detail) = match phase {
        Phase::Starting(activity) => ("starting", Some(activity)),
        _ if !is_member => ("up", Some(format!("at txid {}", guarded.state.ledger.txid))),
        Phase::Standby => ("standby", obstacle()),
        Phase::Observer => ("observer", obstacle()),
        Phase::Active => ("active", obstacle()),
    };
    Status { detail, ..Status::new(state) }
}
