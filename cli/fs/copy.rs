//! `-put` and `-get`. Files are copied several at a time, each under a temporary name that is renamed
//! once it is whole, so a copy that fails leaves the target as it was.

use std::{
    collections::{HashSet, VecDeque},
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io::{self, Read, Write},
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};
use staddle_client::{CreateOptions, FileStatus, path};

use super::{
    destination::Destination,
    flags::Flags,
    glob,
    item::{Item, Place, Remote},
    local::Local,
    shell::{EXISTS, NOT_DIRECTORY, NOT_FOUND, Shell},
};

const DEFAULT_FILES_AT_ONCE: usize = 16;
/// Each takes two descriptors, and a process is commonly allowed 1,024.
const MAX_FILES_AT_ONCE: usize = 256;
const READ_BYTES: usize = 1 << 20;
/// For a source that does not know its length, such as a pipe.
const MIN_READ_BYTES: usize = 64 << 10;

pub async fn put(shell: &Shell, mut flags: Flags) -> Result<()> {
    let destination = Destination::remote(shell, &flags.take_destination()).await?;
    if flags.operands == ["-"] {
        let target = destination.target(Some("-".into()));
        check_file_target(&target, &flags).await?;
        return upload(io::stdin(), &Local("-".into()), MIN_READ_BYTES, &target.place, &flags).await;
    }
    let mut sources = Vec::new();
    for operand in &flags.operands {
        sources.extend(shell.report(Local::item(operand).await)?);
    }
    let copy_file = async |source: &Local, status: &FileStatus, target: &Remote| {
        let file = File::open(&source.0).map_err(|error| source.error(error))?;
        upload(file, source, (status.length as usize).clamp(MIN_READ_BYTES, READ_BYTES), target, &flags).await
    };
    Copier { shell, flags: &flags, copy_file }.run(sources, destination).await
}

pub async fn get(shell: &Shell, mut flags: Flags) -> Result<()> {
    flags.refuse("crc")?;
    let destination = Destination(Local::item(&flags.take_destination()).await?);
    let sources = glob::expand_all(shell, &flags.operands).await?;
    let copy_file =
        async |source: &Remote, _: &FileStatus, target: &Local| download(source, target, &flags).await;
    Copier { shell, flags: &flags, copy_file }.run(sources, destination).await
}

async fn upload(
    mut input: impl Read,
    source: &Local,
    read_bytes: usize,
    target: &Remote,
    flags: &Flags,
) -> Result<()> {
    let Remote { client, path } = target;
    let direct = flags.has("d");
    let temporary = if direct {
        path.clone()
    } else {
        path::join(path::split(path).map_or("/", |(parent, _)| parent), &temporary_name())
    };
    let options =
        CreateOptions { overwrite: direct && flags.has("f"), replication: flags.has("l").then_some(1) };
    let mut writer = client.create(&temporary, options).await?;
    let outcome = async {
        loop {
            let mut piece = vec![0; read_bytes];
            let length = input.read(&mut piece).map_err(|error| source.error(error))?;
            if length == 0 {
                break;
            }
            writer.write(Bytes::from(piece).slice(..length)).await?;
        }
        writer.close().await?;
        if !direct {
            client.rename(&temporary, path, staddle_client::Rename::overwriting(flags.has("f"))).await?;
        }
        Ok(())
    }
    .await;
    if outcome.is_err() && !direct {
        // The first error is the one to report.
        let _ = client.delete(&temporary, false).await;
    }
    outcome
}

async fn download(source: &Remote, target: &Local, flags: &Flags) -> Result<()> {
    let write_to = async |place: &Local| {
        let mut file = File::create(&place.0).map_err(|error| place.error(error))?;
        source
            .read(flags.has("ignoreCrc"), |bytes| file.write_all(bytes).map_err(|error| place.error(error)))
            .await
    };
    // A rename would put a plain file in the place of /dev/null or a named pipe.
    if fs::metadata(&target.0).is_ok_and(|metadata| !metadata.is_file()) {
        return write_to(target).await;
    }
    let temporary = Local(target.0.with_file_name(temporary_name()));
    let rename = |()| fs::rename(&temporary.0, &target.0).map_err(|error| target.error(error));
    write_to(&temporary).await.and_then(rename).inspect_err(|_| drop(fs::remove_file(&temporary.0)))
}

/// Unique, so that two copies to one target cannot publish each other's unfinished bytes.
fn temporary_name() -> String {
    format!(".{:016x}._COPYING_", RandomState::new().hash_one(()))
}

async fn check_file_target<P: Place>(target: &Item<P>, flags: &Flags) -> Result<()> {
    let replaceable = |status: FileStatus| flags.has("f") && !status.is_directory;
    ensure!(target.place.status().await?.is_none_or(replaceable), target.error(EXISTS));
    Ok(())
}

struct Job<From, To> {
    source: Item<From>,
    target: Item<To>,
}

impl<From, To: Place> Job<From, To> {
    /// Jobs with the same key would write to the same name, so they take turns.
    fn key(&self) -> String {
        self.target.place.qualified()
    }
}

struct Copier<'a, CopyFile> {
    shell: &'a Shell,
    flags: &'a Flags,
    copy_file: CopyFile,
}

impl<CopyFile> Copier<'_, CopyFile> {
    async fn run<From: Place, To: Place>(
        &self,
        sources: Vec<Item<From>>,
        destination: Destination<To>,
    ) -> Result<()>
    where
        CopyFile: AsyncFn(&From, &FileStatus, &To) -> Result<()>,
    {
        let at_once = self.flags.count("t")?.unwrap_or(DEFAULT_FILES_AT_ONCE).min(MAX_FILES_AT_ONCE);
        destination.check(sources.len(), self.flags.has("f")).await?;
        let mut waiting = VecDeque::new();
        for source in sources {
            if self.shell.report(source.existing())?.is_some() {
                waiting.push_back(Job { target: destination.target(source.place.name()), source });
            }
        }
        let mut running = FuturesUnordered::new();
        let mut keys = HashSet::new();
        let mut directories = Vec::new();
        loop {
            while let Some(mut job) =
                waiting.pop_front_if(|job| running.len() < at_once && keys.insert(job.key()))
            {
                running.push(async move { (self.copy(&mut job).await, job) });
            }
            let Some((outcome, job)) = running.next().await else { break };
            keys.remove(&job.key());
            let Some(names) = self.shell.report(outcome)? else { continue };
            // Depth first, so that only the directories on one branch wait in memory.
            for name in names.iter().rev() {
                waiting.push_front(Job { source: job.source.child(name), target: job.target.child(name) });
            }
            if self.flags.has("p") && job.source.is_directory() {
                directories.push(job);
            }
        }
        // Last, and children first: filling a directory changes its time, and its mode may shut us out.
        for Job { source, target } in directories.iter().rev() {
            self.shell.report(target.place.set_attributes(source.existing()?).await)?;
        }
        Ok(())
    }

    /// Copies a file, or makes a directory and returns the names to copy into it.
    async fn copy<From: Place, To: Place>(
        &self,
        Job { source, target }: &mut Job<From, To>,
    ) -> Result<Vec<String>>
    where
        CopyFile: AsyncFn(&From, &FileStatus, &To) -> Result<()>,
    {
        if source.status.is_none() {
            source.status = source.place.status().await?;
        }
        let Some(status) = &source.status else {
            // A dangling link, or an entry deleted since its directory was listed. Hadoop passes over both.
            self.shell.warn(source.error(&format!("{NOT_FOUND}; skipped")));
            return Ok(Vec::new());
        };
        if !status.is_directory {
            check_file_target(target, self.flags).await?;
            (self.copy_file)(&source.place, status, &target.place).await?;
            if self.flags.has("p") {
                target.place.set_attributes(status).await?;
            }
            return Ok(Vec::new());
        }
        match target.place.status().await? {
            Some(found) => ensure!(found.is_directory, target.error(NOT_DIRECTORY)),
            None => target.place.make_directory().await?,
        }
        let names = source.place.names().await?.into_iter();
        names.filter_map(|name| self.shell.report(name).transpose()).collect()
    }
}
