//! `-getfacl` and `-setfacl`.

use anyhow::{Result, ensure};
use staddle_client::notation::{access_string, acl_entry_string, parse_acl};
use staddle_proto::hadoop::{
    AclEntryProto, GetAclStatusRequestProto, GetAclStatusResponseProto, ModifyAclEntriesRequestProto,
    RemoveAclEntriesRequestProto, RemoveAclRequestProto, RemoveDefaultAclRequestProto, SetAclRequestProto,
    acl_entry_proto::{AclEntryScopeProto as Scope, AclEntryTypeProto as Kind},
};

use super::{
    flags::{Flags, MANY, misuse},
    item::Item,
    shell::Shell,
    walk::Walk,
};

/// The whole list: the NameNode's entries, and the three that the mode stands for.
pub async fn entries(item: &Item) -> Result<Vec<AclEntryProto>> {
    let status = item.existing()?;
    let mut stored = Vec::new();
    if status.has_acl {
        let request = GetAclStatusRequestProto { src: item.place.path.clone() };
        let answer: GetAclStatusResponseProto =
            item.place.hdfs("an ACL")?.call("getAclStatus", &request).await?;
        stored = answer.result.entries;
    }
    let (access, defaults): (Vec<_>, Vec<_>) =
        stored.into_iter().partition(|entry| entry.scope() == Scope::Access);
    let of_mode = |kind: Kind, shift: u16| {
        let permissions = (status.mode >> shift & 7).into();
        vec![AclEntryProto { r#type: kind.into(), scope: Scope::Access.into(), permissions, name: None }]
    };
    let middle = if access.is_empty() { Kind::Group } else { Kind::Mask };
    Ok([of_mode(Kind::User, 6), access, of_mode(middle, 3), of_mode(Kind::Other, 0), defaults].concat())
}

fn check_one_path(flags: &Flags) -> Result<()> {
    ensure!(!flags.operands.is_empty(), misuse("<path> is missing"));
    ensure!(flags.operands.len() == 1, misuse("Too many arguments"));
    Ok(())
}

pub async fn get(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "R", 0..=MANY)?;
    check_one_path(&flags)?;
    Walk::pipelined(shell)
        .descending(flags.has("R"))
        .operands(&flags.operands, async |item, output| {
            let status = item.existing()?;
            output.line(format_args!(
                "# file: {}\n# owner: {}\n# group: {}",
                item.shown, status.owner, status.group
            ));
            if status.mode & 0o1000 != 0 {
                output.line(if status.mode & 1 == 1 { "# flags: --t" } else { "# flags: --T" });
            }
            let entries = entries(item).await?;
            entries.iter().for_each(|entry| output.line(describe(entry, &entries)));
            output.line("");
            Ok(())
        })
        .await
}

/// With what the mask leaves of it, if that is less.
fn describe(entry: &AclEntryProto, all: &[AclEntryProto]) -> String {
    let is_masked = entry.name.is_some() || entry.r#type() == Kind::Group;
    let mask =
        all.iter().find(|other| is_masked && other.scope == entry.scope && other.r#type() == Kind::Mask);
    match mask.map(|mask| mask.permissions & entry.permissions).filter(|left| *left != entry.permissions) {
        Some(left) => {
            format!("{}\t#effective:{}", acl_entry_string(entry), access_string(left.cast_unsigned()))
        }
        None => acl_entry_string(entry),
    }
}

pub async fn set(shell: &Shell, words: Vec<String>) -> Result<()> {
    let mut flags = Flags::parse(words, "b k R m x -set", 0..=MANY)?;
    let actions: Vec<_> =
        ["b", "k", "m", "x", "-set"].into_iter().filter(|action| flags.has(action)).collect();
    ensure!(actions.len() <= 1, misuse("Specified flags contains both remove and modify flags"));
    let mut spec = Vec::new();
    if let [action @ ("m" | "x" | "-set")] = actions[..] {
        ensure!(!flags.operands.is_empty(), misuse("Missing arguments: <acl_spec> <path>"));
        ensure!(flags.operands.len() > 1, misuse("Missing either <acl_spec> or <path>"));
        spec = parse_acl(&flags.operands.remove(0), action != "x").map_err(|error| misuse(error.message))?;
        ensure!(!spec.is_empty(), misuse("Missing <acl_spec> entry"));
    }
    check_one_path(&flags)?;
    let action = *actions.first().ok_or_else(|| misuse("Expected one of -b, -k, -m, -x or --set options"))?;
    Walk::pipelined(shell)
        .descending(flags.has("R"))
        .operands(&flags.operands, async |item, _| {
            // Only a directory has default entries, and a tree has files too.
            let takes_defaults = item.existing()?.is_directory || !flags.has("R");
            let acl_spec: Vec<_> = spec
                .iter()
                .filter(|entry| takes_defaults || entry.scope() == Scope::Access)
                .cloned()
                .collect();
            let (place, src) = (&item.place, item.place.path.clone());
            match action {
                "b" => place.change("removeAcl", &RemoveAclRequestProto { src }).await,
                "k" => place.change("removeDefaultAcl", &RemoveDefaultAclRequestProto { src }).await,
                _ if acl_spec.is_empty() => Ok(()),
                "m" => {
                    place.change("modifyAclEntries", &ModifyAclEntriesRequestProto { src, acl_spec }).await
                }
                "x" => {
                    place.change("removeAclEntries", &RemoveAclEntriesRequestProto { src, acl_spec }).await
                }
                _ => place.change("setAcl", &SetAclRequestProto { src, acl_spec }).await,
            }
        })
        .await
}
