//! Decides whether a write may start, given the replica that is already here.

use std::ops::RangeInclusive;

use staddle_proto::{Block, GenStamp, checksum::Checksum, hadoop::StorageTypeProto};

use super::{Refusal, Replica, State, current};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Create,
    Append,
    /// Takes up an append, or a stream of packets, whose pipeline broke.
    Resume,
    /// Finalizes a replica whose pipeline broke while it was closing. No packets follow.
    ResumeClose,
    CopyFinalized,
    /// Copies an open replica to the DataNode that replaces a failed one.
    CopyOpen,
}

#[derive(Clone, Debug)]
pub struct WriteRequest {
    pub stage: Stage,
    /// The block as the writer knew it. For a copy, its length; otherwise at most a hint of its final size.
    pub block: Block,
    /// The stamp that the replica gets: the block's own, or a higher one.
    pub new_stamp: GenStamp,
    /// From the bytes that the writer has had acknowledged to the bytes that it has sent.
    pub expected: RangeInclusive<u64>,
    pub checksum: Checksum,
    /// No other DataNode is in the pipeline.
    pub is_alone: bool,
    /// For a new replica. Some clients name none.
    pub storage_type: Option<StorageTypeProto>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    /// Start an empty replica, in place of any that is here.
    Create,
    Continue(Replica),
}

pub fn admit(existing: Option<Replica>, request: &WriteRequest) -> Result<Admission, Refusal> {
    let existing = existing.filter(|replica| replica.state != State::Copying);
    let (least, most) = (*request.expected.start(), *request.expected.end());
    match (request.stage, existing) {
        (Stage::Create | Stage::CopyFinalized | Stage::CopyOpen, None) => Ok(Admission::Create),
        // The pipeline broke before it reached this DataNode.
        (Stage::Resume, None) if least == 0 => Ok(Admission::Create),
        (Stage::Create | Stage::CopyFinalized | Stage::CopyOpen, Some(old)) => {
            if is_worthless(&old, request) {
                Ok(Admission::Create)
            } else {
                Err(Refusal::Exists { stamp: old.stamp, length: old.stored.length })
            }
        }
        (Stage::Append | Stage::Resume | Stage::ResumeClose, _) => {
            let replica = current(existing, request.block.stamp)?;
            let length = replica.stored.length;
            let most = if request.stage == Stage::Resume { most } else { least };
            if let Some(recovery) = replica.frozen_by {
                Err(Refusal::Frozen(recovery))
            } else if replica.corrupt {
                Err(Refusal::Corrupt)
            } else if replica.stamp > request.new_stamp {
                Err(Refusal::Newer(replica.stamp))
            } else if request.stage == Stage::Append && replica.state != State::Finalized {
                Err(Refusal::NotFinalized)
            } else if !(least..=most).contains(&length) {
                Err(Refusal::Length { length, least, most })
            } else {
                Ok(Admission::Continue(replica))
            }
        }
    }
}

/// Whether `old` can hold nothing that the new replica will lack.
fn is_worthless(old: &Replica, request: &WriteRequest) -> bool {
    let length = old.stored.length.max(old.synced);
    if old.frozen_by.is_some_and(|recovery| recovery > request.new_stamp) {
        return false;
    }
    match request.stage {
        // Java retries a failed set-up under a new stamp.
        Stage::Create => old.stamp < request.new_stamp && length == 0,
        _ if old.stamp != request.new_stamp => old.stamp < request.new_stamp,
        // Some clients append without raising the stamp, so a shorter replica is stale too.
        Stage::CopyFinalized => length < request.block.length,
        _ => length <= request.block.length && old.state != State::Finalized,
    }
}

#[cfg(test)]
mod tests {
    use staddle_proto::BlockId;

    use super::*;
    use crate::replica::Extent;

    fn replica(state: State, stamp: u64, length: u64) -> Replica {
        Replica::at_rest(0, GenStamp(stamp), state, Extent { length, last_sum: 0 })
    }

    /// Takes a block from stamp 5 to stamp 7, with 100 bytes acknowledged and 200 sent.
    fn ask(stage: Stage, existing: Replica) -> Result<Admission, Refusal> {
        let block = Block { id: BlockId(1), stamp: GenStamp(5), length: 100 };
        let (new_stamp, checksum) = (GenStamp(7), Checksum::DEFAULT);
        admit(
            Some(existing),
            &WriteRequest {
                stage,
                block,
                new_stamp,
                expected: 100..=200,
                checksum,
                is_alone: false,
                storage_type: None,
            },
        )
    }

    #[test]
    fn a_new_replica_never_displaces_bytes_that_it_may_lack() {
        let exists = |stamp, length| Err(Refusal::Exists { stamp: GenStamp(stamp), length });
        assert_eq!(ask(Stage::Create, replica(State::Writing, 5, 0)), Ok(Admission::Create));
        assert_eq!(ask(Stage::Create, replica(State::Writing, 7, 0)), exists(7, 0));
        assert_eq!(ask(Stage::Create, replica(State::Writing, 5, 1)), exists(5, 1));
        assert_eq!(ask(Stage::CopyFinalized, replica(State::Restarted, 5, 150)), Ok(Admission::Create));
        assert_eq!(ask(Stage::CopyFinalized, replica(State::Finalized, 7, 99)), Ok(Admission::Create));
        assert_eq!(ask(Stage::CopyFinalized, replica(State::Finalized, 7, 100)), exists(7, 100));
        assert_eq!(ask(Stage::CopyFinalized, replica(State::Finalized, 8, 1)), exists(8, 1));
        assert_eq!(ask(Stage::CopyOpen, replica(State::Writing, 7, 101)), exists(7, 101));
    }

    #[test]
    fn a_write_continues_only_on_the_replica_that_the_writer_left() {
        for state in [State::Writing, State::Restarted, State::Finalized] {
            let good = replica(state, 6, 150);
            assert_eq!(ask(Stage::Resume, good), Ok(Admission::Continue(good)));
        }
        let open = |stamp, length| replica(State::Writing, stamp, length);
        let length = |length, most| Err(Refusal::Length { length, least: 100, most });
        assert_eq!(ask(Stage::Resume, open(5, 99)), length(99, 200));
        assert_eq!(ask(Stage::Resume, open(5, 201)), length(201, 200));
        assert_eq!(ask(Stage::ResumeClose, open(5, 101)), length(101, 100));
        assert_eq!(ask(Stage::Append, open(5, 100)), Err(Refusal::NotFinalized));
        assert_eq!(ask(Stage::Resume, open(8, 100)), Err(Refusal::Newer(GenStamp(8))));
        let stale = Refusal::Stale { found: GenStamp(4), wanted: GenStamp(5) };
        assert_eq!(ask(Stage::Resume, open(4, 100)), Err(stale));
        let frozen = Replica { frozen_by: Some(GenStamp(6)), ..open(5, 100) };
        assert_eq!(ask(Stage::Resume, frozen), Err(Refusal::Frozen(GenStamp(6))));
    }
}
