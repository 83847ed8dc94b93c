//! Owners, modes, ACLs, extended attributes, policies and quotas, out of Apache's packed numbers.

use std::io::{Read, Seek};
use std::sync::Arc;

use ahash::{HashMap, HashSet};
use prost::Message;
use staddle_namenode::namespace::builder::Traits;
use staddle_namenode::namespace::{AclEntry, AclKind, QUOTA_TYPES, Quota, ROOT_ID, XAttr};
use staddle_proto::StoragePolicy;
use staddle_proto::hadoop::x_attr_proto::XAttrNamespaceProto::{self as Space, Raw, System};

use super::sections::Sections;
use super::{Outcome, Trouble, damaged, messages};

const NAME_MASK: u32 = (1 << 24) - 1;
const MAX_MASK_BITS: u32 = 3;
/// Apache keeps it in 48 bits.
const MAX_BLOCK_SIZE: u64 = (1 << 48) - 1;
const PROVIDED_POLICY: u8 = 1;
/// The erasure coding policy that turns it off, after its length.
const PLAIN_REPLICATION: &[u8] = b"\0\0\0\x0breplication";

/// From Hadoop 2.10 on, a string's id has its use in the top bits.
#[derive(Clone, Copy)]
enum Use {
    User = 1,
    Group,
    XAttr,
}

#[derive(Clone)]
pub struct Attributes {
    pub look: Arc<Look>,
    pub modified: i64,
    pub accessed: i64,
}

#[derive(Default, PartialEq, Eq, Hash)]
pub struct Look {
    pub traits: Traits,
    pub trouble: Option<Trouble>,
    /// It is the top of a snapshot that has been deleted, and waits for older ones to go first.
    pub is_deleted: bool,
}

pub struct Decoder {
    strings: HashMap<u32, Arc<str>>,
    mask_bits: u32,
    looks: HashSet<Arc<Look>>,
}

impl Decoder {
    pub fn read(sections: &mut Sections<impl Read + Seek>) -> Outcome<Self> {
        let mut strings = HashMap::default();
        let count = |header: &messages::Strings| header.count.into();
        let header = sections.read_counted("STRING_TABLE", count, |_, record| {
            let entry = messages::StringEntry::decode(record)?;
            strings.insert(entry.id, entry.text.into());
            Ok(())
        })?;
        if header.mask_bits > MAX_MASK_BITS {
            return damaged(format!("its strings have {} mask bits", header.mask_bits));
        }
        Ok(Self { strings, mask_bits: header.mask_bits, looks: HashSet::default() })
    }

    pub fn file(&mut self, file: &messages::File) -> Outcome<Attributes> {
        let mut look = self.common(file.permission, &file.acl, &file.xattrs)?;
        let is_striped = file.block_type != 0 || file.erasure_coding_policy.is_some();
        let replication = if is_striped { 1 } else { file.replication };
        if !(1..=i16::MAX as u32).contains(&replication) || file.block_size > MAX_BLOCK_SIZE {
            return damaged(format!(
                "a file has replication {replication} and block size {}",
                file.block_size
            ));
        }
        (look.traits.replication, look.traits.block_size) = (replication as u16, file.block_size);
        look.set_policy(file.policy as u8);
        if is_striped {
            look.trouble = Some(Trouble::ErasureCodedFile);
        }
        Ok(self.share(look, file.modified, file.accessed))
    }

    pub fn directory(&mut self, id: u64, directory: &messages::Directory) -> Outcome<Attributes> {
        let mut look = self.common(directory.permission, &directory.acl, &directory.xattrs)?;
        // The root has the highest number for "none".
        let limit = |quota: i64| u64::try_from(quota).ok().filter(|_| (id, quota) != (ROOT_ID.0, i64::MAX));
        let typed = directory.type_quotas.as_ref().map_or(&[][..], |quotas| &quotas.entries);
        let of_type = |kind| limit(typed.iter().find(|it| it.storage_type == kind as i32)?.quota);
        look.traits.quota = Quota {
            names: limit(directory.name_quota),
            space: limit(directory.space_quota),
            by_type: QUOTA_TYPES.map(of_type),
        };
        Ok(self.share(look, directory.modified, 0))
    }

    /// A stand-in, so that its path can be found and named.
    pub fn symlink(&mut self) -> Attributes {
        let traits = Traits { replication: 1, ..Traits::default() };
        self.share(Look { traits, trouble: Some(Trouble::Symlink), is_deleted: false }, 0, 0)
    }

    fn share(&mut self, look: Look, modified: i64, accessed: i64) -> Attributes {
        let look = self.looks.get(&look).cloned().unwrap_or_else(|| {
            let look = Arc::new(look);
            self.looks.insert(look.clone());
            look
        });
        Attributes { look, modified, accessed }
    }

    fn common(
        &self,
        permission: u64,
        acl: &Option<messages::Acl>,
        xattrs: &Option<messages::XAttrs>,
    ) -> Outcome<Look> {
        let acl = acl.iter().flat_map(|acl| &acl.entries).map(|&entry| self.acl_entry(entry));
        let traits = Traits {
            owner: self.string(Use::User, (permission >> 40) as u32)?.unwrap_or_default(),
            group: self.string(Use::Group, (permission >> 16) as u32)?.unwrap_or_default(),
            mode: permission as u16 & 0o1777,
            acl: acl.collect::<Outcome<_>>()?,
            ..Traits::default()
        };
        let mut look = Look { traits, ..Look::default() };
        for messages::XAttr { name: packed, value } in xattrs.iter().flat_map(|xattrs| &xattrs.entries) {
            let space = Space::try_from((packed >> 30 | (packed >> 5 & 1) << 2) as i32);
            let (Ok(space), Some(name)) = (space, self.string(Use::XAttr, packed >> 6)?) else {
                return damaged("an extended attribute has no name");
            };
            match (space, &*name, &value[..]) {
                (System, "hsm.block.storage.policy.id", &[policy]) => look.set_policy(policy),
                (System, "hdfs.snapshot.deleted", _) => look.is_deleted = true,
                (System, "hdfs.erasurecoding.policy", PLAIN_REPLICATION) => {}
                (System, "hdfs.erasurecoding.policy", _) => look.trouble = Some(Trouble::ErasureCodingPolicy),
                (Raw, "hdfs.crypto.encryption.zone", _) => look.trouble = Some(Trouble::EncryptionZone),
                (Raw, "hdfs.crypto.file.encryption.info", _) => look.trouble = Some(Trouble::EncryptedFile),
                _ => {
                    look.traits.xattrs.push(XAttr { namespace: space as i32, name, value: value[..].into() })
                }
            }
        }
        Ok(look)
    }

    fn acl_entry(&self, packed: u32) -> Outcome<AclEntry> {
        let (kind, name) = match packed >> 3 & 3 {
            0 => (AclKind::User, self.string(Use::User, packed >> 6)?),
            1 => (AclKind::Group, self.string(Use::Group, packed >> 6)?),
            2 => (AclKind::Mask, None),
            _ => (AclKind::Other, None),
        };
        Ok(AclEntry { is_default: packed >> 5 & 1 == 1, kind, name, access: packed as u16 & 7 })
    }

    /// The number 0 stands for none.
    fn string(&self, used_as: Use, number: u32) -> Outcome<Option<Arc<str>>> {
        let number = number & NAME_MASK;
        let mask = (used_as as u32).checked_shl(u32::BITS - self.mask_bits).unwrap_or(0);
        match self.strings.get(&(number | mask)) {
            _ if number == 0 => Ok(None),
            Some(text) => Ok(Some(text.clone())),
            None => damaged(format!("string {number} is not in the string table")),
        }
    }
}

impl Look {
    fn set_policy(&mut self, policy: u8) {
        if policy != 0 && StoragePolicy::with_id(policy).is_none() {
            self.trouble = Some(Trouble::UnknownPolicy);
            return;
        }
        self.traits.policy = policy;
        self.trouble = self.trouble.or((policy == PROVIDED_POLICY).then_some(Trouble::ProvidedStorage));
    }
}
