//! The file system's operations, with HDFS's results and errors.
//!
//! Each runs under the lock and does no I/O. One that changes something validates, builds an edit and
//! applies it. Locking, waiting and the journal are the business of `serving`.

mod access;
mod access_times;
mod acl_rules;
mod acls;
mod attributes;
mod batched_listing;
mod fault;
mod files;
mod locations;
mod lookup;
mod path;
mod pipeline;
mod policies;
mod quotas;
mod recovery;
mod rename;
mod reserved;
mod reshape;
mod scans;
mod snapshot_diff;
mod snapshots;
mod status;
mod tokens;
mod tree;
mod xattrs;

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use staddle_proto::{InodeId, TxId};

pub use access::{Access, MAX_PRINCIPAL_BYTES, User};
pub use acls::{AclChange, CreateMode};
pub use fault::{Failure, Fault};
pub use files::{FileRef, NewFile};
pub use quotas::{QUOTA_CLEARED, QUOTA_KEPT, quota_command};
pub use rename::RenameOptions;
pub use scans::Scans;
pub use snapshot_diff::{Comparison, DIFF_START, diff_report, extend_diff};
pub use tokens::TokenNames;

use crate::edits::{CallKey, Edit, Record, Scene};
use crate::namespace::{Inode, Namespace};
use crate::retry_cache::Recall;
use crate::state::State;

pub type Outcome<T> = Result<T, Fault>;

/// Set once a call has taken effect, with `owner:group:rwxr-xr-x` of the inode that it changed, if one is left.
pub type Effect = OnceLock<Option<String>>;

/// Who asks.
#[derive(Clone)]
pub struct Request {
    pub user: Arc<User>,
    pub address: Option<IpAddr>,
    /// Present if the client lets the call be recognized when it comes again.
    pub call: Option<CallKey>,
    /// How often the client has sent the call before.
    pub retry_count: u32,
    /// The newest state that the client has seen, if it accepts an observer's answer.
    pub seen: Option<TxId>,
    /// What the call occupies while it waits.
    pub bytes: usize,
    /// Present if the call is audited.
    pub effect: Option<Arc<Effect>>,
}

impl Request {
    pub fn new(user: Arc<User>) -> Self {
        Self { user, address: None, call: None, retry_count: 0, seen: None, bytes: 0, effect: None }
    }

    fn note_effect<'a>(&self, changed: impl FnOnce() -> Option<Inode<'a>>) {
        let Some(effect) = &self.effect else { return };
        effect.get_or_init(|| {
            let profile = changed()?.profile();
            let mode = staddle_proto::mode_string(false, profile.mode.into());
            Some([profile.owner, profile.group, &mode[1..]].join(":"))
        });
    }
}

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub state: &'a State,
    pub request: &'a Request,
    pub now: Duration,
    pub is_observer: bool,
    /// It is part of a change, so no path may lead into a snapshot.
    pub is_changing: bool,
}

pub struct Writing<'a> {
    pub state: &'a mut State,
    pub request: &'a Request,
    pub now: Duration,
    /// Milliseconds since 1970.
    pub time: i64,
    /// A held tree that this user may delete, as a check in slices has shown.
    pub checked_tree: Option<&'a Arc<InodeId>>,
    /// Appends a record to the journal.
    pub log: &'a dyn Fn(&Record<'_>) -> TxId,
}

impl<'a> Reading<'a> {
    pub fn namespace(self) -> &'a Namespace {
        self.state.namespace()
    }

    pub fn user(self) -> &'a User {
        &self.request.user
    }
}

impl Writing<'_> {
    pub fn read(&self) -> Reading<'_> {
        Reading {
            state: self.state,
            request: self.request,
            now: self.now,
            is_observer: false,
            is_changing: true,
        }
    }

    /// Whether this very call took effect before.
    pub fn was_applied(&self) -> Outcome<bool> {
        let Request { call: Some(call), retry_count, .. } = *self.request else { return Ok(false) };
        let cache = &self.state.ledger.retry_cache;
        match cache.recall(call, self.time) {
            Recall::Applied => Ok(true),
            _ if cache.is_superseded(call, retry_count, self.time) => {
                Err(Failure::Io.because("This call was not run, because a later copy of it has been answered"))
            }
            Recall::Unknown if retry_count > 0 => Err(Failure::Io
                .because("This call was sent before, too long ago to know whether it took effect. It was not run again.")),
            _ => Ok(false),
        }
    }

    /// Notes that this call is being answered. If it is a resend that changed nothing, an earlier copy may still be
    /// on its way to some NameNode, and would take effect after its client had been told otherwise.
    pub fn supersede_earlier_copies(&mut self) {
        if let Request { call: Some(call), retry_count: retry_count @ 1.., .. } = *self.request
            && self.state.ledger.retry_cache.recall(call, self.time) != Recall::Applied
        {
            self.apply(Edit::NoEffect { call, retry_count });
        }
    }

    /// Refuses in safe mode. The kind that ends by itself is waited for.
    pub fn check_writable(&self) -> Outcome<()> {
        let Some(mode) = self.state.blocks.safe_mode() else { return Ok(()) };
        let message = format!("Name node is in safe mode. {}", mode.reason);
        Err(if mode.manual {
            Failure::SafeMode.because(message)
        } else {
            Failure::Retriable.for_now(message)
        })
    }

    /// Applies the edit that is this call's effect.
    fn commit(&mut self, edit: Edit<'_>) -> Outcome<()> {
        self.commit_with(edit, false)
    }

    /// The same, with the [option](Scene::option) that the edit's event tells of.
    fn commit_with(&mut self, edit: Edit<'_>, option: bool) -> Outcome<()> {
        self.check_held_trees(&edit)?;
        let (subject, creates) = (edit.subject(), matches!(edit, Edit::Mkdirs(_) | Edit::Create { .. }));
        self.record(edit, self.request.call, option);
        let namespace = self.state.namespace();
        self.request
            .note_effect(|| namespace.find(if creates { namespace.last_inode_id() } else { subject? }));
        Ok(())
    }

    /// Applies an edit that the retry cache must not take for this call's effect: the call may yet
    /// fail, or it recognizes a resend by itself.
    fn apply(&mut self, edit: Edit<'_>) {
        self.record(edit, None, false);
    }

    fn record(&mut self, edit: Edit<'_>, call: Option<CallKey>, option: bool) {
        let mut buffer = std::mem::take(&mut self.state.scene_buffer);
        let scene = Scene::of(&edit, option, self.state.namespace(), &mut buffer);
        let record = Record { time: self.time, call, edit, scene };
        self.state.apply((self.log)(&record), &record);
        self.state.scene_buffer = buffer;
    }

    fn check_held_trees(&mut self, edit: &Edit<'_>) -> Outcome<()> {
        self.state.held_trees.retain(|hold| hold.strong_count() > 0);
        let touched = match *edit {
            _ if self.state.held_trees.is_empty() => return Ok(()),
            Edit::Mkdirs(ref path) | Edit::Create { ref path, .. } => path.ancestor,
            Edit::Rename { parent, .. } => parent,
            Edit::SetPermission { inode, .. } | Edit::SetOwner { inode, .. } | Edit::SetAcl { inode, .. } => {
                inode
            }
            _ => return Ok(()),
        };
        let inode = self.state.namespace().find(touched);
        let mut held = self.state.held_trees.iter().filter_map(|hold| hold.upgrade());
        match inode.filter(|inode| held.any(|top| inode.is_within(*top))) {
            Some(inode) => {
                Err(Failure::Retriable.for_now(format!("{} is about to be deleted", inode.path())))
            }
            None => Ok(()),
        }
    }
}
