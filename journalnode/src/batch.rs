//! A batch is the unit of the log. The writer seals it, and the same bytes and checksum then go over the
//! wire, to disk and to the last reader. Batches are never split, so every log has the same boundaries.

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use staddle_proto::{
    Epoch, TxId,
    peer::{JournalMember, JournalMembers},
};

use crate::history::Position;

pub(crate) const HEADER_BYTES: usize = 32;
const CHECKSUM_BYTES: usize = 4;
/// A message is filled with batches until it holds this much.
pub(crate) const MESSAGE_BYTES: usize = 512 << 10;
/// One edit can be as large as the call that made it.
pub(crate) const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// Committed records, as a follower gets them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub first: TxId,
    pub last: TxId,
    /// What was appended, one txid each. Empty for the journal's own records.
    pub edits: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Edits = 1,
    /// A writer's first record.
    Start = 2,
    Members = 3,
    /// A writer's last record: it has given up its lease.
    Release = 4,
    /// Each node starts a new segment with it.
    Roll = 5,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub kind: Kind,
    pub first: TxId,
    pub last: Position,
    /// Of the whole batch, header included.
    pub length: usize,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = bytes.get(CHECKSUM_BYTES..HEADER_BYTES)?;
        let length = HEADER_BYTES + fields.get_u32_le() as usize;
        let (epoch, first) = (Epoch(fields.get_u64_le()), TxId(fields.get_u64_le()));
        let last = TxId(first.0.checked_add(fields.get_u32_le().checked_sub(1)?.into())?);
        // Every txid in a log has a next.
        last.0.checked_add(1)?;
        let code = fields.get_u32_le();
        let kinds = [Kind::Edits, Kind::Start, Kind::Members, Kind::Release, Kind::Roll];
        let kind = kinds.into_iter().find(|&kind| kind as u32 == code)?;
        Some(Self { kind, first, last: Position { epoch, txid: last }, length })
    }
}

/// A batch being filled.
pub(crate) struct Draft {
    pub kind: Kind,
    pub first: TxId,
    pub count: u32,
    /// Room for the header, then the payload.
    pub bytes: Vec<u8>,
}

impl Draft {
    pub fn new(kind: Kind, first: TxId, capacity: usize) -> Self {
        let mut bytes = Vec::with_capacity(capacity);
        bytes.extend_from_slice(&[0; HEADER_BYTES]);
        Self { kind, first, count: 0, bytes }
    }

    pub fn seal(mut self, epoch: Epoch) -> SealedBatch {
        let payload = u32::try_from(self.bytes.len() - HEADER_BYTES).expect("an edit is under 4 GiB");
        let mut fields = &mut self.bytes[CHECKSUM_BYTES..HEADER_BYTES];
        fields.put_u32_le(payload);
        fields.put_u64_le(epoch.0);
        fields.put_u64_le(self.first.0);
        fields.put_u32_le(self.count);
        fields.put_u32_le(self.kind as u32);
        let checksum = crc32fast::hash(&self.bytes[CHECKSUM_BYTES..]);
        self.bytes[..CHECKSUM_BYTES].copy_from_slice(&checksum.to_le_bytes());
        let header = Header::parse(&self.bytes).expect("a sealed draft holds a record");
        SealedBatch { header, bytes: self.bytes.into() }
    }
}

/// A batch whose checksum has been made or checked.
#[derive(Clone, Debug)]
pub struct SealedBatch {
    pub header: Header,
    pub bytes: Bytes,
}

impl SealedBatch {
    pub fn verify(bytes: Bytes) -> Option<Self> {
        let header = Header::parse(&bytes)?;
        let (checksum, checked) = bytes.split_at(CHECKSUM_BYTES);
        let intact = header.length == bytes.len() && checksum == crc32fast::hash(checked).to_le_bytes();
        intact.then_some(Self { header, bytes })
    }

    /// Verifies batches that should run without a gap, from the one that holds the txid next to `after`.
    pub fn verify_run(after: TxId, batches: Vec<Bytes>) -> Option<Vec<Self>> {
        let run: Vec<Self> = batches.into_iter().map(Self::verify).collect::<Option<_>>()?;
        let starts =
            |batch: &Self| batch.header.first.0.saturating_sub(1) <= after.0 && after < batch.last().txid;
        let joined = run.windows(2).all(|pair| pair[0].last().txid.next() == pair[1].header.first);
        (run.first().is_none_or(starts) && joined).then_some(run)
    }

    pub fn last(&self) -> Position {
        self.header.last
    }

    /// The new members, if this is a membership record.
    pub fn members(&self) -> Option<Vec<JournalMember>> {
        (self.header.kind == Kind::Members)
            .then(|| JournalMembers::decode(&self.bytes[HEADER_BYTES..]).ok())?
            .map(|record| record.members)
    }
}

impl From<SealedBatch> for Batch {
    fn from(SealedBatch { header, bytes }: SealedBatch) -> Self {
        let edits = if header.kind == Kind::Edits { bytes.slice(HEADER_BYTES..) } else { Bytes::new() };
        Self { first: header.first, last: header.last.txid, edits }
    }
}
