//! The entries of a sync record's log. Each carries the few bytes of one sync, so that the replica's own two
//! files need not be synced for it.
//!
//! Both parts of an entry are stored twice, in different pages that no other entry shares. Otherwise one decayed
//! sector would look like a torn write, and cost synced bytes without a word. An entry is a page with its head,
//! then the head again with the body, and then the body again.

use bytes::{Buf, BufMut};
use staddle_proto::{BlockId, checksum::Checksum};

use crate::replica::Extent;

/// With its checksum.
const HEAD_BYTES: usize = 36;
const PAGE_BYTES: usize = 4096;

pub struct Entry<'a> {
    /// Of the slot that the log follows. It tells an entry from what earlier logs left in its place.
    pub sequence: u64,
    /// The replica with this entry's data.
    pub extent: Extent,
    /// Ends at `extent`.
    pub data: &'a [u8],
    /// Of the chunks that `data` completes.
    pub sums: &'a [u8],
}

impl<'a> Entry<'a> {
    /// The intact entry at the start of `log`, which is left at the next.
    pub fn take(log: &mut &'a [u8], id: BlockId) -> Option<Self> {
        let mut head = [0, PAGE_BYTES].into_iter().find_map(|at| {
            let (fields, sum) = log.get(at..at + HEAD_BYTES)?.split_last_chunk()?;
            (head_sum(id, fields) == u32::from_be_bytes(*sum)).then_some(fields)
        })?;
        let sequence = head.get_u64();
        let extent = Extent { length: head.get_u64(), last_sum: head.get_u32() };
        let (data_bytes, sums_bytes) = (head.get_u32() as usize, head.get_u32() as usize);
        // A torn entry may have the body of an earlier one, which is intact in itself.
        let body_sum = head.get_u32();
        let (starts, end) = layout(data_bytes + sums_bytes);
        let whole = log.split_off(..end)?;
        let mut bodies = starts.into_iter().map(|start| &whole[start..start + data_bytes + sums_bytes]);
        let body = bodies.find(|body| Checksum::DEFAULT.crc(body) == body_sum)?;
        let (data, sums) = body.split_at(data_bytes);
        (data_bytes as u64 <= extent.length).then_some(Self { sequence, extent, data, sums })
    }

    pub fn encode(&self, id: BlockId) -> Vec<u8> {
        let body = [self.data, self.sums].concat();
        let mut head = Vec::with_capacity(HEAD_BYTES);
        head.put_u64(self.sequence);
        head.put_u64(self.extent.length);
        head.put_u32(self.extent.last_sum);
        head.put_u32(self.data.len() as u32);
        head.put_u32(self.sums.len() as u32);
        head.put_u32(Checksum::DEFAULT.crc(&body));
        head.put_u32(head_sum(id, &head));
        let ([first, second], end) = layout(body.len());
        let mut entry = vec![0; end];
        for (start, part) in [(0, &head), (PAGE_BYTES, &head), (first, &body), (second, &body)] {
            entry[start..start + part.len()].copy_from_slice(part);
        }
        entry
    }

    /// Where its data starts in the replica.
    pub fn start(&self) -> u64 {
        self.extent.length - self.data.len() as u64
    }
}

/// Where the two copies of a body start, and where their entry ends.
fn layout(body_bytes: usize) -> ([usize; 2], usize) {
    let first = PAGE_BYTES + HEAD_BYTES;
    let second = (first + body_bytes).next_multiple_of(PAGE_BYTES);
    ([first, second], (second + body_bytes).next_multiple_of(PAGE_BYTES))
}

/// It takes in the block, so that no entry among a user's bytes, left by an earlier log, passes for one of this log.
fn head_sum(id: BlockId, fields: &[u8]) -> u32 {
    Checksum::DEFAULT.crc(&[&id.0.to_be_bytes(), fields].concat())
}
