//! Real DataNodes in this process, over real sockets, with the test playing client and NameNode.

mod access;
mod client;
mod disks;
mod harness;
mod namenodes;
mod reads;
mod recovery;
mod scanner;
mod writes;
