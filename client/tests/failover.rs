//! How calls move between NameNodes, against servers that follow a script.

use std::{collections::VecDeque, future::pending, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use staddle_client::{Client, ClientError};
use staddle_config::Config;
use staddle_proto::hadoop::{DeleteResponseProto, HaServiceStateProto, HaServiceStateResponseProto};
use staddle_rpc::{Call, CallError, Gate, RemoteError, Service, exception};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Serve,
    Throw(&'static str),
    Disconnect,
    Freeze,
}

/// Every `delete` that arrived, and at which NameNode.
type Log = Arc<Mutex<Vec<(usize, Call)>>>;

struct NameNode {
    number: usize,
    /// The last step repeats.
    script: Mutex<VecDeque<Step>>,
    log: Log,
}

impl Service for NameNode {
    async fn call(self: Arc<Self>, call: Call) -> Result<Bytes, CallError> {
        let step = self.script.lock()[0];
        if &*call.method == "getHAServiceState" {
            let state =
                if step == Step::Serve { HaServiceStateProto::Active } else { HaServiceStateProto::Standby };
            return Ok(HaServiceStateResponseProto { state: state.into() }.encode_to_vec().into());
        }
        self.log.lock().push((self.number, call));
        if self.script.lock().len() > 1 {
            self.script.lock().pop_front();
        }
        match step {
            Step::Serve => Ok(DeleteResponseProto { result: true }.encode_to_vec().into()),
            Step::Throw(class) => Err(RemoteError::new(class, "refused").into()),
            Step::Disconnect => Err(CallError::Disconnect),
            Step::Freeze => pending().await,
        }
    }
}

async fn start(scripts: [&[Step]; 2], settings: &[(&str, &str)]) -> (Client, Log) {
    let log = Log::default();
    let mut addresses = Vec::new();
    for (number, script) in (1..).zip(scripts) {
        let listener = staddle_rpc::listen("127.0.0.1:0", "test").await.unwrap();
        addresses.push(listener.local_addr().unwrap().to_string());
        let namenode =
            NameNode { number, script: Mutex::new(script.iter().copied().collect()), log: log.clone() };
        tokio::spawn(staddle_rpc::serve(
            listener,
            Arc::new(namenode),
            Gate::simple(),
            None,
            CancellationToken::new(),
        ));
    }
    let cluster = [
        ("dfs.nameservices", "test"),
        ("dfs.ha.namenodes.test", "nn1,nn2"),
        ("dfs.namenode.rpc-address.test.nn1", &addresses[0]),
        ("dfs.namenode.rpc-address.test.nn2", &addresses[1]),
    ];
    (Client::from_config(&Config::from_pairs(cluster.iter().chain(settings).copied())).unwrap(), log)
}

/// The NameNode and the retry count of each attempt, which must all be of one call.
fn attempts(log: &Log) -> Vec<(usize, i32)> {
    let log = std::mem::take(&mut *log.lock());
    let ids = |call: &Call| (call.client_id.unwrap(), call.call_id);
    assert!(log.iter().all(|(_, call)| ids(call) == ids(&log[0].1)));
    log.iter().map(|(number, call)| (*number, call.retry_count)).collect()
}

const STANDBY: Step = Step::Throw(exception::STANDBY);

#[tokio::test]
async fn the_active_is_found_and_remembered() {
    let (client, log) = start([&[STANDBY], &[STANDBY, Step::Serve]], &[]).await;
    assert_eq!(client.delete("/a", false).await, Ok(true));
    assert_eq!(attempts(&log), [(1, 0), (2, 0), (1, 0), (2, 0)]);
    assert_eq!(client.delete("/a", false).await, Ok(true));
    assert_eq!(attempts(&log), [(2, 0)]);
}

#[tokio::test]
async fn a_call_in_doubt_is_resent_as_a_retry() {
    let (client, log) = start([&[Step::Disconnect, Step::Serve], &[Step::Disconnect]], &[]).await;
    assert_eq!(client.delete("/a", false).await, Ok(true));
    assert_eq!(attempts(&log), [(1, 0), (2, 1), (1, 2)]);
}

#[tokio::test]
async fn retriable_stays_on_its_namenode_and_other_errors_are_final() {
    let script = [Step::Throw(exception::RETRIABLE), Step::Throw(exception::SAFE_MODE)];
    let (client, log) = start([&script, &[STANDBY]], &[]).await;
    assert!(client.delete("/a", false).await.unwrap_err().is(exception::SAFE_MODE));
    assert_eq!(attempts(&log), [(1, 0), (1, 0)]);
}

#[tokio::test]
async fn a_frozen_namenode_is_left_once_another_is_active() {
    let (client, log) = start([&[Step::Freeze], &[Step::Serve]], &[("ipc.client.rpc-timeout.ms", "0")]).await;
    assert_eq!(client.delete("/a", false).await, Ok(true));
    assert_eq!(attempts(&log).last(), Some(&(2, 1)));
}

#[tokio::test]
async fn giving_up_names_what_each_namenode_did() {
    let settings = [("ipc.client.rpc-timeout.ms", "1000"), ("staddle.client.retry.timeout", "0")];
    let (client, _) = start([&[Step::Freeze], &[STANDBY]], &settings).await;
    let causes = "nn1: no answer within 1s; nn2: refused".into();
    assert_eq!(
        client.delete("/a", false).await,
        Err(ClientError::Unavailable { nameservice: "test".into(), causes })
    );
}
