//! A path that a command works on, and what was there when it looked.

use anyhow::{Result, ensure};
use staddle_client::{FileStatus, path, path::Uri};

use super::{
    place::Place,
    shell::{IS_DIRECTORY, NOT_DIRECTORY, NOT_FOUND, Shell, path_error},
};

#[derive(Clone)]
pub struct Item {
    pub place: Place,
    /// As the user would write it: relative, absolute or a URI.
    pub shown: String,
    pub status: Option<FileStatus>,
}

impl Item {
    /// An operand that is never a glob.
    pub async fn literal(shell: &Shell, operand: &str) -> Result<Self> {
        let place = shell.place(operand)?;
        Ok(Self { status: place.status().await?, place, shown: operand.into() })
    }

    /// A path or a `file:` URI on the local disk. It is never a glob; the user's shell expands those.
    pub async fn local(shell: &Shell, operand: &str) -> Result<Self> {
        let uri = Uri::parse(operand);
        ensure!(uri.scheme.is_none_or(|scheme| scheme == "file"), path_error(operand, "Is not a local path"));
        let on_disk = if uri.scheme.is_some() || operand.is_empty() { operand } else { "file:/" };
        let place = shell.working_directory(on_disk)?.resolve(uri.path);
        Ok(Self { status: place.status().await?, place, shown: uri.path.into() })
    }

    pub fn existing(&self) -> Result<&FileStatus> {
        self.status.as_ref().ok_or_else(|| self.error(NOT_FOUND))
    }

    pub fn file(&self) -> Result<&FileStatus> {
        ensure!(!self.is_directory(), self.error(IS_DIRECTORY));
        self.existing()
    }

    pub fn directory(&self) -> Result<&FileStatus> {
        ensure!(self.existing()?.is_directory, self.error(NOT_DIRECTORY));
        self.existing()
    }

    /// What is there now.
    pub async fn refreshed(&self) -> Result<FileStatus> {
        self.place.status().await?.ok_or_else(|| self.error(NOT_FOUND))
    }

    pub fn is_directory(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.is_directory)
    }

    pub fn error(&self, problem: &str) -> anyhow::Error {
        path_error(&self.shown, problem)
    }

    /// Refuses to make a file of a missing item if it has no parent, or is written as a directory.
    pub async fn check_parent(&self) -> Result<()> {
        let is_written_as_directory = matches!(self.shown.rsplit('/').next(), Some("" | "." | ".."));
        if let Some(parent) = self.place.parent().filter(|_| !is_written_as_directory)
            && parent.status().await?.is_some()
        {
            return Ok(());
        }
        let uri = self.place.uri();
        Err(self.error(&if uri == self.shown { NOT_FOUND.into() } else { format!("{NOT_FOUND}: `{uri}'") }))
    }

    /// With no status yet.
    pub fn child(&self, name: &str) -> Self {
        let shown = if self.shown == "." { name.into() } else { path::join(&self.shown, name) };
        Self { place: self.place.join(name), shown, status: None }
    }

    /// Like [`children`](Self::children), with the local links that lead nowhere.
    pub async fn entries(&self) -> Result<Vec<Self>> {
        let entries = self.place.list().await?.into_iter();
        Ok(entries.map(|(name, status)| Self { status, ..self.child(&name) }).collect())
    }

    /// In the order of their names' bytes.
    pub async fn children(&self) -> Result<Vec<Self>> {
        let mut children = self.entries().await?;
        children.retain(|child| child.status.is_some());
        Ok(children)
    }
}

/// Sorts as Hadoop does where it sorts at all: by URI, in UTF-16.
pub fn sort(items: &mut [Item]) {
    items.sort_by_cached_key(|item| item.place.uri().encode_utf16().collect::<Vec<_>>());
}
