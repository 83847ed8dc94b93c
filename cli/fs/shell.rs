//! What every command shares: its clients, its output, and how it reports errors and goes on.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    fmt::Display,
    fs::File,
    io::{self, BufWriter, Write},
    os::fd::AsFd,
    process::ExitCode,
};

use anyhow::{Result, anyhow, ensure};
use staddle_client::{Client, ClientError, path::Uri};
use staddle_config::{ClientSettings, Config, Nameservice};

use super::flags::UsageError;

/// How a shell reports a process that SIGPIPE ended.
const BROKEN_PIPE_EXIT_CODE: u8 = 141;

pub const NOT_FOUND: &str = "No such file or directory";
pub const EXISTS: &str = "File exists";
pub const IS_DIRECTORY: &str = "Is a directory";
pub const NOT_DIRECTORY: &str = "Is not a directory";

pub fn path_error(path: &str, problem: impl Display) -> anyhow::Error {
    anyhow!("`{path}': {problem}")
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write to standard output: {0}")]
struct OutputError(io::Error);

pub struct Shell {
    name: String,
    pub config: Config,
    /// One for each nameservice, so that its paths share connections.
    clients: RefCell<HashMap<String, Client>>,
    output: RefCell<BufWriter<File>>,
    failed: Cell<bool>,
}

/// A client of the file system that `uri` names.
pub fn client_for(config: &Config, uri: Uri) -> Result<Client> {
    let scheme = uri.scheme.unwrap_or("hdfs");
    ensure!(
        scheme.eq_ignore_ascii_case("hdfs"),
        "unsupported file system {scheme:?}: only hdfs:// is served"
    );
    Ok(match uri.authority {
        Some(authority) => {
            Client::new(Nameservice::named(config, authority)?, ClientSettings::from_config(config)?)
        }
        None => Client::from_config(config)?,
    })
}

impl Shell {
    pub fn new(name: &str, config: Config) -> Result<Self> {
        // `Stdout` would search file contents for line ends, and flush at each.
        let output = BufWriter::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
        Ok(Self {
            name: name.into(),
            config,
            clients: RefCell::default(),
            output: output.into(),
            failed: false.into(),
        })
    }

    pub fn client(&self, uri: Uri) -> Result<Client> {
        let client = client_for(&self.config, uri)?;
        let mut clients = self.clients.borrow_mut();
        Ok(clients.entry(client.nameservice().id.clone()).or_insert(client).clone())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        Ok(self.output.borrow_mut().write_all(bytes).map_err(OutputError)?)
    }

    pub fn print(&self, line: impl Display) -> Result<()> {
        Ok(writeln!(self.output.borrow_mut(), "{line}").map_err(OutputError)?)
    }

    pub fn warn(&self, message: impl Display) {
        // The two streams should read in order. If this fails, so does the last flush.
        let _ = self.flush();
        eprintln!("{}: {message}", self.name);
    }

    /// Reports an error about one path, so that the command can go on to the next. An error that
    /// every other path would meet too is passed on.
    pub fn report<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        let error = match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        if error.is::<OutputError>()
            || error.is::<UsageError>()
            || matches!(error.downcast_ref(), Some(ClientError::Unavailable { .. }))
        {
            return Err(error);
        }
        self.warn(format_args!("{error:#}"));
        self.failed.set(true);
        Ok(None)
    }

    pub fn finish(self, outcome: Result<()>) -> ExitCode {
        match outcome.and_then(|()| self.flush()) {
            Ok(()) => u8::from(self.failed.get()).into(),
            Err(error) => match error.downcast_ref() {
                Some(OutputError(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => {
                    BROKEN_PIPE_EXIT_CODE.into()
                }
                _ => {
                    self.warn(format_args!("{error:#}"));
                    ExitCode::FAILURE
                }
            },
        }
    }

    fn flush(&self) -> Result<()> {
        Ok(self.output.borrow_mut().flush().map_err(OutputError)?)
    }
}
