//! Grants the lock to one candidate at a time. Owns no socket and reads no clock.

use std::time::Duration;

use staddle_proto::peer::{LockClaim, LockHolder};

/// A lease runs out in ticks, which stand still while this process does: after a pause of the whole
/// machine, the holder's renewal is read before its lease ends.
pub const TICK: Duration = Duration::from_millis(100);
/// Bounds how long a vanished holder keeps the others waiting, whatever it asked for.
const MAX_LEASE_MS: u32 = 600_000;

/// One stream from one ZKFC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SessionId(pub u64);

#[derive(Debug, Default)]
pub struct Acceptor {
    grant: Option<Grant>,
}

#[derive(Debug)]
struct Grant {
    holder: LockHolder,
    session: SessionId,
    ticks_left: u32,
}

impl Acceptor {
    pub fn holder(&self) -> Option<&LockHolder> {
        self.grant.as_ref().map(|grant| &grant.holder)
    }

    /// A grant belongs to a name, so a ZKFC that reconnects need not wait for its own old lease.
    pub fn handle_claim(&mut self, session: SessionId, claim: LockClaim) {
        if self.holder().is_some_and(|holder| holder.candidate != claim.candidate) {
            return;
        }
        self.grant = claim.wanted.then(|| Grant {
            holder: LockHolder { candidate: claim.candidate, incumbent: claim.incumbent },
            session,
            // One more, since the first tick may come at once.
            ticks_left: claim.lease_ms.min(MAX_LEASE_MS).div_ceil(TICK.as_millis() as u32) + 1,
        });
    }

    /// Called for each open session, at most once in every [`TICK`].
    pub fn handle_tick(&mut self, session: SessionId) {
        self.grant.take_if(|grant| {
            grant.ticks_left -= u32::from(grant.session == session);
            grant.ticks_left == 0
        });
    }

    pub fn handle_close(&mut self, session: SessionId) {
        self.grant.take_if(|grant| grant.session == session);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(acceptor: &mut Acceptor, session: u64, candidate: &str, wanted: bool) {
        let claim = LockClaim { candidate: candidate.into(), wanted, lease_ms: 300, ..LockClaim::default() };
        acceptor.handle_claim(SessionId(session), claim);
    }

    fn holder(acceptor: &Acceptor) -> Option<&str> {
        acceptor.holder().map(|holder| holder.candidate.as_str())
    }

    #[test]
    fn a_rival_can_neither_take_release_nor_age_a_grant() {
        let mut acceptor = Acceptor::default();
        claim(&mut acceptor, 1, "nn1", true);
        claim(&mut acceptor, 2, "nn2", true);
        claim(&mut acceptor, 2, "nn2", false);
        (0..10).for_each(|_| acceptor.handle_tick(SessionId(2)));
        acceptor.handle_close(SessionId(2));
        assert_eq!(holder(&acceptor), Some("nn1"));
    }

    #[test]
    fn a_silent_holder_keeps_the_lock_for_its_whole_lease_and_no_longer() {
        let mut acceptor = Acceptor::default();
        claim(&mut acceptor, 1, "nn1", true);
        (0..3).for_each(|_| acceptor.handle_tick(SessionId(1)));
        assert_eq!(holder(&acceptor), Some("nn1"));
        acceptor.handle_tick(SessionId(1));
        assert_eq!(holder(&acceptor), None);
    }

    #[test]
    fn the_late_close_of_an_old_stream_spares_the_grant_on_the_new_one() {
        let mut acceptor = Acceptor::default();
        claim(&mut acceptor, 1, "nn1", true);
        claim(&mut acceptor, 2, "nn1", true);
        acceptor.handle_close(SessionId(1));
        assert_eq!(holder(&acceptor), Some("nn1"));
        acceptor.handle_close(SessionId(2));
        assert_eq!(holder(&acceptor), None);
    }
}
