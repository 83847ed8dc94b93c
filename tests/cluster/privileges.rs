//! What a NameNode lets only a superuser do, and whom its service ACLs let in. Each refusal is audited.

use std::fs;

use prost::Message;
use staddle_proto::hadoop::*;
use staddle_rpc::{Connection, RpcError, exception, protocol};

use crate::harness::{Cluster, block_on, wait_until};

/// Each takes an empty message.
const ADMIN_CALLS: &[(&str, &str)] = &[
    (
        protocol::CLIENT,
        "getDatanodeReport getDatanodeStorageReport getSlowDatanodeReport refreshNodes listOpenFiles \
         setBalancerBandwidth balance saveNamespace rollEdits getCurrentEditLogTxid getEditsFromTxid \
         listCorruptFileBlocks metaSave restoreFailedStorage upgradeStatus finalizeUpgrade rollingUpgrade \
         listEncryptionZones listReencryptionStatus setSafeMode allowSnapshot disallowSnapshot setQuota",
    ),
    (protocol::HA_SERVICE, "monitorHealth transitionToActive transitionToStandby transitionToObserver"),
    (protocol::REFRESH_USER_MAPPINGS, "refreshUserToGroupsMappings refreshSuperUserGroupsConfiguration"),
    (protocol::REFRESH_AUTHORIZATION, "refreshServiceAcl"),
    (protocol::REFRESH_CALL_QUEUE, "refreshCallQueue"),
    (protocol::GENERIC_REFRESH, "refresh"),
    (protocol::RECONFIGURATION, "listReconfigurableProperties getReconfigurationStatus startReconfiguration"),
    (protocol::NAMENODE, "versionRequest"),
    ("staddle.NameNodeProbe", "holdsLease couldLead vitals"),
];

fn start() -> Cluster {
    let cluster = Cluster::not_started();
    let audit = cluster.home.path().join("audit");
    let options = format!(
        "start --namenodes 1 --journalnodes 1 --datanodes 1 -D hadoop.security.authorization=true \
         -D staddle.namenode.audit.dir={}",
        audit.display()
    );
    cluster.command(&options).success();
    cluster
}

fn denials_of(cluster: &Cluster, user: &str) -> usize {
    let log = fs::read_to_string(cluster.home.path().join("audit/hdfs-audit-nn1.log")).unwrap();
    log.matches(&format!("allowed=false\tugi={user} (auth:SIMPLE)")).count()
}

fn call(connection: &Connection, method: &str, request: &impl Message) -> Result<Empty, RpcError> {
    block_on(connection.call(method, request))
}

#[test]
fn every_admin_call_needs_the_superuser() {
    let cluster = start();
    let (namenode, mut count) = (cluster.node("nn1"), 0);
    for (protocol, methods) in ADMIN_CALLS {
        let connection = block_on(Connection::open(namenode.rpc(), protocol, "mallory")).unwrap();
        for method in methods.split_whitespace() {
            let error = call(&connection, method, &Empty {}).expect_err(method);
            assert!(error.is(exception::ACCESS_CONTROL), "{method}: {error}");
            count += 1;
        }
    }
    wait_until("each refusal's line", || denials_of(&cluster, "mallory") == count);

    // A located status with tokens is as good as opening the file.
    cluster.write(&["/private".into()]);
    cluster.staddle("fs -chmod 600 /private").success();
    let connection = block_on(Connection::open(namenode.rpc(), protocol::CLIENT, "mallory")).unwrap();
    let status = |need_block_token| {
        let request = GetLocatedFileInfoRequestProto { src: Some("/private".into()), need_block_token };
        block_on(connection.call::<_, GetFileInfoResponseProto>("getLocatedFileInfo", &request))
    };
    assert!(status(Some(true)).unwrap_err().is(exception::ACCESS_CONTROL));
    let blocks = status(None).unwrap().fs.unwrap().locations.unwrap().blocks;
    assert!(blocks[0].block_token.password.is_empty());
    let report = call(&connection, "reportBadBlocks", &ReportBadBlocksRequestProto { blocks });
    assert!(report.unwrap_err().is(exception::ACCESS_CONTROL));
}

#[test]
fn refreshed_service_acls_reach_open_connections_and_a_bad_file_changes_nothing() {
    let cluster = start();
    let namenode = cluster.node("nn1");
    let [ann, bob] = ["ann", "bob"]
        .map(|user| block_on(Connection::open(namenode.rpc(), protocol::CLIENT, user)).unwrap());
    let refresh = |key: &str, value: &str| {
        let property =
            format!("<property><name>security.client.protocol.{key}</name><value>{value}</value></property>");
        fs::write(
            cluster.dir().join("conf/hadoop-policy.xml"),
            format!("<configuration>{property}</configuration>"),
        )
        .unwrap();
        cluster.staddle("dfsadmin -refreshServiceAcl")
    };
    let is_served = |connection: &Connection| match call(connection, "msync", &Empty {}) {
        Err(error) if error.is(exception::AUTHORIZATION) => false,
        outcome => outcome.map(|_| true).unwrap(),
    };
    assert_eq!([&ann, &bob].map(is_served), [true, true]);

    assert!(refresh("acl.blocked", "bob").success().starts_with("Refresh service acl successful"));
    assert_eq!([&ann, &bob].map(is_served), [true, false]);
    wait_until("the refusal's line", || denials_of(&cluster, "bob") == 1);

    let refused = refresh("hosts", "10.0.0.0/33");
    assert!(
        refused.code == Some(255) && refused.err.contains("The old settings stay in force"),
        "{refused:?}"
    );
    assert_eq!([&ann, &bob].map(is_served), [true, false]);

    refresh("hosts", "192.0.2.0/24").success();
    assert_eq!([&ann, &bob].map(is_served), [false, false]);
    refresh("hosts", "localhost").success();
    assert_eq!([&ann, &bob].map(is_served), [true, true]);
}
