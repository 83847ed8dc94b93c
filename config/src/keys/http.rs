//! HTTPS, who may ask a daemon's HTTP port, and its limits.

use std::{path::PathBuf, time::Duration};

const BESIDE_HTTP: &str = "it listens on the host of the HTTP address";

section! { "HTTP"
    /// Which ports every daemon opens: see [HTTPS](http.md#https). Commands use HTTPS with `HTTPS_ONLY`.
    HTTP_POLICY: String = key("dfs.http.policy", Choice(&["HTTP_ONLY", "HTTPS_ONLY", "HTTP_AND_HTTPS"]))
        .or("HTTP_ONLY"), by All;
    /// Holds `cert.pem`, `key.pem` and `ca.pem` for HTTPS alone, such as a public authority's
    HTTPS_TLS_DIR: PathBuf = key("staddle.https.tls.dir", Directory).unset("`staddle.tls.dir`"), by All;
    /// The NameNode's HTTPS port
    NAMENODE_HTTPS_ADDRESS: String = key("dfs.namenode.https-address", Address(None)).per_namenode()
        .or("0.0.0.0:9871").unset(BESIDE_HTTP), by All;
    /// Where that port is bound
    NAMENODE_HTTPS_BIND_HOST: String = key("dfs.namenode.https-bind-host", Host).per_namenode()
        .unset("the host of the address"), by NameNode;
    /// A checkpoint or backup node's
    BACKUP_HTTPS_ADDRESS: String = key("staddle.namenode.backup.https-address", Address(None)).per_namenode()
        .or("0.0.0.0:50106").unset(BESIDE_HTTP), by NameNode;
    /// The JournalNode's
    JOURNALNODE_HTTPS_ADDRESS: String = key("dfs.journalnode.https-address", Address(None))
        .or("0.0.0.0:8481").unset(BESIDE_HTTP), by JournalNode Commands;
    /// Where that port is bound
    JOURNALNODE_HTTPS_BIND_HOST: String = key("dfs.journalnode.https-bind-host", Host)
        .unset("the host of the address"), by JournalNode;
    /// The DataNode's
    DATANODE_HTTPS_ADDRESS: String = key("dfs.datanode.https.address", Address(None))
        .or("0.0.0.0:9865").unset(BESIDE_HTTP), by DataNode Commands;
    /// The HTTPS port that redirects name, behind a port mapping
    DATANODE_ADVERTISED_HTTPS_PORT: u16 = key("staddle.datanode.advertised-https-port", Number(1, 65_535))
        .unset("the port that is bound"), by DataNode;
    /// The ZKFC's
    ZKFC_HTTPS_ADDRESS: String = key("staddle.zkfc.https-address", Address(None)).per_namenode()
        .or("0.0.0.0:8017").unset(BESIDE_HTTP), by Zkfc Commands;

    /// Whether the web page and the metrics [need a ticket](http.md#who-may-ask). Under Kerberos, files always do.
    HTTP_AUTHENTICATION: String = key("hadoop.http.authentication.type", Choice(&["simple", "kerberos"]))
        .or("simple"), by All;
    /// The principal for [SPNEGO](http.md#spnego), such as `HTTP/_HOST@EXAMPLE.COM`. `*` takes every `HTTP/` key in the keytab.
    WEB_PRINCIPAL: String = key("dfs.web.authentication.kerberos.principal", Text).unset("the next key"), by All;
    /// The same, unless that is set
    HTTP_PRINCIPAL: String = key("hadoop.http.authentication.kerberos.principal", Text)
        .hadoop("HTTP/_HOST@LOCALHOST"), by All;
    /// That principal's keytab
    WEB_KEYTAB: PathBuf = key("dfs.web.authentication.kerberos.keytab", File).unset("the next key"), by All;
    /// The same, unless that is set. With neither, it is the NameNode's or the DataNode's own.
    HTTP_KEYTAB: PathBuf = key("hadoop.http.authentication.kerberos.keytab", File)
        .hadoop("${user.home}/hadoop.keytab"), by All;
    /// Paths that need no ticket after all, such as `/metrics`. It opens no files.
    HTTP_OPEN_PATHS: Vec<String> = key("hadoop.http.authentication.kerberos.endpoint.whitelist", List), by All;
    /// How long the `hadoop.auth` cookie stands in for a ticket
    HTTP_COOKIE_VALIDITY: Duration = key("hadoop.http.authentication.token.validity", interval(SECONDS))
        .or("36000"), by All;
    /// Signs the cookie. Daemons with the same file take each other's. Unset, each start draws a new secret.
    HTTP_COOKIE_SECRET_FILE: PathBuf = key("hadoop.http.authentication.signature.secret.file", File)
        .hadoop("${user.home}/hadoop-http-auth-signature-secret"), by All;
    /// The hosts that a browser sends the cookie to
    HTTP_COOKIE_DOMAIN: String = key("hadoop.http.authentication.cookie.domain", Form("a domain's name"))
        .unset("the host that gave it"), by All;
    /// Whether a request that needs no ticket may lack `user.name`
    HTTP_ANONYMOUS_ALLOWED: bool = key("hadoop.http.authentication.simple.anonymous.allowed", Boolean)
        .or("true"), by All;
    /// The same for WebHDFS and fsck alone
    WEB_ANONYMOUS_ALLOWED: bool = key("dfs.web.authentication.simple.anonymous.allowed", Boolean)
        .unset("the key above"), by NameNode DataNode;
    /// Keep `/metrics`, `/jmx` and the web page's figures for administrators
    INSTRUMENTATION_REQUIRES_ADMIN: bool = key("hadoop.security.instrumentation.requires.admin", Boolean)
        .or("false"), by All;

    /// Further names by which a browser may [reach a daemon](http.md#browsers) over plain HTTP. `.example.com` stands for a
    /// whole domain, and `*` for any name.
    HTTP_ALLOWED_HOSTS: Vec<String> = key("staddle.http.allowed-hosts", List), by All;
    /// Whether NameNodes and DataNodes serve WebHDFS
    WEBHDFS_ENABLED: bool = key("dfs.webhdfs.enabled", Boolean).unset("true"), by NameNode DataNode;
    /// Also demand a header of browsers that use WebHDFS
    REST_CSRF_ENABLED: bool = key("dfs.webhdfs.rest-csrf.enabled", Boolean).or("false"), by NameNode DataNode;
    /// That header
    REST_CSRF_HEADER: String = key("dfs.webhdfs.rest-csrf.custom-header", Text)
        .or("X-XSRF-HEADER"), by NameNode DataNode;
    /// The methods that need none
    REST_CSRF_IGNORED_METHODS: Vec<String> = key("dfs.webhdfs.rest-csrf.methods-to-ignore", List)
        .or("GET,OPTIONS,HEAD,TRACE"), by NameNode DataNode;
    /// Patterns for the whole `User-Agent` of a browser
    REST_CSRF_BROWSERS: Vec<String> = key("dfs.webhdfs.rest-csrf.browser-useragents-regex", List)
        .or("^Mozilla.*,^Opera.*"), by NameNode DataNode;

    /// How long a connection may take to send a request's head, counted from its start or its last answer
    HTTP_IDLE_TIMEOUT: Duration = key("hadoop.http.idle_timeout.ms", interval(MILLISECONDS)).or("60000"), by All;
    /// Connections to a daemon's HTTP and HTTPS ports together. A further one [displaces](http.md#limits) the idlest.
    HTTP_MAX_CONNECTIONS: usize = key("staddle.http.max-connections", Number(1, INT)).or("4096"), by All;
    /// WebHDFS transfers at once on a DataNode. An upload holds up to about 6 MiB, and a download 1 MiB.
    WEBHDFS_MAX_TRANSFERS: usize = key("staddle.webhdfs.max-transfers", Number(1, 1 << 20)).or("1024"), by DataNode;
}
