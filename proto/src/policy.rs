//! Hadoop's storage policies: which types of disk a block's replicas belong on.

use std::fmt;

use crate::hadoop::StorageTypeProto::{self, Archive, Disk, Nvdimm, Provided, RamDisk, Ssd};
use crate::hadoop::{BlockStoragePolicyProto, StorageTypesProto};

type Types = &'static [StorageTypeProto];

#[derive(Debug, PartialEq, Eq)]
pub struct StoragePolicy {
    /// Never 0, which stands for "none set".
    pub id: u8,
    pub name: &'static str,
    /// One for each replica. The last serves for all further ones.
    pub types: Types,
    /// In order of preference, for when a new block finds no disk of a type.
    pub creation_fallbacks: Types,
    /// The same for a copy.
    pub replication_fallbacks: Types,
}

impl StoragePolicy {
    pub const HOT: Self = Self::new(7, "HOT", &[Disk], &[], &[Archive]);
    pub const LAZY_PERSIST: Self = Self::new(15, "LAZY_PERSIST", &[RamDisk, Disk], &[Disk], &[Disk]);
    pub const ALL: &[Self] = &[
        Self::new(1, "PROVIDED", &[Provided, Disk], &[Provided, Disk], &[Provided, Disk]),
        Self::new(2, "COLD", &[Archive], &[], &[]),
        Self::new(5, "WARM", &[Disk, Archive], &[Disk, Archive], &[Disk, Archive]),
        Self::HOT,
        Self::new(10, "ONE_SSD", &[Ssd, Disk], &[Ssd, Disk], &[Ssd, Disk]),
        Self::new(12, "ALL_SSD", &[Ssd], &[Disk], &[Disk]),
        Self::new(14, "ALL_NVDIMM", &[Nvdimm], &[Disk], &[Disk]),
        Self::LAZY_PERSIST,
    ];

    const fn new(id: u8, name: &'static str, types: Types, creation: Types, replication: Types) -> Self {
        Self { id, name, types, creation_fallbacks: creation, replication_fallbacks: replication }
    }

    pub fn with_id(id: u8) -> Option<&'static Self> {
        Self::ALL.iter().find(|policy| policy.id == id)
    }

    /// In any case.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|policy| policy.name.eq_ignore_ascii_case(name))
    }

    /// The type for the first replica, the second, and so on without end. Memory never counts as one.
    pub fn replica_types(&self) -> impl Iterator<Item = StorageTypeProto> + use<> {
        let lasting = self.types.iter().copied().filter(|&kind| kind != RamDisk);
        lasting.chain(self.types.last().copied().into_iter().cycle())
    }
}

impl From<&StoragePolicy> for BlockStoragePolicyProto {
    fn from(policy: &StoragePolicy) -> Self {
        let list =
            |types: Types| StorageTypesProto { storage_types: types.iter().map(|&it| it.into()).collect() };
        let fallbacks = |types: Types| (!types.is_empty()).then(|| list(types));
        Self {
            policy_id: policy.id.into(),
            name: policy.name.into(),
            creation_policy: list(policy.types),
            creation_fallback_policy: fallbacks(policy.creation_fallbacks),
            replication_fallback_policy: fallbacks(policy.replication_fallbacks),
        }
    }
}

/// The form that Hadoop's tools print.
impl fmt::Display for StoragePolicy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [types, creation, replication] =
            [self.types, self.creation_fallbacks, self.replication_fallbacks]
                .map(|types| types.iter().map(StorageTypeProto::as_str_name).collect::<Vec<_>>().join(", "));
        write!(
            formatter,
            "BlockStoragePolicy{{{}:{}, storageTypes=[{types}], creationFallbacks=[{creation}], \
             replicationFallbacks=[{replication}]}}",
            self.name, self.id
        )
    }
}
