//! `GET /status`, which every daemon serves on its HTTP port.

use serde::{Deserialize, Serialize};

use crate::http::HttpClient;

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

/// [`HttpClient::status`] over plain HTTP.
pub async fn fetch(address: &str) -> anyhow::Result<Status> {
    HttpClient::default().status(address).await
}
