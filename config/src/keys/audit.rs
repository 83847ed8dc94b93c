//! The inotify stream and the audit log.

use std::path::PathBuf;

section! { "Events"
    /// Events in an answer of [inotify](events.md). An answer also ends at 1 MiB, or after 20,000 edits. A batch is never split.
    NAMENODE_INOTIFY_MAX_EVENTS: usize = key("dfs.namenode.inotify.max.events.per.rpc", Number(1, INT))
        .or("1000"), by NameNode;
    /// Where [the audit log](events.md#the-audit-log) is written
    NAMENODE_AUDIT_DIR: PathBuf = key("staddle.namenode.audit.dir", Directory).unset("there is no audit log"), by NameNode;
    /// A full file becomes `.log.1`, that one `.log.2`, and so on.
    NAMENODE_AUDIT_MAX_FILE_SIZE: u64 = key("staddle.namenode.audit.max-file-size", Size(1, ANY))
        .or("256m"), by NameNode;
    /// Full files that are kept
    NAMENODE_AUDIT_MAX_BACKUPS: u32 = key("staddle.namenode.audit.max-backups", Number(1, 10_000))
        .or("20"), by NameNode;
    /// Commands to leave out, such as `getfileinfo`
    NAMENODE_AUDIT_OMITTED: Vec<String> = key("dfs.namenode.audit.log.debug.cmdlist", List), by NameNode;
    /// Adds `callerContext` where the client sends one
    CALLER_CONTEXT_ENABLED: bool = key("hadoop.caller.context.enabled", Boolean).or("false"), by NameNode;
    /// A longer context is cut.
    CALLER_CONTEXT_MAX_SIZE: usize = key("hadoop.caller.context.max.size", Number(0, INT)).or("128"), by NameNode;
    /// A longer signature is left out.
    CALLER_CONTEXT_SIGNATURE_MAX_SIZE: usize = key("hadoop.caller.context.signature.max.size", Number(0, INT))
        .or("40"), by NameNode;
    /// Adds `clientPort:N` to the context
    NAMENODE_AUDIT_WITH_PORT: bool = key("dfs.namenode.audit.log.with.remote.port", Boolean).or("false"), by NameNode;
}
