//! DIGEST-MD5 between a real client and server, bare as on RPC or in data transfer's messages, with the input as the
//! network between them. Its first byte chooses the kind of conversation, and each part changes one message.

use staddle_config::{Qop, TransferPolicy, TransferSettings};
use staddle_proto::{BlockId, packet::parse_delimited};
use staddle_security::{
    block_token::{Keyring, Modes},
    sasl::{DigestClient, DigestServer},
    transfer::{ClientHandshake, HandshakeMessage, ServerHandshake},
};

use crate::inputs::{choose, chosen, join, parts};

const PASSWORD: &[u8] = b"c2VjcmV0";
const TEXTS: [&[u8]; 2] = [b"a first message", b"and a second"];

type Conversation = fn(&mut Network<'_>) -> Option<()>;

const CONVERSATIONS: [Conversation; 7] = [
    |network| bare(network, Qop::Authentication),
    |network| bare(network, Qop::Integrity),
    |network| bare(network, Qop::Privacy),
    |network| transfer(network, Qop::Authentication, false),
    |network| transfer(network, Qop::Integrity, false),
    |network| transfer(network, Qop::Privacy, false),
    |network| transfer(network, Qop::Privacy, true),
];

pub fn run(input: &[u8]) -> bool {
    let (converse, input) = choose(&CONVERSATIONS, input);
    converse(&mut Network(parts(input).into_iter())).is_some()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let unchanged = [[10, 0, 0], [150, 0, 0], [5, 0, 0], [5, 0, 0], [20, 0, 0]];
    let unchanged = join(&unchanged.each_ref().map(|change| &change[..]));
    let added = join(&[b"\0\0\0maxbuf=2048,", b"\0\0\0other=\"\\a\" , x=,"]);
    (0..CONVERSATIONS.len()).map(|kind| chosen(kind, &unchanged)).chain([chosen(2, &added)]).collect()
}

/// A change is a place in two bytes, how many bytes to remove there, and the bytes to put in.
struct Network<'a>(std::vec::IntoIter<&'a [u8]>);

impl Network<'_> {
    fn carry(&mut self, mut message: Vec<u8>) -> Vec<u8> {
        if let Some(&[low, high, removed, ref added @ ..]) = self.0.next() {
            let start = usize::from(u16::from_le_bytes([low, high])) % (message.len() + 1);
            message.splice(start..message.len().min(start + usize::from(removed)), added.iter().copied());
        }
        message
    }

    fn carry_handshake(&mut self, message: Vec<u8>) -> Option<HandshakeMessage> {
        Some(parse_delimited(&self.carry(message)).ok()??.0)
    }
}

fn bare(network: &mut Network<'_>, qop: Qop) -> Option<()> {
    let server = DigestServer::new("", "default", &Qop::ALL);
    let client = DigestClient::new("ann", PASSWORD, "", "default", &[qop]);
    let (response, proof) = client.respond(&network.carry(server.challenge())).ok()?;
    let claim = server.receive(&network.carry(response)).ok()?;
    let user = claim.user().to_owned();
    let (last, receiver) = claim.verify(PASSWORD).ok()?;
    assert_eq!((user.as_str(), receiver.qop), ("ann", qop), "the network changed what was agreed");
    let sender = proof.verify(&network.carry(last)).ok()?;
    let Some((mut sender, mut receiver)) = sender.layer.zip(receiver.layer) else { return Some(()) };
    for text in TEXTS {
        let (mut token, mut plain) = (Vec::new(), Vec::new());
        sender.wrapper.wrap(text, &mut token).unwrap();
        receiver.unwrapper.unwrap(&network.carry(token), &mut plain).ok()?;
        assert_eq!(plain, text, "the network changed a protected message");
    }
    Some(())
}

fn transfer(network: &mut Network<'_>, qop: Qop, encrypts: bool) -> Option<()> {
    let (issuer, keys) = (super::tokens::issuer(), Keyring::default());
    keys.add(&issuer.keys(), 0);
    let client = match encrypts {
        true => ClientHandshake::with_key(&issuer.encryption_key("pool")),
        false => ClientHandshake::with_token(&issuer.token("ann", BlockId(7), Modes::READ), &[qop]),
    };
    let sasl = TransferSettings { protections: vec![qop] };
    let policy =
        TransferPolicy { checks_tokens: true, encrypts, sasl, needs_handshake: true, aes_key_bytes: 16 };
    let (challenge, server) = ServerHandshake::start(&policy).unwrap();
    let (response, proof) = client.respond(&network.carry_handshake(challenge)?).ok()?;
    let (last, receiver) = server.receive(&network.carry_handshake(response)?).ok()?.verify(&keys, 0).ok()?;
    let sender = proof.verify(&network.carry_handshake(last)?).ok()?;
    let Some((mut sender, mut receiver)) = sender.zip(receiver) else { return Some(()) };
    let mut sealed = Vec::new();
    TEXTS.iter().for_each(|text| sender.sealer.seal(text, &mut sealed).unwrap());
    let mut received = network.carry(sealed);
    let opened = receiver.opener.open(&mut received).ok()?;
    // AES in counter mode hides the bytes, and does not sign them.
    (received[..opened.plain_bytes] == TEXTS.concat()).then_some(())
}
