//! Block tokens, and the protection of data transfer.

use std::time::Duration;

use crate::Qop;

section! { "Block tokens and data transfer"
    /// DataNodes serve only those who bring a NameNode's [token](block-tokens.md) for the block. Kerberos and
    /// encryption need it.
    BLOCK_TOKENS: bool = key("dfs.block.access.token.enable", Boolean).or("true").hadoop("false"), by NameNode DataNode;
    /// How long a block token is valid: a second or more
    BLOCK_TOKEN_LIFETIME: Duration = key("dfs.block.access.token.lifetime", Minutes).or("600"), by NameNode;
    /// How long a NameNode signs with one key: a second or more, and never less than a hundredth of the lifetime
    BLOCK_KEY_INTERVAL: Duration = key("dfs.block.access.key.update.interval", Minutes).or("600"), by NameNode;
    /// Under Kerberos, what [SASL](block-tokens.md#protecting-data-transfer) gives a connection to a DataNode
    TRANSFER_PROTECTION: String = key("dfs.data.transfer.protection", Form(Qop::LIST_FORM))
        .unset("no SASL"), by DataNode Commands;
    /// Encrypt every connection to a DataNode, with or without Kerberos. Clients learn this from the NameNode.
    ENCRYPT_TRANSFER: bool = key("dfs.encrypt.data.transfer", Boolean).or("false"), by NameNode DataNode;
    /// Under that, the cipher that Hadoop's client is told to use for the handshake, and for the data unless it has AES
    ENCRYPT_TRANSFER_ALGORITHM: String = key("dfs.encrypt.data.transfer.algorithm", Choice(&["3des", "rc4"]))
        .unset("its strongest"), by NameNode;
    /// Makes Hadoop's client ask for AES, which is far faster. DataNodes always agree to it, and Staddle always asks.
    ENCRYPT_TRANSFER_SUITES: String = key("dfs.encrypt.data.transfer.cipher.suites", Choice(&["AES/CTR/NoPadding"])),
        by DataNode;
    /// The size of a connection's AES keys
    ENCRYPT_TRANSFER_KEY_BITS: String = key("dfs.encrypt.data.transfer.cipher.key.bitlength", Choice(&["128", "192", "256"]))
        .or("128"), by DataNode;
    /// Lets a DataNode start under Kerberos with neither SASL nor a port below 1024
    IGNORE_SECURE_PORTS: bool = key("ignore.secure.ports.for.testing", Boolean).unset("`false`"), by DataNode;
}
