//! TLS configurations from PEM files: for HTTPS, and for the mutual TLS between daemons.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use rustls::{
    CertificateError, ClientConfig, RootCertStore, ServerConfig,
    client::{Resumption, WebPkiServerVerifier, danger::ServerCertVerifier, verify_server_name},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{NoServerSessionStorage, ParsedCertificate, WebPkiClientVerifier, danger::ClientCertVerifier},
    version::TLS13,
};
use staddle_config::{TlsFiles, split_address};

use crate::secret::read_private;

/// The name that makes a certificate a daemon's. No public authority issues it, and a site's own authority can leave
/// it out of what it gives to users.
pub const DAEMON_NAME: &str = "daemon.staddle.invalid";
const EXPIRY_WARNING_DAYS: u64 = 60;
const DAY_SECONDS: u64 = 86_400;

/// For HTTPS, which asks for no client's certificate.
pub fn server_config(files: &TlsFiles) -> Result<Arc<ServerConfig>> {
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates(&files.certificate)?, key(files)?)
        .with_context(|| mismatch(files))?;
    Ok(Arc::new(config))
}

/// For HTTPS. It reads only the authorities.
pub fn client_config(files: &TlsFiles) -> Result<Arc<ClientConfig>> {
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(authorities(files)?)
        .with_no_client_auth();
    Ok(Arc::new(config))
}

/// The name to expect in the certificate of a host, given with or without a port.
pub fn server_name(address: &str) -> Result<ServerName<'static>> {
    let host = split_address(address).map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    ServerName::try_from(host.to_owned()).with_context(|| format!("{host:?} is no host's name or address"))
}

/// Both ends of the connections between daemons. Every daemon has the same rights, so each end checks that the other
/// is one and not which: that holds under any alias, address or port forward.
pub struct DaemonTls {
    /// The client's certificate must also pass [`is_daemon`].
    pub server: Arc<ServerConfig>,
    /// It must ask for [`daemon_name`].
    pub client: Arc<ClientConfig>,
}

impl DaemonTls {
    /// Refuses a certificate that the other daemons would refuse, and warns of one that will soon expire.
    pub fn open(files: &TlsFiles) -> Result<Self> {
        let (roots, chain, key) = (authorities(files)?, certificates(&files.certificate)?, key(files)?);
        let (certificate, now) = (&files.certificate, UnixTime::now());
        check(&roots, &chain, now).with_context(|| {
            format!("the certificate {certificate:?} is no daemon's under {:?}", files.authority)
        })?;
        let soon = Duration::from_secs(now.as_secs() + EXPIRY_WARNING_DAYS * DAY_SECONDS);
        if check(&roots, &chain, UnixTime::since_unix_epoch(soon)).is_err() {
            tracing::warn!("the certificate {certificate:?} expires within {EXPIRY_WARNING_DAYS} days");
        }

        let mut server = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(client_verifier(roots.clone())?)
            .with_single_cert(chain.clone(), key.clone_key())
            .with_context(|| mismatch(files))?;
        let mut client = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        // Connections last, so resuming would save little, and it would skip the check of a certificate.
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        client.resumption = Resumption::disabled();
        Ok(Self { server: Arc::new(server), client: Arc::new(client) })
    }
}

pub fn daemon_name() -> ServerName<'static> {
    ServerName::try_from(DAEMON_NAME).expect("it has the form of a name")
}

/// Whether a certificate whose chain has been verified is a daemon's.
pub fn is_daemon(certificate: &CertificateDer<'_>) -> bool {
    ParsedCertificate::try_from(certificate).is_ok_and(|it| verify_server_name(&it, &daemon_name()).is_ok())
}

/// What went wrong, in an operator's words where that is a certificate.
pub fn explain(error: &rustls::Error) -> String {
    use CertificateError::*;
    match error {
        rustls::Error::NoCertificatesPresented => "it has no certificate".into(),
        rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => {
            "its certificate is from another authority".into()
        }
        rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. }) => {
            "its certificate has expired".into()
        }
        rustls::Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "its certificate is not valid yet".into()
        }
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            format!("its certificate lacks the name {DAEMON_NAME}")
        }
        rustls::Error::AlertReceived(alert) => format!("it refused this host's certificate ({alert:?})"),
        other => other.to_string(),
    }
}

/// Whether `chain` would pass at the time `at`, as a server's and as a client's.
fn check(roots: &Arc<RootCertStore>, chain: &[CertificateDer<'_>], at: UnixTime) -> Result<()> {
    let (own, intermediates) = chain.split_first().expect("an empty file is refused");
    let server = WebPkiServerVerifier::builder_with_provider(roots.clone(), provider()).build()?;
    let client = client_verifier(roots.clone())?;
    server
        .verify_server_cert(own, intermediates, &daemon_name(), &[], at)
        .and_then(|_| client.verify_client_cert(own, intermediates, at))
        .map(drop)
        .map_err(|error| anyhow!(explain(&error)))
}

#[allow(deprecated, reason = "the provider with post-quantum key exchange is a large C library")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn client_verifier(roots: Arc<RootCertStore>) -> Result<Arc<dyn ClientCertVerifier>> {
    Ok(WebPkiClientVerifier::builder_with_provider(roots, provider()).build()?)
}

fn authorities(files: &TlsFiles) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(&files.authority)? {
        roots.add(certificate).with_context(|| format!("cannot use the authority {:?}", files.authority))?;
    }
    Ok(Arc::new(roots))
}

/// At least one.
fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = std::fs::read(path).with_context(|| format!("cannot read the certificate {path:?}"))?;
    let all = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!all.is_empty(), "{path:?} holds no certificate in PEM form");
    Ok(all)
}

fn key(TlsFiles { key: path, .. }: &TlsFiles) -> Result<PrivateKeyDer<'static>> {
    let pem = read_private(path).with_context(|| format!("cannot use the key {path:?}"))?;
    // The parser's errors quote the file.
    PrivateKeyDer::from_pem_slice(&pem).map_err(|_| anyhow!("{path:?} holds no unencrypted key in PEM form"))
}

fn mismatch(files: &TlsFiles) -> String {
    format!("cannot use the key {:?} with the certificate {:?}", files.key, files.certificate)
}
