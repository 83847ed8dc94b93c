//! A history's calls as Hadoop RPC.

use staddle_proto::hadoop::*;
use staddle_rpc::{CallTag, Connection, RpcError, exception};

use crate::history::{Answer, Call, Directory, Entry};

/// Clients set times below this, and a NameNode's clock is above it.
const CLOCK_TIMES_FROM: u64 = 1_000_000_000_000;

pub async fn list(connection: &Connection, directory: u64) -> Result<Vec<HdfsFileStatusProto>, RpcError> {
    let request = GetListingRequestProto { src: format!("/{directory}"), ..Default::default() };
    let response: GetListingResponseProto = connection.call("getListing", &request).await?;
    Ok(response.dir_list.unwrap_or_default().partial_listing)
}

pub fn listing(statuses: &[HdfsFileStatusProto]) -> Answer {
    let mut directory = Directory::default();
    for status in statuses {
        directory[String::from_utf8_lossy(&status.path).parse::<usize>().unwrap()] = Some(entry(status));
    }
    Answer::Listing(directory)
}

fn entry(status: &HdfsFileStatusProto) -> Entry {
    Entry {
        is_directory: status.file_type() == hdfs_file_status_proto::FileType::IsDir,
        mode: status.permission.perm,
        time: Some(status.modification_time).filter(|&time| time < CLOCK_TIMES_FROM),
    }
}

/// An exception that the model knows is an answer, and any other an error.
pub async fn send(
    connection: &Connection,
    tag: CallTag,
    directory: u64,
    call: Call,
) -> Result<Answer, RpcError> {
    match exchange(connection, tag, directory, call).await {
        Err(RpcError::Remote(error)) => match (&*error.class, call) {
            (exception::FILE_NOT_FOUND, _) => Ok(Answer::Missing),
            (exception::FILE_ALREADY_EXISTS | exception::ALREADY_BEING_CREATED, _) => Ok(Answer::Exists),
            // The file was there, and its lease so old that this call took it back.
            (exception::RECOVERY_IN_PROGRESS, Call::Create { .. }) => Ok(Answer::Exists),
            // The call made the file when it was first sent, and the file is gone again.
            (exception::LEASE_EXPIRED, Call::Create { .. }) if tag.retry_count > 0 => Ok(Answer::Done),
            (exception::IO, _) if error.message.ends_with("must both be directories") => {
                Ok(Answer::OtherKind)
            }
            _ => Err(error.into()),
        },
        outcome => outcome,
    }
}

async fn exchange(
    connection: &Connection,
    tag: CallTag,
    directory: u64,
    call: Call,
) -> Result<Answer, RpcError> {
    let path = |name: usize| format!("/{directory}/{name}");
    let done = |Empty {}| Answer::Done;
    match call {
        Call::Mkdirs { name, mode: perm } => {
            let request = MkdirsRequestProto {
                src: path(name),
                masked: FsPermissionProto { perm },
                create_parent: true,
                unmasked: None,
            };
            connection.call_tagged(tag, "mkdirs", &request).await.map(done)
        }
        Call::Create { name, mode: perm } => {
            let request = CreateRequestProto {
                src: path(name),
                masked: FsPermissionProto { perm },
                client_name: format!("writer-in-{directory}"),
                create_flag: CreateFlagProto::Create as u32,
                create_parent: true,
                replication: 1,
                block_size: 1 << 20,
                ..Default::default()
            };
            connection.call_tagged(tag, "create", &request).await.map(done)
        }
        Call::Delete { name } => {
            let request = DeleteRequestProto { src: path(name), recursive: false };
            let DeleteResponseProto { result } = connection.call_tagged(tag, "delete", &request).await?;
            Ok(if result { Answer::Done } else { Answer::Missing })
        }
        Call::Rename { from, to } => {
            let request = Rename2RequestProto { src: path(from), dst: path(to), ..Default::default() };
            connection.call_tagged(tag, "rename2", &request).await.map(done)
        }
        Call::SetTimes { name, time } => {
            let request = SetTimesRequestProto { src: path(name), mtime: time, atime: u64::MAX };
            connection.call_tagged(tag, "setTimes", &request).await.map(done)
        }
        Call::SetPermission { name, mode: perm } => {
            let request =
                SetPermissionRequestProto { src: path(name), permission: FsPermissionProto { perm } };
            connection.call_tagged(tag, "setPermission", &request).await.map(done)
        }
        Call::GetFileInfo { name } => {
            let request = GetFileInfoRequestProto { src: path(name) };
            let GetFileInfoResponseProto { fs } =
                connection.call_tagged(tag, "getFileInfo", &request).await?;
            Ok(fs.as_ref().map(entry).map_or(Answer::Missing, Answer::Found))
        }
        Call::List => Ok(listing(&list(connection, directory).await?)),
    }
}
