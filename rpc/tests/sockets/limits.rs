//! Clients that ask too much, or too slowly.

use std::time::Duration;

use staddle_proto::hadoop::rpc_response_header_proto::RpcStatusProto;
use tokio::time::{sleep, timeout};

use super::*;

/// The server's bound on the calls that one connection has waiting.
const MAX_PENDING_CALLS: usize = 8192;
/// Less than any default timeout, so that a close is the doing of the limit under test.
const PATIENCE: Duration = Duration::from_secs(50);

/// Reads until the server closes or resets the connection.
async fn until_closed(stream: &mut TcpStream) {
    let _ = timeout(PATIENCE, tokio::io::copy(stream, &mut tokio::io::sink())).await.expect("it stayed open");
}

/// Sends `piece` now and then, until that fails.
async fn trickle(mut stream: TcpStream, piece: &[u8]) {
    let sending = async {
        while stream.write_all(piece).await.is_ok() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, sending).await.expect("it stayed open");
}

fn requests(count: i32, method: &'static str) -> Vec<u8> {
    opening().into_iter().chain((0..count).flat_map(|id| request(id, method))).collect()
}

#[tokio::test]
async fn calls_past_the_bound_start_only_when_others_finish() {
    let server = Server::start().await;
    let calls = MAX_PENDING_CALLS + 100;
    let requests = (0..calls).flat_map(|id| request(id as i32, "wait"));
    let mut stream = server.send(&opening().into_iter().chain(requests).collect::<Vec<_>>()).await;
    server.until_waiting(MAX_PENDING_CALLS).await;
    server.serve_others().await;
    assert_eq!(*server.fixture.waiting.borrow(), MAX_PENDING_CALLS);
    server.fixture.release.cancel();
    for _ in 0..calls {
        assert_eq!(read_reply(&mut stream).await.0.status(), RpcStatusProto::Success);
    }
}

#[tokio::test]
async fn a_client_that_reads_no_replies_is_not_served_until_it_does() {
    let server = Server::start().await;
    let requests = (0..200).flat_map(|id| request(id, "large"));
    let mut stream = server.send(&opening().into_iter().chain(requests).collect::<Vec<_>>()).await;
    server.serve_others().await;
    // The kernel's socket buffers take some.
    assert!(server.fixture.large_replies.load(SeqCst) < 100);
    for id in 0..200 {
        assert_eq!(read_reply(&mut stream).await.0.call_id, id);
    }
}

#[tokio::test]
async fn the_handshake_has_one_deadline_however_it_trickles() {
    let server = Server::start_with(Fixture::default(), &[("staddle.rpc.handshake.timeout", "100ms")]).await;
    until_closed(&mut server.send(b"").await).await;
    until_closed(&mut server.send(b"hrp").await).await;
    trickle(server.send(&[PREAMBLE, &[0, 1, 0, 0]].concat()).await, &[0]).await;
}

#[tokio::test]
async fn a_stalled_client_is_closed_and_an_idle_or_waiting_one_is_not() {
    let server = Server::start_with(Fixture::default(), &[("staddle.rpc.stall.timeout", "100ms")]).await;
    let (mut idle, mut waiting) = (server.send(&opening()).await, server.send(&requests(1, "wait")).await);
    trickle(server.send(&[&opening()[..], &[0, 1, 0, 0]].concat()).await, &[0]).await;
    trickle(server.send(&requests(200, "large")).await, &request(0, "large")).await;
    server.fixture.release.cancel();
    idle.write_all(&request(0, "echo")).await.unwrap();
    for stream in [&mut idle, &mut waiting] {
        assert_eq!(read_reply(stream).await.0.status(), RpcStatusProto::Success);
    }
}

#[tokio::test]
async fn a_full_server_sheds_strangers_and_then_the_idlest() {
    let server = Server::start_with(Fixture::default(), &[("ipc.server.max.connections", "16")]).await;
    let (client, mut crowd) = (server.connect().await, Vec::new());
    call(&client, "echo", "").await.unwrap();
    for _ in 0..50 {
        crowd.push(server.send(b"hr").await);
    }
    until_closed(&mut crowd[30]).await;
    for _ in 0..50 {
        call(&client, "echo", "").await.unwrap();
        let mut stream = server.send(&requests(1, "echo")).await;
        read_reply(&mut stream).await;
        crowd.push(stream);
    }
    until_closed(&mut crowd[50]).await;
    assert!(!client.is_closed());
}

#[tokio::test]
async fn past_the_budget_the_greediest_are_closed() {
    let server = Server::start_with(Fixture::default(), &[("staddle.rpc.max.buffered.bytes", "8m")]).await;
    let client = server.connect().await;
    // A length alone costs nothing.
    let mut sender = server.send(&[&opening()[..], &(100_u32 << 20).to_be_bytes()].concat()).await;
    let mut hoarder = server.send(&requests(1000, "late")).await;
    server.serve_others().await;
    assert!(server.gate.buffered_bytes() < 2 << 20);

    assert!(sender.write_all(&vec![0; 99 << 20]).await.is_err());
    server.fixture.release.cancel();
    until_closed(&mut hoarder).await;
    assert!(server.fixture.large_replies.load(SeqCst) <= 9);
    assert_eq!(call(&client, "large", "").await.unwrap().len(), 1 << 20);
}

#[tokio::test]
async fn a_small_waiting_call_is_charged_for_the_buffer_that_it_keeps() {
    let server = Server::start_with(Fixture::default(), &[("staddle.rpc.max.buffered.bytes", "8m")]).await;
    let pair = [frame(-4, &[vec![0; 1 << 20]]), request(0, "wait")].concat();
    trickle(server.send(&opening()).await, &pair).await;
    server.until_waiting(0).await;
}
