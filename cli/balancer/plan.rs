//! How much each DataNode gives or takes in a round. None is sent past the average, so rounds converge.

use staddle_proto::hadoop::{DatanodeInfoProto, datanode_info_proto::AdminState};
use staddle_proto::peer::BalanceQuota;

use super::options::Options;

#[derive(Debug, PartialEq)]
pub struct Plan {
    /// What must still move for every DataNode to be within the threshold.
    pub bytes_left: u64,
    pub sources: Vec<BalanceQuota>,
    pub targets: Vec<BalanceQuota>,
}

/// The DataNodes on one side of the average.
#[derive(Default)]
struct Side {
    /// Beyond the threshold.
    far: Vec<BalanceQuota>,
    near: Vec<BalanceQuota>,
    bytes_beyond: f64,
}

fn sum(quotas: &[BalanceQuota]) -> u64 {
    quotas.iter().fold(0, |sum, quota| sum.saturating_add(quota.bytes))
}

impl Plan {
    /// DataNodes within the threshold take part only if the others need them, or `is_stuck`.
    pub fn new(nodes: &[DatanodeInfoProto], options: &Options, most_bytes: u64, is_stuck: bool) -> Self {
        let takes_part = |node: &&DatanodeInfoProto| {
            node.admin_state() == AdminState::Normal && node.capacity() > 0 && options.members.has(node)
        };
        let nodes: Vec<_> = nodes.iter().filter(takes_part).collect();
        let total = |of: fn(&DatanodeInfoProto) -> u64| nodes.iter().map(|node| of(node) as f64).sum::<f64>();
        let average = total(DatanodeInfoProto::dfs_used) / total(DatanodeInfoProto::capacity);
        let (mut above, mut below) = (Side::default(), Side::default());
        for node in nodes {
            let excess = node.dfs_used() as f64 - average * node.capacity() as f64;
            let (side, is_selected, room) = match excess > 0.0 {
                true => (&mut above, options.sources.has(node), u64::MAX),
                false => (&mut below, options.targets.has(node), node.remaining()),
            };
            if is_selected {
                let bytes = (excess.abs() as u64).min(room).min(most_bytes);
                let beyond = excess.abs() - options.threshold * node.capacity() as f64;
                side.bytes_beyond += beyond.max(0.0);
                let class = if beyond > 0.0 { &mut side.far } else { &mut side.near };
                class.push(BalanceQuota { datanode_uuid: node.id.datanode_uuid.clone(), bytes });
            }
        }
        let (to_give, to_take) = (sum(&above.far), sum(&below.far));
        let bytes_left = above.bytes_beyond.max(below.bytes_beyond).ceil() as u64;
        let enlist = |Side { mut far, near, .. }: Side, is_short: bool| {
            far.extend(near.into_iter().filter(|_| is_short || is_stuck));
            far.retain(|quota| quota.bytes > 0);
            far
        };
        Self {
            bytes_left,
            sources: enlist(above, to_give < to_take),
            targets: enlist(below, to_take < to_give),
        }
    }

    pub fn bytes_to_move(&self) -> u64 {
        sum(&self.sources).min(sum(&self.targets))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For DataNodes of 1,000 bytes on ports 1, 2, ...: the bytes left, then each side's quotas.
    fn plan(used: &[u64], flags: &str) -> String {
        let node = |(port, &used): (u32, &u64)| {
            let mut node = DatanodeInfoProto::default();
            (node.id.ip_addr, node.id.xfer_port, node.id.datanode_uuid) =
                ("127.0.0.1".into(), port, port.to_string());
            DatanodeInfoProto {
                capacity: Some(1000),
                dfs_used: Some(used),
                remaining: Some(1000 - used),
                ..node
            }
        };
        let options = Options::parse(&Vec::from_iter(flags.split_whitespace().map(String::from))).unwrap();
        let plan = Plan::new(&Vec::from_iter((1..).zip(used).map(node)), &options, u64::MAX, false);
        let show = |side: &[BalanceQuota]| {
            Vec::from_iter(side.iter().map(|it| format!("{}={}", it.datanode_uuid, it.bytes)))
        };
        format!("{} | {} | {}", plan.bytes_left, show(&plan.sources).join(" "), show(&plan.targets).join(" "))
    }

    #[test]
    fn only_those_that_are_needed_take_part() {
        assert_eq!(plan(&[550, 450, 500], ""), "0 |  | ");
        assert_eq!(plan(&[], ""), "0 |  | ");
        assert_eq!(plan(&[800, 200, 550, 450], ""), "200 | 1=300 | 2=300");
        assert_eq!(plan(&[300, 300, 300, 100], ""), "50 | 1=50 2=50 3=50 | 4=150");
        assert_eq!(plan(&[300, 300, 300, 100], "-threshold 20"), "0 |  | ");
        assert_eq!(plan(&[300, 300, 300, 100], "-exclude 127.0.0.1:4"), "0 |  | ");
        assert_eq!(plan(&[300, 300, 300, 100], "-source 127.0.0.1:2"), "50 | 2=50 | 4=150");
    }
}
