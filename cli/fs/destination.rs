//! The last operand of a copy or a move, and where each source ends up.

use std::iter;

use anyhow::{Result, bail, ensure};
use staddle_client::{FileStatus, path};

use super::{item::Item, place::Place, shell::EXISTS};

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
pub async fn check_source(source: &Item, target: &Item) -> Result<()> {
    let (from, to) = (&source.place, &target.place);
    if !source.existing()?.is_directory || from.client.is_some() != to.client.is_some() {
        return Ok(());
    }
    check_distinct(source, target)?;
    let is_spelled_alike = from.file_system() == to.file_system();
    let mut is_inside = is_spelled_alike && path::is_within(&to.path, &from.path);
    // A link, or another name for the cluster, hides it from the paths.
    if from.client.is_none() || !is_spelled_alike {
        let upwards = |place: Place| iter::successors(Some(place), Place::parent);
        let real = upwards(to.clone()).find_map(|place| place.without_links());
        for place in upwards(real.unwrap_or_else(|| to.clone())) {
            is_inside |= place.status().await.is_ok_and(|found| is_same(source, &place, found.as_ref()));
        }
    }
    ensure!(!is_inside, "`{}' to `{}': is a subdirectory of itself", source.shown, target.shown);
    Ok(())
}

pub fn check_distinct(source: &Item, target: &Item) -> Result<()> {
    let to = target.place.qualified();
    if source.place.qualified() == to || is_same(source, &target.place, target.status.as_ref()) {
        bail!("`{}' to `{to}': are identical", source.shown);
    }
    Ok(())
}

fn is_same(source: &Item, place: &Place, found: Option<&FileStatus>) -> bool {
    source.place.client.is_some() == place.client.is_some()
        && source.status.as_ref().zip(found).is_some_and(|(one, other)| one.identity == other.identity)
}
