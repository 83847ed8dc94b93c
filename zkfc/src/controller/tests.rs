use super::*;

struct Bench {
    controller: Controller,
    now: Instant,
}

impl Bench {
    /// A controller that has won, and whose call to make the NameNode active is under way.
    fn activating() -> Self {
        let now = Instant::now();
        let mut bench = Self { controller: Controller::new(now), now };
        bench.health(Ok(Role::Standby));
        bench.win();
        assert_eq!(bench.controller.transition(), Some(Role::Active));
        bench
    }

    fn leading() -> Self {
        let mut bench = Self::activating();
        bench.end_transition(Ok(()));
        assert!(bench.controller.leads());
        bench
    }

    fn apply(&mut self, event: impl FnOnce(&mut Controller, Instant)) {
        self.now += Duration::from_millis(1);
        event(&mut self.controller, self.now);
        self.controller.decide(self.now);
    }

    fn health(&mut self, health: Health) {
        self.apply(|controller, now| controller.handle_health(health, now));
    }

    fn standing(&mut self, standing: Standing) {
        self.apply(|controller, _| controller.handle_standing(standing));
    }

    fn win(&mut self) {
        self.standing(Standing::Won(self.controller.candidacy().unwrap()));
    }

    fn end_transition(&mut self, outcome: Result<(), String>) {
        self.apply(|controller, now| controller.handle_transition_end(outcome, now));
    }

    fn outputs(&self) -> (bool, Option<Role>) {
        (self.controller.candidacy().is_some(), self.controller.transition())
    }
}

#[test]
fn a_dead_namenode_costs_the_lock_at_once_even_while_it_is_made_active() {
    for mut bench in [Bench::leading(), Bench::activating()] {
        bench.apply(|controller, _| controller.handle_failed_check("is unreachable".into()));
        assert_eq!(bench.controller.candidacy(), None);
        assert_eq!(bench.controller.detail("nn1").unwrap(), "nn1 is unreachable");
    }
}

#[test]
fn a_fenced_namenode_is_not_made_active_on_the_old_win() {
    let mut bench = Bench::leading();
    bench.health(Ok(Role::Standby));
    assert_eq!(bench.outputs(), (false, None));
    bench.now += SIT_OUT;
    bench.health(Ok(Role::Standby));
    assert_eq!(bench.outputs(), (true, None));
    bench.win();
    assert_eq!(bench.outputs(), (true, Some(Role::Active)));
}

#[test]
fn an_answer_from_before_the_transition_is_not_taken_for_fencing() {
    let mut bench = Bench::activating();
    let asked_at = bench.now;
    bench.end_transition(Ok(()));
    bench.apply(|controller, _| controller.handle_health(Ok(Role::Standby), asked_at));
    assert!(bench.controller.leads());
}

#[test]
fn only_a_rival_with_the_lock_makes_an_active_step_down() {
    let mut bench = Bench::leading();
    for standing in [Standing::Unavailable("down".into()), Standing::Vacant] {
        bench.standing(standing);
        assert_eq!(bench.outputs(), (true, None));
    }
    bench.standing(Standing::Rival("nn2".into()));
    assert_eq!(bench.outputs(), (true, Some(Role::Standby)));
}

#[test]
fn ceding_keeps_the_lock_until_the_namenode_is_standby() {
    let mut bench = Bench::activating();
    bench.apply(|controller, now| controller.cede(now + Duration::from_secs(10)));
    bench.end_transition(Ok(()));
    assert_eq!(bench.outputs(), (true, Some(Role::Standby)));
    bench.end_transition(Ok(()));
    assert_eq!(bench.outputs(), (false, None));
    bench.apply(|controller, _| controller.rejoin());
    assert_eq!(bench.outputs(), (true, None));
}

#[test]
fn ceding_frees_the_lock_even_if_the_namenode_refuses() {
    let mut bench = Bench::leading();
    bench.apply(|controller, now| controller.cede(now + Duration::from_secs(10)));
    bench.end_transition(Err("did not become standby".into()));
    assert_eq!(bench.outputs(), (false, None));
}

#[test]
fn a_failed_activation_gives_the_rival_its_turn_and_says_why() {
    let mut bench = Bench::activating();
    bench.end_transition(Err("did not become active".into()));
    assert_eq!(bench.outputs(), (false, None));
    assert_eq!(bench.controller.detail("nn1").unwrap(), "nn1 did not become active");
}
