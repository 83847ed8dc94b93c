//! What each edit is called, and its fields: by Hadoop's names where Hadoop has the same thing.

use staddle_proto::{GenStamp, InodeId};
use staddle_security::delegation::HDFS_KIND;

use super::value::{Fields, Value, fields, hex, limit, namespace_name, type_quotas};
use crate::edits::{CallKey, Edit, NewPath, Record, Scene};
use crate::namespace::ROOT_ID;

macro_rules! opcodes {
    ($($opcode:ident $name:literal $code:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Opcode {
            $($opcode,)*
        }

        impl Opcode {
            /// Each one's name and number, in order. Numbers from 100 are not Hadoop's.
            pub const ALL: &[(&str, u8)] = &[$(($name, $code),)*];
        }
    };
}

opcodes! {
    Add "OP_ADD" 0,
    Delete "OP_DELETE" 2,
    Mkdir "OP_MKDIR" 3,
    SetReplication "OP_SET_REPLICATION" 4,
    SetPermissions "OP_SET_PERMISSIONS" 7,
    SetOwner "OP_SET_OWNER" 8,
    Close "OP_CLOSE" 9,
    Times "OP_TIMES" 13,
    SetQuota "OP_SET_QUOTA" 14,
    Rename "OP_RENAME" 15,
    Concat "OP_CONCAT_DELETE" 16,
    GetToken "OP_GET_DELEGATION_TOKEN" 18,
    RenewToken "OP_RENEW_DELEGATION_TOKEN" 19,
    CancelToken "OP_CANCEL_DELEGATION_TOKEN" 20,
    UpdateMasterKey "OP_UPDATE_MASTER_KEY" 21,
    ReassignLease "OP_REASSIGN_LEASE" 22,
    StartLogSegment "OP_START_LOG_SEGMENT" 24,
    UpdateBlocks "OP_UPDATE_BLOCKS" 25,
    CreateSnapshot "OP_CREATE_SNAPSHOT" 26,
    DeleteSnapshot "OP_DELETE_SNAPSHOT" 27,
    RenameSnapshot "OP_RENAME_SNAPSHOT" 28,
    AllowSnapshot "OP_ALLOW_SNAPSHOT" 29,
    DisallowSnapshot "OP_DISALLOW_SNAPSHOT" 30,
    SetGenstamp "OP_SET_GENSTAMP_V2" 31,
    AddBlock "OP_ADD_BLOCK" 33,
    SetAcl "OP_SET_ACL" 40,
    SetXAttr "OP_SET_XATTR" 43,
    RemoveXAttr "OP_REMOVE_XATTR" 44,
    SetStoragePolicy "OP_SET_STORAGE_POLICY" 45,
    Truncate "OP_TRUNCATE" 46,
    Append "OP_APPEND" 47,
    AbandonBlock "OP_ABANDON_BLOCK" 100,
    Flush "OP_FLUSH" 101,
    NoEffect "OP_NO_EFFECT" 102,
    StartEpoch "OP_START_EPOCH" 103,
    EndEpoch "OP_END_EPOCH" 104,
    SetMembers "OP_SET_MEMBERS" 105,
    ExpireTokens "OP_EXPIRE_DELEGATION_TOKENS" 106,
}

pub fn describe(record: &Record<'_>) -> (Opcode, Fields) {
    let (opcode, inode, own) = own_fields(&record.edit, &record.scene);
    let mut fields = fields! { "INODEID": inode, "TIMESTAMP": record.time };
    fields.extend(own);
    let call = if let Edit::NoEffect { call, .. } = record.edit { Some(call) } else { record.call };
    if let Some(CallKey { client, id }) = call {
        fields
            .extend(fields! { "RPC_CLIENTID": uuid::Uuid::from_bytes(client).to_string(), "RPC_CALLID": id });
    }
    (opcode, fields)
}

/// Also returns the inode that the edit changes or makes.
fn own_fields(edit: &Edit<'_>, scene: &Scene<'_>) -> (Opcode, Option<InodeId>, Fields) {
    let (subject, other) = (edit.subject(), String::from_utf8_lossy(scene.other));
    // A file that is closed after it was deleted has none.
    let path = match scene.path {
        b"" => (subject == Some(ROOT_ID)).then(|| "/".to_owned()),
        path => Some(String::from_utf8_lossy(path).into_owned()),
    };
    let (opcode, fields) = match *edit {
        Edit::Mkdirs(ref new) => return (Opcode::Mkdir, Some(last_id(new)), creation(new, scene)),
        Edit::Create { path: ref new, replaced, replication, block_size, holder } => {
            let mut fields = creation(new, scene);
            fields.extend(fields! {
                "REPLICATION": replication,
                "BLOCKSIZE": block_size,
                "CLIENT_NAME": holder,
                "OVERWRITE": scene.option,
                "REPLACED_INODEID": replaced,
            });
            return (Opcode::Add, Some(last_id(new)), fields);
        }
        Edit::Append { holder, .. } => {
            (Opcode::Append, fields! { "PATH": path, "CLIENT_NAME": holder, "NEWBLOCK": scene.option })
        }
        Edit::Close { last_block, .. } => {
            let block = last_block.map(|(stamp, length)| block(stamp, length));
            (Opcode::Close, fields! { "PATH": path, "FILE_LENGTH": scene.number, "BLOCK": block })
        }
        Edit::Rename { name, replaced, .. } => (
            Opcode::Rename,
            fields! { "SRC": path, "DST": format!("{other}/{name}"), "REPLACED_INODEID": replaced },
        ),
        Edit::Delete { .. } => (Opcode::Delete, fields! { "PATH": path }),
        Edit::SetPermission { mode, .. } => (Opcode::SetPermissions, fields! { "SRC": path, "MODE": mode }),
        Edit::SetOwner { owner, group, .. } => {
            (Opcode::SetOwner, fields! { "SRC": path, "USERNAME": owner, "GROUPNAME": group })
        }
        Edit::SetTimes { modified, accessed, .. } => (
            Opcode::Times,
            fields! { "PATH": path, "MTIME": modified.unwrap_or(-1), "ATIME": accessed.unwrap_or(-1) },
        ),
        Edit::SetReplication { replication, .. } => {
            (Opcode::SetReplication, fields! { "PATH": path, "REPLICATION": replication })
        }
        Edit::Truncate { cut, copy, .. } => {
            let stamp = cut.map(|(_, stamp, _)| stamp);
            (
                Opcode::Truncate,
                fields! { "SRC": path, "NEWLENGTH": scene.number, "GENSTAMP": stamp, "BLOCK_ID": copy },
            )
        }
        Edit::Concat { .. } => {
            let directory = path.as_deref().and_then(|path| path.rsplit_once('/')).unwrap_or_default().0;
            let sources =
                Value::from_iter(other.split('/').skip(1).map(|name| format!("{directory}/{name}")));
            (Opcode::Concat, fields! { "TRG": path, "SOURCES": fields! { "SOURCE": sources } })
        }
        Edit::SetAcl { ref entries, .. } => (Opcode::SetAcl, fields! { "SRC": path, "ENTRY": &entries[..] }),
        Edit::SetXAttr { ref xattr, .. } => {
            let namespace = namespace_name(xattr.namespace);
            let xattr = fields! { "NAMESPACE": namespace, "NAME": &*xattr.name, "VALUE": hex(xattr) };
            (Opcode::SetXAttr, fields! { "SRC": path, "XATTR": xattr })
        }
        Edit::RemoveXAttr { namespace, name, .. } => {
            let xattr = fields! { "NAMESPACE": namespace_name(namespace), "NAME": name };
            (Opcode::RemoveXAttr, fields! { "SRC": path, "XATTR": xattr })
        }
        Edit::AddBlock { file, previous_length, id, stamp, .. } => {
            let block = fields! { "BLOCK_ID": id, "NUM_BYTES": 0_u64, "GENSTAMP": stamp };
            return (
                Opcode::AddBlock,
                Some(file),
                fields! { "PREVIOUS_NUM_BYTES": previous_length, "BLOCK": block },
            );
        }
        Edit::AbandonBlock { file } => return (Opcode::AbandonBlock, Some(file), Vec::new()),
        Edit::IssueStamp(stamp) => (Opcode::SetGenstamp, fields! { "GENSTAMPV2": stamp }),
        Edit::Flush { file, length } => return (Opcode::Flush, Some(file), fields! { "NUM_BYTES": length }),
        Edit::BeginRecovery { file, holder, stamp } => {
            return (Opcode::ReassignLease, Some(file), fields! { "NEWHOLDER": holder, "GENSTAMP": stamp });
        }
        Edit::SetPipeline { file, stamp, length, .. } => {
            return (Opcode::UpdateBlocks, Some(file), fields! { "BLOCK": block(stamp, length) });
        }
        Edit::SetStoragePolicy { inode, policy } => {
            return (Opcode::SetStoragePolicy, Some(inode), fields! { "POLICYID": policy });
        }
        Edit::SetQuota { directory, ref quota } => {
            let by_type =
                type_quotas(**quota).map(|(kind, bytes)| fields! { "STORAGETYPE": kind, "DSQUOTA": bytes });
            let fields = fields! {
                "NSQUOTA": limit(quota.names),
                "DSQUOTA": limit(quota.space),
                "TYPE_QUOTA": Value::from_iter(by_type),
            };
            return (Opcode::SetQuota, Some(directory), fields);
        }
        Edit::SetSnapshottable { directory, is_allowed } => {
            let opcode = if is_allowed { Opcode::AllowSnapshot } else { Opcode::DisallowSnapshot };
            return (opcode, Some(directory), Vec::new());
        }
        Edit::CreateSnapshot { directory, id, name } => {
            return (
                Opcode::CreateSnapshot,
                Some(directory),
                fields! { "SNAPSHOTNAME": name, "SNAPSHOTID": id },
            );
        }
        Edit::RenameSnapshot { directory, old, new } => {
            let fields = fields! { "SNAPSHOTOLDNAME": old, "SNAPSHOTNEWNAME": new };
            return (Opcode::RenameSnapshot, Some(directory), fields);
        }
        Edit::DeleteSnapshot { directory, name } => {
            return (Opcode::DeleteSnapshot, Some(directory), fields! { "SNAPSHOTNAME": name });
        }
        Edit::NoEffect { retry_count, .. } => (Opcode::NoEffect, fields! { "RETRY_COUNT": retry_count }),
        // The key itself is never shown.
        Edit::RollTokenKey { id, .. } => {
            (Opcode::UpdateMasterKey, fields! { "DELEGATION_KEY": fields! { "KEY_ID": id } })
        }
        Edit::IssueToken { ref identifier, expires } => {
            let identifier = fields! {
                "KIND": HDFS_KIND,
                "SEQUENCE_NUMBER": identifier.sequence,
                "OWNER": &*identifier.owner,
                "RENEWER": &*identifier.renewer,
                "REALUSER": &*identifier.real_user,
                "ISSUE_DATE": identifier.issued,
                "MAX_DATE": identifier.max_date,
                "MASTER_KEY_ID": identifier.key_id,
            };
            (Opcode::GetToken, fields! { "DELEGATION_TOKEN_IDENTIFIER": identifier, "EXPIRY_TIME": expires })
        }
        Edit::RenewToken { sequence, expires } => {
            (Opcode::RenewToken, fields! { "SEQUENCE_NUMBER": sequence, "EXPIRY_TIME": expires })
        }
        Edit::CancelToken { sequence } => (Opcode::CancelToken, fields! { "SEQUENCE_NUMBER": sequence }),
        Edit::ExpireTokens { ref sequences } => {
            (Opcode::ExpireTokens, fields! { "SEQUENCE_NUMBER": Value::from_iter(sequences.iter().copied()) })
        }
    };
    (opcode, subject, fields)
}

/// A file's last block, which an edit does not name.
fn block(stamp: GenStamp, length: u64) -> Fields {
    fields! { "NUM_BYTES": length, "GENSTAMP": stamp }
}

fn last_id(new: &NewPath<'_>) -> InodeId {
    InodeId(new.first_id.0 + new.names.matches('/').count() as u64)
}

fn creation(new: &NewPath<'_>, scene: &Scene<'_>) -> Fields {
    let mode = u64::from(new.mode) & !scene.number;
    fields! {
        "PATH": format!("{}/{}", String::from_utf8_lossy(scene.path), new.names),
        "NEW_PARENTS": last_id(new).0 - new.first_id.0,
        "PERMISSION_STATUS": fields! { "USERNAME": new.owner, "GROUPNAME": scene.other, "MODE": mode },
        "POLICYID": new.policy,
    }
}
