//! The typed settings of each role, read and checked once at start.

mod nameservice;

pub use nameservice::{NameNodeAddress, Nameservice, journal_addresses};
