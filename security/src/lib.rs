//! Kerberos, SASL, tokens, certificates and the cluster secret. Owns no socket, and knows no daemon.

pub mod authorization;
pub mod block_token;
pub mod certificates;
pub mod delegation;
pub mod gss;
pub mod principal;
pub mod sasl;
pub mod secret;
pub mod spnego;
pub mod tls;
pub mod transfer;
