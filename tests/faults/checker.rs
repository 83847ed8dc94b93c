//! The checker can fail: it rejects doctored histories, and agrees with a search through every order.

use porcupine_rs::CheckResult;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    history::{Answer, Call, Directory, Entry, Event, check},
    workload::random_call,
};

const FILE: Entry = Entry { is_directory: false, mode: 0o644, time: None };
const CREATE: Call = Call::Create { name: 0, mode: 0o644 };
const RENAME: Call = Call::Rename { from: 0, to: 1 };

fn in_turn(steps: &[(Call, Answer)]) -> Vec<Event> {
    let event = |(turn, &(call, answer)): (i64, &(Call, Answer))| Event {
        directory: 7,
        call,
        began: 10 * turn,
        ended: Some((10 * turn + 5, answer)),
    };
    (0_i64..).zip(steps).map(event).collect()
}

/// The history passes as it is, and fails at its last call once that has `doctored` for an answer.
#[track_caller]
fn assert_rejected(steps: &[(Call, Answer)], doctored: Answer) {
    let mut history = in_turn(steps);
    check(&history).unwrap();
    history.last_mut().unwrap().ended.as_mut().unwrap().1 = doctored;
    let violation = check(&history).unwrap_err();
    assert_eq!((violation.verdict, violation.events.len()), (CheckResult::Illegal, steps.len()));
}

#[test]
fn a_stale_read_is_rejected() {
    let at = |time| Answer::Found(Entry { time: Some(time), ..FILE });
    let set = |time| (Call::SetTimes { name: 0, time }, Answer::Done);
    assert_rejected(&[(CREATE, Answer::Done), set(1), set(2), (Call::GetFileInfo { name: 0 }, at(2))], at(1));
}

#[test]
fn a_lost_write_is_rejected() {
    let steps = [(CREATE, Answer::Done), (Call::List, Answer::Listing([Some(FILE), None, None]))];
    assert_rejected(&steps, Answer::Listing([None; 3]));
}

#[test]
fn a_rename_in_doubt_may_take_effect_late_or_never_but_not_twice() {
    let verdict = |end: Directory| {
        let move_on = (Call::Rename { from: 1, to: 2 }, Answer::Done);
        let created = (CREATE, Answer::Done);
        let mut history =
            in_turn(&[created, (RENAME, Answer::Done), move_on, created, (Call::List, Answer::Listing(end))]);
        history[1].ended = None;
        check(&history).map_err(|violation| violation.verdict)
    };
    assert_eq!(verdict([Some(FILE), None, Some(FILE)]), Ok(()));
    assert_eq!(verdict([None, Some(FILE), Some(FILE)]), Err(CheckResult::Illegal));

    let listing = |directory| (Call::List, Answer::Listing(directory));
    let (before, after) = (listing([Some(FILE), None, None]), listing([None, Some(FILE), None]));
    for (reads, is_legal) in [([before, before], true), ([before, after], true), ([after, before], false)] {
        let mut history = in_turn(&[(CREATE, Answer::Done), (RENAME, Answer::Done), reads[0], reads[1]]);
        history[1].ended = None;
        assert_eq!(check(&history).is_ok(), is_legal, "{reads:?}");
    }
}

fn has_an_order(directory: Directory, events: &[Event]) -> bool {
    let Some(first_end) = events.iter().filter_map(|event| Some(event.ended?.0)).min() else { return true };
    events.iter().enumerate().filter(|(_, event)| event.began <= first_end).any(|(index, event)| {
        let mut next = directory;
        let expected = event.call.apply(&mut next);
        event.ended.is_none_or(|(_, answer)| answer == expected)
            && has_an_order(next, &[&events[..index], &events[index + 1..]].concat())
    })
}

#[test]
fn the_verdict_is_that_of_trying_every_order() {
    let mut verdicts = [0; 2];
    for seed in 0..400 {
        let (mut random, mut directory) = (StdRng::seed_from_u64(seed), Directory::default());
        // The answers are right for one order, which the times may or may not allow.
        let event = |turn: i64| {
            let call = random_call(&mut random, turn as u64);
            let (answer, began) = (call.apply(&mut directory), turn + random.random_range(0..8));
            let ended = random.random_bool(0.9).then_some((began + random.random_range(1..3), answer));
            Event { directory: 0, call, began, ended }
        };
        let history: Vec<_> = (0..9).map(event).collect();
        let expected = has_an_order(Directory::default(), &history);
        assert_eq!(check(&history).is_ok(), expected, "seed {seed}: {history:#?}");
        verdicts[usize::from(expected)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count >= 40), "too one-sided to show anything: {verdicts:?}");
}
