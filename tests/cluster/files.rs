//! Files whose contents follow from their paths, so that any acknowledged path can be checked later.

use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, stream};
use staddle_client::{Client, ClientError, CreateOptions};
use staddle_rpc::Login;

use crate::harness::{Cluster, block_on, wait_until};

const FILES_AT_ONCE: usize = 8;

fn content(path: &str) -> Bytes {
    path.repeat(100).into()
}

pub async fn write(client: &Client, path: &str, replication: Option<u16>) -> Result<(), ClientError> {
    let mut writer = client.create(path, CreateOptions { replication, overwrite: false }).await?;
    writer.write(content(path)).await?;
    writer.close().await
}

async fn read(client: &Client, path: &str) -> Result<Vec<u8>, ClientError> {
    let (mut reader, mut bytes) = (client.open(path).await?, Vec::new());
    while let Some(piece) = reader.read().await? {
        bytes.extend(piece);
    }
    Ok(bytes)
}

pub fn paths(dir: &str, numbers: Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("{dir}/file{number}")).collect()
}

impl Cluster {
    pub fn client(&self) -> Client {
        block_on(async { Client::from_config(&self.config()) }).unwrap()
    }

    pub fn client_of(&self, user: &str) -> Client {
        let own = self.client();
        Client::with_login(own.nameservice().clone(), own.settings().clone(), Login::simple(user))
    }

    pub fn write(&self, paths: &[String]) {
        let client = &self.client();
        block_on(stream::iter(paths).for_each_concurrent(FILES_AT_ONCE, async |path| {
            write(client, path, None).await.unwrap();
        }));
    }

    pub fn assert_holds(&self, paths: &[String]) {
        let client = &self.client();
        block_on(stream::iter(paths).for_each_concurrent(FILES_AT_ONCE, async |path| {
            assert!(read(client, path).await.unwrap() == content(path), "{path} has other bytes");
        }));
    }

    pub fn exists(&self, path: &str) -> bool {
        block_on(self.client().status(path)).unwrap().is_some()
    }

    /// `cluster start` returns once each DataNode has found a NameNode, which need not be the active.
    #[track_caller]
    pub fn await_datanodes(&self, count: usize) {
        wait_until(&format!("{count} live DataNodes"), || {
            self.fsck_figure("/", "Number of data-nodes") == count
        });
    }

    /// Runs fsck, which must find `path` healthy, and returns the figure after `label`.
    #[track_caller]
    pub fn fsck_figure(&self, path: &str, label: &str) -> usize {
        let report = self.staddle(&format!("fsck {path}")).success();
        assert!(report.ends_with(&format!("The filesystem under path '{path}' is HEALTHY\n")), "{report}");
        let (_, rest) = report.split_once(&format!("{label}:")).expect(&report);
        rest.split_whitespace().next().unwrap().parse().unwrap()
    }
}
