//! The controller, as the ZKFC's tasks share it. Each change is followed by a decision, and wakes
//! whoever waits for one.

use std::time::Instant;

use tokio::sync::watch;

use crate::{
    controller::Controller,
    election::{Candidacy, Standing},
};

#[derive(Clone)]
pub struct Shared(watch::Sender<Controller>);

impl Shared {
    pub fn new() -> Self {
        Self(watch::Sender::new(Controller::new(Instant::now())))
    }

    pub fn update(&self, event: impl FnOnce(&mut Controller)) {
        self.0.send_modify(|controller| {
            event(controller);
            controller.decide(Instant::now());
        });
    }

    pub fn read<T>(&self, view: impl FnOnce(&Controller) -> T) -> T {
        view(&self.0.borrow())
    }

    pub async fn wait_for<T>(&self, view: impl Fn(&Controller) -> Option<T>) -> T {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(found) = view(&changes.borrow_and_update()) {
                return found;
            }
            changes.changed().await.expect("this holds the sender");
        }
    }

    pub fn candidacy(&self) -> Option<Candidacy> {
        self.read(Controller::candidacy)
    }

    pub async fn candidacy_changed(&self, from: Option<Candidacy>) {
        self.wait_for(|controller| (controller.candidacy() != from).then_some(())).await;
    }

    pub fn report(&self, standing: Standing) {
        if self.read(|controller| *controller.standing() == standing) {
            return;
        }
        match &standing {
            Standing::Unavailable(cause) => tracing::info!("no election is possible: {cause}"),
            Standing::Vacant => tracing::debug!("the lock is free"),
            Standing::Won(_) => tracing::info!("won the election"),
            Standing::Rival(rival) => tracing::info!("{rival:?} holds the lock"),
        }
        self.update(|controller| controller.handle_standing(standing));
    }
}
