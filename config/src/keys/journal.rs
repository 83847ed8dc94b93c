//! The JournalNodes, and those who write to them.

use std::{path::PathBuf, time::Duration};

section! { "Journal"
    /// The JournalNode's directory
    JOURNALNODE_EDITS_DIR: PathBuf = key("dfs.journalnode.edits.dir", Directory).per_nameservice()
        .or("/tmp/hadoop/dfs/journalnode/"), by JournalNode;
    /// The journal's port
    JOURNALNODE_RPC_ADDRESS: String = key("dfs.journalnode.rpc-address", Address(None))
        .or("0.0.0.0:8485").unset(ON_LOOPBACK), by JournalNode;
    /// Where that port is bound
    JOURNALNODE_RPC_BIND_HOST: String = key("dfs.journalnode.rpc-bind-host", Host)
        .unset("the host of the address"), by JournalNode;
    /// Its `/status` says when the node is empty, refilling or nearly full.
    JOURNALNODE_HTTP_ADDRESS: String = key("dfs.journalnode.http-address", Address(None))
        .or("0.0.0.0:8480").unset(ON_LOOPBACK), by JournalNode;
    /// Where that port is bound
    JOURNALNODE_HTTP_BIND_HOST: String = key("dfs.journalnode.http-bind-host", Host)
        .unset("the host of the address"), by JournalNode;
    /// The size of a file of [the journal](journal.md)
    JOURNALNODE_SEGMENT_SIZE: u64 = key("staddle.journalnode.segment.size", Size(4 << 10, 1 << 30))
        .or("16m"), by JournalNode;
    /// With less free space, the node is [nearly full](journal.md#full-disks).
    JOURNALNODE_RESERVED_SIZE: u64 = key("staddle.journalnode.reserved.size", Size(0, ANY)).or("256m"), by JournalNode;
    /// How often a node reads its files back from the medium
    STORAGE_SCRUB_PERIOD: Duration = key("staddle.storage.scrub.period", interval(SECONDS))
        .or("10m"), by NameNode JournalNode;
    /// How long a writer goes without a majority before it says so. It must outlast a read lease.
    JOURNAL_QUORUM_TIMEOUT: Duration =
        key("staddle.journal.quorum.timeout", Time { unit: MILLISECONDS, least: Duration::from_millis(500) })
        .or("5s"), by NameNode;
    /// Committed edits that a writer keeps in memory for slower nodes
    JOURNAL_RETAINED_SIZE: usize = key("staddle.journal.retained.size", Size(0, ANY)).or("16m"), by NameNode;
}
