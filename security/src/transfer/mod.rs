//! SASL on data transfer: a DIGEST-MD5 handshake in Hadoop's messages, and the layer that it agrees on. Does no I/O.
//!
//! ```text
//! client                                   DataNode
//! MAGIC, an empty message              ->
//!                                      <-  the challenge
//! the response, an offer of AES        ->
//!                                      <-  its own proof, and AES keys under DIGEST-MD5's cipher
//! ```

mod client;
mod layer;
mod server;
#[cfg(test)]
mod tests;

pub use client::{ClientHandshake, ClientProof};
pub use layer::{Layer, Opened, Opener, Sealer};
use prost::Message as _;
pub use server::{Claim, ServerHandshake};
pub use staddle_proto::hadoop::DataTransferEncryptorMessageProto as HandshakeMessage;
use staddle_proto::{
    hadoop::{
        CipherOptionProto, data_transfer_encryptor_message_proto::DataTransferEncryptorStatus as Status,
    },
    packet::{FrameError, parse_delimited},
};

use crate::{block_token::Denial, sasl::SaslError};

/// Opens a connection that has a handshake.
const MAGIC: [u8; 4] = [0xDE, 0xAD, 0xBE, 0xEF];
const PROTOCOL: &str = "hdfs";
const SERVER_NAME: &str = "0";

#[derive(Debug, thiserror::Error)]
pub enum HandshakeError {
    #[error("{0}")]
    Token(Denial),
    #[error("{0}")]
    Key(Denial),
    /// `is_stale` if a fresh token or key may help.
    #[error("the other end refused the handshake: {reason:?}")]
    Refused { reason: String, is_stale: bool },
    #[error("{0}")]
    Unacceptable(&'static str),
    #[error(transparent)]
    Sasl(#[from] SaslError),
}

impl HandshakeError {
    /// What the other end is told.
    pub fn encode(&self) -> Vec<u8> {
        let status = if matches!(self, Self::Key(_)) { Status::ErrorUnknownKey } else { Status::Error };
        let message = HandshakeMessage {
            status: status.into(),
            message: Some(self.to_string()),
            access_token_error: matches!(self, Self::Token(_)).then_some(true),
            ..Default::default()
        };
        message.encode_length_delimited_to_vec()
    }
}

/// Whether a connection opens with a handshake, and the bytes that this opening takes.
pub fn parse_opening(received: &[u8]) -> Result<Option<(bool, usize)>, FrameError> {
    match received.strip_prefix(&MAGIC) {
        Some(rest) => {
            Ok(parse_delimited::<HandshakeMessage>(rest)?.map(|(_, bytes)| (true, MAGIC.len() + bytes)))
        }
        None => Ok((!MAGIC.starts_with(received)).then_some((false, 0))),
    }
}

fn encode(payload: Vec<u8>, cipher: Option<CipherOptionProto>) -> Vec<u8> {
    let (payload, cipher_option) = (Some(payload.into()), cipher.into_iter().collect());
    HandshakeMessage { payload, cipher_option, ..Default::default() }.encode_length_delimited_to_vec()
}

fn payload_of(message: &HandshakeMessage) -> Result<&[u8], HandshakeError> {
    if message.status == Status::Success as i32 {
        return Ok(message.payload());
    }
    let is_stale = message.status == Status::ErrorUnknownKey as i32 || message.access_token_error();
    Err(HandshakeError::Refused { reason: message.message().chars().take(500).collect(), is_stale })
}
