//! A delegation token's life, on a clock that moves one millisecond with each call.

use staddle_namenode::edits::Record;
use staddle_namenode::image::{self, ImageError};
use staddle_namenode::ledger::Ledger;
use staddle_namenode::ops::{Failure, Outcome, TokenNames};
use staddle_namenode::synthetic::{self, Workload};
use staddle_security::delegation::{Identifier, MasterKey, Token};

use crate::{Active, failure, image_of};

const SETTINGS: &[(&str, &str)] = &[
    ("dfs.namenode.delegation.token.renew-interval", "100"),
    ("dfs.namenode.delegation.token.max-lifetime", "250"),
    ("dfs.namenode.delegation.key.update-interval", "50"),
    ("staddle.namenode.delegation.max-tokens", "3"),
    ("staddle.namenode.delegation.max-tokens-per-user", "2"),
];

fn start() -> Active {
    Active::with_settings(Workload::start(), SETTINGS)
}

fn identifier(token: &Token) -> Identifier {
    Identifier::decode(&token.identifier).unwrap()
}

impl Active {
    fn issue(&mut self, owner: &str) -> Outcome<Token> {
        let names = TokenNames { owner, renewer: "yarn", real_user: "" };
        self.as_user(owner, |tx| tx.issue_token(names, MasterKey::random()))
    }

    fn present(&mut self, token: &Token) -> Outcome<bool> {
        self.run(|tx| tx.read().token_password(&identifier(token), tx.time).map(|it| token.has_password(&it)))
    }

    fn renew(&mut self, user: &str, token: &Token) -> Outcome<i64> {
        self.as_user(user, |tx| tx.renew_token(&identifier(token), token))
    }

    fn cancel(&mut self, user: &str, token: &Token) -> Outcome<()> {
        let identifier = identifier(token);
        self.as_user(user, |tx| tx.cancel_token(&identifier, token, &identifier.owner))
    }
}

#[test]
fn a_token_lasts_while_it_is_renewed_and_never_past_its_lifetime() {
    let mut active = start();
    let [renewed, neglected] = ["ann", "bob"].map(|owner| active.issue(owner).unwrap());
    active.calls += 90;
    active.renew("yarn", &renewed).unwrap();
    active.calls += 90;
    assert_eq!(active.present(&renewed), Ok(true));
    assert_eq!(failure(active.present(&neglected)), Failure::InvalidToken);
    assert_eq!(failure(active.renew("yarn", &neglected)), Failure::InvalidToken);
    assert_eq!(active.renew("yarn", &renewed), Ok(identifier(&renewed).max_date));
    active.calls += 70;
    assert_eq!(failure(active.present(&renewed)), Failure::InvalidToken);
}

#[test]
fn only_the_named_users_with_the_true_token_renew_and_cancel() {
    let mut active = start();
    let [token, other] = ["ann"; 2].map(|owner| active.issue(owner).unwrap());
    let guessed = Token { password: other.password.clone(), ..token.clone() };
    let stolen = Identifier { owner: "eve".into(), renewer: "eve".into(), ..identifier(&token) };
    let stolen = Token { identifier: stolen.encode().into(), ..token.clone() };
    for (user, token) in [("ann", &token), ("hdfs", &token), ("yarn", &guessed)] {
        assert_eq!(failure(active.renew(user, token)), Failure::AccessDenied, "{user}");
    }
    for (user, token) in [("eve", &token), ("hdfs", &token), ("ann", &guessed)] {
        assert_eq!(failure(active.cancel(user, token)), Failure::AccessDenied, "{user}");
    }
    assert_eq!(failure(active.present(&stolen)), Failure::InvalidToken);
    assert_eq!(failure(active.renew("eve", &stolen)), Failure::InvalidToken);
    assert_eq!(failure(active.cancel("eve", &stolen)), Failure::InvalidToken);

    assert_eq!([active.cancel("ann", &token), active.cancel("yarn", &other)], [Ok(()), Ok(())]);
    assert_eq!(failure(active.present(&token)), Failure::InvalidToken);
    assert_eq!(failure(active.renew("yarn", &token)), Failure::InvalidToken);
    assert_eq!(failure(active.cancel("ann", &token)), Failure::InvalidToken);
}

#[test]
fn one_owner_cannot_take_every_place_and_the_sweep_frees_them() {
    let mut active = start();
    let mut issue = |owner| active.issue(owner).map(drop).map_err(|fault| failure::<()>(Err(fault)));
    let outcomes = ["ann", "ann", "ann", "bob", "joe"].map(&mut issue);
    assert_eq!(outcomes, [Ok(()), Ok(()), Err(Failure::Io), Ok(()), Err(Failure::Io)]);
    active.calls += 100;
    assert_eq!(active.run(|tx| tx.sweep_tokens(0)), 0);
    assert!(active.issue("ann").is_ok() && active.issue("ann").is_ok());
    assert_eq!(failure(active.issue(&"n".repeat(257))), Failure::IllegalArgument);
}

#[test]
fn keys_roll_and_go_once_no_token_can_need_them() {
    let mut active = start();
    let (mut sizes, mut previous) = (Vec::new(), active.issue("ann").unwrap());
    for _ in 0..20 {
        active.calls += 60;
        active.run(|tx| tx.sweep_tokens(0));
        let token = active.issue("ann").unwrap();
        assert_eq!(identifier(&token).key_id, identifier(&previous).key_id + 1);
        assert_eq!(active.present(&previous), Ok(true));
        previous = token;
        sizes.push(image_of(&active.state.ledger).len());
    }
    // Checksums of random keys are written as varints, so equal contents differ by a few bytes.
    assert!(sizes[19].abs_diff(sizes[10]) < size_of::<MasterKey>(), "{sizes:?}");
}

#[test]
fn a_follower_and_an_image_have_the_same_tokens() {
    let mut active = start();
    let [kept, cancelled, expired] = ["ann", "ann", "bob"].map(|owner| active.issue(owner).unwrap());
    active.cancel("ann", &cancelled).unwrap();
    active.calls += 90;
    active.renew("yarn", &kept).unwrap();
    active.calls += 20;
    active.run(|tx| tx.sweep_tokens(0));

    let mut follower = Workload::start();
    for record in active.journal.borrow().iter() {
        synthetic::apply(&mut follower, &Record::decode(&mut &record[..]).unwrap());
    }
    let mut bytes = image_of(&active.state.ledger);
    assert!(image_of(&follower) == bytes);
    let mut loaded = Active::with_settings(Ledger::from(image::decode(&bytes).unwrap()), SETTINGS);
    loaded.calls = active.calls;
    assert_eq!(loaded.present(&kept), Ok(true));
    assert_eq!([cancelled, expired].map(|it| failure(loaded.present(&it))), [Failure::InvalidToken; 2]);
    assert_eq!(identifier(&loaded.issue("ann").unwrap()).sequence, 4);
    assert_eq!(failure(loaded.issue("ann")), Failure::Io);

    let renewer = bytes.windows(4).rposition(|it| it == b"yarn").unwrap();
    bytes[renewer] ^= 1;
    assert!(matches!(image::verify_bytes(&bytes), Err(ImageError::Damaged("tokens"))));
    assert!(matches!(image::decode(&bytes), Err(ImageError::Damaged("tokens"))));
}
