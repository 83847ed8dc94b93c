//! Listing several paths in one call. A path that cannot be listed gets its own error.

use bytes::Bytes;
use prost::Message;
use staddle_proto::hadoop::{
    BatchedDirectoryListingProto, BatchedListingKeyProto, GetBatchedListingResponseProto,
    RemoteExceptionProto,
};

use super::{Failure, Fault, Outcome, Reading};

impl Reading<'_> {
    /// One page, of less than twice a plain listing's entries. `cursor` is what the page before gave.
    pub fn batched_listing(
        self,
        paths: &[String],
        cursor: &[u8],
        with_locations: bool,
    ) -> Outcome<GetBatchedListingResponseProto> {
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

        let (mut page, mut entries, mut blocks) = (GetBatchedListingResponseProto::default(), 0, 0);
        for (index, path) in paths.iter().enumerate().skip(first) {
            let missing = || Failure::NotFound.because(format!("Path {path} does not exist"));
            let listed = self.listing(path, &std::mem::take(&mut after), with_locations);
            let (listing, exception) = match listed.and_then(|listing| listing.ok_or_else(missing)) {
                Ok(listing) => (listing, None),
                Err(Fault::Failed(failure, message)) if failure != Failure::RetryOnActive => {
                    let class_name = failure.java_class().into();
                    (Default::default(), Some(RemoteExceptionProto { class_name, message: Some(message) }))
                }
                Err(fault) => return Err(fault),
            };
            let (partial_listing, parent_idx) = (listing.partial_listing, index as u32);
            let start_after = partial_listing.last().map(|last| last.path.clone()).unwrap_or_default();
            entries += partial_listing.len();
            blocks +=
                partial_listing.iter().flat_map(|it| &it.locations).map(|it| it.blocks.len()).sum::<usize>();
            page.listings.push(BatchedDirectoryListingProto { partial_listing, parent_idx, exception });
            // Locations can end a directory's page early, and its rest must not be skipped then.
            let is_full = entries.max(blocks) >= settings.limits.listing_page;
            if listing.remaining_entries > 0 || is_full && index + 1 < paths.len() {
                let key = BatchedListingKeyProto { checksum, path_index: parent_idx, start_after };
                (page.has_more, page.start_after) = (true, key.encode_to_vec().into());
                break;
            }
        }
        Ok(page)
    }
}
