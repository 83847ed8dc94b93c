//! How daemons prove themselves to each other.

use std::path::PathBuf;

section! { "Proof between daemons"
    /// Holds this host's `ca.pem`, `cert.pem` and `key.pem`, for [TLS between daemons](peers.md) and for HTTPS
    TLS_DIR: PathBuf = key("staddle.tls.dir", Directory)
        .unset("the cluster secret serves, on loopback only"), by All;
    /// The [cluster secret](peers.md#on-one-machine), which is made at first use
    CLUSTER_SECRET_FILE: PathBuf = key("staddle.cluster.secret.file", File)
        .unset("`~/.staddle/cluster.secret`"), by All;
}
