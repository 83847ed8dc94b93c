//! The protection that a handshake agreed on, whichever mechanism it used. Nothing here blocks.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    MAX_BUFFER_BYTES, SaslError,
    digest_layer::{self, Receiving, Sending},
};
use crate::gss::Context;

/// A header, a confounder, the header again and a checksum, under any of Kerberos's ciphers.
const MAX_KERBEROS_OVERHEAD_BYTES: usize = 128;
/// A side that asks for smaller tokens gets these, or each byte would cost a token.
const MIN_BUFFER_BYTES: usize = 1 << 10;

/// The halves may go to different threads. After an error from either, the connection must close.
pub struct Layer {
    pub wrapper: Wrapper,
    pub unwrapper: Unwrapper,
}

pub struct Wrapper {
    half: Half<Sending>,
    max_bytes: usize,
}

pub struct Unwrapper(Half<Receiving>);

enum Half<Flow> {
    Digest(Box<Flow>),
    Kerberos { context: Arc<Mutex<Context>>, is_private: bool },
}

fn room(their_buffer_bytes: usize, overhead_bytes: usize) -> usize {
    their_buffer_bytes.clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES) - overhead_bytes
}

impl Layer {
    pub(super) fn digest(sending: Sending, receiving: Receiving, their_buffer_bytes: usize) -> Self {
        let max_bytes = room(their_buffer_bytes, digest_layer::MAX_OVERHEAD_BYTES);
        Self {
            wrapper: Wrapper { half: Half::Digest(Box::new(sending)), max_bytes },
            unwrapper: Unwrapper(Half::Digest(Box::new(receiving))),
        }
    }

    pub(super) fn kerberos(context: Context, is_private: bool, their_buffer_bytes: usize) -> Self {
        let (context, max_bytes) =
            (Arc::new(Mutex::new(context)), room(their_buffer_bytes, MAX_KERBEROS_OVERHEAD_BYTES));
        Self {
            wrapper: Wrapper { half: Half::Kerberos { context: context.clone(), is_private }, max_bytes },
            unwrapper: Unwrapper(Half::Kerberos { context, is_private }),
        }
    }
}

impl Wrapper {
    /// The longest message whose token the other side asked for. Hadoop's RPC sends and takes longer ones.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    /// About as much as either half gets through in a tenth of a millisecond, with its mechanism's slowest cipher.
    pub fn quick_bytes(&self) -> usize {
        match self.half {
            Half::Digest(_) => 2 << 10,
            Half::Kerberos { .. } => 16 << 10,
        }
    }

    /// Appends one token, without a length.
    pub fn wrap(&mut self, plain: &[u8], out: &mut Vec<u8>) -> Result<(), SaslError> {
        match &mut self.half {
            Half::Digest(flow) => flow.wrap(plain, out),
            Half::Kerberos { context, is_private } => context.lock().wrap(*is_private, plain, out)?,
        }
        Ok(())
    }
}

impl Unwrapper {
    /// Appends the message in `token`, which must be the next that the other side made.
    pub fn unwrap(&mut self, token: &[u8], out: &mut Vec<u8>) -> Result<(), SaslError> {
        match &mut self.0 {
            Half::Digest(flow) => flow.unwrap(token, out),
            Half::Kerberos { context, is_private } => Ok(context.lock().unwrap(*is_private, token, out)?),
        }
    }
}
