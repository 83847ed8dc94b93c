//! Listings. A large directory is sent a page at a time, as fast as the client reads.

use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream};
use staddle_proto::hadoop::{DirectoryListingProto, GetListingRequestProto, GetListingResponseProto};
use staddle_rpc::RemoteError;

use super::{Exchange, shapes::FileStatus};
use crate::answer::{Answer, JSON, Outcome, not_found, with_type};

const OPENING: &str = r#"{"FileStatuses":{"FileStatus":["#;
const CLOSING: &str = "]}}";
const TYPICAL_ENTRY_BYTES: usize = 256;

impl Exchange {
    /// A failure after the first page breaks the connection, and leaves the JSON unfinished.
    pub(super) async fn list(self) -> Answer {
        let (first, next) = self.piece(OPENING, Bytes::new()).await?;
        if next.is_none() {
            return Ok(with_type(JSON, first));
        }
        let rest = stream::try_unfold((self, next), |(exchange, next)| async move {
            let Some(start_after) = next else { return Ok::<_, RemoteError>(None) };
            let (piece, next) = exchange.piece(",", start_after).await?;
            Ok(Some((piece, (exchange, next))))
        });
        Ok(with_type(JSON, Body::from_stream(stream::iter([Ok(first)]).chain(rest))))
    }

    /// One page's part of a listing's JSON, and where the next starts.
    async fn piece(&self, lead: &str, start_after: Bytes) -> Outcome<(Vec<u8>, Option<Bytes>)> {
        // Let other connections have the thread between pages.
        if !start_after.is_empty() {
            tokio::task::yield_now().await;
        }
        let page = self.page(&self.query.path, start_after).await?;
        // The entries that the last page announced may be gone.
        let lead = if page.partial_listing.is_empty() { lead.trim_end_matches(',') } else { lead };
        let next = cursor(&page);
        Ok((entries(lead, &page, if next.is_none() { CLOSING } else { "" }), next))
    }

    pub(super) async fn list_page(&self) -> Answer {
        let start_after = self.query.text("startafter").unwrap_or_default().to_owned();
        let page = self.page(&self.query.path, start_after.into()).await?;
        let opening = format!(r#"{{"DirectoryListing":{{"partialListing":{OPENING}"#);
        let closing = format!(r#"{CLOSING},"remainingEntries":{}}}}}"#, page.remaining_entries);
        Ok(with_type(JSON, entries(&opening, &page, &closing)))
    }

    pub(super) async fn page(&self, path: &str, start_after: Bytes) -> Outcome<DirectoryListingProto> {
        let request = GetListingRequestProto { src: path.into(), start_after, need_location: false };
        let GetListingResponseProto { dir_list } = self.call("getListing", request).await?;
        dir_list.ok_or_else(|| not_found(format!("File {path} does not exist.")))
    }
}

/// The name that the next page starts after, if there is one.
pub(super) fn cursor(page: &DirectoryListingProto) -> Option<Bytes> {
    page.partial_listing.last().filter(|_| page.remaining_entries > 0).map(|last| last.path.clone())
}

fn entries(before: &str, page: &DirectoryListingProto, after: &str) -> Vec<u8> {
    let mut json = Vec::with_capacity((page.partial_listing.len() + 1) * TYPICAL_ENTRY_BYTES);
    json.extend(before.as_bytes());
    for (index, status) in page.partial_listing.iter().enumerate() {
        json.extend((index > 0).then_some(b','));
        serde_json::to_writer(&mut json, &FileStatus::from(status)).expect("a vector takes any bytes");
    }
    json.extend(after.as_bytes());
    json
}
