//! The proof between daemons, over real sockets.

use std::{fs, future::poll_fn, io, os::unix::fs::PermissionsExt, path::Path, sync::Arc, time::Duration};

use futures::StreamExt;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use staddle_config::{Config, TlsFiles};
use staddle_rpc::{
    Messages,
    peer::{FIRST_BYTE, PeerStream, Purpose, Trust, accept_proven},
};
use staddle_security::{
    certificates::{Authority, DEFAULT_DAYS},
    tls,
};
use tempfile::tempdir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsConnector;

const PATIENCE: Duration = Duration::from_secs(60);

fn greeting(method: u8) -> [u8; 7] {
    [FIRST_BYTE, b'p', b'e', b'e', b'r', 1, method]
}

fn trusting(directory: &Path) -> Trust {
    Trust::from_config(&Config::from_pairs([("staddle.tls.dir", directory.to_str().unwrap())])).unwrap()
}

/// Two hosts of a new authority.
fn certified() -> [Trust; 2] {
    let directory = tempdir().unwrap();
    let authority = Authority::open_or_create(directory.path()).unwrap();
    ["a", "b"].map(|host| trusting(&authority.issue(&[host], DEFAULT_DAYS).unwrap()))
}

fn sharing_a_secret() -> [Trust; 2] {
    let trust = Trust::ephemeral();
    [trust.clone(), trust]
}

/// It shows the certificate if it has the key, whether that is a daemon's or not.
fn presenting(files: &TlsFiles) -> TlsConnector {
    let mut config = Arc::unwrap_or_clone(tls::client_config(files).unwrap());
    if let Ok(key) = PrivateKeyDer::from_pem_file(&files.key) {
        let chain = vec![CertificateDer::from_pem_file(&files.certificate).unwrap()];
        let own = CertifiedKey::from_der(chain, key, config.crypto_provider()).unwrap();
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(own));
    }
    Arc::new(config).into()
}

async fn listen() -> (TcpListener, String) {
    let listener = staddle_rpc::listen("127.0.0.1:0", "the test").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

async fn hear(listener: &TcpListener, trust: &Trust) -> Result<(PeerStream, Purpose), String> {
    trust.accept(listener.accept().await.unwrap().0).await.map_err(|refusal| refusal.to_string())
}

#[tokio::test]
async fn daemons_of_one_cluster_exchange_messages_of_any_size() {
    for [caller, server] in [sharing_a_secret(), certified()] {
        let (listener, address) = listen().await;
        let sent = [vec![1], vec![2; 5 << 20], vec![3; 100]];
        let mut outgoing = Messages::connect(&address, &caller);
        sent.iter().for_each(|message| outgoing.queue(message));
        let receive = async {
            let (stream, purpose) = hear(&listener, &server).await.unwrap();
            assert_eq!(purpose, Purpose::Edits);
            let mut incoming = Messages::accepted(stream.moved_here().unwrap());
            for expected in &sent {
                assert!(
                    poll_fn(|context| incoming.poll_receive::<Vec<u8>>(context)).await.unwrap() == *expected
                );
            }
        };
        let both = async { tokio::join!(poll_fn(|context| outgoing.poll_flush(context)), receive) };
        timeout(PATIENCE, both).await.unwrap().0.unwrap();
    }
}

#[tokio::test]
async fn both_ends_say_why_daemons_of_different_clusters_do_not_meet() {
    let ([ours, _], [theirs, _]) = (certified(), certified());
    for (caller, server, caller_says, server_says) in [
        (Trust::ephemeral(), Trust::ephemeral(), "different cluster secrets", "different cluster secrets"),
        (Trust::ephemeral(), ours.clone(), "set staddle.tls.dir for both", "set staddle.tls.dir for both"),
        (ours.clone(), Trust::ephemeral(), "set staddle.tls.dir for both", "set staddle.tls.dir for both"),
        (theirs, ours, "from another authority", "it refused this host's certificate"),
    ] {
        let (listener, address) = listen().await;
        let (called, heard) =
            tokio::join!(caller.connect(&address, Purpose::Calls), hear(&listener, &server));
        let (called, heard) = (called.err().unwrap(), heard.err().unwrap());
        assert_eq!(called.kind(), io::ErrorKind::PermissionDenied);
        assert!(
            called.to_string().contains(caller_says) && called.to_string().contains(&address),
            "{called}"
        );
        assert!(heard.contains(server_says), "{heard}");
    }
}

#[tokio::test]
async fn a_relay_passes_tls_and_not_the_secrets_proof() {
    for ([caller, server], passes) in [(certified(), true), (sharing_a_secret(), false)] {
        let ((relay, relay_address), (listener, address)) = (listen().await, listen().await);
        tokio::spawn(async move {
            let (mut near, mut far) = (relay.accept().await?.0, TcpStream::connect(address).await?);
            copy_bidirectional(&mut near, &mut far).await
        });
        let (called, heard) =
            tokio::join!(caller.connect(&relay_address, Purpose::Lock), hear(&listener, &server));
        assert_eq!(called.is_ok(), passes);
        assert_eq!(
            heard.err().map(|refusal| refusal.ends_with("a relay between them")),
            (!passes).then_some(true)
        );
    }
}

#[tokio::test]
async fn a_server_that_sends_the_callers_proof_back_is_refused() {
    let (listener, address) = listen().await;
    let mirror = async {
        let (mut stream, mut heard) = (listener.accept().await.unwrap().0, [0; 65]);
        stream.read_exact(&mut heard[..7]).await.unwrap();
        stream.write_all(&[0; 33]).await.unwrap();
        stream.read_exact(&mut heard).await.unwrap();
        stream.write_all(&[&[0], &heard[32..64]].concat()).await.unwrap();
        stream
    };
    let trust = Trust::ephemeral();
    let (called, _stream) = tokio::join!(trust.connect(&address, Purpose::Calls), mirror);
    assert!(called.err().unwrap().to_string().contains("different cluster secrets"));
}

#[tokio::test]
async fn a_caller_needs_a_daemons_certificate_from_the_clusters_authority() {
    let root = tempdir().unwrap();
    let authority = |name: &str| {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    };
    let (ours, theirs) = (authority("ours"), authority("theirs"));
    let issue = |directory: &str, name: &str, issuer: &CertifiedIssuer<'_, KeyPair>| {
        let (directory, key) = (root.path().join(directory), KeyPair::generate().unwrap());
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, issuer).unwrap();
        let files = TlsFiles::in_directory(&directory);
        fs::create_dir(&directory).unwrap();
        fs::write(&files.authority, ours.pem()).unwrap();
        fs::write(&files.certificate, certificate.pem()).unwrap();
        fs::write(&files.key, key.serialize_pem()).unwrap();
        fs::set_permissions(&files.key, fs::Permissions::from_mode(0o600)).unwrap();
        files
    };
    let daemon = issue("daemon", tls::DAEMON_NAME, &ours);
    let server = trusting(&root.path().join("daemon"));
    for (files, refusal) in [
        (daemon.clone(), None),
        (issue("user", "alice.example.com", &ours), Some("lacks the name daemon.staddle.invalid")),
        (issue("foreign", tls::DAEMON_NAME, &theirs), Some("from another authority")),
        (TlsFiles { key: root.path().join("none"), ..daemon }, Some("it has no certificate")),
    ] {
        let (listener, address) = listen().await;
        let call = async {
            let mut stream = TcpStream::connect(&address).await?;
            stream.write_all(&greeting(b'c')).await?;
            stream.read_u8().await?;
            let connector = presenting(&files);
            let mut stream = connector.connect(tls::daemon_name(), stream).await?;
            stream.write_u8(Purpose::Calls as u8).await?;
            stream.flush().await?;
            stream.read_u8().await
        };
        let (verdict, heard) = tokio::join!(call, hear(&listener, &server));
        assert_eq!(verdict.is_ok_and(|verdict| verdict == 0), refusal.is_none());
        match (heard.err(), refusal) {
            (None, None) => {}
            (Some(heard), Some(expected)) if heard.ends_with(expected) => {}
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn a_crowd_of_strangers_is_bounded_and_keeps_no_daemon_out() {
    const STRANGERS: usize = 300;
    // The server's room for strangers follows from this limit, and is then well under their number.
    let mut limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    limit.current = Some(1000);
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();

    let ((listener, address), trust) = (listen().await, Trust::ephemeral());
    let proven = tokio::spawn(accept_proven(listener, trust.clone()).boxed().into_future());
    let mut strangers = Vec::new();
    for number in 0..STRANGERS {
        let mut stream = TcpStream::connect(&address).await.unwrap();
        stream.write_all(&greeting(b's')[..number % 8]).await.unwrap();
        strangers.push(stream);
    }
    timeout(PATIENCE, trust.connect(&address, Purpose::Lock)).await.unwrap().unwrap();
    let (first, _still_listening) = proven.await.unwrap();
    assert_eq!(first.unwrap().1, Purpose::Lock);
    assert_eq!(timeout(PATIENCE, strangers[0].read(&mut [0])).await.unwrap().unwrap(), 0);
}
