//! WebHDFS, Hadoop's REST API. It implements no operation itself: on a NameNode a request becomes
//! ClientProtocol's calls, and on a DataNode a stream of the client.

mod answer;
pub mod datanode;
pub mod namenode;
mod query;
mod server;
mod transfer;

/// Runs the parsers of a request's line, for fuzzing. An error is the refusal that the request would get.
pub fn check_query(method: &str, target: &str) -> Result<(), staddle_rpc::RemoteError> {
    let (Ok(method), Ok(uri)) = (method.parse(), target.parse()) else {
        return Err(answer::illegal("It is no request"));
    };
    let query = query::Query::parse(method, &uri)?;
    let defaults =
        staddle_config::ClientSettings::from_config(&Default::default()).expect("the defaults are valid");
    query.token("delegation")?;
    transfer::Transfer::parse(&query, &defaults).map(drop)
}
