//! Groups, proxy users, homes and the trash.

use std::time::Duration;

section! { "Users and the trash"
    /// `JniBasedUnixGroupsMapping` and `ShellBasedUnixGroupsMapping` also ask [the machine](users.md#groups).
    /// `NullGroupsMapping` gives no groups. Any other is [refused](#refused).
    GROUP_MAPPING: String = key("hadoop.security.group.mapping", Text)
        .or("org.apache.hadoop.security.JniBasedUnixGroupsMappingWithFallback"), by NameNode DataNode Zkfc;
    /// These users are not looked up.
    STATIC_GROUPS: String = key("hadoop.user.group.static.mapping.overrides", Form("user=group,group;user=group"))
        .or("dr.who=;"), by NameNode DataNode Zkfc;
    /// How long a user's groups are remembered
    GROUPS_CACHE: Duration = key("hadoop.security.groups.cache.secs", time(SECONDS)).or("300"), by NameNode;
    /// The same for a user without groups. 0 or less turns it off.
    GROUPS_NEGATIVE_CACHE: Option<Duration> = key("hadoop.security.groups.negative-cache.secs", TimeOrNever(SECONDS))
        .or("30"), by NameNode;
    /// Users for whom this [proxy user](users.md#proxy-users) may act
    PROXY_USERS: String = key("hadoop.proxyuser.*.users", Form("*, or names between commas")), by NameNode DataNode Zkfc;
    /// Groups for whose members it may act
    PROXY_GROUPS: String = key("hadoop.proxyuser.*.groups", Form("*, or names between commas")), by NameNode DataNode Zkfc;
    /// Where it may call from. Names are resolved when the setting is read.
    PROXY_HOSTS: String = key(
        "hadoop.proxyuser.*.hosts",
        Form("*, or hosts, addresses and IPv4 networks such as 10.1.0.0/16 between commas"),
    ), by NameNode DataNode Zkfc;
    /// The user of an HTTP request without `user.name`
    HTTP_STATIC_USER: String = key("hadoop.http.staticuser.user", Text).or("dr.who"), by NameNode DataNode;
    /// Where home directories are, for the emptier, the shell and WebHDFS
    USER_HOME_DIR_PREFIX: String = key("dfs.user.home.dir.prefix", Form("an absolute path"))
        .or("/user"), by NameNode DataNode Commands;
    /// How long [the trash](users.md#the-trash) keeps a path; 0 turns it off. Clients are told it, rounded up to minutes,
    /// and prefer it to their own.
    TRASH_INTERVAL: Duration = key("fs.trash.interval", Minutes).or("0"), by NameNode Commands;
    /// Between the emptier's passes. With 0, or more than `fs.trash.interval`, that is used.
    TRASH_CHECKPOINT_INTERVAL: Duration = key("fs.trash.checkpoint.interval", Minutes).or("0"), by NameNode;
    /// Also delete what is neither a checkpoint nor `Current`
    TRASH_CLEAN_ROOT: bool = key("fs.trash.clean.trashroot.enable", Boolean).or("false"), by NameNode Commands;
}
