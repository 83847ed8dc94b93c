//! ProtocolMetaInfoPB, with which a Java client asks whether a method is supported.
//!
//! The client looks for a hash of the method's Java signature, so the tables name the generated classes.

use staddle_proto::hadoop::*;
use staddle_rpc::{Call, CallError};

use super::{Reply, reply};

const RPC_KIND: &str = "RPC_PROTOCOL_BUFFER";
const VERSION: u64 = 1;
const PACKAGE: &str = "org.apache.hadoop.";

/// A protocol's Java interface, the class that holds some of its messages, and their methods. A command that
/// is always refused is left out.
const METHODS: [(&str, &str, &str); 12] = [
    (
        CLIENT,
        "hdfs.protocol.proto.ClientNamenodeProtocolProtos",
        "abandonBlock addBlock allowSnapshot append checkAccess complete concat create createSnapshot delete \
         deleteSnapshot disallowSnapshot finalizeUpgrade fsync getAdditionalDatanode getBatchedListing \
         getBlockLocations getContentSummary getCurrentEditLogTxid getDataEncryptionKey getDatanodeReport \
         getDatanodeStorageReport getEditsFromTxid getEnclosingRoot getFileInfo getFileLinkInfo \
         getFsECBlockGroupStats getFsReplicatedBlockStats getFsStats getHAServiceState getLinkTarget getListing \
         getLocatedFileInfo getPreferredBlockSize getQuotaUsage getServerDefaults getSlowDatanodeReport \
         getSnapshotDiffReport getSnapshotDiffReportListing getSnapshotListing getSnapshottableDirListing \
         getStoragePolicies getStoragePolicy isFileClosed listCacheDirectives listCachePools listCorruptFileBlocks \
         listOpenFiles metaSave mkdirs msync recoverLease refreshNodes rename rename2 renameSnapshot renewLease \
         reportBadBlocks restoreFailedStorage rollEdits rollingUpgrade saveNamespace setBalancerBandwidth setOwner \
         setPermission setQuota setReplication setSafeMode setStoragePolicy setTimes truncate unsetStoragePolicy \
         updateBlockForPipeline updatePipeline upgradeStatus",
    ),
    (
        CLIENT,
        "security.proto.SecurityProtos",
        "cancelDelegationToken getDelegationToken renewDelegationToken",
    ),
    (
        CLIENT,
        "hdfs.protocol.proto.AclProtos",
        "getAclStatus modifyAclEntries removeAcl removeAclEntries removeDefaultAcl setAcl",
    ),
    (CLIENT, "hdfs.protocol.proto.XAttrProtos", "getXAttrs listXAttrs removeXAttr setXAttr"),
    (
        CLIENT,
        "hdfs.protocol.proto.EncryptionZonesProtos",
        "getEZForPath listEncryptionZones listReencryptionStatus",
    ),
    (
        CLIENT,
        "hdfs.protocol.proto.ErasureCodingProtos",
        "getECTopologyResultForPolicies getErasureCodingCodecs getErasureCodingPolicies getErasureCodingPolicy \
         setErasureCodingPolicy",
    ),
    (
        "ha.protocolPB.HAServiceProtocolPB",
        "ha.proto.HAServiceProtocolProtos",
        "getServiceStatus monitorHealth transitionToActive transitionToObserver transitionToStandby",
    ),
    (
        "tools.protocolPB.GetUserMappingsProtocolPB",
        "tools.proto.GetUserMappingsProtocolProtos",
        "getGroupsForUser",
    ),
    (
        "security.protocolPB.RefreshUserMappingsProtocolPB",
        "security.proto.RefreshUserMappingsProtocolProtos",
        "refreshSuperUserGroupsConfiguration refreshUserToGroupsMappings",
    ),
    (
        "security.protocolPB.RefreshAuthorizationPolicyProtocolPB",
        "security.proto.RefreshAuthorizationPolicyProtocolProtos",
        "refreshServiceAcl",
    ),
    (
        "hdfs.protocolPB.ReconfigurationProtocolPB",
        "hdfs.protocol.proto.ReconfigurationProtocolProtos",
        "getReconfigurationStatus listReconfigurableProperties startReconfiguration",
    ),
    ("hdfs.protocolPB.NamenodeProtocolPB", "hdfs.protocol.proto.HdfsServerProtos", "versionRequest"),
];
const CLIENT: &str = "hdfs.protocolPB.ClientNamenodeProtocolPB";

pub(super) fn answer(call: &Call) -> Reply {
    match &*call.method {
        "getProtocolVersions" => {
            let asked: GetProtocolVersionsRequestProto = call.decode()?;
            let version = |_| ProtocolVersionProto { rpc_kind: RPC_KIND.into(), versions: vec![VERSION] };
            let protocol_versions = fingerprints(&asked.protocol).take(1).map(version).collect();
            reply(GetProtocolVersionsResponseProto { protocol_versions })
        }
        "getProtocolSignature" => {
            let asked: GetProtocolSignatureRequestProto = call.decode()?;
            let signature =
                ProtocolSignatureProto { version: VERSION, methods: fingerprints(&asked.protocol).collect() };
            let signature = Some(signature).filter(|it| asked.rpc_kind == RPC_KIND && !it.methods.is_empty());
            reply(GetProtocolSignatureResponseProto { protocol_signature: Vec::from_iter(signature) })
        }
        _ => Err(CallError::NoSuchMethod),
    }
}

fn fingerprints(interface: &str) -> impl Iterator<Item = u32> {
    let groups = METHODS.iter().filter(move |group| interface.strip_prefix(PACKAGE) == Some(group.0));
    groups
        .flat_map(|(_, holder, methods)| methods.split_whitespace().map(|method| fingerprint(holder, method)))
}

fn fingerprint(holder: &str, method: &str) -> u32 {
    let usual = method[..1].to_uppercase() + &method[1..];
    let (request, response) = match method {
        "getFsStats" => ("GetFsStatus", &*usual),
        "getHAServiceState" => ("HAServiceState", "HAServiceState"),
        "versionRequest" => ("Version", "Version"),
        _ => (&*usual, &*usual),
    };
    let result = java_hash(&format!("{PACKAGE}{holder}${response}ResponseProto"));
    let parameters = [
        format!("{PACKAGE}thirdparty.protobuf.RpcController"),
        format!("{PACKAGE}{holder}${request}RequestProto"),
    ];
    let start = java_hash(method).wrapping_add(result.wrapping_mul(31));
    parameters.iter().fold(start, |hash, class| hash.wrapping_mul(31) ^ java_hash(class))
}

/// `String.hashCode`, for ASCII.
fn java_hash(text: &str) -> u32 {
    text.bytes().fold(0, |hash: u32, byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
}
