//! SIGTERM on any one node fails no call.

use bytes::Bytes;
use staddle_client::CreateOptions;
use staddle_proto::hadoop::{GetBlockLocationsRequestProto, GetBlockLocationsResponseProto};

use crate::{
    harness::{Cluster, block_on, wait_until},
    witness::BusyClient,
};

#[test]
fn files_stay_open_through_two_rolling_restarts_of_three_datanodes() {
    let cluster = Cluster::start("");
    cluster.nodes().iter().for_each(|node| node.await_health());
    let (client, busy) = (cluster.client(), BusyClient::start(&cluster, "/busy"));
    let mut writers = [("/three", 3), ("/one", 1)].map(|(path, replication)| {
        let options = CreateOptions { replication: Some(replication), overwrite: false };
        block_on(client.create(path, options)).unwrap()
    });
    let mut written = String::new();
    for name in ["jn1", "dn1", "dn2", "dn3", "nn1", "nn2", "dn1", "dn2", "jn2"] {
        written += name;
        for writer in &mut writers {
            block_on(writer.write(Bytes::from_static(name.as_bytes()))).unwrap();
            block_on(writer.hsync()).unwrap();
        }
        let request = GetBlockLocationsRequestProto { src: "/three".into(), offset: 0, length: 1 << 20 };
        wait_until("two replicas of the open block", || {
            let found: GetBlockLocationsResponseProto =
                block_on(client.call("getBlockLocations", &request)).unwrap();
            found.locations.unwrap().last_block.unwrap().locs.len() >= 2
        });
        cluster.command(&format!("stop {name}")).success();
        busy.await_progress();
        cluster.command(&format!("start {name}")).success();
        cluster.nodes().iter().for_each(|node| node.await_health());
        busy.await_progress();
    }
    for (writer, path) in writers.into_iter().zip(["/three", "/one"]) {
        block_on(writer.close()).unwrap();
        assert_eq!(cluster.staddle(&format!("fs -cat {path}")).success(), written);
    }
    assert_eq!(busy.finish(&cluster), []);
}

#[test]
fn an_active_hands_over_before_it_stops() {
    let cluster = Cluster::start("--datanodes 1");
    let busy = BusyClient::start(&cluster, "/busy");
    // On a slow machine it may give up, and just release the journal.
    wait_until("a handover", || {
        let (active, standby) = (cluster.in_state("active"), cluster.in_state("standby"));
        cluster.command(&format!("stop {}", active.name)).success();
        let has_handed_over = active.times_logged(&format!("handed over to {}", standby.name)) > 0;
        assert_eq!(cluster.in_state("active").name, standby.name);
        cluster.command(&format!("start {}", active.name)).success();
        has_handed_over
    });
    assert_eq!(busy.finish(&cluster), []);
}
