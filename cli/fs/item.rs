//! A path that a command works on, in HDFS or on the local disk, and what was there when it looked.

use anyhow::Result;
use staddle_client::{Client, FileStatus, path};

use super::shell::{NOT_FOUND, path_error};

/// What copies and moves need of either kind of path.
pub trait Place: Clone {
    /// Not looked up yet.
    fn join(&self, name: &str) -> Self;
    fn parent(&self) -> Option<Self>;
    /// `None` for a root.
    fn name(&self) -> Option<String>;
    /// The same for any two spellings of one path, and fit for a message.
    fn qualified(&self) -> String;
    async fn status(&self) -> Result<Option<FileStatus>>;
    /// A directory's entries, with an error for each one that cannot be copied.
    async fn names(&self) -> Result<Vec<Result<String>>>;
    async fn make_directory(&self) -> Result<()>;
    /// Gives it the times, owner, group and mode of `source`.
    async fn set_attributes(&self, source: &FileStatus) -> Result<()>;
}

#[derive(Clone)]
pub struct Item<P> {
    pub place: P,
    /// As the user would write it: relative, absolute or a URI.
    pub shown: String,
    pub status: Option<FileStatus>,
}

impl<P: Place> Item<P> {
    pub async fn look_up(place: P, shown: String) -> Result<Self> {
        Ok(Self { status: place.status().await?, place, shown })
    }

    pub fn existing(&self) -> Result<&FileStatus> {
        self.status.as_ref().ok_or_else(|| self.error(NOT_FOUND))
    }

    pub fn is_directory(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.is_directory)
    }

    pub fn error(&self, problem: &str) -> anyhow::Error {
        path_error(&self.shown, problem)
    }

    /// With no status yet.
    pub fn child(&self, name: &str) -> Self {
        let shown = if self.shown == "." { name.into() } else { path::join(&self.shown, name) };
        Self { place: self.place.join(name), shown, status: None }
    }
}

impl Item<Remote> {
    /// In the NameNode's order.
    pub async fn children(&self) -> Result<Vec<Self>> {
        let child = |status: FileStatus| {
            let child = self.child(&status.name);
            Self { status: Some(status), ..child }
        };
        Ok(self.place.list().await?.into_iter().map(child).collect())
    }
}

#[derive(Clone)]
pub struct Remote {
    pub client: Client,
    /// Resolved.
    pub path: String,
}

impl Remote {
    pub fn at(&self, path: impl Into<String>) -> Self {
        Self { client: self.client.clone(), path: path.into() }
    }

    /// Hands the file's bytes to `sink`, in order.
    pub async fn read(
        &self,
        ignore_checksums: bool,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut reader = self.client.open(&self.path).await?;
        if ignore_checksums {
            reader.ignore_checksums();
        }
        while let Some(bytes) = reader.read().await? {
            sink(&bytes)?;
        }
        Ok(())
    }

    pub async fn list(&self) -> Result<Vec<FileStatus>> {
        let mut listing = self.client.list(&self.path);
        let mut entries = Vec::new();
        while let Some(page) = listing.next_page().await? {
            entries.extend(page);
        }
        Ok(entries)
    }
}

impl Place for Remote {
    fn join(&self, name: &str) -> Self {
        self.at(path::join(&self.path, name))
    }

    fn parent(&self) -> Option<Self> {
        path::split(&self.path).map(|(parent, _)| self.at(parent))
    }

    fn name(&self) -> Option<String> {
        path::split(&self.path).map(|(_, name)| name.into())
    }

    fn qualified(&self) -> String {
        format!("hdfs://{}{}", self.client.nameservice().id, self.path)
    }

    async fn status(&self) -> Result<Option<FileStatus>> {
        Ok(self.client.status(&self.path).await?)
    }

    async fn names(&self) -> Result<Vec<Result<String>>> {
        Ok(self.list().await?.into_iter().map(|status| Ok(status.name)).collect())
    }

    async fn make_directory(&self) -> Result<()> {
        Ok(self.client.mkdirs(&self.path, 0o777).await?)
    }

    async fn set_attributes(&self, source: &FileStatus) -> Result<()> {
        self.client.set_times(&self.path, source.modified_ms, source.accessed_ms).await?;
        self.client.set_mode(&self.path, source.mode).await?;
        Ok(self.client.set_owner(&self.path, &source.owner, &source.group).await?)
    }
}
