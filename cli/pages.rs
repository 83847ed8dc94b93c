//! Downloads from a NameNode's HTTP port. One may take any time, as long as the NameNode does not fall silent.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::TryStreamExt;
use staddle_client::{Client, command_login};
use staddle_config::Config;
use staddle_rpc::http::{Body, HttpClient};
use tokio::time::timeout;

pub struct Pages {
    http: HttpClient,
    address: String,
    longest_silence: Duration,
}

pub struct Download<'a> {
    pages: &'a Pages,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    body: Body,
}

impl Pages {
    /// Those of the NameNode that served the last call of `client`.
    pub fn of_last_active(config: &Config, client: &Client, longest_silence: Duration) -> Result<Self> {
        let http = HttpClient::new(config, command_login(config)?)?;
        Ok(Self { http, address: client.last_active().http.clone(), longest_silence })
    }

    pub fn url(&self, page: &str) -> String {
        format!("{}://{}{page}", self.http.scheme(), self.address)
    }

    pub async fn get(&self, page: &str) -> Result<Download<'_>> {
        let (headers, body) = self.unless_silent(self.http.get(&self.address, page)).await?;
        let headers = headers
            .iter()
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        Ok(Download { pages: self, headers: headers.collect(), body })
    }

    async fn unless_silent<T>(&self, answer: impl Future<Output = Result<T>>) -> Result<T> {
        let silent = || format!("{} sent nothing for {:?}", self.address, self.longest_silence);
        timeout(self.longest_silence, answer).await.with_context(silent)?
    }
}

impl Download<'_> {
    /// Gives `take` the body, piece by piece as it arrives.
    pub async fn for_each_piece(mut self, mut take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
        while let Some(piece) = self.pages.unless_silent(self.body.try_next()).await? {
            take(piece)?;
        }
        Ok(())
    }
}
