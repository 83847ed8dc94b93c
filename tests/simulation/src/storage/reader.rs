//! A client that reads whole files, open or closed, while the faults go on.

use std::rc::Rc;

use rand::seq::IndexedRandom;
use staddle_datanode::{replica::Refusal, store::Store};
use staddle_proto::{Block, checksum::Checksum, hadoop::LocatedBlockProto};

use super::{
    cluster::{Cluster, SETTINGS},
    oracle::File,
    rule,
};
use crate::engine::Process;

struct Reader {
    cluster: Rc<Cluster>,
    process: Process,
}

pub fn start(cluster: &Rc<Cluster>) {
    let reader = Reader { cluster: cluster.clone(), process: cluster.start_client("reader") };
    reader.process.clone().spawn(async move {
        while reader.cluster.think(&reader.process).await {
            let file =
                reader.cluster.oracle.files.borrow().choose(&mut *reader.process.sim().random()).cloned();
            if let Some(file) = file {
                reader.check(&file).await;
            }
        }
    });
}

/// The whole file, or `None` if Java's client would fail.
pub async fn read(cluster: &Rc<Cluster>, file: &File) -> Option<Vec<u8>> {
    Reader { cluster: cluster.clone(), process: cluster.world.clone() }.read(file).await
}

impl Reader {
    async fn check(&self, file: &File) {
        let (version, promised) = (file.version.get(), file.promised.get());
        let Some(bytes) = self.read(file).await else { return self.process.note("reader: failed") };
        if file.version.get() == version {
            self.process.note("reader: read a file");
            self.cluster.oracle.check_bytes(file, 0, &bytes);
            let promised = if file.has_flipped_record.get() { 0 } else { promised };
            self.cluster.oracle.require(
                rule::VISIBILITY,
                file,
                bytes.len() as u64,
                promised.min(file.promised.get()),
            );
        }
    }

    async fn read(&self, file: &File) -> Option<Vec<u8>> {
        let path = file.path.clone();
        let locate =
            self.cluster.ask(&self.process, move |tx| Ok(tx.read().open(&path, 0, i64::MAX as u64)?.0));
        let (mut located, mut bytes) = (locate.await.ok()?.decode().locations?, Vec::new());
        if let Some(mut last) = located.last_block.filter(|_| !located.is_last_block_complete) {
            last.b.num_bytes = Some(self.visible_length(&last).await?);
            located.blocks.retain(|block| block.b.block_id != last.b.block_id);
            located.blocks.push(last);
            self.process.note("reader: asked for the length of an open block");
        }
        for block in located.blocks.iter().filter(|block| block.b.num_bytes() > 0) {
            bytes.extend(self.read_block(block).await?);
        }
        Some(bytes)
    }

    /// A block that every DataNode denies having is taken to be empty.
    async fn visible_length(&self, located: &LocatedBlockProto) -> Option<u64> {
        let block = Block::from(&located.b);
        let mut is_empty = !located.locs.is_empty() || block.length == 0;
        for node in &located.locs {
            let answer = self.ask(node.id.xfer_port, move |store| store.visible_length(block)).await;
            self.process.trace(format_args!("is told {answer:?} of {block:?} by dn{}", node.id.xfer_port));
            match answer {
                Some(Ok(length)) => return Some(length),
                Some(Err(Refusal::NotFound)) => {}
                _ => is_empty = false,
            }
        }
        is_empty.then_some(0)
    }

    async fn read_block(&self, located: &LocatedBlockProto) -> Option<Vec<u8>> {
        let block = Block::from(&located.b);
        for node in &located.locs {
            let Some((checksum, sums, mut data)) =
                self.ask(node.id.xfer_port, move |store| serve(store, block)).await.flatten()
            else {
                continue;
            };
            if checksum.verify(&data, &sums).is_ok() {
                data.truncate(block.length as usize);
                return Some(data);
            }
            self.process.note("reader: reported a bad replica");
            let uuid = node.id.datanode_uuid.clone();
            _ = self
                .cluster
                .ask(&self.process, move |tx| {
                    tx.state.blocks.report_bad(block, &uuid, &tx.state.ledger.namespace);
                    Ok(())
                })
                .await;
        }
        None
    }

    async fn ask<T: 'static>(&self, port: u32, work: impl FnOnce(&Store) -> T + 'static) -> Option<T> {
        let (cluster, node) = (self.cluster.clone(), self.cluster.datanode(port));
        let server = node.process.clone();
        let call = self.process.call(&server, async move { node.work(&cluster, || work(&node.store)).await });
        self.process.timeout(SETTINGS.datanode.socket_timeout, call).await?.ok()
    }
}

/// The stored checksums and data, widened to a whole chunk and not verified.
pub fn serve(store: &Store, block: Block) -> Option<(Checksum, Vec<u8>, Vec<u8>)> {
    let (_, reader) =
        store.read(block.id, block.stamp).ok().filter(|(_, reader)| reader.length() >= block.length)?;
    let (checksum, mut sums, mut data) = (reader.checksum(), Vec::new(), Vec::new());
    let range = 0..reader.length().min(block.length.next_multiple_of(checksum.chunk_bytes() as u64));
    reader.read_sums(range.clone(), &mut sums).and_then(|()| reader.read_data(range, &mut data)).ok()?;
    Some((checksum, sums, data))
}
