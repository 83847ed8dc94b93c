//! Why a call or a stream failed.

use staddle_rpc::RemoteError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    /// The NameNode refused the call.
    #[error(transparent)]
    Remote(#[from] RemoteError),
    /// The retries ran out. A change may or may not have been made.
    #[error("no NameNode of hdfs://{nameservice} is serving: {causes}")]
    Unavailable { nameservice: String, causes: String },
    #[error("cannot write {path}: {cause}")]
    Write { path: String, cause: String },
    #[error("cannot read {path}: {cause}")]
    Read { path: String, cause: String },
    #[error("the NameNode's answer makes no sense: {0}")]
    BadAnswer(String),
}

impl ClientError {
    /// Whether the NameNode answered with the Java exception `class`.
    pub fn is(&self, class: &str) -> bool {
        matches!(self, Self::Remote(error) if error.class == class)
    }
}
