//! What the file system allows: permissions, limits, snapshots and storage policies.

use std::time::Duration;

section! { "Namespace"
    /// When false, only chmod, chown, changes to ACLs and the attributes' namespaces are checked, and anybody may
    /// administer or stop a DataNode.
    PERMISSIONS_ENABLED: bool = key("dfs.permissions.enabled", Boolean).or("true"), by NameNode DataNode;
    /// Its members are superusers.
    PERMISSIONS_SUPERUSERGROUP: String = key("dfs.permissions.superusergroup", Text)
        .or("supergroup"), by NameNode DataNode Zkfc;
    /// When false, the six ACL calls fail. Existing ACLs stay in force.
    NAMENODE_ACLS_ENABLED: bool = key("dfs.namenode.acls.enabled", Boolean).or("true"), by NameNode;
    /// When false, the umask applies under a default ACL too.
    NAMENODE_POSIX_ACL_INHERITANCE: bool = key("dfs.namenode.posix.acl.inheritance.enabled", Boolean)
        .or("true"), by NameNode;
    /// When false, the four calls on extended attributes fail.
    NAMENODE_XATTRS_ENABLED: bool = key("dfs.namenode.xattrs.enabled", Boolean).or("true"), by NameNode;
    /// A read sets an access time that is older than this. 0 stops reads from setting any.
    NAMENODE_ACCESSTIME_PRECISION: Duration = key("dfs.namenode.accesstime.precision", time(MILLISECONDS))
        .or("3600000"), by NameNode;
    /// Bytes of UTF-8 in a name. [Limits](limits.md) says what happens past this one and the next eight.
    MAX_COMPONENT_LENGTH: usize = key("dfs.namenode.fs-limits.max-component-length", Number(1, 255))
        .or("255"), by NameNode;
    /// Children of a directory
    MAX_DIRECTORY_ITEMS: usize = key("dfs.namenode.fs-limits.max-directory-items", Number(1, 1 << 30))
        .or("1048576"), by NameNode;
    /// `user` and `trusted` attributes of an inode
    MAX_XATTRS_PER_INODE: usize = key("dfs.namenode.fs-limits.max-xattrs-per-inode", Number(0, 1_024))
        .or("32"), by NameNode;
    /// An attribute's name, without its namespace, and value
    MAX_XATTR_SIZE: usize = key("dfs.namenode.fs-limits.max-xattr-size", Size(1, 32_768)).or("16384"), by NameNode;
    /// Blocks of a file
    MAX_BLOCKS_PER_FILE: usize = key("dfs.namenode.fs-limits.max-blocks-per-file", Number(1, ANY))
        .or("10000"), by NameNode;
    /// The smallest block size of a new file
    MIN_BLOCK_SIZE: u64 = key("dfs.namenode.fs-limits.min-block-size", Size(0, ANY)).or("1048576"), by NameNode;
    /// The highest replication of a file
    REPLICATION_MAX: u16 = key("dfs.replication.max", Number(1, 32_767)).or("512"), by NameNode;
    /// Paths in a batched listing
    BATCHED_LS_LIMIT: usize = key("dfs.batched.ls.limit", Number(1, 10_000)).or("100"), by NameNode;
    /// Entries in a page of a listing
    LS_LIMIT: usize = key("dfs.ls.limit", Number(1, 100_000)).or("1000"), by NameNode;
    /// [Snapshots](snapshots.md) of one directory
    NAMENODE_SNAPSHOT_MAX_LIMIT: usize = key("dfs.namenode.snapshot.max.limit", Number(0, INT))
        .or("65536"), by NameNode;
    /// Snapshots in all
    NAMENODE_SNAPSHOT_FILESYSTEM_LIMIT: usize = key("dfs.namenode.snapshot.filesystem.limit", Number(0, INT))
        .or("65536"), by NameNode;
    /// Entries in a page of a snapshot's diff
    NAMENODE_SNAPSHOTDIFF_LISTING_LIMIT: usize = key("dfs.namenode.snapshotdiff.listing.limit", Number(1, 100_000))
        .or("1000"), by NameNode;
    /// A directory below a snapshottable one may be compared.
    NAMENODE_SNAPSHOTDIFF_DESCENDANTS: bool = key("dfs.namenode.snapshotdiff.allow.snap-root-descendant", Boolean)
        .or("true"), by NameNode;
    /// The [storage policy](storage-policies.md) of a path without one. A cluster with no `DISK` directory needs another.
    STORAGE_DEFAULT_POLICY: String = key("dfs.storage.default.policy", Form("a storage policy, such as HOT"))
        .or("HOT"), by NameNode;
    /// When false, policies cannot be set or unset. Existing ones stay in force.
    STORAGE_POLICY_ENABLED: bool = key("dfs.storage.policy.enabled", Boolean).or("true"), by NameNode;
    /// When false, `w` on the path is enough to set or unset a policy.
    STORAGE_POLICY_SUPERUSER_ONLY: bool = key("dfs.storage.policy.permissions.superuser-only", Boolean)
        .or("false"), by NameNode;
}
