//! What happens to a connection's bytes after its handshake: AES in counter mode, or DIGEST-MD5's wrapped
//! frames, each after its length. Either direction is a stream, in which no byte may be skipped or repeated.

use std::io;

use aes::{
    Aes128, Aes192, Aes256,
    cipher::{KeyIvInit, StreamCipher},
};
use ctr::Ctr128BE;
use staddle_proto::packet::MAX_PACKET_BYTES;

use super::HandshakeError;
use crate::sasl::{self, Unwrapper, Wrapper};

const LENGTH_BYTES: usize = 4;
/// Java wraps a whole packet at once, whatever was agreed.
const MAX_FRAME_BYTES: usize = MAX_PACKET_BYTES + (64 << 10);
/// What an opener keeps of its working space between frames.
const MAX_KEPT_BYTES: usize = 256 << 10;

pub struct Layer {
    pub sealer: Sealer,
    pub opener: Opener,
}

/// For what is sent.
pub struct Sealer(Method<Wrapper>);

/// For what is received.
pub struct Opener {
    method: Method<Unwrapper>,
    unwrapped: Vec<u8>,
}

enum Method<Half> {
    Aes(Box<dyn StreamCipher + Send + Sync>),
    Frames(Box<Half>),
}

/// What a buffer starts with after [`Opener::open`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opened {
    pub plain_bytes: usize,
    /// These follow, and are the start of a frame. They are to be passed again with the bytes that come next.
    pub pending_bytes: usize,
}

impl Layer {
    pub(super) fn wrapping(sasl::Layer { wrapper, unwrapper }: sasl::Layer) -> Self {
        Self::new(Method::Frames(wrapper.into()), Method::Frames(unwrapper.into()))
    }

    /// Each direction has a key and a first counter.
    pub(super) fn aes(sent: (&[u8], &[u8]), received: (&[u8], &[u8])) -> Result<Self, HandshakeError> {
        Ok(Self::new(aes(sent)?, aes(received)?))
    }

    fn new(sealing: Method<Wrapper>, method: Method<Unwrapper>) -> Self {
        Self { sealer: Sealer(sealing), opener: Opener { method, unwrapped: Vec::new() } }
    }
}

fn aes<Half>((key, iv): (&[u8], &[u8])) -> Result<Method<Half>, HandshakeError> {
    let method = match key.len() {
        16 => Ctr128BE::<Aes128>::new_from_slices(key, iv).map(|cipher| Method::Aes(Box::new(cipher))),
        24 => Ctr128BE::<Aes192>::new_from_slices(key, iv).map(|cipher| Method::Aes(Box::new(cipher))),
        _ => Ctr128BE::<Aes256>::new_from_slices(key, iv).map(|cipher| Method::Aes(Box::new(cipher))),
    };
    method.map_err(|_| HandshakeError::Unacceptable("an AES key or counter has the wrong length"))
}

impl Sealer {
    /// Appends to `out` what is to be sent for `plain`.
    pub fn seal(&mut self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match &mut self.0 {
            Method::Aes(cipher) => {
                let start = out.len();
                out.extend_from_slice(plain);
                cipher.apply_keystream(&mut out[start..]);
            }
            Method::Frames(wrapper) => {
                for piece in plain.chunks(wrapper.max_bytes().max(1)) {
                    let start = out.len();
                    out.extend([0; LENGTH_BYTES]);
                    wrapper.wrap(piece, out).map_err(io::Error::other)?;
                    let length = (out.len() - start - LENGTH_BYTES) as u32;
                    out[start..start + LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
                }
            }
        }
        Ok(())
    }
}

impl Opener {
    /// Turns the bytes that were received into plain ones, where they lie.
    pub fn open(&mut self, bytes: &mut [u8]) -> io::Result<Opened> {
        let unwrapper = match &mut self.method {
            Method::Aes(cipher) => {
                cipher.apply_keystream(bytes);
                return Ok(Opened { plain_bytes: bytes.len(), pending_bytes: 0 });
            }
            Method::Frames(unwrapper) => unwrapper,
        };
        let invalid = |problem: String| io::Error::new(io::ErrorKind::InvalidData, problem);
        let (mut plain_bytes, mut used) = (0, 0);
        while let Some((length, rest)) = bytes[used..].split_first_chunk::<LENGTH_BYTES>() {
            let length = u32::from_be_bytes(*length) as usize;
            if length > MAX_FRAME_BYTES {
                return Err(invalid(format!(
                    "a SASL frame of {length} bytes is over the limit of {MAX_FRAME_BYTES}"
                )));
            }
            let Some(frame) = rest.get(..length) else { break };
            self.unwrapped.clear();
            unwrapper.unwrap(frame, &mut self.unwrapped).map_err(|error| invalid(error.to_string()))?;
            // A frame is longer than what it holds, so this overwrites only what has been used.
            bytes[plain_bytes..][..self.unwrapped.len()].copy_from_slice(&self.unwrapped);
            plain_bytes += self.unwrapped.len();
            used += LENGTH_BYTES + length;
        }
        if self.unwrapped.capacity() > MAX_KEPT_BYTES {
            self.unwrapped = Vec::new();
        }
        if used > 0 {
            bytes.copy_within(used.., plain_bytes);
        }
        Ok(Opened { plain_bytes, pending_bytes: bytes.len() - used })
    }
}
