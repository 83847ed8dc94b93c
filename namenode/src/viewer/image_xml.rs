//! An image as XML, in the sections and elements of Hadoop's viewer that have a counterpart here.

use std::io::{self, Write};

use super::Image;
use super::image::hadoop_quotas;
use super::value::{Fields, Value, fields, hex, namespace_name, type_quotas};
use crate::namespace::{BlockCatalog, Inode, XAttr};
use crate::tokens::Issued;

pub fn print(image: &Image, out: &mut dyn Write) -> io::Result<()> {
    let namespace = &image.ledger.namespace;
    writeln!(out, "<?xml version=\"1.0\"?>\n<fsimage>")?;
    line("version", fields! { "oivRevision": concat!("Staddle ", env!("CARGO_PKG_VERSION")) }, out)?;
    let counters = fields! {
        "genstampV2": namespace.last_stamp(),
        "lastAllocatedBlockId": namespace.last_block_id(),
        "txid": image.ledger.txid,
    };
    line("NameSection", counters, out)?;

    let usage = namespace.root().tally().current;
    let (last, count) = (namespace.last_inode_id(), u64::from(usage.files) + u64::from(usage.directories));
    writeln!(out, "<INodeSection><lastInodeId>{last}</lastInodeId><numInodes>{count}</numInodes>")?;
    image.walk(|_, inode| line("inode", describe(inode), out))?;
    writeln!(out, "</INodeSection>")?;

    print_snapshots(image, out)?;

    writeln!(out, "<INodeDirectorySection>")?;
    image.walk(|_, inode| if inode.child_count() > 0 { print_children(inode, out) } else { Ok(()) })?;
    writeln!(out, "</INodeDirectorySection>\n<FileUnderConstructionSection>")?;
    for (file, _) in namespace.open_files() {
        line("inode", fields! { "id": file.id(), "path": file.path() }, out)?;
    }
    writeln!(out, "</FileUnderConstructionSection>")?;
    print_tokens(image, out)?;
    writeln!(out, "</fsimage>")
}

/// Without the keys themselves, with which anybody could work out every token's password.
fn print_tokens(image: &Image, out: &mut dyn Write) -> io::Result<()> {
    let tokens = &image.ledger.tokens;
    let Some((current, _)) = tokens.keys().next_back() else { return Ok(()) };
    let sequence = tokens.last_sequence();
    writeln!(
        out,
        "<SecretManagerSection><currentId>{current}</currentId><tokenSequenceNumber>{sequence}</tokenSequenceNumber>"
    )?;
    for (id, key) in tokens.keys() {
        line("delegationKey", fields! { "id": id, "expiry": key.needed_until }, out)?;
    }
    for Issued { identifier, expires } in tokens.starting_at(0) {
        let token = fields! {
            "owner": &*identifier.owner,
            "renewer": &*identifier.renewer,
            "realUser": &*identifier.real_user,
            "issueDate": identifier.issued,
            "maxDate": identifier.max_date,
            "sequenceNumber": identifier.sequence,
            "masterKeyId": identifier.key_id,
            "expiryDate": *expires,
        };
        line("token", token, out)?;
    }
    writeln!(out, "</SecretManagerSection>")
}

fn print_snapshots(image: &Image, out: &mut dyn Write) -> io::Result<()> {
    let namespace = &image.ledger.namespace;
    let (next, count) = (namespace.next_snapshot_id(), namespace.snapshot_count());
    writeln!(
        out,
        "<SnapshotSection><snapshotCounter>{next}</snapshotCounter><numSnapshots>{count}</numSnapshots>"
    )?;
    let directories = || namespace.snapshottable_directories();
    if directories().next().is_some() {
        line("snapshottableDir", fields! { "dir": Value::from_iter(directories().map(Inode::id)) }, out)?;
    }
    for top in directories().flat_map(|directory| directory.snapshots_after(b"")) {
        line("snapshot", fields! { "id": top.snapshot_id(), "root": describe(top) }, out)?;
    }
    writeln!(out, "</SnapshotSection>")
}

fn print_children(directory: Inode<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "<directory><parent>{}</parent>", directory.id())?;
    directory.children_after(b"").try_for_each(|child| write!(out, "<child>{}</child>", child.id()))?;
    writeln!(out, "</directory>")
}

fn line(tag: &str, fields: Fields, out: &mut dyn Write) -> io::Result<()> {
    Value::Group(fields).write_xml(tag, None, out)?;
    writeln!(out)
}

fn describe(inode: Inode<'_>) -> Fields {
    let (profile, is_file) = (inode.profile(), !inode.is_directory());
    let xattrs = Value::from_iter(profile.xattrs.iter().map(describe_xattr));
    let mut described = fields! {
        "id": inode.id(),
        "type": if is_file { "FILE" } else { "DIRECTORY" },
        "name": inode.name(),
        "replication": is_file.then_some(profile.replication),
        "mtime": inode.modified(),
        "atime": is_file.then(|| inode.accessed()),
        "preferredBlockSize": is_file.then_some(profile.block_size),
        "permission": format!("{}:{}:{:04o}", profile.owner, profile.group, profile.mode),
        "xattrs": (!profile.xattrs.is_empty()).then(|| fields! { "xattr": xattrs }),
        "acls": (!profile.acl.is_empty()).then(|| fields! { "acl": profile.acl }),
    };
    if is_file {
        let blocks = inode.extents().map(|(_, info, length)| {
            fields! { "id": info.block.id, "genstamp": info.block.stamp, "numBytes": length }
        });
        described.extend(fields! {
            "blocks": (blocks.len() > 0).then(|| fields! { "block": Value::from_iter(blocks) }),
            "storagePolicyId": profile.policy,
            "file-under-construction": inode.writer().map(|it| fields! { "clientName": &*it.holder }),
        });
    } else {
        let ([names, space], by_type) =
            (hadoop_quotas(inode), type_quotas(inode.quota().unwrap_or_default()));
        described.extend(fields! {
            "nsquota": names,
            "dsquota": space,
            "typeQuota": Value::from_iter(by_type.map(|(kind, bytes)| fields! { "type": kind, "quota": bytes })),
            "storagePolicyId": Some(profile.policy).filter(|&policy| policy != 0),
        });
    }
    described
}

fn describe_xattr(xattr: &XAttr) -> Fields {
    let text = str::from_utf8(&xattr.value).ok();
    fields! {
        "ns": namespace_name(xattr.namespace),
        "name": &*xattr.name,
        "val": text,
        "valHex": text.is_none().then(|| hex(xattr).split_off("0x".len())),
    }
}
