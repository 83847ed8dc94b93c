//! The network helper really cuts, in the direction asked for, and heals.

use crate::{
    harness::wait_until,
    network::{
        CLIENTS,
        deployment::{Deployment, Plan},
    },
};

#[test]
fn a_cut_parts_only_the_hosts_that_it_names() {
    let plan = Plan { namenodes: 2, journalnodes: 1, datanodes: 0, zookeepers: 0, settings: &[] };
    let mut cluster = Deployment::start(&plan);
    let is = |cluster: &Deployment, name, state| cluster.status(name).is_some_and(|it| it.state == state);
    wait_until("an active", || is(&cluster, "nn1", "active") || is(&cluster, "nn2", "active"));

    let journalnode = cluster.hosts(&["jn1"]);
    for (from, to) in [(&[CLIENTS][..], &journalnode[..]), (&journalnode, &[CLIENTS])] {
        cluster.network.cut(from, to);
        assert_eq!(cluster.status("jn1"), None);
        cluster.network.heal();
        wait_until("jn1 to answer again", || is(&cluster, "jn1", "up"));
    }

    // The lock goes to the other ZKFC only if daemons are told apart, from each other and from clients.
    for (zkfc, other) in [("zkfc1", "nn2"), ("zkfc2", "nn1")] {
        cluster.network.heal();
        cluster.network.cut(&cluster.hosts(&[zkfc]), &journalnode);
        wait_until("the other NameNode to lead", || is(&cluster, other, "active"));
    }
}
