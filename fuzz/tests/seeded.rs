//! Every target takes its seeds, and survives seeded damage to them. `STADDLE_SEED` and `STADDLE_FUZZ_CASES` change
//! the damage and how much of it there is.

use std::{env, fs, panic, path::Path};

use rand::prelude::*;
use staddle_fuzz::TARGETS;

const CASES: u64 = 300;
/// The edges of lengths, in both orders of bytes and as varints.
const EDGES: [&[u8]; 7] = [
    &[0; 4],
    &[0xff; 8],
    &[0x7f, 0xff, 0xff, 0xff],
    &[0x07, 0, 0, 0],
    &[0, 0, 0, 0x07],
    &[0xff, 0xff, 0xff, 0x3f],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
];

fn number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect("a whole number"))
}

fn damage(input: &mut Vec<u8>, donor: &[u8], dice: &mut StdRng) {
    let mut piece = |length: usize| {
        let start = dice.random_range(0..=length);
        start..length.min(start + dice.random_range(1..24))
    };
    let (place, gift) = (piece(input.len()), &donor[piece(donor.len())]);
    let edge = *EDGES.choose(dice).unwrap();
    match (dice.random_range(0..10), &mut input[place.start..]) {
        (0..3, [byte, ..]) => *byte ^= 1 << dice.random_range(0..8),
        (3, [byte, ..]) => *byte = dice.random(),
        (4 | 5, rest) => rest.iter_mut().zip(edge).for_each(|(byte, new)| *byte = *new),
        (6, _) => drop(input.drain(place)),
        (7, _) => input.truncate(place.start),
        (8, _) => drop(input.splice(place.start..place.start, edge.iter().copied())),
        _ => drop(input.splice(place, gift.iter().copied())),
    }
}

#[test]
fn no_damage_to_a_valid_input_makes_a_parser_panic() {
    let (seed, cases) = (number("STADDLE_SEED", 1), number("STADDLE_FUZZ_CASES", CASES));
    let mut failures = Vec::new();
    for target in TARGETS {
        let (name, seeds, mut dice) = (target.name, (target.seeds)(), StdRng::seed_from_u64(seed));
        let refused_seeds = (0..seeds.len()).filter(|&number| !(target.run)(&seeds[number]));
        failures.extend(refused_seeds.map(|number| format!("{name} refuses its seed {number}")));
        let mut refused = 0;
        for case in 0..cases {
            let mut input = seeds.choose(&mut dice).unwrap().clone();
            for _ in 0..dice.random_range(1..4) {
                damage(&mut input, seeds.choose(&mut dice).unwrap(), &mut dice);
            }
            let Ok(is_valid) = panic::catch_unwind(|| (target.run)(&input)) else {
                let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{seed}-{case}"));
                fs::write(&path, input).unwrap();
                failures.push(format!("{name} panics at {path:?}"));
                break;
            };
            refused += u64::from(!is_valid);
        }
        println!("{name}: seed {seed}, {refused} of {cases} refused");
        failures.extend((refused == 0).then(|| format!("{name} refuses nothing")));
    }
    assert_eq!(failures, [""; 0]);
}
