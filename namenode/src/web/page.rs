//! The web page: its files, which are in the binary, and the JSON that it polls.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};
use serde::Serialize;
use staddle_rpc::http::Visit;

use crate::monitor::Monitor;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const JSON: &str = "application/json";

macro_rules! assets {
    ($($content_type:literal: $($name:literal)+;)*) => {
        [$($((concat!("/page/", $name), $content_type, include_str!(concat!("../../page/", $name))),)+)*]
    };
}

pub fn routes(monitor: Arc<Monitor>) -> Router {
    let assets = assets! {
        "text/javascript; charset=utf-8": "chart.js" "datanodes.js" "dom.js" "files.js" "format.js" "main.js"
            "overview.js" "verdict.js";
        "text/css; charset=utf-8": "style.css";
        "image/svg+xml": "icon.svg";
    };
    let index = ("/", "text/html; charset=utf-8", include_str!("../../page/index.html"));
    let mut router = Router::new()
        .route("/api/cluster", get(cluster))
        .route("/api/datanodes", get(datanodes))
        // Where bookmarks of Apache's pages lead.
        .route("/dfshealth.html", get(|| async { Redirect::to("./") }))
        .route("/explorer.html", get(|| async { Redirect::to("./#files") }));
    for (path, content_type, text) in assets.into_iter().chain([index]) {
        router = router.route(path, get(move || async move { answer(content_type, text) }));
    }
    router.with_state(monitor)
}

#[derive(Serialize)]
struct Shown<Overview> {
    #[serde(flatten)]
    overview: Overview,
    /// Of the NameNodes' HTTP addresses.
    scheme: &'static str,
    uses_kerberos: bool,
}

async fn cluster(State(monitor): State<Arc<Monitor>>, Extension(visit): Extension<Visit>) -> Response {
    let (scheme, uses_kerberos) = (visit.policy.scheme(), visit.uses_kerberos);
    answer(JSON, json(&monitor.overview().await.map(|overview| Shown { overview, scheme, uses_kerberos })))
}

async fn datanodes(State(monitor): State<Arc<Monitor>>) -> Response {
    answer(JSON, monitor.list_datanodes(|rows| json(&rows)).await)
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every key is a string")
}

fn answer(content_type: &'static str, body: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, content_type), (header::CONTENT_SECURITY_POLICY, POLICY)], body).into_response()
}
