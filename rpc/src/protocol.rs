//! The names by which a call says which protocol it belongs to.

pub const CLIENT: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
pub const CLIENT_DATANODE: &str = "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol";
pub const HA_SERVICE: &str = "org.apache.hadoop.ha.HAServiceProtocol";
pub const ZKFC: &str = "org.apache.hadoop.ha.ZKFCProtocol";
pub const GET_USER_MAPPINGS: &str = "org.apache.hadoop.tools.GetUserMappingsProtocol";
pub const REFRESH_USER_MAPPINGS: &str = "org.apache.hadoop.security.RefreshUserMappingsProtocol";
pub const RECONFIGURATION: &str = "org.apache.hadoop.hdfs.protocol.ReconfigurationProtocol";
pub const REFRESH_AUTHORIZATION: &str =
    "org.apache.hadoop.security.authorize.RefreshAuthorizationPolicyProtocol";
pub const REFRESH_CALL_QUEUE: &str = "org.apache.hadoop.ipc.RefreshCallQueueProtocol";
pub const GENERIC_REFRESH: &str = "org.apache.hadoop.ipc.GenericRefreshProtocol";
pub const NAMENODE: &str = "org.apache.hadoop.hdfs.server.protocol.NamenodeProtocol";
pub const META_INFO: &str = "org.apache.hadoop.ipc.ProtocolMetaInfoPB";
