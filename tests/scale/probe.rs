//! A client on a thread of its own that times getFileInfo on one NameNode, which may be an observer.

use std::sync::mpsc::{self, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use prost::Message;
use staddle_proto::hadoop::{GetFileInfoRequestProto, GetFileInfoResponseProto};
use staddle_rpc::{CallTag, Connection, RpcError, exception, protocol};

const CALL_PAUSE: Duration = Duration::from_millis(2);

/// A call that an observer answers once it has reached txid `seen`, and that no retry cache keeps.
pub async fn ask<Response: Message + Default>(
    connection: &Connection,
    seen: i64,
    method: &str,
    request: &impl Message,
) -> Response {
    let tag = CallTag { retry_count: -1, seen_txid: Some(seen), ..CallTag::fresh() };
    // A stalled machine makes a NameNode refuse for a moment.
    let is_passing = |error: &RpcError| {
        [exception::RETRIABLE, exception::OBSERVER_RETRY_ON_ACTIVE].iter().any(|class| error.is(class))
    };
    loop {
        match connection.call_tagged(tag, method, request).await {
            Err(error) if is_passing(&error) => tokio::time::sleep(CALL_PAUSE).await,
            answer => return answer.expect(method),
        }
    }
}

pub async fn exists(connection: &Connection, seen: i64, path: String) -> bool {
    let request = GetFileInfoRequestProto { src: path };
    ask::<GetFileInfoResponseProto>(connection, seen, "getFileInfo", &request).await.fs.is_some()
}

pub struct Probe {
    running: mpsc::Sender<()>,
    caller: JoinHandle<Vec<Duration>>,
}

impl Probe {
    /// Each path that `choose` gives must exist.
    pub fn start(namenode: &str, choose: impl Fn() -> String + Send + 'static) -> Self {
        let (namenode, (running, watch)) = (namenode.to_owned(), mpsc::channel());
        let caller = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let connection =
                runtime.block_on(Connection::open(&namenode, protocol::CLIENT, "probe")).unwrap();
            let mut times = Vec::new();
            while times.is_empty() || watch.try_recv() == Err(TryRecvError::Empty) {
                let (path, called) = (choose(), Instant::now());
                assert!(runtime.block_on(exists(&connection, 0, path)));
                times.push(called.elapsed());
                thread::sleep(CALL_PAUSE);
            }
            times
        });
        Self { running, caller }
    }

    /// Its figures, in words.
    pub fn finish(self) -> String {
        drop(self.running);
        let mut times = self.caller.join().unwrap();
        times.sort_unstable();
        let [median, p99, p999, most] =
            [500, 990, 999, 1_000].map(|rank| times[(times.len() - 1) * rank / 1_000]);
        format!(
            "{} getFileInfo calls: median {median:.2?}, p99 {p99:.2?}, p99.9 {p999:.2?}, most {most:.2?}",
            times.len()
        )
    }
}
