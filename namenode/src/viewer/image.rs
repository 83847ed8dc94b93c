//! An image to be printed, the walk through it, and its JSON.

use std::io::{self, Write};
use std::path::Path;

use staddle_client::notation::attribute_name;
use staddle_proto::StoragePolicy;

use super::value::{Fields, JsonLines, Value, fields, hex, limit, type_quotas};
use super::{Delimited, Distribution, Unreadable, image_xml};
use crate::ledger::Ledger;
use crate::namespace::{BlockCatalog, DOT_SNAPSHOT, Inode, XAttr, acl};

pub enum ImageFormat {
    Delimited(Delimited),
    Distribution(Distribution),
    Json,
    Xml,
}

pub struct Image {
    pub(super) ledger: Ledger,
    with_snapshots: bool,
}

impl Image {
    /// Verifies all of it. `with_snapshots` has the formats that list paths go into each `.snapshot` too.
    pub fn open(path: &Path, with_snapshots: bool) -> Result<Self, Unreadable> {
        Ok(Self { ledger: super::load_image(path)?, with_snapshots })
    }

    pub fn print(&self, format: &ImageFormat, out: &mut dyn Write) -> io::Result<()> {
        match format {
            ImageFormat::Delimited(columns) => columns.print(self, out),
            ImageFormat::Distribution(distribution) => distribution.print(self, out),
            ImageFormat::Json => self.print_json(out),
            ImageFormat::Xml => image_xml::print(self, out),
        }
    }

    /// Visits each inode with its path, in listing order. A directory's snapshots follow its children.
    pub(super) fn walk(&self, mut visit: impl FnMut(&str, Inode<'_>) -> io::Result<()>) -> io::Result<()> {
        /// The inodes that are left, the length of their directory's path, and whether they are its snapshots.
        type Listing<'a> = (Box<dyn Iterator<Item = Inode<'a>> + 'a>, usize, bool);
        let (mut path, mut open) = (String::new(), Vec::<Listing<'_>>::new());
        let mut next = Some(self.ledger.namespace.root());
        while let Some(inode) = next.take() {
            visit(if path.is_empty() { "/" } else { &path }, inode)?;
            if self.with_snapshots && inode.allows_snapshots() {
                open.push((Box::new(inode.snapshots_after(b"")), path.len(), true));
            }
            if inode.is_directory() {
                open.push((Box::new(inode.children_after(b"")), path.len(), false));
            }
            while let Some((inodes, length, are_snapshots)) = open.last_mut() {
                next = inodes.next();
                if let Some(inode) = next {
                    path.truncate(*length);
                    path.extend(["/", DOT_SNAPSHOT].into_iter().filter(|_| *are_snapshots));
                    path.extend(["/", &String::from_utf8_lossy(inode.name())]);
                    break;
                }
                open.pop();
            }
        }
        Ok(())
    }

    fn print_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let (txid, namespace) = (self.ledger.txid, &self.ledger.namespace);
        write!(
            out,
            r#"{{"txid":{txid},"last_inode_id":{},"last_block_id":{},"last_stamp":{},"inodes":["#,
            namespace.last_inode_id(),
            namespace.last_block_id(),
            namespace.last_stamp(),
        )?;
        let mut lines = JsonLines::default();
        self.walk(|path, inode| lines.write(describe(path, inode), out))?;
        writeln!(out, "\n]}}")
    }
}

fn describe(path: &str, inode: Inode<'_>) -> Fields {
    let profile = inode.profile();
    let acl = if profile.acl.is_empty() { Vec::new() } else { acl::join(profile.mode, profile.acl) };
    let xattr = |xattr: &XAttr| fields! { "name": attribute_name(&xattr.into()), "value": hex(xattr) };
    let mut described = fields! {
        "path": path,
        "id": inode.id(),
        "is_directory": inode.is_directory(),
        "owner": profile.owner,
        "group": profile.group,
        "mode": format!("{:04o}", profile.mode),
        "modified": inode.modified(),
        "acl": &acl[..],
        "xattrs": Value::from_iter(profile.xattrs.iter().map(xattr)),
        "storage_policy": StoragePolicy::with_id(profile.policy).map(|policy| policy.name),
    };
    if inode.is_directory() {
        let quota = inode.quota().unwrap_or_default();
        let by_type = type_quotas(quota).map(|(kind, bytes)| fields! { "type": kind, "quota": bytes });
        let snapshots = inode.allows_snapshots().then(|| inode.snapshots_after(b"").map(Inode::name));
        described.extend(fields! {
            "name_quota": quota.names,
            "space_quota": quota.space,
            "type_quotas": Value::from_iter(by_type),
            "snapshots": snapshots.map(Value::from_iter),
        });
    } else {
        let blocks = inode.extents().map(|(_, info, length)| {
            fields! { "id": info.block.id, "stamp": info.block.stamp, "length": length }
        });
        described.extend(fields! {
            "accessed": inode.accessed(),
            "length": inode.length(),
            "replication": profile.replication,
            "block_size": profile.block_size,
            "blocks": Value::from_iter(blocks),
            "writer": inode.writer().map(|writer| &*writer.holder),
        });
    }
    described
}

/// The quotas of names and of space, with Hadoop's numbers for a directory that has none.
pub(super) fn hadoop_quotas(directory: Inode<'_>) -> [i64; 2] {
    [directory.shown_name_quota(), directory.quota().and_then(|quota| quota.space)].map(limit)
}
