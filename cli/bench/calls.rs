//! The calls that the metadata workloads are made of: how each is written, and what its reply must say.

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use prost::Message;
use staddle_config::ClientSettings;
use staddle_proto::hadoop::*;
use staddle_rpc::{Method, Pipeline, protocol};

use super::layout::Layout;

/// How much of a file Hadoop's client locates when it opens it.
const PREFETCHED_BLOCKS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Mkdirs,
    Create,
    Complete,
    Rename,
    Delete,
    GetFileInfo,
    GetBlockLocations,
    GetListing,
}

/// In the order of [`Kind`].
const METHODS: [&str; 8] =
    ["mkdirs", "create", "complete", "rename", "delete", "getFileInfo", "getBlockLocations", "getListing"];

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub kind: Kind,
    /// Of the file, or for a listing of the directory.
    pub number: u64,
    /// Which of its two names the file has.
    pub renamed: bool,
    /// What `create` answered.
    pub file_id: u64,
}

/// Of `CreateResponseProto`, only what `complete` needs.
#[derive(Message)]
struct Created {
    #[prost(message, optional, tag = 1)]
    status: Option<FileId>,
}

#[derive(Message)]
struct FileId {
    #[prost(uint64, tag = 13)]
    id: u64,
}

impl Call {
    pub fn new(kind: Kind, number: u64) -> Self {
        Self { kind, number, renamed: false, file_id: 0 }
    }

    /// Checks the response, and keeps the id of a created file.
    pub fn accept(&mut self, response: &[u8]) -> Result<()> {
        match self.kind {
            Kind::Create => {
                let status = Created::decode(response)?.status;
                self.file_id = status.ok_or_else(|| anyhow!("the answer has no status"))?.id;
            }
            // Their responses are all alike.
            Kind::Mkdirs | Kind::Complete | Kind::Rename | Kind::Delete => {
                ensure!(DeleteResponseProto::decode(response)?.result, "the answer is false");
            }
            Kind::GetFileInfo | Kind::GetBlockLocations | Kind::GetListing => {
                ensure!(!response.is_empty(), "the answer is that nothing is there");
            }
        }
        Ok(())
    }

    pub fn describe(self, layout: &Layout) -> String {
        let mut path = String::new();
        self.write_path(layout, &mut path);
        format!("{} {path}", METHODS[self.kind as usize])
    }

    fn write_path(self, layout: &Layout, path: &mut String) {
        match self.kind {
            Kind::GetListing => layout.write_directory(path, self.number),
            _ => layout.write_file(path, self.number, self.renamed),
        }
    }
}

/// One request of each kind, which every call of that kind reuses.
pub struct Requests {
    methods: [Method; METHODS.len()],
    mkdirs: MkdirsRequestProto,
    create: CreateRequestProto,
    complete: CompleteRequestProto,
    rename: RenameRequestProto,
    delete: DeleteRequestProto,
    status: GetFileInfoRequestProto,
    locations: GetBlockLocationsRequestProto,
    listing: GetListingRequestProto,
}

impl Requests {
    pub fn new(settings: &ClientSettings) -> Self {
        let masked = |mode: u16| FsPermissionProto { perm: (mode & !settings.umask).into() };
        let length = settings.block_bytes.saturating_mul(PREFETCHED_BLOCKS).min(i64::MAX.cast_unsigned());
        Self {
            methods: METHODS.map(|name| Method::new(protocol::CLIENT, name)),
            mkdirs: MkdirsRequestProto { masked: masked(0o777), create_parent: true, ..Default::default() },
            create: CreateRequestProto {
                masked: masked(0o666),
                create_flag: CreateFlagProto::Create as u32,
                create_parent: true,
                replication: settings.replication.into(),
                block_size: settings.block_bytes,
                ..Default::default()
            },
            complete: Default::default(),
            rename: Default::default(),
            delete: Default::default(),
            status: Default::default(),
            locations: GetBlockLocationsRequestProto { length, ..Default::default() },
            listing: GetListingRequestProto { start_after: Bytes::new(), ..Default::default() },
        }
    }

    /// Queues the call, and returns its id. `holder` names the lease of the files that it opens.
    pub fn push(&mut self, pipeline: &mut Pipeline, call: Call, layout: &Layout, holder: &str) -> i32 {
        let method = &self.methods[call.kind as usize];
        macro_rules! push {
            ($request:expr) => {{
                call.write_path(layout, &mut $request.src);
                pipeline.push(method, &$request)
            }};
        }
        match call.kind {
            Kind::Mkdirs => push!(self.mkdirs),
            Kind::Create => {
                holder.clone_into(&mut self.create.client_name);
                push!(self.create)
            }
            Kind::Complete => {
                holder.clone_into(&mut self.complete.client_name);
                self.complete.file_id = Some(call.file_id);
                push!(self.complete)
            }
            Kind::Rename => {
                layout.write_file(&mut self.rename.dst, call.number, !call.renamed);
                push!(self.rename)
            }
            Kind::Delete => push!(self.delete),
            Kind::GetFileInfo => push!(self.status),
            Kind::GetBlockLocations => push!(self.locations),
            Kind::GetListing => push!(self.listing),
        }
    }
}
