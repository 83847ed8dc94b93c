//! A JournalNode's sessions with the ZKFCs, around the shipping lock acceptor.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use staddle_journalnode::lock::{Acceptor, SessionId, TICK};
use staddle_proto::peer::{LockClaim, LockState};

use super::journalnode::JournalNode;
use crate::engine::{Receiver, Sender};

#[derive(Default)]
pub struct Lock {
    acceptor: RefCell<Acceptor>,
    listeners: RefCell<BTreeMap<u64, Listener>>,
    last_session: Cell<u64>,
}

struct Listener {
    states: Rc<Sender<LockState>>,
    claim_sent_at: u64,
}

/// However a session ends, its pipe closes.
struct Session {
    node: Rc<JournalNode>,
    id: u64,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.node.lock.listeners.borrow_mut().remove(&self.id);
    }
}

impl Lock {
    /// Tells every session of a new holder, and answers the one that has `claimed`.
    fn update(&self, claimed: Option<u64>, change: impl FnOnce(&mut Acceptor)) {
        let acceptor = &mut *self.acceptor.borrow_mut();
        let before = acceptor.holder().cloned();
        change(acceptor);
        for (&id, &Listener { ref states, claim_sent_at }) in &*self.listeners.borrow() {
            if Some(id) == claimed || acceptor.holder() != before.as_ref() {
                states.send(LockState { claim_sent_at, holder: acceptor.holder().cloned() });
            }
        }
    }
}

impl JournalNode {
    pub async fn serve_zkfc(self: Rc<Self>, claims: Receiver<LockClaim>, states: Sender<LockState>) {
        let (lock, states) = (&self.lock, Rc::new(states));
        let id = lock.last_session.replace(lock.last_session.get() + 1);
        let _session = Session { node: self.clone(), id };
        loop {
            match self.process.timeout(TICK, claims.receive()).await {
                Some(Ok(claim)) => {
                    lock.listeners
                        .borrow_mut()
                        .insert(id, Listener { states: states.clone(), claim_sent_at: claim.sent_at });
                    lock.update(Some(id), |acceptor| acceptor.handle_claim(SessionId(id), claim));
                }
                Some(Err(_)) => return lock.update(None, |acceptor| acceptor.handle_close(SessionId(id))),
                None => lock.update(None, |acceptor| acceptor.handle_tick(SessionId(id))),
            }
        }
    }
}
