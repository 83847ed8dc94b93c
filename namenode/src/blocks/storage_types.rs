//! The types of disks, and what a storage policy makes of them.

use smallvec::SmallVec;
use staddle_proto::StoragePolicy;
use staddle_proto::hadoop::{DatanodeInfoProto, StorageTypeProto};

use super::manager::BlockManager;
use super::registry::{DiskId, Node};
use super::sessions::Session;

pub(super) type Types = SmallVec<[StorageTypeProto; 4]>;

/// The types that the policy asks of `replicas` replicas, less those that are `held`.
pub(super) fn lacking(policy: &StoragePolicy, replicas: usize, held: &[StorageTypeProto]) -> Types {
    without(policy.replica_types().take(replicas).collect(), held.iter().copied())
}

/// The types among `held` that the policy has no place for.
pub(super) fn surplus(policy: &StoragePolicy, replicas: usize, held: Types) -> Types {
    without(held, policy.replica_types().take(replicas))
}

fn without(mut types: Types, others: impl Iterator<Item = StorageTypeProto>) -> Types {
    for other in others {
        if let Some(index) = types.iter().position(|&kind| kind == other) {
            types.remove(index);
        }
    }
    types
}

impl BlockManager {
    /// The policy with this id, or the cluster's default for 0.
    #[inline]
    pub fn policy(&self, id: u8) -> &'static StoragePolicy {
        if id == 0 { None } else { StoragePolicy::with_id(id) }.unwrap_or(self.settings.default_policy)
    }

    /// Takes the types of a registration's disks, in its order. A disk without one is a `DISK`.
    pub(super) fn set_storage_types(&mut self, session: Session, types: &[i32]) {
        for (index, disk) in self.registry[session.node].disks.clone().into_iter().enumerate() {
            let named = types.get(index).and_then(|&kind| kind.try_into().ok());
            self.registry[disk].storage_type = named.unwrap_or(StorageTypeProto::Disk);
        }
        self.recount(session.node);
    }

    pub fn storage_type(&self, disk: DiskId) -> StorageTypeProto {
        self.registry[disk].storage_type
    }

    /// The type of a disk that a client names, or `DISK` if it is unknown.
    pub fn storage_type_named(&self, datanode: &DatanodeInfoProto, storage_id: &str) -> StorageTypeProto {
        let disk = self.disk_named(&datanode.id.datanode_uuid, storage_id);
        disk.map_or(StorageTypeProto::Disk, |disk| self.storage_type(disk))
    }

    /// The DataNode's disks of one type that have room.
    pub(super) fn roomy_disks(
        &self,
        node: &Node,
        kind: StorageTypeProto,
        size: u64,
    ) -> impl Iterator<Item = DiskId> {
        node.disks.iter().copied().filter(move |&disk| {
            self.registry[disk].storage_type == kind && self.registry[disk].usage.remaining >= size
        })
    }

    /// The first of `types` for which the DataNode has room.
    pub(super) fn first_roomy_type(
        &self,
        node: &Node,
        mut types: impl Iterator<Item = StorageTypeProto>,
        size: u64,
    ) -> Option<StorageTypeProto> {
        types.find(|&kind| self.roomy_disks(node, kind, size).next().is_some())
    }
}
