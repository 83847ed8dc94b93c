//! What each file must hold, and which blocks the faults have harmed.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use staddle_proto::BlockId;
use tokio::sync::Notify;

use super::rule;
use crate::engine::Simulator;

pub struct File {
    pub path: String,
    /// What is in it, and what its writer means to add.
    pub bytes: RefCell<Vec<u8>>,
    /// How much of it is closed or synced.
    pub promised: Cell<u64>,
    /// Rises whenever bytes are taken off its end, since others may then take their place.
    pub version: Cell<u32>,
    /// It has never had a replication of 1.
    pub is_redundant: bool,
    pub is_harmed: Cell<bool>,
    /// A replica with a damaged sync record can come out of a power loss shorter, and not know.
    pub has_flipped_record: Cell<bool>,
    /// Two faults have met in a way that nothing can mend.
    pub is_forfeit: Cell<bool>,
    pub forfeited: Notify,
}

impl File {
    pub fn cut(&self, length: u64) {
        self.bytes.borrow_mut().truncate(length as usize);
        self.promised.set(length);
        self.version.update(|version| version + 1);
    }
}

/// One writer's time with a file. The writer may go on after it has lost the file.
pub struct Tenure {
    pub file: Rc<File>,
    flushed: Cell<u64>,
    closed_at: Cell<Option<u64>>,
    power_losses: u32,
}

pub struct Oracle {
    sim: Simulator,
    /// Those that have not been deleted.
    pub files: RefCell<Vec<Rc<File>>>,
    blocks: RefCell<BTreeMap<BlockId, Rc<File>>>,
    /// With the DataNode whose replica had a bit flipped, unless a disk failed.
    harms: RefCell<BTreeMap<BlockId, Option<u32>>>,
    power_losses: Cell<u32>,
}

impl Oracle {
    pub fn new(sim: &Simulator) -> Self {
        let (files, blocks, harms, power_losses) = Default::default();
        Self { sim: sim.clone(), files, blocks, harms, power_losses }
    }

    pub fn add_file(&self, path: String, is_redundant: bool) -> Rc<File> {
        let (bytes, promised, version, is_harmed, has_flipped_record, is_forfeit, forfeited) =
            Default::default();
        let file = File {
            path,
            bytes,
            promised,
            version,
            is_redundant,
            is_harmed,
            has_flipped_record,
            is_forfeit,
            forfeited,
        };
        self.files.borrow_mut().push_mut(Rc::new(file)).clone()
    }

    pub fn remove_file(&self, file: &Rc<File>) {
        file.cut(0);
        self.files.borrow_mut().retain(|other| !Rc::ptr_eq(other, file));
    }

    pub fn add_block(&self, id: BlockId, file: &Rc<File>) {
        self.blocks.borrow_mut().insert(id, file.clone());
    }

    pub fn begin(&self, file: &Rc<File>) -> Rc<Tenure> {
        let (flushed, closed_at) = Default::default();
        Rc::new(Tenure { file: file.clone(), flushed, closed_at, power_losses: self.power_losses.get() })
    }

    pub fn flushed(&self, tenure: &Tenure, length: u64) {
        tenure.flushed.set(length);
    }

    /// An `hsync` or a `close` has returned.
    pub fn promise(&self, tenure: &Tenure, length: u64) {
        match tenure.closed_at.get() {
            None => tenure.file.promised.set(length),
            Some(closed) => self.require(rule::DURABILITY, &tenure.file, closed, length),
        }
    }

    /// The file has been closed at this length, by the writer or for it.
    pub fn end(&self, tenure: &Tenure, length: u64) {
        let file = &tenure.file;
        self.require(rule::DURABILITY, file, length, file.promised.get());
        if tenure.power_losses == self.power_losses.get() && !file.is_harmed.get() {
            self.require(rule::FLUSHED, file, length, tenure.flushed.get());
        }
        if length > file.bytes.borrow().len() as u64 {
            self.sim.violate(
                rule::RIGHT_BYTES,
                format!("{} has {length} bytes, more than were written", file.path),
            );
        }
        tenure.closed_at.set(Some(length));
        file.cut(length);
    }

    pub fn require(&self, rule: &'static str, file: &File, length: u64, least: u64) {
        if length < least && !file.is_forfeit.get() {
            self.sim.violate(rule, format!("{} has {length} bytes instead of {least}", file.path));
        }
    }

    pub fn check_bytes(&self, file: &File, offset: u64, bytes: &[u8]) {
        if !file.bytes.borrow().get(offset as usize..).is_some_and(|rest| rest.starts_with(bytes)) {
            self.sim.violate(
                rule::RIGHT_BYTES,
                format!("{} differs in the {} bytes from {offset}", file.path, bytes.len()),
            );
        }
    }

    pub fn power_lost(&self) {
        self.power_losses.update(|count| count + 1);
    }

    /// The file whose bytes are in this block, unless it has been deleted.
    pub fn file_of(&self, id: BlockId) -> Option<Rc<File>> {
        let is_live = |file: &&Rc<File>| self.files.borrow().iter().any(|other| Rc::ptr_eq(other, file));
        self.blocks.borrow().get(&id).filter(is_live).cloned()
    }

    pub fn is_harmed(&self, id: BlockId) -> bool {
        self.harms.borrow().contains_key(&id)
    }

    pub fn harm(&self, id: BlockId, flipped_on: Option<u32>) {
        self.file_of(id).inspect(|file| file.is_harmed.set(true));
        self.harms.borrow_mut().insert(id, flipped_on);
    }

    pub fn flipped_on(&self, port: u32) -> Vec<BlockId> {
        self.harms.borrow().iter().filter(|(_, harm)| **harm == Some(port)).map(|(id, _)| *id).collect()
    }

    pub fn forfeit(&self, file: &File, event: &'static str) {
        if !file.is_forfeit.replace(true) {
            self.sim.count(event);
            file.forfeited.notify_one();
        }
    }
}
