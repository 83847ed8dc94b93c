//! The last operand of a copy or a move, and where each source ends up.

use anyhow::{Result, bail, ensure};
use staddle_client::path;

use super::{item::Item, shell::EXISTS};

pub struct Destination(pub Item);

impl Destination {
    /// Refuses a destination that cannot take this many sources.
    pub async fn check(&self, sources: usize, overwrite: bool) -> Result<()> {
        let item = &self.0;
        if sources > 1 {
            item.directory()?;
        } else if let Some(status) = &item.status {
            ensure!(status.is_directory || overwrite, item.error(EXISTS));
        } else {
            item.check_parent().await?;
        }
        Ok(())
    }

    /// Where the source called `name` goes. It has not been looked up.
    pub fn target(&self, name: &str) -> Item {
        if self.0.is_directory() && !name.is_empty() {
            self.0.child(name)
        } else {
            Item { status: None, ..self.0.clone() }
        }
    }
}

/// Refuses a source that is missing, and a directory that would end up in itself.
pub fn check_source(source: &Item, target: &Item) -> Result<()> {
    let (from, to) = (&source.place, &target.place);
    if source.existing()?.is_directory && from.file_system() == to.file_system() {
        check_distinct(source, target)?;
        if path::is_within(&to.path, &from.path) {
            bail!("`{}' to `{}': is a subdirectory of itself", source.shown, target.shown);
        }
    }
    Ok(())
}

pub fn check_distinct(source: &Item, target: &Item) -> Result<()> {
    let to = target.place.qualified();
    ensure!(source.place.qualified() != to, "`{}' to `{to}': are identical", source.shown);
    Ok(())
}
