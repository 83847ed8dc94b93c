//! From one record to the events that HDFS gives for the same change.

use prost::Message;
use staddle_proto::hadoop::*;

use crate::edits::{Edit, NewPath, Record, Scene};

/// In a time, "unchanged". In a concat's length, "unknown".
const ABSENT: i64 = -1;

pub fn events(record: &Record<'_>) -> Vec<EventProto> {
    let (scene, timestamp) = (&record.scene, record.time);
    let path = if scene.path.is_empty() { "/".into() } else { text(scene.path) };
    let ended = |kind, path, file_size| event(kind, CloseEventProto { path, file_size, timestamp });
    let appended =
        |path| event(EventType::EventAppend, AppendEventProto { path, new_block: Some(scene.option) });
    let unlinked = |path| event(EventType::EventUnlink, UnlinkEventProto { path, timestamp });
    match record.edit {
        Edit::Mkdirs(ref new) => creations(new, scene, timestamp).into_iter().map(created).collect(),
        Edit::Create { path: ref new, replication, block_size, .. } => {
            let mut made = creations(new, scene, timestamp);
            let file = made.pop().map(|last| CreateEventProto {
                r#type: INodeType::ITypeFile.into(),
                replication: Some(replication.into()),
                overwrite: Some(scene.option),
                default_block_size: Some(block_size as i64),
                erasure_coded: Some(false),
                ..last
            });
            made.into_iter().chain(file).map(created).collect()
        }
        Edit::Append { .. } => vec![appended(path)],
        // A deleted file, which was recovered for a snapshot.
        Edit::Close { .. } if scene.path.is_empty() => Vec::new(),
        Edit::Close { .. } => vec![ended(EventType::EventClose, path, scene.number as i64)],
        Edit::Truncate { .. } => vec![ended(EventType::EventTruncate, path, scene.number as i64)],
        Edit::Delete { .. } => vec![unlinked(path)],
        Edit::Rename { name, .. } => {
            let dest_path = format!("{}/{name}", text(scene.other));
            vec![event(EventType::EventRename, RenameEventProto { src_path: path, dest_path, timestamp })]
        }
        Edit::Concat { .. } => {
            let (directory, names) = (path.rsplit_once('/').unwrap_or_default().0, text(scene.other));
            let sources = names.split('/').skip(1).map(|name| unlinked(format!("{directory}/{name}")));
            let closed = ended(EventType::EventClose, path.clone(), ABSENT);
            [appended(path.clone())].into_iter().chain(sources).chain([closed]).collect()
        }
        ref edit => Vec::from_iter(update(edit, path).map(|update| event(EventType::EventMetadata, update))),
    }
}

/// An event for each name, as if all were directories.
fn creations(new: &NewPath<'_>, scene: &Scene<'_>, ctime: i64) -> Vec<CreateEventProto> {
    let (mut path, count) = (text(scene.path), new.names.split('/').count());
    let creation = |(index, name): (usize, &str)| {
        path.extend(["/", name]);
        let mode = if index + 1 == count { new.mode } else { new.parents_mode };
        CreateEventProto {
            r#type: INodeType::ITypeDirectory.into(),
            path: path.clone(),
            ctime,
            owner_name: new.owner.into(),
            group_name: text(scene.other),
            perms: FsPermissionProto { perm: u32::from(mode) & !(scene.number as u32) },
            ..Default::default()
        }
    };
    new.names.split('/').enumerate().map(creation).collect()
}

fn update(edit: &Edit<'_>, path: String) -> Option<MetadataUpdateEventProto> {
    let mut update = MetadataUpdateEventProto { path, ..Default::default() };
    let kind = match *edit {
        Edit::SetTimes { modified, accessed, .. } => {
            (update.mtime, update.atime) = (modified.or(Some(ABSENT)), accessed.or(Some(ABSENT)));
            MetadataUpdateType::MetaTypeTimes
        }
        Edit::SetReplication { replication, .. } => {
            update.replication = Some(replication.into());
            MetadataUpdateType::MetaTypeReplication
        }
        Edit::SetOwner { owner, group, .. } => {
            (update.owner_name, update.group_name) = (owner.map(Into::into), group.map(Into::into));
            MetadataUpdateType::MetaTypeOwner
        }
        Edit::SetPermission { mode, .. } => {
            update.perms = Some(FsPermissionProto { perm: mode.into() });
            MetadataUpdateType::MetaTypePerms
        }
        Edit::SetAcl { ref entries, .. } => {
            update.acls = entries.iter().map(Into::into).collect();
            MetadataUpdateType::MetaTypeAcls
        }
        Edit::SetXAttr { ref xattr, .. } => {
            update.x_attrs = vec![xattr.into()];
            MetadataUpdateType::MetaTypeXattrs
        }
        Edit::RemoveXAttr { namespace, name, .. } => {
            update.x_attrs = vec![XAttrProto { namespace, name: name.into(), value: None }];
            update.x_attrs_removed = Some(true);
            MetadataUpdateType::MetaTypeXattrs
        }
        _ => return None,
    };
    update.set_type(kind);
    Some(update)
}

fn created(creation: CreateEventProto) -> EventProto {
    event(EventType::EventCreate, creation)
}

fn event(kind: EventType, contents: impl Message) -> EventProto {
    EventProto { r#type: kind.into(), contents: contents.encode_to_vec().into() }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
