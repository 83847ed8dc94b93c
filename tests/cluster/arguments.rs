//! Well-formed calls that would cost too much are refused before they do.

use staddle_proto::hadoop::{AddBlockRequestProto, DatanodeInfoProto, Empty};
use staddle_rpc::exception;

use crate::harness::{Cluster, block_on};

#[test]
fn long_lists_of_datanodes_are_refused_and_the_namenode_goes_on() {
    let cluster = Cluster::start("--namenodes 1 --journalnodes 1 --datanodes 1");
    for (count, limit) in [(1_025, "DataNodes, and the limit is 1024"), (100_000, "the limit is 262144")] {
        let exclude_nodes = vec![DatanodeInfoProto::default(); count];
        let request = AddBlockRequestProto { src: "/file".into(), exclude_nodes, ..Default::default() };
        let error = block_on(cluster.client().call::<_, Empty>("addBlock", &request)).unwrap_err();
        assert!(error.is(exception::HADOOP_ILLEGAL_ARGUMENT) && error.to_string().contains(limit), "{error}");
    }
    cluster.staddle("fs -mkdir /after").success();
}
