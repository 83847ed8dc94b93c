//! A path in HDFS or on the local disk, and the operations that both have.

use std::{env, fs};

use anyhow::{Context, Result, ensure};
use prost::Message;
use staddle_client::{Client, FileStatus, Rename, path};
use staddle_proto::hadoop::{ContentSummaryProto, Empty};

use super::{flags::misuse, local};

/// What a URI's path may hold unescaped, besides letters and digits.
const URI_MARKS: &str = "_-!.~'()*,;:$&+=/@";

#[derive(Debug, thiserror::Error)]
#[error("unsupported: {0}")]
pub struct Unsupported(pub String);

#[derive(Clone)]
pub struct Place {
    /// `None` on the local disk.
    pub client: Option<Client>,
    /// Resolved.
    pub path: String,
}

impl Place {
    pub fn local_working_directory() -> Result<Self> {
        let directory = env::current_dir().context("cannot find the working directory")?;
        Ok(Self { client: None, path: directory.to_string_lossy().into() })
    }

    pub fn at(&self, path: impl Into<String>) -> Self {
        Self { client: self.client.clone(), path: path.into() }
    }

    pub fn resolve(&self, path: &str) -> Self {
        self.at(path::resolve(&self.path, path))
    }

    pub fn join(&self, name: &str) -> Self {
        self.at(path::join(&self.path, name))
    }

    pub fn parent(&self) -> Option<Self> {
        path::split(&self.path).map(|(parent, _)| self.at(parent))
    }

    /// Empty for a root.
    pub fn name(&self) -> &str {
        path::split(&self.path).map_or("", |(_, name)| name)
    }

    pub fn home(&self) -> Result<Self> {
        Ok(self.resolve(&match &self.client {
            Some(client) => client.home(),
            None => env::home_dir().context("cannot find the home directory")?.to_string_lossy().into(),
        }))
    }

    /// Refuses an operand that can name nothing in HDFS.
    pub fn checked(self) -> Result<Self> {
        let is_valid =
            self.client.is_none() || !(self.path.contains(':') || path::is_within(&self.path, "/.."));
        let problem =
            || format!("Pathname {} from {} is not a valid DFS filename.", self.path, self.qualified());
        ensure!(is_valid, misuse(problem()));
        Ok(self)
    }

    /// The URI of its file system.
    pub fn file_system(&self) -> String {
        self.client.as_ref().map_or("file:///".into(), |client| format!("hdfs://{}", client.nameservice().id))
    }

    /// The same for any two spellings of one path, and fit for a message.
    pub fn qualified(&self) -> String {
        (if self.client.is_some() { self.file_system() } else { "file:".into() }) + &self.path
    }

    /// With the escapes that Java's URIs have.
    pub fn uri(&self) -> String {
        let mut uri = if self.client.is_some() { self.file_system() } else { "file://".into() };
        for letter in self.path.chars() {
            let is_visible_foreign = !(letter.is_ascii() || letter.is_control() || letter.is_whitespace());
            if letter.is_ascii_alphanumeric() || URI_MARKS.contains(letter) || is_visible_foreign {
                uri.push(letter);
            } else {
                uri.extend(letter.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%{byte:02X}")));
            }
        }
        uri
    }

    /// The client, for a `feature` that the local disk lacks.
    pub fn hdfs(&self, feature: &str) -> Result<&Client, Unsupported> {
        self.client
            .as_ref()
            .ok_or_else(|| Unsupported(format!("{feature} needs HDFS, and {} is local", self.path)))
    }

    /// Makes a call of HDFS's own that answers nothing.
    pub async fn change(&self, method: &str, request: &impl Message) -> Result<()> {
        Ok(self.hdfs(method)?.call(method, request).await.map(|Empty {}| ())?)
    }

    pub async fn status(&self) -> Result<Option<FileStatus>> {
        match &self.client {
            Some(client) => Ok(client.status(&self.path).await?),
            None => local::status(&self.path),
        }
    }

    /// A directory's entries, in the order of their bytes. A local link that leads nowhere has no status.
    pub async fn list(&self) -> Result<Vec<(String, Option<FileStatus>)>> {
        let Some(client) = &self.client else { return local::list(&self.path) };
        let (mut listing, mut entries) = (client.list(&self.path), Vec::new());
        while let Some(page) = listing.next_page().await? {
            entries
                .extend(page.into_iter().map(|mut status| (std::mem::take(&mut status.name), Some(status))));
        }
        Ok(entries)
    }

    pub async fn summary(&self) -> Result<ContentSummaryProto> {
        match &self.client {
            Some(client) => Ok(client.content_summary(&self.path).await?),
            None => local::summary(&self.path),
        }
    }

    /// With its missing parents. The umask is taken from `mode`.
    pub async fn make_directory(&self, mode: u16) -> Result<()> {
        match &self.client {
            Some(client) => Ok(client.mkdirs(&self.path, mode).await?),
            None => local::make_directory(&self.path, mode),
        }
    }

    /// The local disk replaces a file whatever `how` says, so the caller looks first.
    pub async fn rename(&self, to: &Self, how: Rename) -> Result<()> {
        match &self.client {
            Some(client) => Ok(client.rename(&self.path, &to.path, how).await?),
            None => local::rename(&self.path, &to.path),
        }
    }

    /// False if nothing is there, and for a root.
    pub async fn delete(&self, recursive: bool) -> Result<bool> {
        match &self.client {
            Some(client) => Ok(client.delete(&self.path, recursive).await?),
            None => local::delete(&self.path, recursive),
        }
    }

    pub async fn set_mode(&self, mode: u16) -> Result<()> {
        match &self.client {
            Some(client) => Ok(client.set_mode(&self.path, mode).await?),
            None => local::set_mode(&self.path, mode),
        }
    }

    /// An empty name changes nothing.
    pub async fn set_owner(&self, owner: &str, group: &str) -> Result<()> {
        match &self.client {
            Some(client) => Ok(client.set_owner(&self.path, owner, group).await?),
            None => local::set_owner(&self.path, owner, group),
        }
    }

    pub async fn set_times(&self, modified_ms: Option<u64>, accessed_ms: Option<u64>) -> Result<()> {
        let Some(client) = &self.client else {
            return local::set_times(&self.path, modified_ms, accessed_ms);
        };
        let or_unchanged = |time: Option<u64>| time.unwrap_or(u64::MAX);
        Ok(client.set_times(&self.path, or_unchanged(modified_ms), or_unchanged(accessed_ms)).await?)
    }

    /// Whether it is a local pipe, socket or device.
    pub fn is_special(&self) -> bool {
        self.client.is_none()
            && fs::metadata(&self.path).is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    /// Where it really is, if it exists on the local disk.
    pub fn without_links(&self) -> Option<Self> {
        let real = self.client.is_none().then(|| fs::canonicalize(&self.path))?.ok()?;
        Some(self.at(real.to_str()?))
    }

    pub fn is_link(&self) -> bool {
        self.client.is_none() && std::path::Path::new(&self.path).is_symlink()
    }
}
