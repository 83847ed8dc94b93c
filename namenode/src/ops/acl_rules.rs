//! From an ACL and a requested change to the new ACL: complete, ordered, with its masks, and valid.

use staddle_client::notation::acl_entry_string;

use crate::namespace::acl::scopes;
use crate::namespace::{AclEntry, AclKind};

/// For the access entries and for the default entries, with those that the mode stands for.
const MAX_ENTRIES: usize = 32;
const REQUIRED: [AclKind; 3] = [AclKind::User, AclKind::Group, AclKind::Other];

/// The error is an `AclException`'s message.
type Ruling<T> = Result<T, String>;

/// Adds the entries of `spec`, in place of any for the same parties.
pub fn modify(mut acl: Vec<AclEntry>, spec: Vec<AclEntry>) -> Ruling<Vec<AclEntry>> {
    let spec = ordered(spec)?;
    let is_new = |entry: &&AclEntry| find(&acl, entry).is_none();
    let added: Vec<_> = spec.iter().filter(is_new).cloned().collect();
    for entry in &mut acl {
        entry.access = find(&spec, entry).map_or(entry.access, |wanted| wanted.access);
    }
    acl.extend(added);
    complete(acl, &spec)
}

/// Removes the entries for the parties that `spec` names.
pub fn remove(acl: Vec<AclEntry>, spec: Vec<AclEntry>) -> Ruling<Vec<AclEntry>> {
    let spec = ordered(spec)?;
    let (removed, kept): (Vec<_>, _) = acl.into_iter().partition(|entry| find(&spec, entry).is_some());
    complete(kept, &removed)
}

/// Replaces the access entries if `spec` has any, and likewise the default entries.
pub fn replace(mut acl: Vec<AclEntry>, spec: Vec<AclEntry>) -> Ruling<Vec<AclEntry>> {
    let spec = ordered(spec)?;
    acl.retain(|entry| spec.iter().all(|new| new.is_default != entry.is_default));
    acl.extend_from_slice(&spec);
    complete(acl, &spec)
}

fn ordered(mut entries: Vec<AclEntry>) -> Ruling<Vec<AclEntry>> {
    check_size(&entries)?;
    entries.sort_by(AclEntry::order);
    Ok(entries)
}

/// Among several entries for one party, this bisection finds the one that Java's does.
fn find<'a>(entries: &'a [AclEntry], key: &AclEntry) -> Option<&'a AclEntry> {
    let middle = entries.len().checked_sub(1)? / 2;
    match entries[middle].order(key) {
        std::cmp::Ordering::Less => find(&entries[middle + 1..], key),
        std::cmp::Ordering::Equal => Some(&entries[middle]),
        std::cmp::Ordering::Greater => find(&entries[..middle], key),
    }
}

/// Adds what the caller may leave out. `changed` is what it has added, altered or removed.
fn complete(entries: Vec<AclEntry>, changed: &[AclEntry]) -> Ruling<Vec<AclEntry>> {
    let (masks, mut acl): (Vec<_>, Vec<_>) = entries.into_iter().partition(|it| it.kind == AclKind::Mask);
    if acl.iter().any(|entry| entry.is_default) {
        for kind in REQUIRED {
            if let (Some(entry), None) = (unnamed(&acl, false, kind), unnamed(&acl, true, kind)) {
                acl.push(AclEntry::unnamed(true, kind, entry.access));
            }
        }
    }
    for is_default in [false, true] {
        let in_scope = |entry: &&AclEntry| entry.is_default == is_default;
        let scope: Vec<_> = acl.iter().filter(in_scope).collect();
        if !scope.is_empty() {
            let changed: Vec<_> = changed.iter().filter(in_scope).collect();
            let mask = mask_for(&scope, masks.iter().rfind(in_scope), &changed)?;
            acl.extend(mask);
        }
    }
    acl.sort_by(AclEntry::order);
    validate(&acl).map(|()| acl)
}

/// A mask that was just given stays. Any other is computed anew when its scope changes.
fn mask_for(scope: &[&AclEntry], mask: Option<&AclEntry>, changed: &[&AclEntry]) -> Ruling<Option<AclEntry>> {
    let is_needed = scope.iter().any(|entry| entry.name.is_some());
    let is_mask_changed = changed.iter().any(|entry| entry.kind == AclKind::Mask);
    match mask {
        None if !is_needed => Ok(None),
        None if is_mask_changed => Err("Invalid ACL: mask is required and cannot be deleted.".into()),
        Some(mask) if is_mask_changed || changed.is_empty() => Ok(Some(mask.clone())),
        _ => {
            let masked = scope.iter().filter(|entry| entry.kind == AclKind::Group || entry.name.is_some());
            let union = masked.fold(0, |union, entry| union | entry.access);
            Ok(Some(AclEntry::unnamed(scope[0].is_default, AclKind::Mask, union)))
        }
    }
}

fn unnamed(acl: &[AclEntry], is_default: bool, kind: AclKind) -> Option<&AclEntry> {
    acl.iter().find(|entry| (entry.is_default, entry.kind, &entry.name) == (is_default, kind, &None))
}

fn validate(acl: &[AclEntry]) -> Ruling<()> {
    for (index, entry) in acl.iter().enumerate() {
        if acl[..index].last().is_some_and(|previous| previous.order(entry).is_eq()) {
            return Err("Invalid ACL: multiple entries with same scope, type and name.".into());
        }
        if entry.name.is_some() && matches!(entry.kind, AclKind::Mask | AclKind::Other) {
            let entry = acl_entry_string(&entry.into());
            return Err(format!("Invalid ACL: this entry type must not have a name: {entry}."));
        }
    }
    check_size(acl)?;
    // Default entries have been completed from the access entries.
    match REQUIRED.iter().all(|&kind| unnamed(scopes(acl).0, false, kind).is_some()) {
        true => Ok(()),
        false => Err("Invalid ACL: the user, group and other entries are required.".into()),
    }
}

fn check_size(entries: &[AclEntry]) -> Ruling<()> {
    let defaults = entries.iter().filter(|entry| entry.is_default).count();
    match [(entries.len() - defaults, "access"), (defaults, "default")].iter().find(|it| it.0 > MAX_ENTRIES) {
        Some((count, scope)) => Err(format!(
            "Invalid ACL: ACL has {count} {scope} entries, which exceeds maximum of {MAX_ENTRIES}."
        )),
        None => Ok(()),
    }
}
