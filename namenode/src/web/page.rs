//! The web page: its files, which are in the binary, and the JSON that it polls.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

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

async fn cluster(State(monitor): State<Arc<Monitor>>) -> Response {
    answer(JSON, json(&monitor.overview().await))
}

async fn datanodes(State(monitor): State<Arc<Monitor>>) -> Response {
    answer(JSON, monitor.list_datanodes(|rows| json(&rows)).await)
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every key is a string")
}

fn answer(content_type: &'static str, body: impl IntoResponse) -> Response {
    let headers: [(HeaderName, &str); 5] = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, body).into_response()
}
