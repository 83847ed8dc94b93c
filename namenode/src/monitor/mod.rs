//! What operators are shown of a NameNode and its cluster.

mod calls;

pub use calls::Metered;
