//! The faults do what they say.

use super::*;

fn passes<F: Future<Output = ()> + 'static>(world: impl Fn(Process, Process) -> F + Sync) {
    let with_peer = |near: Process| world(near.clone(), Process::start(&Machine::new(near.sim()), "far"));
    run_seeds(0..20, |_| true, with_peer).unwrap();
}

#[test]
fn a_cut_holds_one_direction_and_keeps_the_order() {
    passes(|near, far| async move {
        let ((there, at_far), (back, at_near)) =
            (pipe(near.machine(), far.machine()), pipe(far.machine(), near.machine()));
        near.machine().cut(far.machine(), millis(500));
        (0..10).for_each(|number| there.send(number));
        back.send(());
        drop(there);
        assert_eq!(near.timeout(millis(5), at_near.receive()).await, Some(Ok(())));
        assert_eq!(near.timeout(millis(490), at_far.receive()).await, None);
        for number in 0..10 {
            assert_eq!(at_far.receive().await, Ok(number));
        }
        assert_eq!(at_far.receive().await, Err(Broken));
    });
}

#[test]
fn a_paused_process_answers_late_and_a_killed_one_breaks_its_calls() {
    passes(|near, far| async move {
        far.pause(millis(300));
        assert_eq!(near.call(&far, async { 7 }).await, Ok(7));
        assert!(near.now() > millis(300));
        let waiting = near.call(&far, std::future::pending::<()>());
        near.sleep(millis(10)).await;
        far.kill();
        assert_eq!(waiting.await, Err(Broken));
        assert_eq!(near.call(&far, async {}).await, Err(Broken));
    });
}

#[test]
fn a_sleep_lasts_by_the_machines_own_clock() {
    passes(|_, far| async move {
        let before = far.now();
        far.sleep(millis(1_000)).await;
        assert_eq!((far.now() - before).as_micros(), 1_000_000);
    });
}

#[test]
fn the_lowest_failing_seed_is_reported() {
    let world = |process: Process| async move {
        if process.sim().chance(0.1) {
            process.sim().violate("luck holds", String::new());
        }
    };
    let first = (0..).find(|&seed| run_seed(seed, false, world).outcome.is_err());
    let failure = run_seeds(0..1_000, |_| true, world).unwrap_err();
    assert_eq!((Some(failure.seed), failure.violation.rule), (first, "luck holds"));
}
