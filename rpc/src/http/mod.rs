//! The one HTTP server of every daemon, and the client that commands ask it with.
//!
//! Every request passes the same checks before any route sees it: `browser` turns away other sites' pages, and
//! `access` finds out who asks. `connection` bounds what a client can hold.

mod access;
mod browser;
mod client;
mod connection;
mod refusal;
mod resource;
mod server;
mod upload;
mod visit;

pub use client::{Body, HttpClient, get};
pub use connection::Transfer;
pub use refusal::{HttpRefusal, exception_response};
pub use resource::{WEBHDFS_PREFIX, escape};
pub use server::HttpServer;
pub use upload::Upload;
pub use visit::Visit;
