//! The clients' calls, and how a NameNode runs them through the shipping operations.

use std::{rc::Rc, sync::atomic::Ordering, time::Duration};

use staddle_journalnode::Writer;
use staddle_namenode::{
    guarded::Attempt,
    ops::{AclChange, FileRef, NewFile, Outcome, QUOTA_KEPT, Reading, RenameOptions, Request, Writing},
};
use staddle_proto::{
    InodeId, StoragePolicy, TxId,
    hadoop::{AclEntryProto, XAttrProto, XAttrSetFlagProto},
};
use staddle_rpc::CallError;

use super::{Sabotage, history::fingerprint, namenode::NameNode};

const WALL_CLOCK_START_MILLIS: i64 = 1_800_000_000_000;

#[derive(Debug)]
pub enum Call {
    Mkdirs(String),
    Create {
        path: String,
        overwrite: bool,
    },
    Complete(InodeId),
    Rename(String, String),
    Delete(String),
    SetPermission(String, u32),
    /// One entry, attribute or policy, which the number picks.
    ModifyAcl(String, usize),
    SetXAttr(String, usize),
    SetStoragePolicy(String, usize),
    SetOwner(String, &'static str),
    SetTimes(String, i64),
    SetReplication(String, u32),
    SetQuota(String, i64),
    AllowSnapshot(String, bool),
    CreateSnapshot(String, &'static str),
    RenameSnapshot(String, &'static str, &'static str),
    DeleteSnapshot(String, &'static str),
    Status(String),
    List(String),
    /// `msync`.
    Sync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// The journal must hold an edit with this call's key.
    Changed,
    /// So it must, and this is the new file.
    Created(InodeId),
    /// It must hold none.
    Unchanged,
    /// The call would have succeeded with an edit or without.
    Done,
}

pub struct Reply {
    pub result: Result<Value, CallError>,
    pub state_id: TxId,
    /// The rest is for the oracle: the state that the answer was read from.
    pub rests_on: TxId,
    pub fingerprint: u64,
    pub is_observers: bool,
}

impl Call {
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Status(_) | Self::List(_) | Self::Sync)
    }

    fn read(&self, view: Reading<'_>) -> Outcome<Value> {
        match self {
            Self::Status(path) => view.file_info(path, false).map(drop)?,
            Self::List(path) => view.listing(path, b"", false, &Default::default()).map(drop)?,
            _ => {}
        }
        Ok(Value::Unchanged)
    }

    fn write(&self, writing: &mut Writing<'_>, writer: &Writer, holder: &str) -> Outcome<Value> {
        if let Self::Complete(id) = *self {
            writing.admit(writer)?;
            return writing.complete(FileRef { path: "", id: Some(id), holder }, None).map(|()| Value::Done);
        }
        let again = |view: Reading<'_>| {
            Ok(match self {
                Self::Create { path, .. } => {
                    Value::Created(InodeId(view.opened_before(path)?.0.decode().file_id()))
                }
                _ => Value::Changed,
            })
        };
        writing.once(writer, |writing| self.change(writing, holder), again)
    }

    fn change(&self, writing: &mut Writing<'_>, holder: &str) -> Outcome<Value> {
        let changed = |changed| if changed { Value::Changed } else { Value::Unchanged };
        match self {
            Self::Mkdirs(path) => return writing.mkdirs(path, 0o755, true).map(|()| Value::Done),
            &Self::Create { ref path, overwrite } => {
                let mut file = NewFile { path, holder, overwrite, mode: 0o644.into(), ..NewFile::default() };
                (file.replication, file.block_size, file.create, file.create_parent) =
                    (3, 1 << 20, true, true);
                return Ok(Value::Created(InodeId(writing.create(&file)?.decode().file_id())));
            }
            Self::Delete(path) => return writing.delete(path, true).map(changed),
            Self::SetReplication(path, count) => return writing.set_replication(path, *count).map(changed),
            Self::Rename(from, to) => {
                writing.rename2(from, to, RenameOptions { overwrite: true, to_trash: false })?
            }
            Self::SetPermission(path, mode) => writing.set_permission(path, *mode)?,
            &Self::ModifyAcl(ref path, number) => {
                let (scope, permissions) = ((number % 2) as i32, (number / 2 % 8) as i32);
                let entry = AclEntryProto { r#type: 0, scope, permissions, name: Some("ann".into()) };
                writing.change_acl(path, AclChange::Modify(&[entry]))?
            }
            Self::SetXAttr(path, number) => {
                // Creating fails the second time, and so does removing: only the retry cache answers a resend.
                let xattr =
                    XAttrProto { name: "a".into(), value: Some(number.to_string().into()), namespace: 0 };
                match number % 3 {
                    0 => writing.remove_xattr(path, &xattr)?,
                    _ => writing.set_xattr(path, &xattr, XAttrSetFlagProto::XattrCreate as u32)?,
                }
            }
            Self::SetStoragePolicy(path, number) => writing
                .set_storage_policy(path, StoragePolicy::ALL.get(number % 9).map(|policy| policy.name))?,
            Self::SetOwner(path, owner) => writing.set_owner(path, Some(owner), None)?,
            Self::SetTimes(path, time) => writing.set_times(path, Some(*time), None)?,
            Self::SetQuota(path, names) => writing.set_quota(path, *names, QUOTA_KEPT, None)?,
            Self::AllowSnapshot(path, true) => writing.allow_snapshot(path)?,
            Self::AllowSnapshot(path, false) => writing.disallow_snapshot(path)?,
            Self::CreateSnapshot(path, name) => writing.create_snapshot(path, name).map(drop)?,
            Self::RenameSnapshot(path, old, new) => writing.rename_snapshot(path, old, new)?,
            Self::DeleteSnapshot(path, name) => writing.delete_snapshot(path, name)?,
            _ => unreachable!("{self:?} does not pass through the retry cache"),
        }
        Ok(Value::Changed)
    }
}

impl NameNode {
    /// `None` if its role does not let it answer.
    pub async fn serve(self: Rc<Self>, call: Rc<Call>, holder: Rc<str>, request: Request) -> Option<Reply> {
        let attempt = self.attempt(&call, &holder, request)?;
        let (rests_on, is_observers) = (attempt.rests_on, attempt.writer.is_none());
        let fingerprint = fingerprint(&self.guarded.borrow().state.ledger);
        self.reclaim_now_and_then();
        let called =
            if self.cluster.lacks(Sabotage::ReadLease) { Duration::ZERO } else { self.process.now() };
        let settled = match &attempt.writer {
            Some(writer) => writer.settled_since(rests_on, called).await,
            None => Ok(()),
        };
        let result = attempt.conclude(settled, &self.shown);
        let state_id = TxId(self.shown.load(Ordering::SeqCst));
        Some(Reply { result, state_id, rests_on, fingerprint, is_observers })
    }

    fn attempt(&self, call: &Call, holder: &str, mut request: Request) -> Option<Attempt<Value>> {
        let (guarded, now) = (&mut *self.guarded.borrow_mut(), self.process.now());
        if self.cluster.lacks(Sabotage::StateId) {
            request.seen = request.seen.map(|_| TxId(0));
        }
        if call.is_read() {
            return guarded.attempt_read(&request, now, |view| call.read(view));
        }
        // The machines' wall clocks are seconds apart.
        let time = WALL_CLOCK_START_MILLIS
            + (self.process.sim().now().as_millis() as usize + self.index * 5_000) as i64;
        let before = guarded.state.ledger.txid;
        let attempt = guarded.attempt_write(&request, None, (now, time), |writing, writer| {
            match self.cluster.lacks(Sabotage::RetryCache) && !matches!(call, Call::Complete(_)) {
                true => call.change(writing, holder),
                false => call.write(writing, writer, holder),
            }
        })?;
        if attempt.rests_on == before && matches!(attempt.outcome, Ok(Value::Changed | Value::Created(_))) {
            self.process.note("call: answered from the retry cache");
        }
        Some(attempt)
    }
}
