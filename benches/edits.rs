//! What an edit costs in one NameNode: applying, encoding and replaying it, and saving and loading images.

use std::hint::black_box;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use staddle_namenode::edits::Record;
use staddle_namenode::image;
use staddle_namenode::synthetic::{Workload, apply};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn decode_each<'a>(mut bytes: &'a [u8], mut each: impl FnMut(Record<'a>)) {
    while !bytes.is_empty() {
        each(Record::decode(&mut bytes).expect("the edits were just encoded"));
    }
}

fn edits(criterion: &mut Criterion) {
    let mut journal = Vec::new();
    Workload { files: 200_000, files_per_directory: 1_000 }.edits(|record| record.encode(&mut journal));
    let mut records = Vec::new();
    decode_each(&journal, |record| records.push(record));

    let mut group = criterion.benchmark_group("edits");
    group.sample_size(10).throughput(Throughput::Elements(records.len() as u64));
    group.bench_function("apply", |bencher| {
        let run = |ledger: &mut _| records.iter().for_each(|record| apply(ledger, record));
        bencher.iter_batched_ref(Workload::start, run, BatchSize::PerIteration);
    });
    group.bench_function("encode", |bencher| {
        let mut batch = Vec::with_capacity(journal.len());
        bencher.iter(|| {
            batch.clear();
            records.iter().for_each(|record| record.encode(&mut batch));
            black_box(batch.len())
        });
    });
    group.bench_function("replay", |bencher| {
        let run = |ledger: &mut _| decode_each(&journal, |record| apply(ledger, &record));
        bencher.iter_batched_ref(Workload::start, run, BatchSize::PerIteration);
    });
}

fn images(criterion: &mut Criterion) {
    let workload = Workload { files: 1_000_000, files_per_directory: 1_000 };
    let ledger = workload.ledger();
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a scratch directory");
    let path = directory.path().join("fsimage");
    let save = || image::save(&ledger.freeze(), &path).expect("the image is saved");
    save();

    let mut group = criterion.benchmark_group("image");
    group.sample_size(10).throughput(Throughput::Elements(workload.files));
    group.bench_function("freeze", |bencher| bencher.iter_with_large_drop(|| ledger.freeze()));
    group.bench_function("save", |bencher| bencher.iter(save));
    group.bench_function("load", |bencher| {
        bencher.iter_batched(
            || (),
            |()| image::load(&path).expect("the image loads"),
            BatchSize::PerIteration,
        );
    });
}

criterion_group!(benches, edits, images);
criterion_main!(benches);
