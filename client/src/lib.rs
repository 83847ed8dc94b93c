//! An HDFS client: failover, retries, and read and write streams. It speaks only Hadoop's
//! protocols, so it works against Apache HDFS too, and knows no server's internals.

mod backoff;
mod checksum;
mod client;
mod datanode;
mod error;
mod failover;
mod idle;
mod links;
mod login;
mod namespace;
pub mod notation;
pub mod path;
mod protection;
mod read;
mod write;

pub use checksum::FileChecksum;
pub use client::Client;
pub use datanode::address as datanode_address;
pub use error::ClientError;
pub use login::{LOGICAL_SERVICE_PREFIX, command_login, read_token_file, token_login, token_service};
pub use namespace::{FileStatus, Listing, Rename};
pub use read::FileReader;
pub use write::{CreateOptions, FileWriter};
