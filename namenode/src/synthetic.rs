//! Generated edits and namespaces, for benchmarks and scale tests.

use staddle_proto::{Block, BlockId, GenStamp, InodeId};

use crate::edits::{CallKey, Edit, NewPath, Record, Scene};
use crate::ledger::Ledger;
use crate::namespace::{BlockCatalog, Namespace, ROOT_ID};

const TIME: i64 = 1_800_000_000_000;

/// Closed files of one block and three replicas, with 16-byte names in no order, under `/d0`, `/d1`, ...
pub struct Workload {
    pub files: u64,
    pub files_per_directory: u64,
}

impl Workload {
    /// The namespace that the edits start from.
    pub fn start() -> Ledger {
        Ledger::new(Namespace::new("hdfs", "supergroup"))
    }

    pub fn ledger(&self) -> Ledger {
        let mut ledger = Self::start();
        self.edits(|record| apply(&mut ledger, record));
        ledger
    }

    pub fn file_name(file: u64) -> String {
        // An odd multiplier permutes the numbers, so no two names are equal.
        format!("{:016x}", file.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    /// In the order of their files.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        let start = Self::start().namespace;
        let (last_id, last_stamp) = (start.last_block_id().0, start.last_stamp().0);
        (0..self.files).map(move |number| Block {
            id: BlockId(last_id + number + 1),
            stamp: GenStamp(last_stamp + number + 1),
            length: 1 + number % (1 << 20),
        })
    }

    /// What one client's writes would log: a create, an added block and a close for each file.
    pub fn edits(&self, mut each: impl FnMut(&Record<'_>)) {
        let (mut last_id, mut directory, mut parent) = (ROOT_ID, ROOT_ID, String::new());
        let birth = Scene { other: b"supergroup", ..Scene::default() };
        let mut emit = |call: Option<u64>, edit: Edit<'_>, scene: Scene<'_>| {
            let call = call.map(|id| CallKey { client: [7; 16], id: id as u32 >> 1 });
            each(&Record { time: TIME, call, edit, scene });
        };
        for (number, Block { id, stamp, length }) in (0..).zip(self.blocks()) {
            if number % self.files_per_directory == 0 {
                parent = format!("/d{}", number / self.files_per_directory);
                last_id = last_id.next();
                directory = last_id;
                emit(None, Edit::Mkdirs(new_path(ROOT_ID, &parent[1..], directory, 0o755)), birth);
            }
            last_id = last_id.next();
            let (file, name) = (last_id, Self::file_name(number));
            let (path, holder) =
                (new_path(directory, &name, file, 0o644), "DFSClient_NONMAPREDUCE_-1234567890_1");
            emit(
                Some(number * 6),
                Edit::Create { path, replaced: None, replication: 3, block_size: 128 << 20, holder },
                Scene { path: parent.as_bytes(), ..birth },
            );
            emit(
                None,
                Edit::AddBlock {
                    file,
                    previous_length: None,
                    id,
                    stamp,
                    pipeline: [0x9e37_79b9; 3].into_iter().collect(),
                },
                Scene::default(),
            );
            let path = [&parent, "/", &name].concat();
            let scene = Scene { path: path.as_bytes(), number: length, ..Scene::default() };
            emit(None, Edit::Close { file, last_block: Some((stamp, length)) }, scene);
        }
    }
}

/// Applies the next edit to a ledger that has no block manager beside it.
pub fn apply(ledger: &mut Ledger, record: &Record<'_>) {
    ledger.apply(ledger.txid.next(), record);
    ledger.namespace.drain_block_changes(|_, _| {});
}

fn new_path(ancestor: InodeId, names: &str, first_id: InodeId, mode: u16) -> NewPath<'_> {
    NewPath { ancestor, names, first_id, owner: "hdfs", mode, parents_mode: 0o755, policy: 0 }
}
