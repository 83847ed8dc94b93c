//! The entries of a sync record's log. Each carries the few bytes of one sync, so that the replica's own two
//! files need not be synced for it.
//!
//! Both parts of an entry are stored twice. Otherwise one decayed byte would look like a torn write, and cost
//! synced bytes without a word.

use bytes::{Buf, BufMut};
use staddle_proto::checksum::{Checksum, SUM_BYTES};

use crate::replica::Extent;

const HEAD_BYTES: usize = 32;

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
    pub fn take(log: &mut &'a [u8]) -> Option<Self> {
        let mut head = take_either(log, HEAD_BYTES)?;
        let sequence = head.get_u64();
        let extent = Extent { length: head.get_u64(), last_sum: head.get_u32() };
        let (data_bytes, sums_bytes) = (head.get_u32() as usize, head.get_u32() as usize);
        // A torn entry may have the body of an earlier one, which is intact in itself.
        let body_sum = head.get_u32();
        let body =
            copies(log, data_bytes + sums_bytes)?.find(|body| Checksum::DEFAULT.crc(body) == body_sum)?;
        let (data, sums) = body.split_at(data_bytes);
        (data_bytes as u64 <= extent.length).then_some(Self { sequence, extent, data, sums })
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = [self.data, self.sums].concat();
        let mut head = Vec::with_capacity(HEAD_BYTES + SUM_BYTES);
        head.put_u64(self.sequence);
        head.put_u64(self.extent.length);
        head.put_u32(self.extent.last_sum);
        head.put_u32(self.data.len() as u32);
        head.put_u32(self.sums.len() as u32);
        head.put_u32(Checksum::DEFAULT.crc(&body));
        head.put_u32(Checksum::DEFAULT.crc(&head));
        [&head[..], &head, &body, &body].concat()
    }

    /// Where its data starts in the replica.
    pub fn start(&self) -> u64 {
        self.extent.length - self.data.len() as u64
    }
}

/// Takes two copies of `bytes` and their checksum, and returns one that matches.
fn take_either<'a>(log: &mut &'a [u8], bytes: usize) -> Option<&'a [u8]> {
    copies(log, bytes + SUM_BYTES)?
        .map(|copy| copy.split_at(bytes))
        .find_map(|(fields, sum)| Checksum::DEFAULT.verify(fields, sum).is_ok().then_some(fields))
}

fn copies<'a>(log: &mut &'a [u8], bytes: usize) -> Option<impl Iterator<Item = &'a [u8]> + use<'a>> {
    Some([log.split_off(..bytes)?, log.split_off(..bytes)?].into_iter())
}
