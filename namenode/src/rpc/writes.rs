//! ClientProtocol's calls for writers.

use staddle_proto::hadoop::*;
use staddle_proto::{Block, Encoded, InodeId, Wire};
use staddle_rpc::{CallError, exception};

use super::{Exchange, Reply, check_datanodes, empty, reply};
use crate::blocks::Wishes;
use crate::ops::{CreateMode, FileRef, NewFile, Reading, Writing};

impl Exchange<'_> {
    pub(super) async fn create(&self) -> Reply {
        let asked: CreateRequestProto = self.call.decode()?;
        super::absent::check_not_erasure_coded(asked.ec_policy_name())?;
        let new = NewFile {
            path: &asked.src,
            holder: &asked.client_name,
            mode: CreateMode { masked: asked.masked.perm, unmasked: asked.unmasked.map(|mode| mode.perm) },
            replication: asked.replication,
            block_size: asked.block_size,
            create: has(asked.create_flag, CreateFlagProto::Create),
            overwrite: has(asked.create_flag, CreateFlagProto::Overwrite),
            create_parent: asked.create_parent,
            policy: asked.storage_policy(),
            lazy_persist: has(asked.create_flag, CreateFlagProto::LazyPersist),
        };
        let status = self.node.change_once(
            self.request,
            |tx| tx.create(&new),
            |view| Ok(view.opened_before(new.path)?.0),
        );
        reply_holding(status.await?)
    }

    pub(super) async fn append(&self) -> Reply {
        let asked: AppendRequestProto = self.call.decode()?;
        let new_block = has(asked.flag(), CreateFlagProto::NewBlock);
        let append = |tx: &mut Writing<'_>| tx.append(&asked.src, &asked.client_name, new_block);
        let (status, block) =
            self.node.change_once(self.request, append, |view| view.opened_before(&asked.src)).await?;
        let mut wire = Wire::default();
        block.iter().for_each(|block| wire.bytes(1, block));
        wire.bytes(2, status);
        Ok(wire.finish::<AppendResponseProto>().into())
    }

    pub(super) async fn add_block(&self) -> Reply {
        let asked: AddBlockRequestProto = self.call.decode()?;
        check_datanodes(asked.exclude_nodes.len() + asked.favored_nodes.len())?;
        let file = file_ref(&asked.src, asked.file_id, &asked.client_name);
        let previous = asked.previous.as_ref().map(Block::from);
        let is_set = |flag: AddBlockFlagProto| asked.flags.contains(&flag.into());
        let wishes = Wishes {
            writer: self.request.address.filter(|_| !is_set(AddBlockFlagProto::IgnoreClientLocality)),
            avoids_writer: is_set(AddBlockFlagProto::NoLocalWrite),
            favored: &asked.favored_nodes,
        };
        self.place_caller().await;
        let block =
            self.node.change(self.request, |tx| tx.add_block(file, previous, &asked.exclude_nodes, wishes));
        reply_holding(block.await?)
    }

    pub(super) async fn abandon_block(&self) -> Reply {
        let asked: AbandonBlockRequestProto = self.call.decode()?;
        let file = file_ref(&asked.src, asked.file_id, &asked.holder);
        empty(self.node.change(self.request, |tx| tx.abandon_block(file, Block::from(&asked.b))).await?)
    }

    pub(super) async fn additional_datanode(&self) -> Reply {
        let asked: GetAdditionalDatanodeRequestProto = self.call.decode()?;
        check_datanodes(asked.existings.len() + asked.excludes.len() + asked.num_additional_nodes as usize)?;
        let file = file_ref(&asked.src, asked.file_id, &asked.client_name);
        let existing = (asked.existings.as_slice(), asked.existing_storage_uuids.as_slice());
        let (block, count) = (Block::from(&asked.blk), asked.num_additional_nodes as usize);
        let block = self.node.change(self.request, |tx| {
            tx.additional_datanodes(file, block, existing, &asked.excludes, count)
        });
        reply_holding(block.await?)
    }

    pub(super) async fn update_block_for_pipeline(&self) -> Reply {
        let UpdateBlockForPipelineRequestProto { block, client_name } = self.call.decode()?;
        let block =
            self.node.change(self.request, |tx| tx.new_stamp(Block::from(&block), &client_name)).await?;
        reply_holding(block)
    }

    pub(super) async fn update_pipeline(&self) -> Reply {
        let asked: UpdatePipelineRequestProto = self.call.decode()?;
        check_datanodes(asked.new_nodes.len())?;
        let new = Block::from(&asked.new_block);
        let update = |tx: &mut Writing<'_>| {
            tx.update_pipeline(&asked.client_name, new, &asked.new_nodes, &asked.storage_i_ds)
        };
        empty(self.node.change_once(self.request, update, |_| Ok(())).await?)
    }

    pub(super) async fn fsync(&self) -> Reply {
        let asked: FsyncRequestProto = self.call.decode()?;
        let file = file_ref(&asked.src, asked.file_id, &asked.client);
        empty(
            self.node
                .change(self.request, |tx| tx.fsync(file, asked.last_block_length().max(0) as u64))
                .await?,
        )
    }

    pub(super) async fn complete(&self) -> Reply {
        let asked: CompleteRequestProto = self.call.decode()?;
        let file = file_ref(&asked.src, asked.file_id, &asked.client_name);
        let result = match self
            .node
            .change(self.request, |tx| tx.complete(file, asked.last.as_ref().map(Block::from)))
            .await
        {
            Err(CallError::Remote(error)) if error.class == exception::NOT_REPLICATED_YET => false,
            completed => completed.map(|()| true)?,
        };
        reply(CompleteResponseProto { result })
    }

    pub(super) async fn truncate(&self) -> Reply {
        let TruncateRequestProto { src, new_length, client_name } = self.call.decode()?;
        let is_done = |view: Reading<'_>| {
            let file = view.resolve(&src).ok().and_then(|resolved| resolved.target());
            Ok(!file.and_then(|file| file.writer()).is_some_and(|writer| writer.is_truncating))
        };
        let result = self
            .node
            .change_once(self.request, |tx| tx.truncate(&src, new_length, &client_name), is_done)
            .await?;
        reply(TruncateResponseProto { result })
    }

    pub(super) async fn concat(&self) -> Reply {
        let ConcatRequestProto { trg, srcs } = self.call.decode()?;
        empty(self.node.change_once(self.request, |tx| tx.concat(&trg, &srcs), |_| Ok(())).await?)
    }

    pub(super) async fn renew_lease(&self) -> Reply {
        let asked: RenewLeaseRequestProto = self.call.decode()?;
        empty(self.node.adjust(self.request, |tx| tx.renew_lease(&asked.client_name)).await?)
    }

    pub(super) async fn recover_lease(&self) -> Reply {
        let asked: RecoverLeaseRequestProto = self.call.decode()?;
        let result = self.node.change(self.request, |tx| tx.recover_lease(&asked.src)).await?;
        reply(RecoverLeaseResponseProto { result })
    }

    /// Staddle's own, like the next. Hadoop's `recoverLease` and `delete` do not ask who holds the lease.
    pub(super) async fn release_held_file(&self) -> Reply {
        let asked: RecoverLeaseRequestProto = self.call.decode()?;
        let file = file_ref(&asked.src, None, &asked.client_name);
        empty(self.node.change(self.request, |tx| tx.release_held_file(file)).await?)
    }

    pub(super) async fn delete_held_file(&self) -> Reply {
        let asked: RecoverLeaseRequestProto = self.call.decode()?;
        let delete = |tx: &mut Writing<'_>| tx.delete_held_file(&asked.src, &asked.client_name);
        empty(self.node.change_once(self.request, delete, |_| Ok(())).await?)
    }

    pub(super) async fn is_file_closed(&self) -> Reply {
        let asked: IsFileClosedRequestProto = self.call.decode()?;
        let result = self
            .node
            .read(self.request, |view| Ok(view.resolve(&asked.src)?.file()?.writer().is_none()))
            .await?;
        reply(IsFileClosedResponseProto { result })
    }
}

/// A response whose only field, number 1, is `message`.
fn reply_holding<M>(message: Encoded<M>) -> Reply {
    let mut wire = Wire::with_capacity(message.as_ref().len() + 8);
    wire.bytes(1, message);
    Ok(wire.finish::<()>().into())
}

fn has(flags: u32, flag: CreateFlagProto) -> bool {
    flags & flag as u32 != 0
}

fn file_ref<'a>(path: &'a str, id: Option<u64>, holder: &'a str) -> FileRef<'a> {
    FileRef { path, id: id.filter(|&id| id != 0).map(InodeId), holder }
}
