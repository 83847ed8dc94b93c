//! A client that takes its files through their lives, one step at a time, and cleans up after its writers.

use std::{rc::Rc, time::Duration};

use rand::Rng;
use staddle_namenode::ops::{NewFile, Outcome, Writing};
use staddle_proto::{
    Encoded, InodeId,
    hadoop::{HdfsFileStatusProto, LocatedBlockProto},
};

use super::{
    cluster::{BLOCK_BYTES, Cluster},
    oracle::{File, Tenure},
    rule,
    writer::{Lease, write},
};
use crate::engine::{Broken, Process, millis};

const RETRY: Duration = Duration::from_secs(4);

struct Owner {
    cluster: Rc<Cluster>,
    process: Process,
}

/// A file that has just been opened, with its last block if that has room.
type Opened = (String, (Encoded<HdfsFileStatusProto>, Option<Encoded<LocatedBlockProto>>));

/// The future ends when the faults have, and each of this owner's files is closed.
pub fn start(cluster: &Rc<Cluster>, number: usize) -> impl Future<Output = Result<(), Broken>> + use<> {
    let owner = Owner { cluster: cluster.clone(), process: cluster.start_client(&format!("owner{number}")) };
    cluster.world.call(&owner.process.clone(), owner.run())
}

impl Owner {
    async fn run(self) {
        let (cluster, sim) = (&self.cluster, self.process.sim());
        while cluster.think(&self.process).await {
            let replication = (*sim.pick(&[1, 2, 2, 3, 3, 3, 3, 4])).min(cluster.data_hosts.len() as u32);
            let file = cluster.oracle.add_file(format!("/f{}", cluster.next_number()), replication > 1);
            let is_kept = tokio::select! {
                biased;
                () = file.forfeited.notified() => false,
                () = self.tend(&file, replication) => sim.chance(0.7),
            };
            if !is_kept {
                cluster.oracle.remove_file(&file);
                self.insist(async || delete(cluster, &self.process, &file).await).await;
                self.process.note("file: deleted");
            }
        }
    }

    async fn tend(&self, file: &Rc<File>, replication: u32) {
        let (cluster, sim) = (&self.cluster, self.process.sim());
        self.write(file, self.insist(async || self.create(file, replication).await).await).await;
        while sim.chance(0.75) && cluster.think(&self.process).await {
            match sim.number(0..6) {
                0 => self.truncate(file).await,
                1 => {
                    let (path, replication) =
                        (file.path.clone(), sim.number(2..cluster.data_hosts.len() as u64 + 1) as u32);
                    _ = cluster.change(&self.process, move |tx| tx.set_replication(&path, replication)).await;
                    self.process.note("file: given another replication");
                }
                _ => {
                    let opened = self.append(file).await;
                    cluster.oracle.require(
                        rule::DURABILITY,
                        file,
                        opened.1.0.decode().length,
                        file.promised.get(),
                    );
                    self.write(file, opened).await;
                }
            }
        }
    }

    /// Starts a writer, and returns once the file is closed.
    async fn write(&self, file: &Rc<File>, mut opened: Opened) {
        let (cluster, sim) = (&self.cluster, self.process.sim());
        loop {
            let (holder, (status, last)) = opened;
            let (status, last) = (status.decode(), last.map(|last| last.decode()));
            let mut content =
                vec![0; sim.number(1..*sim.pick(&[300, BLOCK_BYTES, 3 * BLOCK_BYTES])) as usize];
            sim.random().fill_bytes(&mut content);
            file.bytes.borrow_mut().extend(content);
            let (tenure, writer) =
                (cluster.oracle.begin(file), Process::start(self.process.machine(), &holder));
            cluster.writers.borrow_mut().push(writer.clone());
            let lease = Lease {
                path: file.path.as_str().into(),
                id: InodeId(status.file_id()),
                holder: holder.into(),
            };
            let writing = write(cluster.clone(), writer.clone(), tenure.clone(), lease, status, last);
            // Sometimes the file is taken from a writer that is still at work.
            let patience = if sim.chance(0.15) { sim.span(0..4_000) } else { millis(600_000) };
            if self.process.timeout(patience, self.process.call(&writer, writing)).await == Some(Ok(Some(())))
            {
                return self.confirm(&tenure).await;
            }
            match sim.number(0..10) {
                0 => {
                    opened = self.append(file).await;
                    self.process.note("lease: taken after the soft limit");
                    cluster.oracle.end(&tenure, opened.1.0.decode().length);
                    continue;
                }
                1..3 if cluster.is_long => {
                    self.closed_length(file, 15 * RETRY).await;
                    self.process.note("lease: left to the hard limit");
                }
                _ => {
                    let recover = |path: String| move |tx: &mut Writing<'_>| tx.recover_lease(&path);
                    while cluster.change(&self.process, recover(file.path.clone())).await != Ok(true) {
                        self.process.sleep(sim.span(100..4_000)).await;
                    }
                    self.process.note("lease: recovered on request");
                }
            }
            return self.confirm(&tenure).await;
        }
    }

    async fn confirm(&self, tenure: &Tenure) {
        self.cluster.oracle.end(tenure, self.closed_length(&tenure.file, RETRY).await);
    }

    async fn create(&self, file: &File, replication: u32) -> Outcome<Opened> {
        let holder = format!("w{}", self.cluster.next_number());
        let (path, same_path, name) = (file.path.clone(), file.path.clone(), holder.clone());
        let create = move |tx: &mut Writing<'_>| {
            let (create, overwrite, create_parent) = (true, false, true);
            let block_size = BLOCK_BYTES;
            let new = NewFile {
                path: &path,
                holder: &name,
                mode: 0o644.into(),
                replication,
                block_size,
                create,
                overwrite,
                create_parent,
                ..NewFile::default()
            };
            Ok((tx.create(&new)?, None))
        };
        Ok((
            holder,
            self.cluster
                .change_once(&self.process, create, move |view| view.opened_before(&same_path))
                .await?,
        ))
    }

    async fn append(&self, file: &File) -> Opened {
        let append = async || {
            let holder = format!("w{}", self.cluster.next_number());
            let (path, same_path, name) = (file.path.clone(), file.path.clone(), holder.clone());
            let append = move |tx: &mut Writing<'_>| tx.append(&path, &name, false);
            Ok((
                holder,
                self.cluster
                    .change_once(&self.process, append, move |view| view.opened_before(&same_path))
                    .await?,
            ))
        };
        let opened = self.insist(append).await;
        self.process.note("file: opened for append");
        opened
    }

    async fn truncate(&self, file: &File) {
        let length = self.process.sim().number(0..file.promised.get() + 1);
        file.promised.set(length);
        let truncate = async || {
            let path = file.path.clone();
            self.cluster
                .change_once(&self.process, move |tx| tx.truncate(&path, length, "owner"), |_| Ok(false))
                .await
        };
        self.insist(truncate).await;
        self.cluster.oracle.require(rule::DURABILITY, file, self.closed_length(file, RETRY).await, length);
        file.cut(length);
        self.process.note("file: truncated");
    }

    /// Waits until the file is closed.
    async fn closed_length(&self, file: &File, interval: Duration) -> u64 {
        loop {
            let path = file.path.clone();
            let look = move |tx: &mut Writing<'_>| {
                let inode = tx.read().resolve(&path)?.file()?;
                Ok(inode.writer().is_none().then(|| inode.length()))
            };
            if let Some(length) =
                self.cluster.ask(&self.process, look).await.expect("only its owner deletes a file")
            {
                return length;
            }
            self.process.sleep(interval).await;
        }
    }

    async fn insist<T>(&self, attempt: impl AsyncFn() -> Outcome<T>) -> T {
        loop {
            match attempt().await {
                Ok(done) => return done,
                Err(fault) => self.process.trace(format_args!("{fault:?}")),
            }
            self.process.sleep(RETRY).await;
        }
    }
}

/// Goes ahead in safe mode, as after an operator has ended a wait for a block that is gone for good.
pub async fn delete(cluster: &Rc<Cluster>, client: &Process, file: &File) -> Outcome<bool> {
    let path = file.path.clone();
    let delete = move |tx: &mut Writing<'_>| tx.delete(&path, false);
    if file.is_forfeit.get() {
        cluster.ask(client, delete).await
    } else {
        cluster.change(client, delete).await
    }
}
