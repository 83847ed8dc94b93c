//! The Hadoop RPC server and client, and the connections between daemons.
//! Knows who a caller is, but not what the calls mean.

mod blocking;
mod call;
mod client;
pub mod exception;
mod frame;
pub mod http;
mod messages;
pub mod peer;
mod pipeline;
pub mod protocol;
mod server;
mod socket;
pub mod status;

pub use blocking::unblock;
pub use call::{Call, CallError, Caller, Name, RemoteError, Service};
pub use client::{CallTag, Connection, RpcError};
pub use frame::{MAX_FRAME_BYTES, Upcoming};
pub use messages::Messages;
pub use pipeline::{Method, Pipeline, Reply};
pub use server::{open_connections, serve};
pub use socket::{accept, connect, listen};
