//! Listing several paths in one call. A path that cannot be listed gets its own error.

use bytes::Bytes;
use prost::Message;
use staddle_proto::hadoop::{BatchedListingKeyProto, GetBatchedListingResponseProto, RemoteExceptionProto};
use staddle_proto::{Encoded, Wire};

use super::lookup::Page;
use super::{Failure, Fault, Outcome, Reading, Scans};

impl Reading<'_> {
    /// One page, of less than twice a plain listing's entries. `cursor` is what the page before gave.
    pub fn batched_listing(
        self,
        paths: &[String],
        cursor: &[u8],
        with_locations: bool,
        scans: &Scans,
    ) -> Outcome<Encoded<GetBatchedListingResponseProto>> {
        let settings = &self.state.settings;
        let most = settings.attributes.batched_listing_paths;
        if paths.len() > most {
            return Err(
                Failure::BadArgument.because(format!("Too many source paths ({} > {most})", paths.len()))
            );
        }
        let checksum = Bytes::from_owner(crc32fast::hash(paths.join("\0").as_bytes()).to_le_bytes());
        let (first, mut after) = match BatchedListingKeyProto::decode(cursor) {
            _ if cursor.is_empty() => (0, Bytes::new()),
            // Without a name to go on from, that path is finished.
            Ok(key) if key.checksum == checksum => {
                (key.path_index as usize + usize::from(key.start_after.is_empty()), key.start_after)
            }
            _ => return Err(Failure::BadArgument.because("startAfter is not from a listing of these paths")),
        };

        let (mut wire, mut entries, mut blocks, mut next) = (Wire::with_capacity(0), 0, 0, None);
        for (index, path) in paths.iter().enumerate().skip(first) {
            let page = wire.nested(1, |wire| {
                wire.number(2, index as u64);
                let missing = || Failure::NotFound.because(format!("Path {path} does not exist"));
                let listed = self.write_page(path, &std::mem::take(&mut after), with_locations, scans, wire);
                match listed.and_then(|page| page.ok_or_else(missing)) {
                    Err(Fault::Failed(failure, message)) if failure != Failure::RetryOnActive => {
                        let class_name = failure.java_class().into();
                        wire.bytes(
                            3,
                            RemoteExceptionProto { class_name, message: Some(message) }.encode_to_vec(),
                        );
                        Ok(Page::default())
                    }
                    listed => listed,
                }
            })?;
            (entries, blocks) = (entries + page.entries, blocks + page.blocks);
            // Locations can end a directory's page early, and its rest must not be skipped then.
            let is_full = entries.max(blocks) >= settings.limits.listing_page;
            if page.remaining > 0 || is_full && index + 1 < paths.len() {
                let start_after = Bytes::copy_from_slice(page.last_name);
                next = Some(BatchedListingKeyProto { checksum, path_index: index as u32, start_after });
                break;
            }
        }
        wire.number(2, next.is_some());
        wire.bytes(3, next.map(|key| key.encode_to_vec()).unwrap_or_default());
        Ok(wire.finish())
    }
}
