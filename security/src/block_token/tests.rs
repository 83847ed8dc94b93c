use std::time::Duration;

use staddle_config::BlockTokenSettings;
use staddle_proto::{BlockId, Wire, hadoop::TokenProto};

use super::{Denial, Identifier, Issuer, Keyring, Modes};

const BLOCK: BlockId = BlockId(1 << 30);
const START: u64 = 1_800_000_000_000;
const LIFETIME: u64 = 25_000;
const INTERVAL: u64 = 10_000;

fn issuer() -> Issuer {
    let (lifetime, key_interval) = (Duration::from_millis(LIFETIME), Duration::from_millis(INTERVAL));
    Issuer::new(&BlockTokenSettings { lifetime, key_interval, encrypts: false, algorithm: None }, START)
}

fn keyring_of(issuer: &Issuer, now: u64) -> Keyring {
    let keyring = Keyring::default();
    keyring.add(&issuer.keys(), now);
    keyring
}

fn read(keyring: &Keyring, token: &TokenProto, now: u64) -> Result<(), Denial> {
    keyring.check(Some(token), BLOCK, Modes::READ, now).map(drop)
}

#[test]
fn a_token_allows_only_its_block_and_modes_until_it_expires() {
    let issuer = issuer();
    let (keyring, token) =
        (keyring_of(&issuer, START), issuer.token("ann", BLOCK, Modes::READ | Modes::COPY));
    let check = |block, modes, now| keyring.check(Some(&token), block, modes, now).map(|it| it.user);
    assert_eq!(check(BLOCK, Modes::READ, START + LIFETIME), Ok("ann"));
    assert_eq!(check(BLOCK, Modes::COPY, START), Ok("ann"));
    assert_eq!(check(BLOCK, Modes::WRITE, START), Err(Denial::Lacks(Modes::WRITE)));
    assert_eq!(check(BlockId(7), Modes::READ, START), Err(Denial::OtherBlock(BLOCK)));
    assert_eq!(check(BLOCK, Modes::READ, START + LIFETIME + 1), Err(Denial::Expired));
    assert_eq!(keyring.check(None, BLOCK, Modes::READ, START), Err(Denial::Missing));
    assert_eq!(read(&keyring, &TokenProto::default(), START), Err(Denial::Missing));
}

#[test]
fn a_token_with_any_bit_changed_is_refused() {
    let issuer = issuer();
    let (keyring, token) = (keyring_of(&issuer, START), issuer.token("ann", BLOCK, Modes::READ));
    let flip = |bytes: &[u8], bit: usize| {
        let mut bytes = bytes.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes.into()
    };
    for bit in 0..8 * token.identifier.len() {
        let changed = TokenProto { identifier: flip(&token.identifier, bit), ..token.clone() };
        assert!(read(&keyring, &changed, START).is_err(), "bit {bit}");
    }
    let passwords = (0..8 * token.password.len()).map(|bit| flip(&token.password, bit));
    for password in passwords.chain([token.password.slice(..0), token.password.slice(..8)]) {
        assert_eq!(read(&keyring, &TokenProto { password, ..token.clone() }, START), Err(Denial::Forged));
    }
}

#[test]
fn another_clusters_token_is_refused() {
    let token = issuer().token("ann", BLOCK, Modes::READ);
    let key = Identifier::decode(&token.identifier).unwrap().key_id;
    assert_eq!(read(&keyring_of(&issuer(), START), &token, START), Err(Denial::UnknownKey(key)));
}

#[test]
fn keys_roll_ahead_of_use_and_outlast_their_tokens() {
    let mut issuer = issuer();
    let (late, mut tokens, mut rolls) = (keyring_of(&issuer, START), Vec::new(), 0);
    let mut unsent = None;
    for now in (START..START + 10 * INTERVAL).step_by(700) {
        // This DataNode hears of each roll only just before the next.
        if issuer.advance(now) {
            rolls += 1;
            if let Some(keys) = unsent.replace(issuer.keys()) {
                late.add(&keys, now);
            }
        }
        tokens.push((now, issuer.token("ann", BLOCK, Modes::READ)));
        assert_eq!(read(&late, &tokens.last().unwrap().1, now), Ok(()));
        let restarted = keyring_of(&issuer, now);
        for (issued, token) in &tokens {
            let expected = if now <= issued + LIFETIME { Ok(()) } else { Err(Denial::Expired) };
            assert_eq!(read(&restarted, token, now), expected);
        }
        assert!(issuer.keys().keys.len() <= 5);
    }
    assert_eq!(rolls, 9);
}

#[test]
fn a_datanode_keeps_the_keys_of_a_namenode_that_has_gone() {
    let (old, new) = (issuer(), issuer());
    let keyring = keyring_of(&old, START);
    keyring.add(&new.keys(), START + 1);
    for issuer in [old, new] {
        assert_eq!(read(&keyring, &issuer.token("ann", BLOCK, Modes::READ), START + 2), Ok(()));
    }
}

#[test]
fn both_ways_to_make_a_token_agree() {
    let (issuer, mut wire) = (issuer(), Wire::default());
    for user in [String::new(), "u".repeat(300)] {
        wire.clear();
        issuer.write_token(&user, BLOCK, Modes::WRITE, &mut wire);
        let written: TokenProto = prost::Message::decode(wire.since(0)).unwrap();
        assert_eq!(written, issuer.token(&user, BLOCK, Modes::WRITE));
    }
}
