//! Requests to a daemon's HTTP port, with HTTPS and SPNEGO where the site has them. Nothing here sets a timeout.

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{HeaderMap, Request, Response, body::Incoming, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use staddle_config::{ClientSettings, Config, HttpPolicy, https_files, split_address};
use staddle_security::{spnego, tls};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use super::escape;
use crate::{Login, socket, status::Status, unblock};

/// For an answer that is read whole. Another program may have taken the port, and may answer without end.
const MAX_SHORT_BYTES: usize = 64 << 10;

/// An answer's body, piece by piece as it arrives.
pub type Body = BoxStream<'static, anyhow::Result<Bytes>>;

/// The default one speaks plain HTTP, and says of no user.
#[derive(Clone, Default)]
pub struct HttpClient {
    tls: Option<TlsConnector>,
    login: Option<Login>,
}

/// The body of an anonymous `GET` over plain HTTP.
pub async fn get(address: &str, path_and_query: &str) -> anyhow::Result<Body> {
    Ok(HttpClient::default().get(address, path_and_query).await?.1)
}

impl HttpClient {
    /// As the user who runs the command. It blocks.
    pub fn from_config(config: &Config) -> anyhow::Result<Self> {
        Self::new(config, Login::from_config(config, &ClientSettings::from_config(config)?.user)?)
    }

    pub fn new(config: &Config, login: Login) -> anyhow::Result<Self> {
        let tls = match HttpPolicy::from_config(config)? {
            HttpPolicy::HttpsOnly => Some(tls::client_config(&https_files(config)?)?.into()),
            _ => None,
        };
        Ok(Self { tls, login: Some(login) })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// The headers and the body of a successful `GET`.
    pub async fn get(&self, address: &str, path_and_query: &str) -> anyhow::Result<(HeaderMap, Body)> {
        let (head, body) = self.ask(address, &self.with_user(path_and_query)).await?.into_parts();
        let url = self.url(address, path_and_query);
        let broke_off = move |error| anyhow::Error::new(error).context(format!("{url} broke off"));
        Ok((head.headers, body.into_data_stream().map_err(broke_off).boxed()))
    }

    pub async fn status(&self, address: &str) -> anyhow::Result<Status> {
        let unreadable = || format!("{address} sent a status that cannot be read");
        let json = whole(self.ask(address, "/status").await?.into_body()).await.with_context(unreadable)?;
        serde_json::from_slice(&json).with_context(unreadable)
    }

    fn url(&self, address: &str, target: &str) -> String {
        format!("{}://{address}{target}", self.scheme())
    }

    fn with_user(&self, target: &str) -> String {
        let Some(login) = &self.login else { return target.to_owned() };
        let separator = if target.contains('?') { '&' } else { '?' };
        let user = escape(login.user());
        match login.real_user() {
            Some(proxy) => format!("{target}{separator}user.name={}&doas={user}", escape(proxy)),
            None => format!("{target}{separator}user.name={user}"),
        }
    }

    async fn ask(&self, address: &str, target: &str) -> anyhow::Result<Response<Incoming>> {
        let url = self.url(address, target);
        let response = match &self.login {
            // A daemon answers a probe without looking for a ticket, and whoever sends one may have none.
            Some(login) if login.uses_kerberos() && target != "/status" => {
                self.negotiate(login, address, target).await.with_context(|| format!("cannot ask {url}"))?
            }
            _ => self.send(address, target, None).await?,
        };
        let status = response.status();
        if !status.is_success() {
            bail!("{url} answered {status}{}", explanation(response.into_body()).await);
        }
        Ok(response)
    }

    /// Sends a ticket unasked, and takes a success only from a server that proves itself in turn.
    async fn negotiate(
        &self,
        login: &Login,
        address: &str,
        target: &str,
    ) -> anyhow::Result<Response<Incoming>> {
        let credential = login.credential().map_err(|error| anyhow::anyhow!("{error}"))?.clone();
        let host =
            split_address(address).map_or(address, |(host, _)| host).trim_matches(['[', ']']).to_owned();
        let (mut context, token) = unblock(move || {
            let mut context = credential.initiate_spnego(&host)?;
            context.step(&[]).map(|token| (context, token))
        })
        .await?;
        let response = self.send(address, target, Some(&token)).await?;
        if response.status().is_success() && !context.is_established() {
            let proof = response.headers().get(header::WWW_AUTHENTICATE);
            let proof = proof.map(|value| spnego::decode_header(value.as_bytes())).transpose()?.flatten();
            let proof =
                proof.context("it took no ticket, so it is not the daemon of a cluster with Kerberos")?;
            let is_proven = unblock(move || context.step(&proof).map(|_| context.is_established())).await?;
            ensure!(is_proven, "it did not prove itself");
        }
        Ok(response)
    }

    async fn send(
        &self,
        address: &str,
        target: &str,
        token: Option<&[u8]>,
    ) -> anyhow::Result<Response<Incoming>> {
        let mut request = Request::get(target).header(header::HOST, address);
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, spnego::encode_header(token));
        }
        let (request, stream) = (request.body(Empty::new())?, socket::connect(address).await?);
        let response = match &self.tls {
            Some(tls) => {
                let stream = tls.connect(tls::server_name(address)?, stream).await;
                exchange(stream.with_context(|| format!("no HTTPS with {address}"))?, request).await
            }
            None => exchange(stream, request).await,
        };
        response.with_context(|| format!("no answer from {}", self.url(address, target)))
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Empty<Bytes>>,
) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    // It ends when the request or its body is dropped, and its errors reach us through them.
    tokio::spawn(connection);
    sender.send_request(request).await
}

async fn whole(body: Incoming) -> anyhow::Result<Bytes> {
    Ok(Limited::new(body, MAX_SHORT_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes())
}

/// What a refusal says of its cause, as the end of a sentence.
async fn explanation(body: Incoming) -> String {
    let body = whole(body).await.unwrap_or_default();
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    let text = json["RemoteException"]["message"].as_str().or(str::from_utf8(&body).ok());
    let line = text.and_then(|text| text.lines().next()).filter(|line| !line.is_empty());
    line.map(|line| format!(": {}", line.replace(char::is_control, " "))).unwrap_or_default()
}
