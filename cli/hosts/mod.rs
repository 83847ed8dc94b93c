//! A cluster on several hosts that share one set of site files: `configure` writes them, `serve` runs a host's
//! share of the daemons, and `status` asks them all.

pub mod configure;
mod roster;
pub mod serve;
pub mod status;
pub mod supervisor;
