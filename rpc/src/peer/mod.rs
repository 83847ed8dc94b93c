//! Connections between daemons. Every one is made or served here, and carries nothing until both ends have proved
//! that they belong to the cluster.

mod grpc;
mod handshake;
mod server;
mod stream;

pub use grpc::{channel, channel_for, distrust, serve_streams};
pub use handshake::{FIRST_BYTE, Purpose, Trust, Unproven};
pub use server::{Entrance, Server, accept_proven, serve};
pub use stream::PeerStream;
