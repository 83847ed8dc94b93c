//! The last operand of a copy or a move, and where each source ends up.

use anyhow::{Result, ensure};

use super::{
    glob,
    item::{Item, Place, Remote},
    shell::{EXISTS, NOT_DIRECTORY, NOT_FOUND, Shell, path_error},
};

pub struct Destination<P>(pub Item<P>);

impl Destination<Remote> {
    pub async fn remote(shell: &Shell, operand: &str) -> Result<Self> {
        let mut matches = glob::expand(shell, operand).await?;
        ensure!(matches.len() <= 1, path_error(operand, "Too many matches"));
        matches.pop().map(Self).ok_or_else(|| path_error(operand, NOT_FOUND))
    }
}

impl<P: Place> Destination<P> {
    /// Refuses a destination that cannot take this many sources.
    pub async fn check(&self, sources: usize, overwrite: bool) -> Result<()> {
        let item = &self.0;
        if sources > 1 {
            ensure!(item.existing()?.is_directory, item.error(NOT_DIRECTORY));
        } else if let Some(status) = &item.status {
            ensure!(status.is_directory || overwrite, item.error(EXISTS));
        } else {
            let parent = item.place.parent().filter(|_| !self.is_directory());
            let missing = || item.error(&format!("{NOT_FOUND}: `{}'", item.place.qualified()));
            ensure!(parent.ok_or_else(missing)?.status().await?.is_some(), missing());
        }
        Ok(())
    }

    /// Where the source called `name` goes. Its status is not to be relied on.
    pub fn target(&self, name: Option<String>) -> Item<P> {
        match name {
            Some(name) if self.is_directory() => self.0.child(&name),
            _ => self.0.clone(),
        }
    }

    /// Whether it is one, or is missing and written as one.
    fn is_directory(&self) -> bool {
        let written_as_one = || matches!(self.0.shown.rsplit('/').next(), Some("" | "." | ".."));
        self.0.status.as_ref().map_or_else(written_as_one, |status| status.is_directory)
    }
}
