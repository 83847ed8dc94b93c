//! The NameNode: the namespace, its edits and images, and where blocks are.

pub mod blocks;
pub mod clock;
pub mod namespace;
