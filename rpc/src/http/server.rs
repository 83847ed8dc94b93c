//! A daemon's HTTP and HTTPS ports, and the way of a connection from one of them to the routes.

use std::{convert::Infallible, future::pending, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    body::Body,
    http::{HeaderMap, Method, Request, request::Parts},
    response::Response,
};
use http_body_util::BodyExt;
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use staddle_config::{Config, HttpListener, HttpPolicy, HttpRole, HttpSettings};
use staddle_security::tls;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{
    Upload, Visit,
    access::{Doorkeeper, TurnedAway},
    browser::{self, BrowserGuard},
    connection::{BUFFER_BYTES, Connection, MAX_BUFFERED_BYTES, Metered},
    refusal::{self, HttpRefusal, Reporter, exception_response},
    resource::Resource,
};
use crate::{
    Authentication,
    admission::{Admission, descriptors},
    socket, unblock,
};

/// The rest are for RPC, transfers and files.
const DESCRIPTORS_PERCENT: usize = 15;

/// Ports that are bound, and not yet served.
pub struct HttpServer {
    plain: Option<TcpListener>,
    secure: Option<(TcpListener, TlsAcceptor)>,
    settings: HttpSettings,
    doorkeeper: Doorkeeper,
    browsers: BrowserGuard,
    reporter: Reporter,
}

/// What the connections share.
struct Site {
    routes: TowerToHyperService<Router>,
    doorkeeper: Doorkeeper,
    browsers: BrowserGuard,
    reporter: Reporter,
    admission: Admission,
    policy: HttpPolicy,
    idle_timeout: Duration,
    stall_timeout: Duration,
    shutdown: CancellationToken,
}

/// One connection's two ends.
#[derive(Clone)]
struct Line {
    connection: Arc<Connection>,
    client: SocketAddr,
    local: SocketAddr,
    is_secure: bool,
}

impl HttpServer {
    /// Binds the ports that `dfs.http.policy` asks for. `plain` is the daemon's HTTP address.
    pub async fn bind(config: &Config, role: HttpRole, plain: &str) -> anyhow::Result<Self> {
        let (config, plain) = (config.clone(), plain.to_owned());
        let (settings, doorkeeper, tls) = unblock(move || {
            let settings = HttpSettings::from_config(&config, role, &plain)?;
            let doorkeeper = Doorkeeper::open(&config, role, settings.access.clone(), &settings.host)?;
            let tls = settings.secure.as_ref().map(|(_, files)| tls::server_config(files));
            anyhow::Ok((settings, doorkeeper, tls.transpose().context("cannot serve HTTPS")?))
        })
        .await?;
        let plain = match &settings.plain {
            Some(listener) => Some(listen(listener, settings.stall_timeout).await?),
            None => None,
        };
        let secure = match settings.secure.as_ref().zip(tls) {
            Some(((listener, _), tls)) => Some((listen(listener, settings.stall_timeout).await?, tls.into())),
            None => None,
        };
        let browsers = BrowserGuard::new(role, settings.browsers.clone())?;
        Ok(Self { plain, secure, settings, doorkeeper, browsers, reporter: Arc::new(refusal::log) })
    }

    pub fn plain_port(&self) -> Option<u16> {
        Some(self.plain.as_ref()?.local_addr().ok()?.port())
    }

    pub fn secure_port(&self) -> Option<u16> {
        Some(self.secure.as_ref()?.0.local_addr().ok()?.port())
    }

    /// Where others reach a DataNode's HTTPS port, if it has one.
    pub fn advertised_secure_port(&self) -> Option<u16> {
        self.secure_port().map(|bound| self.settings.advertised_secure_port.unwrap_or(bound))
    }

    /// In place of a line in the log. Strangers cause these calls, so `report` must be quick and bound its rate.
    pub fn on_refusal(&mut self, report: impl Fn(&HttpRefusal) + Send + Sync + 'static) {
        self.reporter = Arc::new(report);
    }

    /// Serves until `shutdown`. Open connections are then told to close, but a slow reader does not hold up the exit.
    pub async fn serve(self, routes: Router, shutdown: CancellationToken) {
        let Self { plain, secure, settings, doorkeeper, browsers, reporter } = self;
        let max_connections = settings.max_connections.min(descriptors(DESCRIPTORS_PERCENT));
        let site = Arc::new(Site {
            // Without a state, the router would build each route anew for each request.
            routes: TowerToHyperService::new(routes.with_state(())),
            doorkeeper,
            browsers,
            reporter,
            admission: Admission::new("HTTP", max_connections, MAX_BUFFERED_BYTES),
            policy: settings.policy,
            idle_timeout: settings.idle_timeout,
            stall_timeout: settings.stall_timeout,
            shutdown: shutdown.clone(),
        });
        let (secure, tls) = secure.unzip();
        tokio::select! {
            never = site.accept_all(plain, None) => match never {},
            never = site.accept_all(secure, tls) => match never {},
            () = shutdown.cancelled() => {}
        }
    }
}

async fn listen(
    HttpListener { address, key }: &HttpListener,
    stall_timeout: Duration,
) -> anyhow::Result<TcpListener> {
    let listener = socket::listen(address, key).await?;
    // An answer whose client takes nothing is never polled, so the kernel ends it. Connections inherit this.
    let millis = stall_timeout.as_millis().min(i32::MAX as u128) as u32;
    rustix::net::sockopt::set_tcp_user_timeout(&listener, millis)?;
    Ok(listener)
}

impl Site {
    async fn accept_all(
        self: &Arc<Self>,
        listener: Option<TcpListener>,
        tls: Option<TlsAcceptor>,
    ) -> Infallible {
        let Some(listener) = listener else { return pending().await };
        loop {
            let (stream, client) = socket::accept(&listener).await;
            let Ok(local) = stream.local_addr() else { continue };
            let connection =
                Arc::new(Connection::new(self.admission.admit(client.ip()), self.reporter.clone()));
            let line = Line { connection: connection.clone(), client, local, is_secure: tls.is_some() };
            let (site, tls) = (self.clone(), tls.clone());
            tokio::spawn(async move {
                connection
                    .seat
                    .run(connection.hang_up.run_until_cancelled(site.open(stream, line, tls)))
                    .await
            });
            // Those that were shed close their sockets before more are opened.
            tokio::task::yield_now().await;
        }
    }

    /// A client that sends nothing gets no buffers.
    async fn open(self: Arc<Self>, stream: TcpStream, line: Line, tls: Option<TlsAcceptor>) -> Option<()> {
        timeout(self.idle_timeout, stream.readable()).await.ok()?.ok()?;
        let stream = Metered { stream, connection: line.connection.clone() };
        match tls {
            Some(tls) => {
                let stream = Box::pin(timeout(self.idle_timeout, tls.accept(stream))).await.ok()?.ok()?;
                Box::pin(self.converse(stream, line)).await
            }
            None => Box::pin(self.converse(stream, line)).await,
        }
    }

    async fn converse(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        line: Line,
    ) -> Option<()> {
        let site = self.clone();
        let service = service_fn(move |request| site.clone().answer(request, line.clone()));
        let conversation = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.idle_timeout)
            .max_buf_size(BUFFER_BYTES)
            .max_header_size(BUFFER_BYTES)
            // Older Hadoop clients look for `Set-Cookie` in just that spelling.
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), service);
        let mut conversation = pin!(conversation);
        if let Some(ended) = self.shutdown.run_until_cancelled(conversation.as_mut()).await {
            return ended.ok();
        }
        conversation.as_mut().graceful_shutdown();
        conversation.await.ok()
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>, line: Line) -> Result<Response, Infallible> {
        line.connection.begin_request();
        let (mut head, body) = request.into_parts();
        let mut headers = HeaderMap::new();
        let mut response = match self.admit(&head, &line, &mut headers).await {
            // Hadoop's tools authenticate with this method, and then ask with the cookie.
            Ok(_) if head.method == Method::OPTIONS => Response::default(),
            Ok(visit) => {
                head.extensions.insert(visit);
                self.routes.call(Request::from_parts(head, body)).await?
            }
            Err(response) => {
                drop(Upload::new(Body::new(body), &head.headers, self.stall_timeout));
                *response
            }
        };
        response.headers_mut().extend(headers);
        browser::protect(response.headers_mut());
        line.connection.end_request();
        let count = move |frame: &Frame<bytes::Bytes>| {
            line.connection.queued(frame.data_ref().map_or(0, |it| it.len()))
        };
        Ok(response.map(|body| Body::new(body.inspect_frame(count))))
    }

    async fn admit(&self, head: &Parts, line: &Line, reply: &mut HeaderMap) -> Result<Visit, TurnedAway> {
        let mut visit = Visit {
            address: line.client,
            is_secure: line.is_secure,
            policy: self.policy,
            uses_kerberos: self.doorkeeper.uses_kerberos(),
            resource: Resource::at(head.uri.path()),
            uri: head.uri.clone(),
            caller: None,
            connection: line.connection.clone(),
        };
        if visit.resource != Resource::Probe {
            if let Err(error) = self.browsers.check(head, &visit, line.local.ip()).await {
                visit.report(None, "SIMPLE", &error.message);
                return Err(Box::new(exception_response(&error)));
            }
            visit.caller = self.doorkeeper.admit(head, &visit, reply).await?;
        }
        if !visit.uses_kerberos
            || visit.caller().is_some_and(|it| it.authentication != Authentication::Simple)
        {
            line.connection.seat.prove();
        }
        Ok(visit)
    }
}
