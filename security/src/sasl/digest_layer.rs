//! DIGEST-MD5's protection of messages. A token is the message, padding for a block cipher and a signature, all
//! encrypted under privacy, and then a type and a sequence number.

use cbc::cipher::{Array, BlockModeDecrypt, BlockModeEncrypt, KeyIvInit, StreamCipher};
use des::TdesEde2;
use hmac::{Hmac, KeyInit, Mac};
use md5::Md5;
use rc4::Rc4;

use super::{Layer, SaslError, digest::md5};

const SIGNATURE_BYTES: usize = 10;
const MESSAGE_TYPE: [u8; 2] = [0, 1];
const TRAILER_BYTES: usize = 6;
const BLOCK_BYTES: usize = 8;
pub(super) const MAX_OVERHEAD_BYTES: usize = BLOCK_BYTES + SIGNATURE_BYTES + TRAILER_BYTES;

/// The RFC's two strongest. hdfs-native has only the first, and the Go client only the second.
#[derive(Clone, Copy)]
pub(super) enum Cipher {
    TripleDes,
    Rc4,
}

impl Cipher {
    pub const ALL: [Self; 2] = [Self::TripleDes, Self::Rc4];

    pub fn name(self) -> &'static str {
        match self {
            Self::TripleDes => "3des",
            Self::Rc4 => "rc4",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Client,
    Server,
}

impl Role {
    pub fn other(self) -> Self {
        if self == Self::Client { Self::Server } else { Self::Client }
    }
}

pub(super) fn new(secret: [u8; 16], role: Role, cipher: Option<Cipher>, their_buffer_bytes: usize) -> Layer {
    let (sending, receiving) = (Flow::new(secret, role, cipher), Flow::new(secret, role.other(), cipher));
    Layer::digest(sending, receiving, their_buffer_bytes)
}

pub(super) type Sending = Flow<cbc::Encryptor<TdesEde2>>;
pub(super) type Receiving = Flow<cbc::Decryptor<TdesEde2>>;

/// One direction. A cipher's state runs on from each token to the next.
pub(super) struct Flow<Blocks> {
    signer: Hmac<Md5>,
    sequence: u32,
    stream: Option<Rc4>,
    blocks: Option<Blocks>,
}

impl<Blocks: KeyIvInit> Flow<Blocks> {
    fn new(secret: [u8; 16], sender: Role, cipher: Option<Cipher>) -> Self {
        const FITS: &str = "the key has the length that its algorithm takes";
        let way = if sender == Role::Client { "client-to-server" } else { "server-to-client" };
        let signing =
            md5(&[&secret, format!("Digest session key to {way} signing key magic constant").as_bytes()]);
        let sealing = md5(&[&secret, format!("Digest H(A1) to {way} sealing key magic constant").as_bytes()]);
        Self {
            signer: Hmac::new_from_slice(&signing).expect(FITS),
            sequence: 0,
            stream: matches!(cipher, Some(Cipher::Rc4)).then(|| Rc4::new_from_slice(&sealing).expect(FITS)),
            blocks: matches!(cipher, Some(Cipher::TripleDes))
                .then(|| Blocks::new_from_slices(&des_key(sealing), &sealing[BLOCK_BYTES..]).expect(FITS)),
        }
    }

    /// The next message's signature and trailer.
    fn sign(&mut self, message: &[u8]) -> (Hmac<Md5>, [u8; TRAILER_BYTES]) {
        let sequence @ [a, b, c, d] = self.sequence.to_be_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        let signature = self.signer.clone().chain_update(sequence).chain_update(message);
        (signature, [MESSAGE_TYPE[0], MESSAGE_TYPE[1], a, b, c, d])
    }
}

/// Spreads the first 112 bits over 16 bytes. DES ignores the last bit of each.
fn des_key(bits: [u8; 16]) -> [u8; 16] {
    let bits = u128::from_be_bytes(bits);
    std::array::from_fn(|at| (bits >> (120 - 7 * at)) as u8 & 0xFE)
}

impl Sending {
    pub fn wrap(&mut self, plain: &[u8], out: &mut Vec<u8>) {
        let (start, (signature, trailer)) = (out.len(), self.sign(plain));
        out.reserve(plain.len() + MAX_OVERHEAD_BYTES);
        out.extend_from_slice(plain);
        if self.blocks.is_some() {
            let padding = BLOCK_BYTES - (plain.len() + SIGNATURE_BYTES) % BLOCK_BYTES;
            out.resize(out.len() + padding, padding as u8);
        }
        out.extend_from_slice(&signature.finalize().into_bytes()[..SIGNATURE_BYTES]);
        if let Some(blocks) = &mut self.blocks {
            blocks.encrypt_blocks(Array::slice_as_chunks_mut(&mut out[start..]).0);
        } else if let Some(stream) = &mut self.stream {
            stream.apply_keystream(&mut out[start..]);
        }
        out.extend_from_slice(&trailer);
    }
}

impl Receiving {
    /// Every fault gives the same error, which tells nothing about the padding.
    pub fn unwrap(&mut self, token: &[u8], out: &mut Vec<u8>) -> Result<(), SaslError> {
        let (body, trailer) = token.split_last_chunk::<TRAILER_BYTES>().ok_or(SaslError::Tampered)?;
        let start = out.len();
        out.extend_from_slice(body);
        let length = self.open(&mut out[start..], trailer);
        out.truncate(start + length.unwrap_or(0));
        length.map(drop).ok_or(SaslError::Tampered)
    }

    /// Decrypts in place, and returns the length of the message if it is genuine.
    fn open(&mut self, body: &mut [u8], trailer: &[u8; TRAILER_BYTES]) -> Option<usize> {
        if let Some(blocks) = &mut self.blocks {
            let (whole, []) = Array::slice_as_chunks_mut(body) else { return None };
            blocks.decrypt_blocks(whole);
        } else if let Some(stream) = &mut self.stream {
            stream.apply_keystream(body);
        }
        let (padded, signature) = body.split_last_chunk::<SIGNATURE_BYTES>()?;
        let padding = if self.blocks.is_some() { usize::from(*padded.last()?) } else { 0 };
        let (message, filler) = padded.split_at(padded.len().saturating_sub(padding));
        let (expected, expected_trailer) = self.sign(message);
        let is_padded = filler.len() == padding && filler.iter().all(|&byte| usize::from(byte) == padding);
        (expected.verify_truncated_left(signature).is_ok() && is_padded && *trailer == expected_trailer)
            .then_some(message.len())
    }
}
