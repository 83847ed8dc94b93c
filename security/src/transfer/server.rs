//! The DataNode's side of the handshake.

use bytes::Bytes;
use staddle_config::{Qop, TransferPolicy};
use staddle_proto::hadoop::{CipherOptionProto, CipherSuiteProto};

use super::{HandshakeError, HandshakeMessage, Layer, PROTOCOL, SERVER_NAME, encode, payload_of};
use crate::{
    block_token::{Denial, Identifier, Keyring},
    sasl::{self, DigestClaim, DigestServer},
};

const AES: CipherSuiteProto = CipherSuiteProto::AesCtrNopadding;

pub struct ServerHandshake<'a> {
    digest: DigestServer,
    policy: &'a TransferPolicy,
}

/// A response that has yet to be verified.
pub struct Claim {
    digest: DigestClaim,
    name: Name,
    /// Present if the client has offered AES.
    aes_key_bytes: Option<usize>,
}

/// What the client says that it has the password of.
enum Name {
    Token(Vec<u8>),
    Key { id: u32, nonce: Vec<u8> },
}

impl<'a> ServerHandshake<'a> {
    /// The challenge to send. The client's first message is ignored: all it can do is ask for less protection.
    pub fn start(policy: &'a TransferPolicy) -> Result<(Vec<u8>, Self), HandshakeError> {
        if policy.protections().is_empty() {
            return Err(HandshakeError::Unacceptable(
                "this DataNode takes no SASL handshake: it has neither dfs.data.transfer.protection nor \
                 dfs.encrypt.data.transfer",
            ));
        }
        let digest = DigestServer::new(PROTOCOL, SERVER_NAME, policy.protections());
        Ok((encode(digest.challenge(), None), Self { digest, policy }))
    }

    pub fn receive(self, response: &HandshakeMessage) -> Result<Claim, HandshakeError> {
        let digest = self.digest.receive(payload_of(response)?)?;
        let name = if self.policy.encrypts {
            key_name(digest.user()).ok_or(HandshakeError::Unacceptable(
                "this DataNode has dfs.encrypt.data.transfer, and the handshake names no encryption key",
            ))?
        } else {
            Name::Token(sasl::decode(digest.user()).map_err(|_| HandshakeError::Token(Denial::Malformed))?)
        };
        let offers_aes = response.cipher_option.iter().any(|offer| offer.suite() == AES);
        Ok(Claim { digest, name, aes_key_bytes: offers_aes.then_some(self.policy.aes_key_bytes) })
    }
}

/// From `ID POOL NONCE`. A key belongs to one pool, so that needs no check.
fn key_name(user: &str) -> Option<Name> {
    let (id, rest) = user.split_once(' ')?;
    Some(Name::Key { id: id.parse().ok()?, nonce: sasl::decode(rest.rsplit_once(' ')?.1).ok()? })
}

impl Claim {
    /// The key that verifying it takes.
    pub fn key_id(&self) -> Option<u32> {
        match &self.name {
            Name::Token(identifier) => Identifier::decode(identifier).ok().map(|it| it.key_id),
            Name::Key { id, .. } => Some(*id),
        }
    }

    /// The user in its token, unproven.
    pub fn user(&self) -> Option<&str> {
        let Name::Token(identifier) = &self.name else { return None };
        Identifier::decode(identifier).ok().map(|it| it.user)
    }

    /// The last bytes to send, and the layer unless plain bytes follow.
    pub fn verify(self, keys: &Keyring, now: u64) -> Result<(Vec<u8>, Option<Layer>), HandshakeError> {
        let password = match &self.name {
            Name::Token(identifier) => keys.token_password(identifier, now).map_err(HandshakeError::Token)?.1,
            Name::Key { id, nonce } => {
                keys.encryption_password(*id, nonce, now).map_err(HandshakeError::Key)?
            }
        };
        let (proof, agreed) = self.digest.verify(sasl::encode(password.as_ref()).as_bytes())?;
        let aes_key_bytes = self.aes_key_bytes.filter(|_| agreed.qop == Qop::Privacy);
        let (mut wrapping, key_bytes) = match (agreed.layer, aes_key_bytes) {
            (Some(wrapping), Some(key_bytes)) => (wrapping, key_bytes),
            (wrapping, _) => return Ok((encode(proof, None), wrapping.map(Layer::wrapping))),
        };
        let ([in_key, out_key], [in_iv, out_iv]): ([[u8; 32]; 2], [[u8; 16]; 2]) = rand::random();
        let (in_key, out_key) = (&in_key[..key_bytes], &out_key[..key_bytes]);
        let mut wrap = |key: &[u8]| {
            let mut wrapped = Vec::new();
            wrapping.wrapper.wrap(key, &mut wrapped).map(|()| Some(Bytes::from(wrapped)))
        };
        let cipher = CipherOptionProto {
            suite: AES.into(),
            in_key: wrap(in_key)?,
            in_iv: Some(Bytes::copy_from_slice(&in_iv)),
            out_key: wrap(out_key)?,
            out_iv: Some(Bytes::copy_from_slice(&out_iv)),
        };
        Ok((encode(proof, Some(cipher)), Some(Layer::aes((out_key, &out_iv), (in_key, &in_iv))?)))
    }
}
