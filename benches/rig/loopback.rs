//! The least that a call and a byte cost on the loopback interface: two threads that only read and write.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

const DURATION: Duration = Duration::from_secs(1);
const CALL_BYTES: usize = 200;
const PIECE_BYTES: usize = 1 << 20;

pub fn measure() -> Result<Value> {
    let (round_trip, server_cpu) = exchange(CALL_BYTES, CALL_BYTES)?;
    let (piece, _) = exchange(PIECE_BYTES, 0)?;
    Ok(json!({
        "round_trip_us": round_trip * 1e6,
        "round_trip_cpu_us": server_cpu * 1e6,
        "loopback_mib_per_second": 1.0 / piece,
    }))
}

/// The seconds, and the server's CPU seconds, for each request.
fn exchange(request_bytes: usize, reply_bytes: usize) -> Result<(f64, f64)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let (mut server, _) = listener.accept()?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let serving = thread::spawn(move || {
        let mut buffer = vec![0; request_bytes];
        while server.read_exact(&mut buffer).and_then(|()| server.write_all(&buffer[..reply_bytes])).is_ok() {
        }
        clock_gettime(ClockId::ThreadCPUTime)
    });
    let (mut buffer, mut count, began) = (vec![1; request_bytes], 0.0, Instant::now());
    while began.elapsed() < DURATION {
        client.write_all(&buffer)?;
        client.read_exact(&mut buffer[..reply_bytes])?;
        count += 1.0;
    }
    let elapsed = began.elapsed();
    drop(client);
    let cpu = Duration::try_from(serving.join().expect("the server does not panic"))?;
    Ok((elapsed.as_secs_f64() / count, cpu.as_secs_f64() / count))
}
