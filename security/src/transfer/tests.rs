use std::time::Duration;

use staddle_config::{BlockTokenSettings, Qop, TransferPolicy, TransferSettings};
use staddle_proto::{BlockId, hadoop::TokenProto, packet::parse_delimited};

use super::{ClientHandshake, HandshakeError, HandshakeMessage, Layer, Opener, Sealer, ServerHandshake};
use crate::block_token::{Denial, Issuer, Keyring, Modes};

const NOW: u64 = 1_800_000_000_000;
const HOUR: Duration = Duration::from_secs(3600);

struct Cluster {
    issuer: Issuer,
    keys: Keyring,
    policy: TransferPolicy,
    now: u64,
    strips_aes: bool,
}

impl Cluster {
    fn new(protections: &[Qop]) -> Self {
        let encrypts = protections.is_empty();
        let settings = BlockTokenSettings { lifetime: HOUR, key_interval: HOUR, encrypts, algorithm: None };
        let (issuer, keys) = (Issuer::new(&settings, NOW), Keyring::default());
        keys.add(&issuer.keys(), NOW);
        let sasl = TransferSettings { protections: protections.to_vec() };
        let policy =
            TransferPolicy { checks_tokens: true, encrypts, sasl, needs_handshake: true, aes_key_bytes: 16 };
        Self { issuer, keys, policy, now: NOW, strips_aes: false }
    }

    fn token(&self) -> TokenProto {
        self.issuer.token("ann", BlockId(1), Modes::READ)
    }

    /// The client's layer and the DataNode's.
    fn shake(&self, client: ClientHandshake) -> Result<Option<(Layer, Layer)>, HandshakeError> {
        let (challenge, server) = ServerHandshake::start(&self.policy)?;
        let (response, proof) = client.respond(&parse(&challenge))?;
        let mut response = parse(&response);
        response.cipher_option.retain(|_| !self.strips_aes);
        let (last, theirs) = server.receive(&response)?.verify(&self.keys, self.now)?;
        let ours = proof.verify(&parse(&last))?;
        assert_eq!(ours.is_some(), theirs.is_some());
        Ok(ours.zip(theirs))
    }
}

fn parse(bytes: &[u8]) -> HandshakeMessage {
    parse_delimited(bytes).unwrap().unwrap().0
}

/// Sends some bytes, which arrive in pieces. Returns whether they could be read on the way.
fn carry(sealer: &mut Sealer, opener: &mut Opener) -> bool {
    let (plain, mut wire) = (b"a secret, ".repeat(7_000), Vec::new());
    for piece in [&plain[..1], &[], &plain[1..]] {
        sealer.seal(piece, &mut wire).unwrap();
    }
    let (mut buffer, mut opened_bytes) = (Vec::new(), 0);
    for piece in wire[..30].chunks(1).chain(wire[30..].chunks(9_001)) {
        buffer.extend(piece);
        let opened = opener.open(&mut buffer[opened_bytes..]).unwrap();
        opened_bytes += opened.plain_bytes;
        buffer.truncate(opened_bytes + opened.pending_bytes);
    }
    assert!(buffer == plain);
    wire.windows(8).any(|window| window == b"a secret")
}

#[test]
fn each_protection_carries_bytes_both_ways_and_only_privacy_hides_them() {
    let cases = [(Qop::Integrity, 16, false), (Qop::Privacy, 16, true)];
    for (qop, key_bytes, strips_aes) in
        cases.into_iter().chain([16, 24, 32].map(|it| (Qop::Privacy, it, false)))
    {
        let mut cluster = Cluster { strips_aes, ..Cluster::new(&[qop]) };
        cluster.policy.aes_key_bytes = key_bytes;
        let client = ClientHandshake::with_token(&cluster.token(), &[qop]);
        let (mut ours, mut theirs) = cluster.shake(client).unwrap().unwrap();
        assert_eq!(carry(&mut ours.sealer, &mut theirs.opener), qop == Qop::Integrity);
        assert_eq!(carry(&mut theirs.sealer, &mut ours.opener), qop == Qop::Integrity);
    }
    let cluster = Cluster::new(&[Qop::Authentication]);
    let client = ClientHandshake::with_token(&cluster.token(), &[Qop::Authentication]);
    assert!(cluster.shake(client).unwrap().is_none());
}

#[test]
fn a_changed_or_oversized_frame_is_refused() {
    let cluster = Cluster::new(&[Qop::Integrity]);
    let shake = || cluster.shake(ClientHandshake::with_token(&cluster.token(), &[Qop::Integrity]));
    let ((mut ours, mut theirs), mut wire) = (shake().unwrap().unwrap(), Vec::new());
    ours.sealer.seal(b"pay 100", &mut wire).unwrap();
    wire[8] = b'9';
    assert_eq!(theirs.opener.open(&mut wire).unwrap_err().kind(), std::io::ErrorKind::InvalidData);
    let error = shake().unwrap().unwrap().1.opener.open(&mut [0x7F, 0, 0, 0]).unwrap_err();
    assert!(error.to_string().contains("over the limit"), "{error}");
}

#[test]
fn a_handshake_needs_a_live_tokens_password_and_enough_protection() {
    let mut cluster = Cluster::new(&[Qop::Privacy]);
    let (token, privacy) = (cluster.token(), &[Qop::Privacy]);
    let forged = TokenProto { password: vec![0; 32].into(), ..token.clone() };
    assert!(matches!(
        cluster.shake(ClientHandshake::with_token(&forged, privacy)),
        Err(HandshakeError::Sasl(_))
    ));
    let weak = ClientHandshake::with_token(&token, &[Qop::Authentication]);
    assert!(matches!(cluster.shake(weak), Err(HandshakeError::Sasl(_))));

    cluster.now += HOUR.as_millis() as u64 + 1;
    let expired = cluster.shake(ClientHandshake::with_token(&token, privacy)).err().unwrap();
    assert!(matches!(expired, HandshakeError::Token(Denial::Expired)));
    let heard = ClientHandshake::with_token(&token, privacy).respond(&parse(&expired.encode()));
    assert!(matches!(heard, Err(HandshakeError::Refused { is_stale: true, .. })));
}

#[test]
fn encryption_takes_the_keys_of_namenodes_and_datanodes_but_no_token() {
    let cluster = Cluster::new(&[]);
    let derived = cluster.keys.encryption_key(&cluster.token(), "BP-1", NOW).unwrap();
    for key in [cluster.issuer.encryption_key("BP-1"), derived] {
        let (mut ours, mut theirs) = cluster.shake(ClientHandshake::with_key(&key)).unwrap().unwrap();
        assert!(!carry(&mut ours.sealer, &mut theirs.opener));
    }
    let foreign = ClientHandshake::with_key(&Cluster::new(&[]).issuer.encryption_key("BP-1"));
    assert!(matches!(cluster.shake(foreign), Err(HandshakeError::Key(Denial::UnknownKey(_)))));
    let token = ClientHandshake::with_token(&cluster.token(), &[Qop::Privacy]);
    assert!(matches!(cluster.shake(token), Err(HandshakeError::Unacceptable(_))));
}
