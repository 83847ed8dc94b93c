//! `GET /fsck?path=PATH`, which Hadoop's DFSck prints for a superuser. It goes by the end of the last line.
//!
//! The page is made a slice at a time, as fast as it is read, and each slice is a read like any other.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::stream;
use parking_lot::Mutex;
use serde_json::json;
use staddle_config::Config;
use staddle_proto::InodeId;
use staddle_rpc::http::{Visit, exception_response};
use staddle_rpc::{CallError, Caller, exception};

use super::fsck_check::{Check, Flags};
use super::fsck_salvage;
use crate::audit::{Entry, Via};
use crate::clock;
use crate::ha::Phase;
use crate::node::NameNode;
use crate::ops::Request;

/// The most files that one report names as not moved or not deleted.
const MAX_MISHAPS: usize = 100;

struct Page {
    node: Arc<NameNode>,
    config: Arc<Config>,
    request: Request,
    path: String,
    flags: Flags,
    started: Duration,
    mishaps: Mutex<Vec<String>>,
    caller: Caller,
    /// The path, or the blocks that are asked about.
    subject: String,
    is_denied: AtomicBool,
}

/// A check is audited when it ends, even if its reader has hung up.
impl Drop for Page {
    fn drop(&mut self) {
        let Some(log) = &self.node.audit else { return };
        log.record(&Entry {
            allowed: !*self.is_denied.get_mut(),
            caller: &self.caller,
            command: "fsck",
            source: Some(&self.subject),
            destination: None,
            permissions: None,
            via: Via::Page,
            context: None,
        });
    }
}

pub async fn page(
    State((node, config)): State<(Arc<NameNode>, Arc<Config>)>,
    Query(mut query): Query<BTreeMap<String, String>>,
    Extension(visit): Extension<Visit>,
    headers: HeaderMap,
) -> Response {
    let flags = Flags::take_from(&mut query);
    let (caller, user) = match super::admit(&node, &visit).await {
        Ok(admitted) => admitted,
        Err(error) => return exception_response(&error),
    };
    if flags.changes_data() && !is_deliberate(&headers) {
        let refusal = "move and delete need an X-XSRF-HEADER, which a link in a web page cannot send.";
        visit.report(Some(&caller.user), caller.authentication.name(), refusal);
        return (StatusCode::FORBIDDEN, format!("{refusal}\n")).into_response();
    }
    if *node.phase.borrow() != Phase::Active {
        return (StatusCode::FORBIDDEN, "This NameNode is not the active: ask the one that is.\n")
            .into_response();
    }
    if query.contains_key("startblockafter") {
        return (StatusCode::BAD_REQUEST, "The list of corrupt blocks has only one page.\n").into_response();
    }
    let path = query.remove("path").unwrap_or_else(|| "/".into());
    query.retain(|name, _| !["ugi", "user.name", "doas"].iter().any(|it| it.eq_ignore_ascii_case(name)));
    let (name, request, block_names) = (&caller.user, Request::new(user), query.remove("blockId"));
    let (content_type, opening) = match flags.json {
        true => ("application/json", format!("{{\"path\":{},\n\"files\":[", json!(path))),
        false => {
            ("text/plain; charset=utf-8", format!("FSCK started by {name} for path {path} at {}\n", date()))
        }
    };
    if let Some(log) = &node.audit {
        log.room().await;
    }
    let blocks = |names: &String| format!("blocksIds=[{}]", names.replace(' ', ", "));
    let page = Arc::new(Page {
        caller: caller.clone(),
        subject: block_names.as_ref().map_or_else(|| path.clone(), blocks),
        is_denied: AtomicBool::new(false),
        node,
        config,
        request,
        path,
        flags,
        started: clock::now(),
        mishaps: Mutex::default(),
    });

    let only_lists = flags.list_corrupt || block_names.is_some();
    let objection = match query.keys().next() {
        // The check refuses such a user before anything else.
        _ if page.request.user.check_superuser().is_err() => None,
        Some(flag) => Some(format!("The fsck option {flag:?} is unsupported.")),
        None if only_lists && flags.changes_data() => {
            Some("-move and -delete go with neither -list-corruptfileblocks nor -blockId.".into())
        }
        None => None,
    };
    let rest = match objection {
        Some(objection) => stream::iter([page.failure(&objection)]).boxed(),
        None => {
            let first = Some(Check::new(page.path.clone(), block_names.as_deref(), flags));
            let next = move |check: Option<Check>| {
                let page = page.clone();
                async move { Some(page.advance(check?).await) }
            };
            stream::unfold(first, next).boxed()
        }
    };
    let body = Body::from_stream(stream::iter([opening]).chain(rest).map(Ok::<_, Infallible>));
    ([(header::CONTENT_TYPE, content_type)], body).into_response()
}

/// DFSck changes data with a plain GET, which any web page could make a browser send. A browser
/// always names itself, and lets no other site add a header or rename it.
fn is_deliberate(headers: &HeaderMap) -> bool {
    let is_tool = headers.get(header::USER_AGENT).is_none_or(|agent| agent.as_bytes().starts_with(b"Java/"));
    let is_from_page = ["origin", "referer", "sec-fetch-site"].iter().any(|name| headers.contains_key(*name));
    (is_tool || headers.contains_key("x-xsrf-header")) && !is_from_page
}

impl Page {
    /// The next piece of the page, and the check unless it has ended.
    async fn advance(&self, check: Check) -> (String, Option<Check>) {
        tokio::task::yield_now().await;
        let check = Mutex::new(check);
        let finished = self.node.read(&self.request, |reading| check.lock().advance(reading)).await;
        let mut check = check.into_inner();
        let text = mem::take(&mut check.text);
        let mishaps = || Some(self.mishaps.lock().join("\n")).filter(|mishaps| !mishaps.is_empty());
        let ending = match finished {
            Ok(false) => {
                for (id, path) in mem::take(&mut check.casualties) {
                    if let Err(error) = self.dispose_of(id, &path).await {
                        let mut mishaps = self.mishaps.lock();
                        mishaps.push(format!("{path} is left as it was: {error:#}"));
                        mishaps.truncate(MAX_MISHAPS);
                    }
                }
                return (text, Some(check));
            }
            Ok(true) => mishaps().map_or_else(|| check.conclusion(&self.ended()), |it| self.failure(&it)),
            Err(CallError::Remote(error)) => {
                self.is_denied.store(error.class == exception::ACCESS_CONTROL, Ordering::SeqCst);
                self.failure(&error.message)
            }
            Err(_) => self.failure("This NameNode stopped being the active."),
        };
        (text + &ending, None)
    }

    /// With both flags, a file is deleted only once its remains are safe.
    async fn dispose_of(&self, id: InodeId, path: &str) -> anyhow::Result<()> {
        let (node, request) = (&self.node, &self.request);
        if self.flags.moves {
            let client = fsck_salvage::client(node, &self.config)?;
            fsck_salvage::copy_remains(node, request, &client, id, path).await?;
        }
        if self.flags.deletes {
            fsck_salvage::delete(node, request, id, path).await?;
            tracing::warn!("fsck deleted {path:?}, which had lost a block, for {:?}", request.user.name);
        }
        Ok(())
    }

    fn failure(&self, cause: &str) -> String {
        if self.flags.json {
            return format!("\n],\n\"error\":{},\n\"status\":\"FAILED\"}}\n", json!(cause));
        }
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
