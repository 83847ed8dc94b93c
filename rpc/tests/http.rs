//! The HTTP server without Kerberos, over loopback sockets: its ports, whom it turns away, and its limits.

use std::sync::Arc;

use axum::{Extension, Json, Router, routing::get};
use futures::TryStreamExt;
use parking_lot::Mutex;
use staddle_config::{Config, HttpRole, login_name};
use staddle_rpc::{
    Login,
    http::{HttpClient, HttpServer, Visit},
    status::{self, Status},
};
use staddle_security::certificates::Authority;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_util::sync::{CancellationToken, DropGuard};

const ANY_PORT: &str = "127.0.0.1:0";
const FILES: &str = "/webhdfs/v1/file";

type Pairs<'a> = &'a [(&'a str, &'a str)];

struct Served {
    plain: Option<String>,
    secure: Option<String>,
    /// The command, the path and the reason of each.
    refusals: Arc<Mutex<Vec<String>>>,
    _stops: DropGuard,
}

fn config(pairs: Pairs<'_>) -> Config {
    Config::from_pairs([("dfs.datanode.https.address", ANY_PORT)].iter().chain(pairs).copied())
}

async fn bind(pairs: Pairs<'_>) -> anyhow::Result<HttpServer> {
    HttpServer::bind(&config(pairs), HttpRole::DataNode, ANY_PORT).await
}

/// Every path but `/status` answers with who asked.
async fn serve(pairs: Pairs<'_>) -> Served {
    let mut server = bind(pairs).await.unwrap();
    let (refusals, shutdown) = (Arc::new(Mutex::new(Vec::new())), CancellationToken::new());
    let reported = refusals.clone();
    server.on_refusal(move |it| reported.lock().push(format!("{} {} {}", it.command, it.path, it.reason)));
    let [plain, secure] =
        [server.plain_port(), server.secure_port()].map(|port| port.map(|port| format!("127.0.0.1:{port}")));
    let who = |Extension(visit): Extension<Visit>| async move {
        let caller = visit.caller().unwrap();
        format!("{} via {:?}", caller.user, caller.real_user)
    };
    let routes = Router::new().route("/status", get(|| async { Json(Status::new("up")) })).fallback(who);
    tokio::spawn(server.serve(routes, shutdown.clone()));
    Served { plain, secure, refusals, _stops: shutdown.drop_guard() }
}

impl Served {
    async fn connect(&self) -> TcpStream {
        TcpStream::connect(self.plain.as_ref().unwrap()).await.unwrap()
    }

    /// The whole answer. The first `Host` counts, so `headers` may have another.
    async fn ask(&self, line: &str, headers: &[&str]) -> String {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let request = format!("{line} HTTP/1.1\r\n{headers}Host: 127.0.0.1\r\nConnection: close\r\n\r\n");
        let (mut stream, mut answer) = (self.connect().await, Vec::new());
        // A server that stops reading resets the connection, after its answer.
        _ = stream.write_all(request.as_bytes()).await;
        _ = stream.read_to_end(&mut answer).await;
        String::from_utf8(answer).unwrap()
    }
}

#[track_caller]
fn assert_answer(answer: &str, status: u16, part: &str) {
    assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")) && answer.contains(part), "{answer}");
}

/// A new authority, and the directory of its certificate for that name.
fn certificate(name: &str) -> (TempDir, String) {
    let directory = TempDir::new().unwrap();
    let host = Authority::open_or_create(&directory.path().join("tls")).unwrap().issue(&[name], 2).unwrap();
    (directory, host.to_str().unwrap().to_owned())
}

#[tokio::test]
async fn the_status_is_open_to_all_and_a_refusal_says_why() {
    let served = serve(&[("hadoop.http.authentication.simple.anonymous.allowed", "false")]).await;
    let address = served.plain.as_ref().unwrap();
    assert_eq!(status::fetch(address).await.unwrap(), Status::new("up"));
    let error = staddle_rpc::http::get(address, "/other").await.err().unwrap().to_string();
    assert!(
        error.ends_with("401 Unauthorized: Authentication required: the request has no user.name"),
        "{error}"
    );
}

#[tokio::test]
async fn the_policy_chooses_the_ports_and_a_client_checks_the_certificate() {
    let ((_kept, own), (_also_kept, foreign)) = (certificate("127.0.0.1"), certificate("127.0.0.1"));
    let client = |tls: &str| {
        let config = config(&[("dfs.http.policy", "HTTPS_ONLY"), ("staddle.tls.dir", tls)]);
        HttpClient::new(&config, Login::simple("hive").acting_for("é &")).unwrap()
    };
    assert_eq!(serve(&[]).await.secure, None);
    for (policy, has_plain) in [("HTTPS_ONLY", false), ("HTTP_AND_HTTPS", true)] {
        let served = serve(&[("dfs.http.policy", policy), ("staddle.https.tls.dir", &own)]).await;
        let address = served.secure.as_ref().unwrap();
        assert_eq!(served.plain.is_some(), has_plain);
        let pieces: Vec<_> = client(&own).get(address, FILES).await.unwrap().1.try_collect().await.unwrap();
        assert_eq!(pieces.concat(), "é & via Some(\"hive\")".as_bytes());
        let distrust = format!("{:#}", client(&foreign).status(address).await.unwrap_err());
        assert!(distrust.contains("invalid peer certificate"), "{distrust}");
        let unencrypted = format!("{:#}", status::fetch(address).await.unwrap_err());
        assert!(unencrypted.starts_with("no answer from http://"), "{unencrypted}");
    }
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_by_name() {
    let kerberos = ("hadoop.security.authentication", "kerberos");
    let tickets = ("hadoop.http.authentication.type", "kerberos");
    let cases: [(Pairs<'_>, &str); 5] = [
        (&[("dfs.http.policy", "HTTPS_ONLY")], "The Java keystores of ssl-server.xml"),
        (&[tickets], "unless hadoop.security.authentication is kerberos"),
        (&[kerberos, tickets], "dfs.web.authentication.kerberos.principal is not set"),
        (&[("hadoop.http.authentication.signature.secret.file", "/nonexistent")], "secret.file: cannot use"),
        (
            &[
                ("dfs.webhdfs.rest-csrf.enabled", "true"),
                ("dfs.webhdfs.rest-csrf.browser-useragents-regex", "("),
            ],
            "browser-useragents-regex holds",
        ),
    ];
    for (pairs, cause) in cases {
        let error = format!("{:#}", bind(pairs).await.err().unwrap());
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn other_sites_pages_are_turned_away_and_reported_without_their_query() {
    let served = serve(&[("staddle.http.allowed-hosts", "Proxy.Example")]).await;
    let (browser, foreign) = ("Accept-Language: en", "Sec-Fetch-Site: cross-site");
    let navigation = [foreign, "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: document"];
    let cases: [(&str, &str, &[&str], u16); 9] = [
        ("GET", FILES, &["Host: rebound.example", "Referer: http://nn.example/"], 200),
        ("GET", FILES, &["Host: proxy.example:80", browser], 200),
        ("GET", FILES, &navigation, 200),
        ("GET", "/", &[foreign], 200),
        ("GET", "/", &["Host: rebound.example", browser, "User-Agent: curl"], 403),
        ("GET", FILES, &[foreign], 403),
        ("POST", FILES, &navigation, 403),
        ("POST", FILES, &["Origin: http://site.example"], 403),
        ("OPTIONS", "/fsck", &["Origin: null"], 403),
    ];
    for (method, path, headers, status) in cases {
        let answer = served.ask(&format!("{method} {path}?delegation=password"), headers).await;
        assert_answer(&answer, status, "frame-ancestors 'none'; sandbox\r\n");
    }
    let for_token = format!("GET {FILES}?OP=getdelegationtoken");
    assert_answer(&served.ask(&for_token, &[browser]).await, 403, "X-XSRF-HEADER");
    assert_answer(&served.ask(&for_token, &[browser, "X-XSRF-HEADER: 1"]).await, 200, "dr.who");
    let refusals = served.refusals.lock();
    assert_eq!(refusals.len(), 6);
    assert_eq!(refusals[1], "webhdfs /webhdfs/v1/file A page of another site may not use this address");
}

#[tokio::test]
async fn hadoops_filter_asks_browsers_for_a_header() {
    let served = serve(&[("dfs.webhdfs.rest-csrf.enabled", "true")]).await;
    let (put, browser) = (format!("PUT {FILES}"), "User-Agent: Mozilla/5.0");
    assert_answer(&served.ask(&put, &[browser]).await, 400, "Missing Required Header");
    assert_answer(&served.ask(&put, &[browser, "X-XSRF-HEADER: \"\""]).await, 200, "dr.who");
    assert_answer(&served.ask(&put, &["User-Agent: Java/Mozilla"]).await, 200, "dr.who");
    assert_answer(&served.ask(&format!("GET {FILES}"), &[browser]).await, 200, "dr.who");
}

#[tokio::test]
async fn a_named_visitor_gets_a_cookie_that_opens_pages_and_no_files() {
    let served = serve(&[("hadoop.http.authentication.simple.anonymous.allowed", "false")]).await;
    let welcome = served.ask("GET /?User.Name=ann", &[]).await;
    let cookie = welcome.lines().find_map(|line| line.strip_prefix("Set-")?.split(';').next()).unwrap();
    assert_answer(&served.ask("GET /page/main.js", &[cookie]).await, 200, "ann via None");
    assert_answer(&served.ask("GET /", &[&cookie.replace("u=ann", "u=bob")]).await, 401, "PseudoAuth");
    assert_answer(&served.ask(&format!("GET {FILES}"), &[cookie]).await, 401, "PseudoAuth");
}

#[tokio::test]
async fn figures_can_be_kept_for_administrators() {
    let served = serve(&[
        ("hadoop.security.instrumentation.requires.admin", "true"),
        ("dfs.cluster.administrators", "prometheus"),
        ("hadoop.http.authentication.kerberos.endpoint.whitelist", "/api/open"),
    ])
    .await;
    let own = login_name();
    for (target, status) in [
        ("/metrics", 401),
        ("/jmx?user.name=ann", 403),
        (&format!("/api/cluster?user.name=ann&doas={own}"), 403),
        (&format!("/jmx?user.name={own}"), 200),
        ("/metrics?user.name=prometheus", 200),
        ("/api/open", 200),
        ("/", 200),
    ] {
        assert_answer(&served.ask(&format!("GET {target}"), &[]).await, status, "");
    }
}

#[tokio::test]
async fn a_long_head_is_refused_and_a_declared_body_is_not_awaited() {
    let served = serve(&[]).await;
    let filler = |bytes| format!("Filler: {}", "x".repeat(bytes));
    assert_answer(&served.ask(&format!("GET /{}", "x".repeat(65_000)), &[&filler(65_000)]).await, 200, "");
    assert_answer(&served.ask(&format!("GET /{}", "x".repeat(66_000)), &[]).await, 414, "");
    assert_answer(&served.ask("GET /", &[&filler(132_000)]).await, 431, "");
    assert_answer(&served.ask("PUT /", &["Content-Length: 1000000000000000"]).await, 200, "");
}

#[tokio::test]
async fn a_silent_client_and_one_that_never_finishes_its_head_are_closed() {
    let served = serve(&[("hadoop.http.idle_timeout.ms", "100")]).await;
    for start in ["", "GET / HTTP/1.1\r\nHo"] {
        let mut stream = served.connect().await;
        _ = stream.write_all(start.as_bytes()).await;
        assert_eq!(stream.read(&mut [0]).await.unwrap_or(0), 0);
    }
}

#[tokio::test]
async fn a_newcomer_displaces_the_idlest() {
    let served = serve(&[("staddle.http.max-connections", "2"), ("hadoop.http.idle_timeout.ms", "1d")]).await;
    let (mut first, _second) = (served.connect().await, served.connect().await);
    assert_answer(&served.ask("GET /", &[]).await, 200, "dr.who");
    assert_eq!(first.read(&mut [0]).await.unwrap(), 0);
}
