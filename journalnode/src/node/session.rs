//! One writer's connection. Any error ends it, and the writer opens another.

use std::{
    future::poll_fn,
    io,
    task::{Context, Poll},
    time::Duration,
};

use staddle_proto::peer::{FromJournal, ToJournal, to_journal::Request};
use staddle_rpc::Messages;
use tokio::{task::yield_now, time::timeout};

use super::{appends::APPENDS, service::Node};
use crate::lease;

/// Requests that have arrived share one sync, up to this many.
const REQUESTS_PER_SYNC: usize = 16;
/// A writer that lives renews its lease many times a second.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a refused writer gets to read why.
const LINGER: Duration = Duration::from_secs(2);

pub(super) async fn serve(node: Node, mut writer: Messages) -> io::Result<()> {
    let refusal = loop {
        let requests =
            timeout(SILENCE_TIMEOUT, poll_fn(|context| poll_requests(&mut writer, context))).await??;
        match APPENDS.measure(requests, |all| node.with(|acceptor| acceptor.serve(all, lease::now()))) {
            Ok(responses) => responses.into_iter().for_each(|response| {
                writer.queue(&FromJournal { response: Some(response), ..Default::default() })
            }),
            Err(status) => break status.message().to_owned(),
        }
        // Followers share this thread, and a busy writer would keep it for many syncs.
        poll_fn(|context| writer.poll_flush(context)).await?;
        yield_now().await;
    };
    writer.queue(&FromJournal { response: None, refusal });
    // Closing with unread input would reset the connection, and could lose the refusal.
    let drain = async {
        poll_fn(|context| writer.poll_flush(context)).await?;
        loop {
            poll_fn(|context| poll_requests(&mut writer, context)).await?;
        }
    };
    timeout(LINGER, drain).await?
}

fn poll_requests(writer: &mut Messages, context: &mut Context<'_>) -> Poll<io::Result<Vec<Request>>> {
    let mut requests = Vec::new();
    while requests.len() < REQUESTS_PER_SYNC
        && let Poll::Ready(message) = writer.poll_receive::<ToJournal>(context)?
    {
        requests.extend(message.request);
    }
    if requests.is_empty() { Poll::Pending } else { Poll::Ready(Ok(requests)) }
}
