//! The handshake of whoever connects: a client, or a DataNode that passes a block on.

use staddle_config::Qop;
use staddle_proto::hadoop::{CipherOptionProto, CipherSuiteProto, DataEncryptionKeyProto, TokenProto};

use super::{HandshakeError, HandshakeMessage, Layer, MAGIC, PROTOCOL, SERVER_NAME, encode, payload_of};
use crate::sasl::{self, DigestClient, DigestProof};

pub struct ClientHandshake(DigestClient);

/// A handshake in which only the DataNode has yet to prove itself.
pub struct ClientProof(DigestProof);

impl ClientHandshake {
    pub fn with_token(token: &TokenProto, protections: &[Qop]) -> Self {
        Self::new(&sasl::encode(&token.identifier), &token.password, protections)
    }

    pub fn with_key(key: &DataEncryptionKeyProto) -> Self {
        let user = format!("{} {} {}", key.key_id.cast_signed(), key.block_pool_id, sasl::encode(&key.nonce));
        Self::new(&user, &key.encryption_key, &[Qop::Privacy])
    }

    fn new(user: &str, password: &[u8], protections: &[Qop]) -> Self {
        Self(DigestClient::new(user, sasl::encode(password).as_bytes(), PROTOCOL, SERVER_NAME, protections))
    }

    /// The first bytes to send.
    pub fn opening(&self) -> Vec<u8> {
        [&MAGIC[..], &encode(Vec::new(), None)].concat()
    }

    /// The bytes to send next.
    pub fn respond(self, challenge: &HandshakeMessage) -> Result<(Vec<u8>, ClientProof), HandshakeError> {
        let (response, proof) = self.0.respond(payload_of(challenge)?)?;
        let aes = CipherOptionProto { suite: CipherSuiteProto::AesCtrNopadding.into(), ..Default::default() };
        Ok((encode(response, (proof.qop() == Qop::Privacy).then_some(aes)), ClientProof(proof)))
    }
}

impl ClientProof {
    /// `None` if plain bytes follow.
    pub fn verify(self, last: &HandshakeMessage) -> Result<Option<Layer>, HandshakeError> {
        let agreed = self.0.verify(payload_of(last)?)?;
        let Some(mut wrapping) = agreed.layer else { return Ok(None) };
        let Some(cipher) = last.cipher_option.first().filter(|_| agreed.qop == Qop::Privacy) else {
            return Ok(Some(Layer::wrapping(wrapping)));
        };
        if cipher.suite() != CipherSuiteProto::AesCtrNopadding {
            return Err(HandshakeError::Unacceptable("the DataNode chose a cipher that was not offered"));
        }
        let (mut in_key, mut out_key) = (Vec::new(), Vec::new());
        wrapping.unwrapper.unwrap(cipher.in_key(), &mut in_key)?;
        wrapping.unwrapper.unwrap(cipher.out_key(), &mut out_key)?;
        Layer::aes((&in_key, cipher.in_iv()), (&out_key, cipher.out_iv())).map(Some)
    }
}
