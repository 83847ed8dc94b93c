//! The calls that read and change the tree, with plain types.

use std::time::Duration;

use bytes::Bytes;
use staddle_proto::hadoop::{
    hdfs_file_status_proto::{FileType, Flags},
    *,
};
use staddle_rpc::{RemoteError, exception};

use crate::{Client, ClientError};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileStatus {
    /// The entry's name in a listing of its directory; otherwise empty.
    pub name: String,
    pub is_directory: bool,
    pub length: u64,
    /// The rwx bits and the sticky bit.
    pub mode: u16,
    pub has_acl: bool,
    pub owner: String,
    pub group: String,
    pub modified_ms: u64,
    pub accessed_ms: u64,
    pub replication: u32,
    pub block_bytes: u64,
    /// Equal for two paths of one file. Other clusters use the same ids, so the time of change is part of it.
    pub identity: (u64, u64),
}

impl TryFrom<HdfsFileStatusProto> for FileStatus {
    type Error = ClientError;

    fn try_from(status: HdfsFileStatusProto) -> Result<Self, ClientError> {
        // Callers join names to local paths, which must not lead out of their directory.
        let name = str::from_utf8(&status.path).ok().filter(|name| *name != ".." && !name.contains('/'));
        let name = name.ok_or_else(|| ClientError::BadAnswer(format!("{:?} is not a name", status.path)))?;
        Ok(Self {
            name: name.into(),
            is_directory: status.file_type() == FileType::IsDir,
            length: status.length,
            mode: (status.permission.perm & 0o1777) as u16,
            has_acl: status.flags() & Flags::HasAcl as u32 != 0,
            modified_ms: status.modification_time,
            accessed_ms: status.access_time,
            replication: status.block_replication(),
            block_bytes: status.blocksize(),
            identity: (status.file_id(), status.modification_time),
            owner: status.owner,
            group: status.group,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rename {
    /// Refused if the target exists.
    Plain,
    /// Replaces a file by a file, or an empty directory by a directory.
    Overwrite,
    /// Like `Plain`, and needs the same permissions as a delete.
    ToTrash,
}

impl Rename {
    pub fn overwriting(overwrite: bool) -> Self {
        if overwrite { Self::Overwrite } else { Self::Plain }
    }
}

/// A directory's entries, a page at a time. Pages are not one snapshot.
pub struct Listing {
    client: Client,
    /// `None` after the last page.
    request: Option<GetListingRequestProto>,
}

impl Listing {
    pub async fn next_page(&mut self) -> Result<Option<Vec<FileStatus>>, ClientError> {
        let Some(request) = &mut self.request else { return Ok(None) };
        let response: GetListingResponseProto = self.client.call("getListing", request).await?;
        let page = response.dir_list.ok_or_else(|| not_found(&request.src))?;
        match page.partial_listing.last() {
            Some(last) if page.remaining_entries > 0 => request.start_after = last.path.clone(),
            _ => self.request = None,
        }
        page.partial_listing.into_iter().map(FileStatus::try_from).collect::<Result<_, _>>().map(Some)
    }
}

/// Some calls say "no such file" by leaving a field out.
pub(crate) fn not_found(path: &str) -> ClientError {
    RemoteError::new(exception::FILE_NOT_FOUND, format!("File {path} does not exist.")).into()
}

impl Client {
    /// `None` if nothing is there.
    pub async fn status(&self, path: &str) -> Result<Option<FileStatus>, ClientError> {
        let request = GetFileInfoRequestProto { src: path.into() };
        let response: GetFileInfoResponseProto = self.call("getFileInfo", &request).await?;
        response.fs.map(FileStatus::try_from).transpose()
    }

    pub fn list(&self, path: &str) -> Listing {
        let request =
            GetListingRequestProto { src: path.into(), start_after: Bytes::new(), need_location: false };
        Listing { client: self.clone(), request: Some(request) }
    }

    pub async fn content_summary(&self, path: &str) -> Result<ContentSummaryProto, ClientError> {
        let request = GetContentSummaryRequestProto { path: path.into() };
        Ok(self.call::<_, GetContentSummaryResponseProto>("getContentSummary", &request).await?.summary)
    }

    /// How long the cluster keeps trash. Zero leaves it to the client.
    pub async fn trash_interval(&self) -> Result<Duration, ClientError> {
        let response: GetServerDefaultsResponseProto = self.call("getServerDefaults", &Empty {}).await?;
        Ok(Duration::from_secs(response.server_defaults.trash_interval().saturating_mul(60)))
    }

    /// Makes the directory and its missing parents. The umask is taken from `mode`.
    pub async fn mkdirs(&self, path: &str, mode: u16) -> Result<(), ClientError> {
        let request = MkdirsRequestProto {
            src: path.into(),
            masked: self.masked(mode),
            create_parent: true,
            unmasked: Some(FsPermissionProto { perm: mode.into() }),
        };
        let response: MkdirsResponseProto = self.call("mkdirs", &request).await?;
        response
            .result
            .then_some(())
            .ok_or_else(|| ClientError::BadAnswer(format!("mkdirs {path} gave false")))
    }

    /// Renames `from` to exactly `to`, atomically.
    pub async fn rename(&self, from: &str, to: &str, how: Rename) -> Result<(), ClientError> {
        let request = Rename2RequestProto {
            src: from.into(),
            dst: to.into(),
            overwrite_dest: how == Rename::Overwrite,
            move_to_trash: (how == Rename::ToTrash).then_some(true),
        };
        self.call("rename2", &request).await.map(|Empty {}| ())
    }

    /// False if nothing is there, and for the root.
    pub async fn delete(&self, path: &str, recursive: bool) -> Result<bool, ClientError> {
        let request = DeleteRequestProto { src: path.into(), recursive };
        Ok(self.call::<_, DeleteResponseProto>("delete", &request).await?.result)
    }

    pub async fn set_mode(&self, path: &str, mode: u16) -> Result<(), ClientError> {
        let permission = FsPermissionProto { perm: mode.into() };
        self.call("setPermission", &SetPermissionRequestProto { src: path.into(), permission })
            .await
            .map(|Empty {}| ())
    }

    /// An empty name changes nothing.
    pub async fn set_owner(&self, path: &str, owner: &str, group: &str) -> Result<(), ClientError> {
        let request = SetOwnerRequestProto {
            src: path.into(),
            username: (!owner.is_empty()).then(|| owner.into()),
            groupname: (!group.is_empty()).then(|| group.into()),
        };
        self.call("setOwner", &request).await.map(|Empty {}| ())
    }

    pub async fn set_times(&self, path: &str, modified_ms: u64, accessed_ms: u64) -> Result<(), ClientError> {
        let request = SetTimesRequestProto { src: path.into(), mtime: modified_ms, atime: accessed_ms };
        self.call("setTimes", &request).await.map(|Empty {}| ())
    }

    pub(crate) fn masked(&self, mode: u16) -> FsPermissionProto {
        FsPermissionProto { perm: (mode & !self.settings().umask).into() }
    }
}
