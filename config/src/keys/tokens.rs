//! Delegation tokens.

use std::time::Duration;

section! { "Delegation tokens"
    /// How long a [token](tokens.md) lasts after it is issued or renewed
    TOKEN_RENEW_INTERVAL: Duration = key("dfs.namenode.delegation.token.renew-interval", interval(MILLISECONDS))
        .or("86400000"), by NameNode;
    /// No renewal makes it last longer than this.
    TOKEN_MAX_LIFETIME: Duration = key("dfs.namenode.delegation.token.max-lifetime", interval(MILLISECONDS))
        .or("604800000"), by NameNode;
    /// How long one master key signs new tokens
    TOKEN_KEY_UPDATE_INTERVAL: Duration = key("dfs.namenode.delegation.key.update-interval", interval(MILLISECONDS))
        .or("86400000"), by NameNode;
    /// Issues tokens under simple authentication too, for tests
    TOKEN_ALWAYS_USE: bool = key("dfs.namenode.delegation.token.always-use", Boolean).or("false"), by NameNode;
    /// Tokens in force at once
    TOKEN_LIMIT: usize = key("staddle.namenode.delegation.max-tokens", Number(1, 1 << 30))
        .or("2000000"), by NameNode;
    /// The same for one owner
    TOKEN_LIMIT_PER_OWNER: usize = key("staddle.namenode.delegation.max-tokens-per-user", Number(1, 1 << 30))
        .or("200000"), by NameNode;
    /// Files of tokens, which are read before those in `HADOOP_TOKEN_FILE_LOCATION`
    TOKEN_FILES: Vec<String> = key("hadoop.token.files", List), by Commands;
    /// Whether `fetchdt` labels a lone NameNode's token with its address, or with its name
    TOKEN_SERVICE_USES_IP: bool = key("hadoop.security.token.service.use_ip", Boolean).or("true"), by Commands;
}
