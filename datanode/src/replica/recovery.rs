//! The rules of block recovery. Only a truncation cuts a synced byte that an intact replica holds.

use staddle_proto::{
    GenStamp,
    peer::{FreezeAnswer, FrozenReplica, RecoverBlock},
};

use super::{Refusal, Replica, State, current};

/// The replica as `recovery` leaves it, or `None` if there is none of `stamp` or later.
pub fn freeze(
    replica: Option<Replica>,
    stamp: GenStamp,
    recovery: GenStamp,
) -> Result<Option<Replica>, Refusal> {
    let Ok(replica) = current(replica, stamp) else { return Ok(None) };
    match replica.frozen_by {
        Some(later) if later > recovery => Err(Refusal::Frozen(later)),
        _ if replica.stamp >= recovery => Err(Refusal::Newer(replica.stamp)),
        _ => Ok(Some(Replica { writer: None, frozen_by: Some(recovery), ..replica })),
    }
}

impl From<Replica> for FrozenReplica {
    fn from(replica: Replica) -> Self {
        Self {
            length: if replica.corrupt { 0 } else { replica.stored.length },
            synced: replica.synced,
            finalized: replica.state == State::Finalized,
            complete: replica.state == State::Writing && !replica.corrupt,
        }
    }
}

/// The replica, if `recovery` may finalize it at `length`.
pub fn check_finish(
    replica: Option<Replica>,
    recovery: GenStamp,
    length: u64,
    truncating: bool,
) -> Result<Replica, Refusal> {
    let replica = replica.ok_or(Refusal::NotFound)?;
    if replica.frozen_by != Some(recovery) {
        Err(Refusal::NotFrozen(recovery))
    } else if replica.corrupt {
        Err(Refusal::Corrupt)
    } else if length < replica.synced && !truncating {
        Err(Refusal::BelowSynced { length, synced: replica.synced })
    } else if length > replica.stored.length {
        Err(Refusal::TooShort { length: replica.stored.length, needed: length })
    } else {
        Ok(replica)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoAgreement {
    #[error("{synced} bytes were synced, but the longest intact replica has {longest}")]
    SyncedBytesMissing { synced: u64, longest: u64 },
    #[error("the longest replica has {longest} bytes, and a DataNode that did not answer may have more")]
    Unanswered { longest: u64 },
    #[error("the block is to be truncated to {length} bytes, but the longest intact replica has {longest}")]
    TooShortToTruncate { length: u64, longest: u64 },
}

/// The length of a truncation, if some replica can be cut to it. A holder that did not answer changes nothing.
pub fn agree_on_truncation(replicas: &[FrozenReplica], length: u64) -> Result<u64, NoAgreement> {
    let longest = longest(replicas);
    if longest < length { Err(NoAgreement::TooShortToTruncate { length, longest }) } else { Ok(length) }
}

fn longest(replicas: &[FrozenReplica]) -> u64 {
    replicas.iter().map(|replica| replica.length).max().unwrap_or(0)
}

/// Whether these answers show all that was synced. A holder whose disk is away has not really answered, but a
/// disk may stay away for good: as for a dead DataNode, two other holders are enough.
pub fn is_conclusive<'a>(answers: impl Iterator<Item = &'a FreezeAnswer>) -> bool {
    let (unsure, sure): (Vec<&FreezeAnswer>, _) = answers.partition(|answer| answer.may_be_on_failed_disk);
    unsure.is_empty() || sure.len() >= 2
}

/// The block's final length, given the replicas that were frozen and what the NameNode knows.
/// All replicas are prefixes of one stream of bytes, so any that is long enough can be cut to it.
pub fn agree_on_length(
    replicas: &[FrozenReplica],
    all_answered: bool,
    order: &RecoverBlock,
) -> Result<u64, NoAgreement> {
    let (longest, written) = (longest(replicas), order.length);
    if longest < order.durable_length {
        return Err(NoAgreement::SyncedBytesMissing { synced: order.durable_length, longest });
    }
    // An append that keeps its stamp leaves replicas behind that look current, and know nothing of it.
    let may_be_bystanders =
        replicas.iter().all(|replica| replica.finalized && replica.length <= order.durable_length);
    let may_miss_members = order.lacks_witnesses || !all_answered;
    let may_miss_more = may_be_bystanders && may_miss_members && replicas.len() <= order.bystanders as usize;
    let all_answered = all_answered && !(order.lacks_witnesses && may_be_bystanders);
    let synced = replicas.iter().map(|replica| replica.synced).max().unwrap_or(0);
    let acknowledged = replicas.iter().filter(|replica| replica.complete).map(|replica| replica.length).min();
    // A damaged replica may have synced more than was ever acknowledged. An intact one has all that was.
    let is_vouched_for = longest >= written.max(1)
        && replicas.iter().any(|replica| replica.length >= replica.synced.max(1) && !replica.finalized);
    match acknowledged {
        // No more than this was acknowledged, and stopping here keeps the most replicas.
        Some(length) => Ok(length.max(synced).max(written).min(longest)),
        None if longest < synced && !is_vouched_for => {
            Err(NoAgreement::SyncedBytesMissing { synced, longest })
        }
        None if may_miss_more || !all_answered && longest < written.max(1) => {
            Err(NoAgreement::Unanswered { longest })
        }
        None => Ok(longest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replica::{Extent, WriterId};

    fn writing(length: u64, synced: u64) -> FrozenReplica {
        FrozenReplica { length, synced, complete: true, finalized: false }
    }

    fn restarted(length: u64, synced: u64) -> FrozenReplica {
        FrozenReplica { length, synced, complete: false, finalized: false }
    }

    fn written(length: u64) -> RecoverBlock {
        RecoverBlock { length, ..Default::default() }
    }

    #[test]
    fn a_lost_disk_does_not_make_a_block_empty() {
        let appended = RecoverBlock { durable_length: 70, ..written(70) };
        let missing = NoAgreement::SyncedBytesMissing { synced: 70, longest: 0 };
        assert_eq!(agree_on_length(&[], true, &appended), Err(missing));
        let alone = RecoverBlock { lacks_witnesses: true, ..written(70) };
        assert_eq!(agree_on_length(&[], true, &alone), Err(NoAgreement::Unanswered { longest: 0 }));
        assert_eq!(agree_on_length(&[restarted(0, 0)], true, &alone), Ok(0));
        let bystander = RecoverBlock { durable_length: 50, ..alone };
        assert_eq!(
            agree_on_length(&[FrozenReplica { finalized: true, ..restarted(50, 50) }], true, &bystander),
            Err(NoAgreement::Unanswered { longest: 50 })
        );
        assert_eq!(agree_on_length(&[restarted(50, 50)], true, &bystander), Ok(50));
    }

    #[test]
    fn a_replica_that_an_append_left_behind_does_not_decide_its_length() {
        let old = FrozenReplica { finalized: true, ..restarted(50, 50) };
        for lacks_witnesses in [false, true] {
            let order = RecoverBlock { durable_length: 50, bystanders: 1, lacks_witnesses, ..written(50) };
            assert_eq!(
                agree_on_length(&[old], lacks_witnesses, &order),
                Err(NoAgreement::Unanswered { longest: 50 })
            );
            assert_eq!(agree_on_length(&[old, old], lacks_witnesses, &order), Ok(50));
        }
    }

    #[test]
    fn the_shortest_replica_that_lost_nothing_wins() {
        assert_eq!(
            agree_on_length(&[writing(900, 0), writing(700, 0), restarted(100, 0)], true, &written(0)),
            Ok(700)
        );
    }

    #[test]
    fn synced_bytes_are_never_cut() {
        assert_eq!(agree_on_length(&[writing(900, 800), writing(700, 0)], true, &written(0)), Ok(800));
        assert_eq!(agree_on_length(&[restarted(900, 800), restarted(512, 0)], true, &written(0)), Ok(900));
        let missing = NoAgreement::SyncedBytesMissing { synced: 800, longest: 512 };
        assert_eq!(
            agree_on_length(&[restarted(0, 800), restarted(512, 0)], true, &written(600)),
            Err(missing)
        );
    }

    #[test]
    fn a_damaged_replica_that_ran_ahead_of_the_acks_does_not_block_recovery() {
        assert_eq!(agree_on_length(&[restarted(0, 800), writing(700, 0)], true, &written(0)), Ok(700));
        assert_eq!(agree_on_length(&[restarted(0, 72), restarted(42, 42)], true, &written(42)), Ok(42));
    }

    #[test]
    fn an_unreachable_replica_is_not_an_empty_one() {
        assert_eq!(agree_on_length(&[], true, &written(0)), Ok(0));
        assert_eq!(agree_on_length(&[], false, &written(0)), Err(NoAgreement::Unanswered { longest: 0 }));
        assert_eq!(
            agree_on_length(&[restarted(5, 0)], false, &written(9)),
            Err(NoAgreement::Unanswered { longest: 5 })
        );
        assert_eq!(agree_on_length(&[restarted(5, 0)], true, &written(9)), Ok(5));
        assert_eq!(agree_on_length(&[writing(0, 0)], false, &written(0)), Ok(0));
    }

    #[test]
    fn a_later_recovery_overrides_an_earlier_one() {
        let open = Replica::at_rest(0, GenStamp(5), State::Writing, Extent { length: 100, last_sum: 0 });
        let open = Replica { writer: Some(WriterId(1)), synced: 50, ..open };
        assert_eq!(freeze(Some(open), GenStamp(6), GenStamp(7)), Ok(None));
        let first = freeze(Some(open), GenStamp(5), GenStamp(7)).unwrap();
        assert_eq!(first.unwrap().writer, None);
        let second = freeze(first, GenStamp(5), GenStamp(8)).unwrap();
        assert_eq!(freeze(second, GenStamp(5), GenStamp(7)), Err(Refusal::Frozen(GenStamp(8))));
        assert_eq!(check_finish(second, GenStamp(7), 60, false), Err(Refusal::NotFrozen(GenStamp(7))));
        assert_eq!(
            check_finish(second, GenStamp(8), 49, false),
            Err(Refusal::BelowSynced { length: 49, synced: 50 })
        );
        assert_eq!(check_finish(second, GenStamp(8), 60, false).ok(), second);
    }
}
