//! What each request needs its block token to allow.

use std::thread;

use staddle_proto::{BlockId, hadoop::TokenProto, packet::Request};
use staddle_rpc::wall_millis;
use staddle_security::block_token::{Denial, Identifier, Modes};

use super::TransferError;
use crate::{keys::pauses_for_key, node::Node};

/// The user to whom a NameNode has allowed the request. Empty if block tokens are off.
pub fn check<'a>(node: &Node, request: &'a Request) -> Result<&'a str, TransferError> {
    let (command, header, modes) = match request {
        Request::Write(write) => ("writeBlock", &write.header.base_header, Modes::WRITE),
        Request::Read(read) => ("readBlock", &read.header.base_header, Modes::READ),
        Request::Checksum(checksum) => ("blockChecksum", &checksum.header, Modes::READ),
        Request::Transfer(transfer) => ("transferBlock", &transfer.header.base_header, Modes::COPY),
        Request::Unsupported(code) => return Err(TransferError::unsupported_op(*code)),
    };
    if !node.settings.transfer.checks_tokens {
        return Ok("");
    }
    let (id, token) = (BlockId(header.block.block_id), header.token.as_ref());
    let checked = node.keys.check(token, id, modes, wall_millis()).map(|identifier| identifier.user);
    checked.map_err(|denial| TransferError::Denied {
        command,
        id,
        user: user_of(token).map(Into::into),
        denial,
    })
}

/// The same on a transfer's thread, with time for a key to arrive.
pub fn check_patiently(node: &Node, request: &Request) -> Result<(), TransferError> {
    match check(node, request) {
        Err(TransferError::Denied { denial: Denial::UnknownKey(id), .. }) => {
            pauses_for_key(&node.keys, id).for_each(thread::sleep);
            check(node, request).map(drop)
        }
        checked => checked.map(drop),
    }
}

/// Whose the token says that it is.
pub fn user_of(token: Option<&TokenProto>) -> Option<&str> {
    Identifier::decode(&token?.identifier).ok().map(|identifier| identifier.user)
}
