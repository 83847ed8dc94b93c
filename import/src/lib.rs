//! Reads a stopped Apache HDFS cluster's directories, and makes Staddle's from them. Changes nothing of Apache's.
//!
//! A [`Site`] is everything read and checked. Only its [`Job`]s write.

mod apache;
pub mod edits;
pub mod image;
mod job;
mod names;
mod replicas;
mod site;

pub use job::{Job, Progress, run};
pub use names::check_image;
pub use site::{Request, Site};
