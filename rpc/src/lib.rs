//! The Hadoop RPC server and client, and the connections between daemons.
//! Knows who a caller is, but not what the calls mean.

pub mod admission;
pub mod audit;
mod blocking;
mod call;
mod channel;
mod client;
mod clock;
pub mod exception;
mod frame;
pub mod http;
mod link;
mod messages;
mod metered;
pub mod peer;
mod protected;
pub mod protocol;
mod server;
mod socket;
pub mod status;
mod throttle;

pub use blocking::unblock;
pub use call::{Authentication, Call, CallError, Caller, Name, Refusal, RemoteError, Service, TokenHolder};
pub use client::{CallTag, Connection, Login, Method, Pipeline, Reply, RpcError};
pub use clock::wall_millis;
pub use frame::{MAX_FRAME_BYTES, Upcoming};
pub use link::Link;
pub use messages::Messages;
pub use server::{Gate, converse, open_connections, serve};
pub use socket::{accept, connect, listen};
pub use throttle::Throttle;
