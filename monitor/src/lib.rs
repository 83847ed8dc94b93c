//! What every daemon tells a monitoring system: `/metrics`, `/jmx`, `/status`, `/health` and `/ready`.
//! Knows the formats, and nothing of what a daemon does. Figures are read when they are asked for.

mod histogram;
mod jmx;
mod metrics;
mod object_name;
mod process;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    extract::{Query, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use staddle_rpc::{http::HttpServer, status::Status, unblock};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use histogram::{Distribution, Histogram};
pub use jmx::{Attributes, Beans};
pub use metrics::{Metrics, Number};
use process::Process;
pub use process::started_millis;
pub use serde_json::Value;
pub use staddle_rpc::wall_millis;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Further requests for figures wait, since the threads that they would take also sync the journal and the replicas.
static SCRAPES: Semaphore = Semaphore::const_new(2);

pub trait Daemon: Send + Sync + 'static {
    /// Its `service` in the names of Hadoop's beans.
    const SERVICE: &'static str;

    /// Takes the lock that its work needs, so that a daemon which is stuck does not answer.
    fn status(&self) -> Status;

    /// Why the cluster cannot count on it now.
    fn obstacle(&self) -> Option<String>;

    fn metrics(&self, out: &mut Metrics) -> impl Future<Output = ()> + Send;

    fn beans(&self, out: &mut Beans) -> impl Future<Output = ()> + Send;
}

/// Serves these pages and the daemon's `extra` ones, until `shutdown`.
pub async fn serve<D: Daemon>(
    server: HttpServer,
    extra: Router,
    daemon: Arc<D>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    started_millis();
    let own: Router = Router::new()
        .route("/status", get(status::<D>))
        .route("/health", get(health::<D>))
        .route("/ready", get(ready::<D>))
        .route("/metrics", get(scrape::<D>))
        .route("/jmx", get(query_beans::<D>))
        .with_state(daemon);
    server.serve(extra.merge(own), shutdown).await;
    Ok(())
}

async fn status<D: Daemon>(State(daemon): State<Arc<D>>) -> Json<Status> {
    Json(daemon.status())
}

async fn health<D: Daemon>(State(daemon): State<Arc<D>>) -> String {
    daemon.status().state + "\n"
}

async fn ready<D: Daemon>(State(daemon): State<Arc<D>>) -> (StatusCode, String) {
    match daemon.obstacle() {
        None => (StatusCode::OK, "ready\n".to_owned()),
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {obstacle}\n")),
    }
}

async fn scrape<D: Daemon>(State(daemon): State<Arc<D>>) -> Response {
    let turn = SCRAPES.acquire().await;
    let (mut out, role) = (Metrics::default(), D::SERVICE.to_lowercase());
    out.family("staddle_build_info", "gauge", "Always 1, with the daemon's role and version.");
    out.sample("staddle_build_info", &[("role", role.as_str()), ("version", VERSION)], 1u64);
    out.gauge("staddle_ready", "Whether /ready answers 200.", daemon.obstacle().is_none());
    // The thread keeps the turn, since it runs on when its client hangs up.
    let (process, _turn) = unblock(move || (Process::read(), turn)).await;
    process.metrics(&mut out);
    daemon.metrics(&mut out).await;
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], out.finish()).into_response()
}

async fn query_beans<D: Daemon>(
    State(daemon): State<Arc<D>>,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    let answer = match Beans::asked_for(D::SERVICE, &query) {
        Ok(mut out) => {
            let turn = SCRAPES.acquire().await;
            daemon.beans(&mut out).await;
            unblock(move || {
                let _turn = turn;
                Process::read().beans(&mut out);
                out.finish()
            })
            .await
        }
        Err(refusal) => refusal,
    };
    (answer.0, [(CONTENT_TYPE, "application/json; charset=utf8")], answer.1).into_response()
}
