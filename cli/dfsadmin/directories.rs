//! What an administrator sets on a directory: its quotas, and whether it allows snapshots.

use anyhow::{Result, anyhow, bail, ensure};
use staddle_config::parse_size;
use staddle_namenode::ops::{QUOTA_CLEARED, QUOTA_KEPT};
use staddle_proto::hadoop::{
    AllowSnapshotRequestProto, DisallowSnapshotRequestProto, SetQuotaRequestProto, StorageTypeProto,
};

use super::{Admin, BadArguments, Reported, say};
use crate::fs::{
    QUOTA_TYPES, Shell,
    flags::{Flags, MANY, misuse, take_option},
    glob, storage_type,
};

fn parse(args: &[&str], known: &str, min_operands: usize) -> Result<Flags> {
    Ok(Flags::parse(args.iter().map(|arg| arg.to_string()).collect(), known, min_operands..=MANY)?)
}

/// Hadoop's two commands complain differently of a text, and of its digits, that are no number.
fn take_quota(flags: &mut Flags, no_number: fn(&str, &str) -> String) -> Result<i64> {
    let operand = flags.operands.remove(0);
    let text = operand.trim();
    let digits = text.strip_suffix(|last: char| "kmgtpe".contains(last.to_ascii_lowercase())).unwrap_or(text);
    match (parse_size(text), text.chars().last()) {
        (Some(quota), _) => quota.try_into().map_err(|_| misuse(format!("{text} does not fit in a Long"))),
        (None, Some(last)) if digits == text && !last.is_ascii_digit() => Err(misuse(format!(
            "Invalid size prefix '{last}' in '{text}'. Allowed prefixes are k, m, g, t, p, e(case insensitive)"
        ))),
        (None, _) => Err(misuse(no_number(text, digits))),
    }
}

pub async fn set_quota(admin: &Admin, args: &[&str]) -> Result<()> {
    let mut flags = parse(args, "", 2)?;
    let quota = take_quota(&mut flags, |_, digits| format!("For input string: \"{digits}\""))?;
    apply(admin, "setQuota", &flags.operands, quota, QUOTA_KEPT, None).await
}

pub async fn clear_quota(admin: &Admin, args: &[&str]) -> Result<()> {
    apply(admin, "clrQuota", &parse(args, "", 1)?.operands, QUOTA_CLEARED, QUOTA_KEPT, None).await
}

pub async fn set_space_quota(admin: &Admin, args: &[&str]) -> Result<()> {
    let mut flags = parse(args, "", 2)?;
    let quota = take_quota(&mut flags, |text, _| format!("\"{text}\" is not a valid value for a quota."))?;
    let kind = take_option(&mut flags.operands, "-storageType")?.map(|name| {
        let all = QUOTA_TYPES.map(|one| one.as_str_name()).join(", ");
        storage_type(&name).map_err(|_| {
            misuse(format!("Storage type {name} is not available. Available storage types are [{all}]"))
        })
    });
    ensure!(!flags.operands.is_empty(), BadArguments);
    apply(admin, "setSpaceQuota", &flags.operands, QUOTA_KEPT, quota, kind.transpose()?).await
}

pub async fn clear_space_quota(admin: &Admin, args: &[&str]) -> Result<()> {
    let flags = parse(args, "storageType=", 1)?;
    let kind = flags.value("storageType").map(storage_type).transpose()?;
    apply(admin, "clrSpaceQuota", &flags.operands, QUOTA_KEPT, QUOTA_CLEARED, kind).await
}

/// A directory that fails is reported, and the command goes on to the next operand.
async fn apply(
    admin: &Admin,
    name: &str,
    operands: &[String],
    names: i64,
    bytes: i64,
    kind: Option<StorageTypeProto>,
) -> Result<()> {
    let is_valid = |quota, least| quota >= least || quota == QUOTA_CLEARED;
    if let Some(kind) = kind {
        ensure!(is_valid(bytes, 1), misuse(format!("Invalid values for quota :{bytes}")));
        ensure!(
            QUOTA_TYPES.contains(&kind),
            misuse(format!("Don't support Quota for storage type : {}", kind.as_str_name()))
        );
    }
    ensure!(
        is_valid(names, 1) && is_valid(bytes, 0),
        misuse(format!("Invalid values for quota : {names} and {bytes}"))
    );
    let shell = Shell::new(name, admin.config.clone())?;
    for operand in operands {
        let outcome = async {
            for item in glob::expand(&shell, operand).await? {
                let request = SetQuotaRequestProto {
                    path: item.place.path.clone(),
                    namespace_quota: names.cast_unsigned(),
                    storagespace_quota: bytes.cast_unsigned(),
                    storage_type: kind.map(Into::into),
                };
                item.place.change("setQuota", &request).await?;
            }
            Ok(())
        };
        shell.report(outcome.await)?;
    }
    if shell.has_failed() { Err(anyhow!(Reported)) } else { Ok(()) }
}

pub async fn allow_snapshots(admin: &Admin, args: &[&str], allows: bool) -> Result<()> {
    let [operand] = args else { bail!(BadArguments) };
    let place = Shell::new("dfsadmin", admin.config.clone())?.place(operand)?;
    let snapshot_root = place.path.clone();
    if allows {
        place.change("allowSnapshot", &AllowSnapshotRequestProto { snapshot_root }).await?;
    } else {
        place.change("disallowSnapshot", &DisallowSnapshotRequestProto { snapshot_root }).await?;
    }
    say(format_args!("{} snapshot on {operand} succeeded", if allows { "Allowing" } else { "Disallowing" }))
}
