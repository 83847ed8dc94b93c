//! `GET /fsck?ugi=USER&path=PATH`, which Hadoop's DFSck prints. It goes by the end of the last line.
//!
//! The page is made a slice at a time, as fast as it is read, and each slice is a read like any other.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::stream;
use parking_lot::Mutex;
use staddle_rpc::CallError;

use super::fsck_check::{Check, Flags};
use crate::clock;
use crate::ha::Phase;
use crate::node::NameNode;
use crate::ops::Request;

/// Hadoop's `hadoop.http.staticuser.user`.
const ANONYMOUS: &str = "dr.who";

struct Page {
    node: Arc<NameNode>,
    request: Request,
    path: String,
    flags: Flags,
    started: Duration,
}

pub async fn page(
    State(node): State<Arc<NameNode>>,
    Query(mut query): Query<BTreeMap<String, String>>,
) -> Response {
    if *node.phase.borrow() != Phase::Active {
        return (StatusCode::FORBIDDEN, "This NameNode is not the active: ask the one that is.\n")
            .into_response();
    }
    if query.contains_key("startblockafter") {
        return (StatusCode::BAD_REQUEST, "The list of corrupt blocks has only one page.\n").into_response();
    }
    let path = query.remove("path").unwrap_or_else(|| "/".into());
    let ugi = query.remove("ugi").unwrap_or_else(|| ANONYMOUS.into());
    // Older clients append the user's groups.
    let name = ugi.split(',').next().unwrap_or_default();
    let user = node.users.get(name, clock::now()).await;
    let flags = Flags::take_from(&mut query);
    let opening = format!("FSCK started by {name} for path {path} at {}\n", date());
    let request = Request::new(user);
    let page = Arc::new(Page { node, request, path, flags, started: clock::now() });

    let rest = match query.keys().next() {
        Some(flag) => {
            stream::iter([page.failure(&format!("The fsck option {flag:?} is unsupported."))]).boxed()
        }
        None => {
            let first = Some(Check::new(page.path.clone(), flags));
            let next = move |check: Option<Check>| {
                let page = page.clone();
                async move { Some(page.advance(check?).await) }
            };
            stream::unfold(first, next).boxed()
        }
    };
    let body = Body::from_stream(stream::iter([opening]).chain(rest).map(Ok::<_, Infallible>));
    ([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], body).into_response()
}

impl Page {
    /// The next piece of the page, and the check unless it has ended.
    async fn advance(&self, check: Check) -> (String, Option<Check>) {
        tokio::task::yield_now().await;
        let check = Mutex::new(check);
        let finished = self.node.read(&self.request, |reading| check.lock().advance(reading)).await;
        let mut check = check.into_inner();
        let text = mem::take(&mut check.text);
        match finished {
            Ok(false) => (text, Some(check)),
            Ok(true) => (text + &self.ended() + "\n\n" + &check.verdict() + "\n", None),
            Err(CallError::Remote(error)) => (self.failure(&error.message), None),
            Err(_) => (self.failure("This NameNode stopped being the active."), None),
        }
    }

    fn failure(&self, cause: &str) -> String {
        // DFSck asks for a list of corrupt blocks until it gets a verdict. The cookie makes it ask for a
        // second page, whose refusal stops it after it has printed the cause.
        let cookie = if self.flags.list_corrupt { "Cookie:\t1\n" } else { "" };
        format!("{cookie}{}{cause}\n\nFsck on path '{}' FAILED\n", self.ended(), self.path)
    }

    fn ended(&self) -> String {
        format!("FSCK ended at {} in {} milliseconds\n", date(), (clock::now() - self.started).as_millis())
    }
}

fn date() -> String {
    let now = jiff::Timestamp::from_millisecond(clock::wall_millis()).unwrap_or_default();
    now.strftime("%a %b %d %H:%M:%S UTC %Y").to_string()
}
