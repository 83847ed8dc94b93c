//! `staddle oiv` and `staddle oev`: their flags, which are Hadoop's, and where their output goes.

mod oev;
mod oiv;

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
pub use oev::OEV;
pub use oiv::OIV;

use crate::{
    fs::{
        BROKEN_PIPE_EXIT_CODE, USAGE_EXIT_CODE,
        flags::{UsageError, misuse},
    },
    output::{is_closed_pipe, say},
};

const BUFFER_BYTES: usize = 64 << 10;
/// Each flag's spellings. A last `=` means that it takes a value.
const COMMON_FLAGS: [&str; 3] =
    ["i inputFile inputFilename =", "o outputFile outputFilename =", "p processor ="];

pub struct Viewer {
    name: &'static str,
    usage: &'static str,
    flags: &'static [&'static str],
    view: fn(&Request) -> Result<()>,
}

/// The flags that were given, by their first spelling. A switch's value is empty.
struct Request(HashMap<&'static str, String>);

impl Viewer {
    pub fn run(&self, words: Vec<String>) -> ExitCode {
        let wants_help = matches!(&words[..], [] | [_] if words.iter().all(|it| crate::tools::is_help(it)));
        let outcome = if wants_help {
            say(self.usage)
        } else {
            self.parse(words).and_then(|request| (self.view)(&request))
        };
        let Err(error) = outcome else { return ExitCode::SUCCESS };
        if is_closed_pipe(&error) {
            return BROKEN_PIPE_EXIT_CODE.into();
        }
        eprintln!("{}: {error:#}", self.name);
        if error.is::<UsageError>() {
            eprintln!("{}", self.usage);
        }
        USAGE_EXIT_CODE.into()
    }

    fn parse(&self, words: Vec<String>) -> Result<Request> {
        let (mut given, mut words) = (HashMap::new(), words.into_iter());
        while let Some(word) = words.next() {
            let (flag, joined) =
                word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value)));
            let name = flag.strip_prefix("--").or(flag.strip_prefix('-'));
            let is_it = |known: &&&str| known.split(' ').any(|spelling| Some(spelling) == name);
            let known = COMMON_FLAGS.iter().chain(self.flags).find(is_it);
            let value = match (known.map(|known| known.ends_with('=')), joined) {
                (Some(true), Some(value)) => value.to_owned(),
                (Some(true), None) => words.next().ok_or_else(|| misuse(format!("{flag} needs a value")))?,
                (Some(false), None) => String::new(),
                _ => return Err(misuse(format!("Unrecognized option: {word}"))),
            };
            given.extend(known.and_then(|known| known.split(' ').next()).map(|first| (first, value)));
        }
        ensure!(given.contains_key("i"), misuse("Missing required option: i"));
        Ok(Request(given))
    }
}

impl Request {
    fn get(&self, flag: &str) -> Option<&str> {
        self.0.get(flag).map(String::as_str)
    }

    fn has(&self, flag: &str) -> bool {
        self.0.contains_key(flag)
    }

    fn input(&self) -> &Path {
        Path::new(&self.0["i"])
    }

    fn cannot_read(&self) -> String {
        format!("cannot read {:?}", self.input())
    }

    /// `None` for standard output.
    fn output(&self) -> Option<&str> {
        self.get("o").filter(|&name| name != "-")
    }

    /// To be called once the input is open, so that a mistake there leaves an older output alone.
    fn write(&self, print: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let sink: Box<dyn Write> = match self.output() {
            None => Box::new(io::stdout().lock()),
            Some(name) => {
                let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
                ensure!(
                    identity(name.as_ref()) != identity(self.input()),
                    "the output {name:?} is the input"
                );
                Box::new(File::create(name).with_context(|| format!("cannot write {name:?}"))?)
            }
        };
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, sink);
        let outcome = print(&mut out);
        let flushed = out.flush().map_err(Into::into);
        outcome.and(flushed).map_err(|error| match error.is::<io::Error>() {
            true => error.context(format!("cannot write {:?}", self.output().unwrap_or("standard output"))),
            false => error.context(self.cannot_read()),
        })
    }
}
