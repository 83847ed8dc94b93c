//! Service-level authorization.

section! { "Service ACLs"
    /// Turns [service ACLs](users.md#service-acls) on. The keys below may also be in `hadoop-policy.xml`.
    SERVICE_AUTHORIZATION: bool = key("hadoop.security.authorization", Boolean).or("false"), by NameNode DataNode Zkfc;
    /// Who may use a protocol, such as `client.protocol`. `service.authorization.default` stands in for any that is not set.
    SERVICE_ACL: String = key("security.*.acl", Form("*, or users between commas, a space, and groups"))
        .unset("everybody"), by NameNode DataNode Zkfc;
    /// Who may not, whatever that says
    SERVICE_ACL_BLOCKED: String = key("security.*.acl.blocked", Form("*, or users between commas, a space, and groups")),
        by NameNode DataNode Zkfc;
    /// Where they may call from. Names are resolved when the setting is read.
    SERVICE_HOSTS: String = key(
        "security.*.hosts",
        Form("*, or hosts, addresses and IPv4 networks such as 10.1.0.0/16 between commas"),
    ).unset("anywhere"), by NameNode DataNode Zkfc;
    /// Where they may not
    SERVICE_HOSTS_BLOCKED: String = key(
        "security.*.hosts.blocked",
        Form("*, or hosts, addresses and IPv4 networks such as 10.1.0.0/16 between commas"),
    ), by NameNode DataNode Zkfc;
}
