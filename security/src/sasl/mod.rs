//! SASL's two mechanisms in Hadoop: GSSAPI for Kerberos (RFC 4752), and DIGEST-MD5 for tokens (RFC 2831).
//!
//! Each step takes the other side's message and returns the next, and consumes its state, so that nothing goes on after
//! a failure. Whoever owns the socket frames them.

mod digest;
mod digest_layer;
mod directives;
mod kerberos;
mod layer;

use base64::{Engine, engine::general_purpose::STANDARD};
pub use digest::{DigestClaim, DigestClient, DigestProof, DigestServer};
pub use kerberos::{KerberosClient, KerberosServer, Step};
pub use layer::{Layer, Unwrapper, Wrapper};
pub use staddle_config::Qop;

use crate::gss::GssError;

/// The mechanisms' names in a negotiation.
pub const GSSAPI: &str = "GSSAPI";
pub const DIGEST_MD5: &str = "DIGEST-MD5";

/// The longest token that the other side is asked to send, and that it is taken to want unless it says less.
const MAX_BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SaslError {
    #[error("malformed SASL message: {0}")]
    Malformed(&'static str),
    #[error("no protection in common: this side has {}, and the other {}", list(ours), list(theirs))]
    NoCommonProtection { ours: Vec<Qop>, theirs: Vec<Qop> },
    #[error("no cipher in common: this side has 3des and rc4")]
    NoCommonCipher,
    #[error("the two sides do not have the same password")]
    WrongPassword,
    #[error("a client may not ask SASL to act as somebody else")]
    OtherIdentity,
    #[error("a protected message was changed, repeated or lost on its way")]
    Tampered,
    #[error("Kerberos failed: {0}")]
    Kerberos(#[from] GssError),
}

fn list(qops: &[Qop]) -> String {
    if qops.is_empty() { "none".into() } else { Vec::from_iter(qops.iter().map(|qop| qop.name())).join(",") }
}

/// How a handshake ended.
pub struct Agreed {
    pub qop: Qop,
    /// What protects every later byte, unless the handshake only authenticated.
    pub layer: Option<Layer>,
}

/// The first of `ours` that the other side has too.
fn choose(ours: &[Qop], theirs: &[Qop]) -> Result<Qop, SaslError> {
    let common = ours.iter().copied().find(|qop| theirs.contains(qop));
    common.ok_or_else(|| SaslError::NoCommonProtection { ours: ours.into(), theirs: theirs.into() })
}

/// A token's identifier or password, as DIGEST-MD5's user or password.
pub fn encode(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

pub fn decode(text: &str) -> Result<Vec<u8>, SaslError> {
    STANDARD.decode(text).map_err(|_| SaslError::Malformed("the user is not in base64"))
}
