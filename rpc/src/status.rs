//! `GET /status`, which every daemon serves on its HTTP port.

use anyhow::{Context, ensure};
use axum::{Json, Router, routing::get};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Another program may have taken the port, and may answer without end.
const MAX_STATUS_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// `starting`, `up`, `active`, `standby` or `observer`.
    pub state: String,
    pub pid: u32,
    /// What the daemon is waiting for, if anything.
    pub detail: Option<String>,
}

impl Status {
    /// This process's status.
    pub fn new(state: impl Into<String>) -> Self {
        Self { state: state.into(), pid: std::process::id(), detail: None }
    }
}

/// Serves `/status`, and the daemon's `extra` pages, until `shutdown`.
pub async fn serve(
    listener: TcpListener,
    extra: Router,
    status: impl Fn() -> Status + Send + Sync + 'static,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let status = Arc::new(status);
    let router = extra.route("/status", get(move || async move { Json(status()) }));
    let service = router.into_make_service_with_connect_info::<std::net::SocketAddr>();
    let server = axum::serve(listener, service).with_graceful_shutdown(shutdown.clone().cancelled_owned());
    // Idle connections are told to close, but a slow reader must not hold up the exit.
    Ok(shutdown.run_until_cancelled(server.into_future()).await.unwrap_or(Ok(()))?)
}

/// Asks the daemon whose HTTP port is `address`. It sets no timeout.
pub async fn fetch(address: &str) -> anyhow::Result<Status> {
    let mut body = crate::http::get(address, "/status").await?;
    let mut json = Vec::new();
    while let Some(piece) = body.try_next().await? {
        json.extend_from_slice(&piece);
        ensure!(json.len() <= MAX_STATUS_BYTES, "{address} sent a status over {MAX_STATUS_BYTES} bytes");
    }
    serde_json::from_slice(&json).with_context(|| format!("{address} sent a status that cannot be read"))
}
