//! `-put`, `-get`, `-cp` and `-moveFromLocal`. Several files are copied at a time, and errors are
//! reported in the order of the tree.

use std::cell::Cell;

use anyhow::{Result, bail, ensure};
use staddle_client::CreateOptions;

use super::{
    destination::{Destination, check_distinct, check_source},
    flags::{Flags, MANY, misuse, number, take_word},
    glob,
    item::Item,
    ordered::{Overlaps, Task, run_in_order},
    preserve::Preserved,
    shell::{EXISTS, NOT_FOUND, Shell},
    staging::{WriteOptions, write_file},
    streams::{Reader, WHOLE},
};

const DEFAULT_FILES_AT_ONCE: i32 = 16;
/// Each takes two descriptors, and a process is commonly allowed 1,024.
const MAX_FILES_AT_ONCE: i32 = 256;

pub async fn put(shell: &Shell, words: Vec<String>) -> Result<()> {
    upload(shell, words, false).await
}

pub async fn move_from_local(shell: &Shell, words: Vec<String>) -> Result<()> {
    ensure!(!words.iter().any(|word| word == "-t"), misuse("Illegal option -t"));
    upload(shell, words, true).await
}

pub async fn move_to_local() -> Result<()> {
    bail!("Option '-moveToLocal' is not implemented yet.")
}

async fn upload(shell: &Shell, words: Vec<String>, moves: bool) -> Result<()> {
    let mut flags = Flags::parse(words, "f p l d t= q=", 1..=MANY)?;
    let mut copier = Copier::new(shell, &flags)?;
    copier.options.syncs = moves;
    let destination = Destination(glob::expand_one(shell, &flags.take_destination()).await?);
    if flags.operands == ["-"] {
        let mut target = destination.target("-");
        target.status = target.place.status().await?;
        return copier.write(Reader::standard_input(), &target, |_| {}).await;
    }
    let mut sources = Vec::new();
    for operand in &flags.operands {
        sources.extend(shell.report(Item::local(shell, operand).await)?);
    }
    copier.run(sources, destination, moves).await
}

pub async fn get(shell: &Shell, words: Vec<String>) -> Result<()> {
    let mut flags = Flags::parse(words, "f p crc ignoreCrc t= q=", 1..=MANY)?;
    let copier = Copier::new(shell, &flags)?;
    let destination = Destination(Item::local(shell, &flags.take_destination()).await?);
    copier.run(glob::expand_all(shell, &flags.operands).await?, destination, false).await
}

pub async fn cp(shell: &Shell, mut words: Vec<String>) -> Result<()> {
    let preserved =
        take_word(&mut words, |word| word.starts_with("-p")).map(|(_, word)| Preserved::parse(&word[2..]));
    let preserved = preserved.transpose()?.unwrap_or_default();
    let mut flags = Flags::parse(words, "f d t= q=", 2..=MANY)?;
    let copier = Copier { preserved, ..Copier::new(shell, &flags)? };
    let destination = Destination(glob::expand_one(shell, &flags.take_destination()).await?);
    copier.run(glob::expand_all(shell, &flags.operands).await?, destination, false).await
}

struct Job {
    step: Step,
    source: Item,
    target: Item,
    /// The source is deleted once it is copied.
    moves: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Operand,
    Entry,
    /// Its directory has just been made, so its target need not be looked up.
    EntryOfNewDirectory,
    /// After a directory's entries: filling it changes its time, and its mode may shut us out.
    Finish,
}

struct Copier<'a> {
    shell: &'a Shell,
    at_once: usize,
    options: WriteOptions,
    ignores_checksums: bool,
    preserved: Preserved,
    /// Those copied, and those found so far.
    files: Cell<(u64, u64)>,
}

impl<'a> Copier<'a> {
    fn new(shell: &'a Shell, flags: &Flags) -> Result<Self> {
        let at_once = flags.value("t").map(number).transpose()?.unwrap_or(DEFAULT_FILES_AT_ONCE);
        flags.value("q").map(number::<i32>).transpose()?;
        let create = CreateOptions { overwrite: flags.has("f"), replication: flags.has("l").then_some(1) };
        Ok(Self {
            shell,
            at_once: at_once.clamp(1, MAX_FILES_AT_ONCE) as usize,
            options: WriteOptions {
                create,
                direct: flags.has("d"),
                with_sidecar: flags.has("crc"),
                syncs: false,
            },
            ignores_checksums: flags.has("ignoreCrc"),
            preserved: if flags.has("p") { Preserved::parse("")? } else { Preserved::default() },
            files: Cell::default(),
        })
    }

    async fn run(&self, sources: Vec<Item>, destination: Destination, moves: bool) -> Result<()> {
        destination.check(sources.len(), self.options.create.overwrite).await?;
        self.count_found(&sources);
        let mut overlaps = Overlaps::default();
        let task = |source: Item| {
            let target = destination.target(source.place.name());
            let waits = overlaps.add(&source.place) | overlaps.add(&target.place);
            Task { waits, work: Job { step: Step::Operand, source, target, moves } }
        };
        let run = async |job: Job| match self.perform(job).await {
            Ok(subtasks) => (Ok(()), subtasks),
            Err(error) => (Err(error), Vec::new()),
        };
        let tasks = sources.into_iter().map(task).collect();
        run_in_order(tasks, self.at_once, run, |outcome| self.shell.report(outcome).map(drop)).await
    }

    async fn perform(&self, mut job: Job) -> Result<Vec<Task<Job>>> {
        let Job { step, source, target, moves } = &mut job;
        match step {
            Step::Finish => return self.finish(&job).await.map(|()| Vec::new()),
            Step::Operand => check_source(source, target).await?,
            _ if source.status.is_none() => {
                // Why it cannot be looked up is an error, unless it is a dangling link. Hadoop passes over those.
                source.place.status().await?;
                self.shell.warn(source.error(&format!("{NOT_FOUND}; skipped")));
                return Ok(Vec::new());
            }
            // Opening a named pipe that nobody asked for by name could wait for ever.
            _ => ensure!(!source.place.is_special(), source.error("Is neither a file nor a directory")),
        }
        if *step != Step::EntryOfNewDirectory {
            target.status = target.place.status().await?;
        }
        ensure!(!(*moves && target.is_directory()), target.error(EXISTS));
        if source.is_directory() {
            return self.open_directory(job).await;
        }
        // Writing to the source would empty it first, and deleting it would delete the copy.
        if (self.options.direct || *moves) && self.options.create.overwrite {
            check_distinct(source, target)?;
        }
        let reader = Reader::open(&source.place, WHOLE, self.ignores_checksums).await?;
        self.write(reader, target, |bytes| self.shell.progress().inc(bytes)).await?;
        self.count(1, 0);
        self.finish(&job).await.map(|()| Vec::new())
    }

    async fn open_directory(&self, job: Job) -> Result<Vec<Task<Job>>> {
        let step = if job.target.status.is_some() {
            job.target.directory()?;
            Step::Entry
        } else {
            job.target.place.make_directory(0o777).await?;
            Step::EntryOfNewDirectory
        };
        let entries = job.source.entries().await?;
        self.count_found(&entries);
        // What a link leads to is not the mover's to delete.
        let moves = job.moves && !job.source.place.is_link();
        let task =
            |source: Item| Job { step, target: job.target.child(source.place.name()), source, moves }.into();
        let mut tasks: Vec<_> = entries.into_iter().map(task).collect();
        if job.moves || !self.preserved.is_nothing() {
            tasks.push(Task { work: Job { step: Step::Finish, ..job }, waits: true });
        }
        Ok(tasks)
    }

    async fn write(&self, reader: Reader, target: &Item, count: impl FnMut(u64)) -> Result<()> {
        let is_free = target.status.is_none() || (self.options.create.overwrite && !target.is_directory());
        ensure!(is_free, target.error(EXISTS));
        write_file(&target.place, self.options, async |writer| writer.write_from(reader, count).await).await
    }

    async fn finish(&self, job: &Job) -> Result<()> {
        self.preserved.apply(&job.source, &job.target.place).await?;
        if job.moves {
            job.source.place.delete(false).await?;
        }
        Ok(())
    }

    fn count_found(&self, sources: &[Item]) {
        let files =
            sources.iter().filter_map(|source| source.status.as_ref()).filter(|found| !found.is_directory);
        self.shell.progress().inc_length(files.clone().map(|file| file.length).fold(0, u64::saturating_add));
        self.count(0, files.count() as u64);
    }

    fn count(&self, copied: u64, found: u64) {
        self.files.update(|before| (before.0 + copied, before.1 + found));
        let (copied, found) = self.files.get();
        self.shell.progress().set_message(format!("({copied}/{found} files)"));
    }
}
