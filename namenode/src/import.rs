//! An imported NameNode's directory, and which NameNode may create the cluster.
//!
//! Nothing but an image that covers all of Apache's edits may: not an empty namespace, and not a standby's
//! older image. So the daemons of an imported site can start in any order.

use std::path::{Path, PathBuf};

use anyhow::Context;
use staddle_proto::ClusterIdentity;
use staddle_proto::peer::JournalOrigin;

use crate::image::{self, ImageStore};
use crate::ledger::Frozen;

const IMAGE: &str = "imported_image";
const IMPORTED: &str = "imported";
const CLUSTER_ID: &str = "imported_cluster_id";
const BLOCK_POOL_ID: &str = "imported_block_pool_id";
const TXID: &str = "imported_txid";
const LAST: &str = "last";
const UNPROVEN: &str = "unproven";
const STANDBY: &str = "standby";

/// What is known of an imported image.
#[derive(Clone, Debug)]
pub struct Provenance {
    pub identity: ClusterIdentity,
    /// In Apache's journal.
    pub txid: u64,
    /// Apache's edits were seen to end with it. Otherwise it needs the JournalNodes' word.
    pub is_last: bool,
}

/// Makes a NameNode's directory. Without an image it only ever joins the cluster.
pub fn import_directory(
    target: &Path,
    source: &str,
    image: Option<(&Frozen, &Provenance)>,
) -> anyhow::Result<()> {
    let mut staging = ImageStore::begin_import(target, source)?;
    if let Some((ledger, Provenance { identity, txid, is_last })) = image {
        let path = staging.directory.path().join(IMAGE);
        image::save(ledger, &path).with_context(|| format!("cannot write {path:?}"))?;
        staging.directory.set_all(&[
            (IMPORTED, if *is_last { LAST } else { UNPROVEN }),
            (CLUSTER_ID, &identity.cluster_id),
            (BLOCK_POOL_ID, &identity.block_pool_id),
            (TXID, &txid.to_string()),
        ])?;
    } else {
        staging.directory.set(IMPORTED, STANDBY)?;
    }
    Ok(staging.finish()?)
}

/// What a NameNode that has served no cluster could create one from.
pub(crate) enum Seed {
    Empty,
    Standby,
    Image(Provenance),
}

impl Seed {
    pub fn of(images: &ImageStore) -> Self {
        let Some(kind) = images.property(IMPORTED) else { return Self::Empty };
        let provenance = || {
            let identity = ClusterIdentity {
                cluster_id: images.property(CLUSTER_ID)?,
                block_pool_id: images.property(BLOCK_POOL_ID)?,
            };
            Some(Provenance { identity, txid: images.property(TXID)?.parse().ok()?, is_last: kind == LAST })
        };
        provenance().map_or(Self::Standby, Self::Image)
    }

    /// Why it must leave the creation to another, given the JournalNodes that were imported.
    pub fn obstacle(&self, journals: &[(String, JournalOrigin)]) -> Option<String> {
        let why = match self {
            Self::Empty => format!("{} was imported, and this NameNode was not", journals.first()?.0),
            Self::Standby => "this one was imported as a standby".into(),
            Self::Image(Provenance { is_last: false, .. }) if journals.is_empty() => {
                "nothing shows that this one's image is the last".into()
            }
            Self::Image(Provenance { identity, txid, .. }) => journals.iter().find_map(|(node, origin)| {
                let JournalOrigin { cluster_id, last_change } = origin;
                if *cluster_id != identity.cluster_id {
                    return Some(format!("{node} was imported from another cluster, {cluster_id:?}"));
                }
                (last_change > txid).then(|| {
                    format!("{node} has Apache's edits up to txid {last_change}, and this one's image is at {txid}")
                })
            })?,
        };
        Some(format!("waiting for the NameNode with Apache HDFS's last image to create the cluster: {why}"))
    }
}

pub(crate) fn image_path(images: &ImageStore) -> PathBuf {
    images.path().join(IMAGE)
}
