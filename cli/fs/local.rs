//! Paths on the local disk. Symbolic links are followed, as Hadoop follows them.

use std::{
    fs::{self, File, FileTimes, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Result, ensure};
use staddle_client::{
    FileStatus,
    path::{self, Uri},
};

use super::{
    item::{Item, Place},
    shell::path_error,
};

#[derive(Clone)]
pub struct Local(pub PathBuf);

impl Local {
    /// A local operand: a path or a `file:` URI. It is never a glob; the user's shell expands those.
    pub async fn item(operand: &str) -> Result<Item<Self>> {
        let uri = Uri::parse(operand);
        ensure!(uri.scheme.is_none_or(|scheme| scheme == "file"), path_error(operand, "Is not a local path"));
        Item::look_up(Self(uri.path.into()), operand.into()).await
    }

    /// Names this path in an error of the operating system's.
    pub fn error(&self, error: io::Error) -> anyhow::Error {
        path_error(&self.0.to_string_lossy(), error)
    }

    fn absolute(&self) -> String {
        let absolute = std::path::absolute(&self.0).unwrap_or_else(|_| self.0.clone());
        path::resolve("/", &absolute.to_string_lossy())
    }
}

impl Place for Local {
    fn join(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    fn parent(&self) -> Option<Self> {
        self.0.parent().map(|parent| Self(Path::new(".").join(parent)))
    }

    fn name(&self) -> Option<String> {
        path::split(&self.absolute()).map(|(_, name)| name.into())
    }

    fn qualified(&self) -> String {
        format!("file:{}", self.absolute())
    }

    async fn status(&self) -> Result<Option<FileStatus>> {
        let metadata = match fs::metadata(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|error| self.error(error))?,
        };
        let milliseconds =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_millis() as u64);
        let (uid, gid) = (metadata.uid(), metadata.gid());
        Ok(Some(FileStatus {
            is_directory: metadata.is_dir(),
            length: metadata.len(),
            mode: (metadata.mode() & 0o1777) as u16,
            owner: uzers::get_user_by_uid(uid)
                .map_or(uid.to_string(), |user| user.name().to_string_lossy().into()),
            group: uzers::get_group_by_gid(gid)
                .map_or(gid.to_string(), |group| group.name().to_string_lossy().into()),
            modified_ms: milliseconds(metadata.modified()?),
            accessed_ms: milliseconds(metadata.accessed()?),
            ..FileStatus::default()
        }))
    }

    async fn names(&self) -> Result<Vec<Result<String>>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.0).map_err(|error| self.error(error))? {
            names.push(entry.map_err(|error| self.error(error))?);
        }
        names.sort_by_key(fs::DirEntry::file_name);
        let name = |entry: fs::DirEntry| {
            let refuse = |problem| path_error(&entry.path().to_string_lossy(), problem);
            // Opening a named pipe that nobody asked for by name could wait for ever.
            if fs::metadata(entry.path()).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
                return Err(refuse("Is neither a file nor a directory"));
            }
            entry.file_name().into_string().map_err(|_| refuse("The name is not UTF-8"))
        };
        Ok(names.into_iter().map(name).collect())
    }

    async fn make_directory(&self) -> Result<()> {
        fs::create_dir_all(&self.0).map_err(|error| self.error(error))
    }

    async fn set_attributes(&self, source: &FileStatus) -> Result<()> {
        let time = |milliseconds| UNIX_EPOCH + Duration::from_millis(milliseconds);
        let times =
            FileTimes::new().set_modified(time(source.modified_ms)).set_accessed(time(source.accessed_ms));
        // An owner or group that this machine does not know is left as it is.
        let uid = uzers::get_user_by_name(&source.owner).map(|user| user.uid());
        let gid = uzers::get_group_by_name(&source.group).map(|group| group.gid());
        let set = || {
            File::open(&self.0)?.set_times(times)?;
            fs::set_permissions(&self.0, Permissions::from_mode(source.mode.into()))?;
            chown(&self.0, uid, gid)
        };
        set().map_err(|error| self.error(error))
    }
}
