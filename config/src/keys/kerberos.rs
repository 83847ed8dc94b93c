//! Kerberos, and the protection and limits of RPC.

use std::{path::PathBuf, time::Duration};

section! { "Kerberos and RPC"
    /// With `simple`, a caller is who they say. With `kerberos`, they [prove it](kerberos.md) with a ticket or a token.
    AUTHENTICATION: String = key("hadoop.security.authentication", Choice(&["simple", "kerberos"]))
        .or("simple"), by All;
    /// What [protects calls](kerberos.md#protection) under Kerberos. A client takes the first of its list that the server has.
    RPC_PROTECTION: String = key("hadoop.rpc.protection", Form(crate::Qop::LIST_FORM)).or("authentication"), by All;
    /// The [rules](kerberos.md#from-principals-to-users) that turn principals into users
    AUTH_TO_LOCAL: String = key("hadoop.security.auth_to_local", Script("DEFAULT, or rules such as RULE:[2:$1](nn)s/.*/hdfs/"))
        .unset("`DEFAULT`"), by All;
    /// With `hadoop`, a principal must become a name without `@` or `/`. With `mit`, it may stay as it is.
    AUTH_TO_LOCAL_MECHANISM: String = key("hadoop.security.auth_to_local.mechanism", Choice(&["hadoop", "mit"]))
        .or("hadoop"), by All;
    /// The principal of NameNodes and ZKFCs, which clients check. `_HOST` stands for the host's name.
    NAMENODE_PRINCIPAL: String = key("dfs.namenode.kerberos.principal", Form(crate::Account::PRINCIPAL_FORM))
        .per_namenode(), by NameNode Zkfc Commands;
    /// Holds that principal's keys
    NAMENODE_KEYTAB: PathBuf = key("dfs.namenode.keytab.file", File).per_namenode(), by NameNode Zkfc;
    /// Clients accept any NameNode whose principal matches this pattern of `*`, `?`, `[a-z]` and `{a,b}`.
    NAMENODE_PRINCIPAL_PATTERN: String = key("dfs.namenode.kerberos.principal.pattern", Text)
        .unset("only `dfs.namenode.kerberos.principal` is accepted").hadoop("*"), by NameNode Zkfc Commands;
    /// The principal of DataNodes, which clients check. `_HOST` stands for the host's name.
    DATANODE_PRINCIPAL: String = key("dfs.datanode.kerberos.principal", Form(crate::Account::PRINCIPAL_FORM)),
        by DataNode Commands;
    /// Holds that principal's keys
    DATANODE_KEYTAB: PathBuf = key("dfs.datanode.keytab.file", File), by DataNode;
    /// Where commands find their ticket
    TICKET_CACHE: String = key("hadoop.security.kerberos.ticket.cache.path", Text)
        .unset("`KRB5CCNAME`, or the default of `krb5.conf`"), by Commands;
    /// A client that uses Kerberos also talks to a server that does not, and so cannot prove itself.
    FALLBACK_TO_SIMPLE: bool = key("ipc.client.fallback-to-simple-auth-allowed", Boolean).or("false"), by Commands;
    /// Under `integrity` or `privacy`, take calls that have neither, as [the Go client](kerberos.md#protection) sends them.
    RPC_UNWRAPPED_CALLS: bool = key("staddle.rpc.unwrapped-calls.allowed", Boolean).or("false"), by NameNode DataNode Zkfc;
    /// Past this many RPC connections, [the idlest are closed](rpc.md#limits). 0 stands for 100,000. It is never more
    /// than half of the limit on open files.
    RPC_MAX_CONNECTIONS: usize = key("ipc.server.max.connections", Number(0, INT)).or("0"), by NameNode DataNode Zkfc;
    /// Past this much in requests and replies over all RPC connections, those that hold most are closed.
    RPC_MAX_BUFFERED: usize = key("staddle.rpc.max.buffered.bytes", Size(1 << 20, ANY))
        .or("512m"), by NameNode DataNode Zkfc;
    /// How long a new RPC connection has to authenticate and name its user
    RPC_HANDSHAKE_TIMEOUT: Duration = key("staddle.rpc.handshake.timeout", interval(MILLISECONDS))
        .or("60s"), by NameNode DataNode Zkfc;
    /// How long a client may leave a request unfinished, or take none of its replies
    RPC_STALL_TIMEOUT: Duration = key("staddle.rpc.stall.timeout", interval(MILLISECONDS))
        .or("5m"), by NameNode DataNode Zkfc;
}
