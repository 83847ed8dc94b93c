//! WebHDFS, Hadoop's REST API. It implements no operation itself: on a NameNode a request becomes
//! ClientProtocol's calls, and on a DataNode a stream of the client.

mod answer;
pub mod datanode;
pub mod namenode;
mod query;
mod server;
mod transfer;
