//! Why an operation gave no result, and the one place where that gets its Java name.

use staddle_proto::InodeId;
use staddle_rpc::{CallError, RemoteError, exception};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    AccessDenied,
    Acl,
    AlreadyBeingCreated,
    AlreadyExists,
    /// Java's own IllegalArgumentException, where `IllegalArgument` is Hadoop's.
    BadArgument,
    DirectoryFull,
    IllegalArgument,
    InvalidPath,
    InvalidToken,
    Io,
    LeaseExpired,
    NameQuota,
    NameTooLong,
    NotDirectory,
    NotEmpty,
    NotFound,
    NotReplicatedYet,
    ParentNotDirectory,
    RecoveryInProgress,
    Retriable,
    RetryOnActive,
    SafeMode,
    Snapshot,
    SnapshotReadOnly,
    SpaceQuota,
    StartAfterNotFound,
    TypeQuota,
    UnsupportedAction,
    UnsupportedOperation,
    XAttrNotFound,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Failed(Failure, String),
    /// Nothing was changed, and a moment later it may succeed. If not, it fails like this.
    NotYet(Failure, String),
    /// The permissions of this whole tree must be checked first, and it is too large for one slice.
    UncheckedTree(InodeId),
    /// It has done one slice of its work, and goes on when it is run again.
    Unfinished,
}

impl Failure {
    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault::Failed(self, message.into())
    }

    pub fn for_now(self, message: impl Into<String>) -> Fault {
        Fault::NotYet(self, message.into())
    }

    pub(super) fn java_class(self) -> &'static str {
        match self {
            Self::AccessDenied => exception::ACCESS_CONTROL,
            Self::Acl => exception::ACL,
            Self::AlreadyBeingCreated => exception::ALREADY_BEING_CREATED,
            Self::AlreadyExists => exception::FILE_ALREADY_EXISTS,
            Self::BadArgument => exception::ILLEGAL_ARGUMENT,
            Self::DirectoryFull => exception::MAX_DIRECTORY_ITEMS_EXCEEDED,
            Self::IllegalArgument => exception::HADOOP_ILLEGAL_ARGUMENT,
            Self::InvalidPath => exception::INVALID_PATH,
            Self::InvalidToken => exception::INVALID_TOKEN,
            Self::Io => exception::IO,
            Self::LeaseExpired => exception::LEASE_EXPIRED,
            Self::NameQuota => exception::NAME_QUOTA_EXCEEDED,
            Self::NameTooLong => exception::PATH_COMPONENT_TOO_LONG,
            Self::NotDirectory => exception::PATH_IS_NOT_DIRECTORY,
            Self::NotEmpty => exception::PATH_IS_NOT_EMPTY_DIRECTORY,
            Self::NotFound => exception::FILE_NOT_FOUND,
            Self::NotReplicatedYet => exception::NOT_REPLICATED_YET,
            Self::ParentNotDirectory => exception::PARENT_NOT_DIRECTORY,
            Self::RecoveryInProgress => exception::RECOVERY_IN_PROGRESS,
            Self::Retriable => exception::RETRIABLE,
            Self::RetryOnActive => exception::OBSERVER_RETRY_ON_ACTIVE,
            Self::SafeMode => exception::SAFE_MODE,
            Self::Snapshot => exception::SNAPSHOT,
            Self::SnapshotReadOnly => exception::SNAPSHOT_ACCESS_CONTROL,
            Self::SpaceQuota => exception::SPACE_QUOTA_EXCEEDED,
            Self::StartAfterNotFound => "org.apache.hadoop.fs.DirectoryListingStartAfterNotFoundException",
            Self::TypeQuota => exception::TYPE_QUOTA_EXCEEDED,
            Self::UnsupportedAction => exception::UNSUPPORTED_ACTION,
            Self::UnsupportedOperation => exception::UNSUPPORTED_OPERATION,
            Self::XAttrNotFound => exception::XATTR_NOT_FOUND,
        }
    }
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Failed(failure, message) | Fault::NotYet(failure, message) => {
                RemoteError::new(failure.java_class(), message).into()
            }
            Fault::UncheckedTree(_) => unreachable!("a tree is checked before its call is answered"),
            Fault::Unfinished => unreachable!("a call is finished before it is answered"),
        }
    }
}
