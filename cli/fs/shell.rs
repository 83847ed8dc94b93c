//! What every command shares: its file systems, its output, and how it reports errors and goes on.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::HashMap,
    fmt::Display,
    fs::File,
    io::{self, BufWriter, Write},
    os::fd::AsFd,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use staddle_client::{Client, ClientError, path::Uri};
use staddle_config::{Config, Nameservice, keys};

use super::{
    USAGE_EXIT_CODE,
    flags::{UsageError, misuse},
    place::{Place, Unsupported},
};

/// How a shell reports a process that SIGPIPE ended.
pub const BROKEN_PIPE_EXIT_CODE: u8 = 141;
const PROGRESS_LINE: &str = "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left {msg}";
const PROGRESS_PERIOD: Duration = Duration::from_millis(200);

pub const NOT_FOUND: &str = "No such file or directory";
pub const EXISTS: &str = "File exists";
pub const IS_DIRECTORY: &str = "Is a directory";
pub const NOT_DIRECTORY: &str = "Is not a directory";
/// What Hadoop says when a call answers "false", which names no cause.
pub const REFUSED: &str = "Input/output error";

pub fn path_error(path: &str, problem: impl Display) -> anyhow::Error {
    anyhow!("`{path}': {problem}")
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write to standard output: {0}")]
struct OutputError(io::Error);

pub struct Shell {
    name: String,
    pub config: Config,
    /// By the authority that operands name, so that their paths share connections.
    clients: RefCell<HashMap<Option<String>, Client>>,
    output: RefCell<BufWriter<File>>,
    progress: OnceCell<ProgressBar>,
    failed: Cell<bool>,
}

/// A client of the file system that `uri` names.
pub fn client_for(config: &Config, uri: Uri) -> Result<Client> {
    let scheme = uri.scheme.unwrap_or("hdfs");
    ensure!(scheme.eq_ignore_ascii_case("hdfs"), "unsupported file system {scheme:?}");
    // A daemon would take the one configured nameservice instead, which would make `-fs` a lie.
    let default = config.get(keys::DEFAULT_FS.name()).unwrap_or_default();
    let default = Uri::parse(&default);
    if let Some(other) =
        default.scheme.filter(|scheme| uri.scheme.is_none() && !["hdfs", "file"].contains(scheme))
    {
        bail!("unsupported file system {other:?}");
    }
    match uri.authority.or(default.authority) {
        Some(authority) => Client::of(config, Nameservice::named(config, authority)?),
        None => Client::from_config(config),
    }
}

/// Whether every other path would meet this error too.
pub fn is_fatal(error: &anyhow::Error) -> bool {
    error.is::<OutputError>()
        || error.is::<UsageError>()
        || error.is::<Unsupported>()
        || matches!(error.downcast_ref(), Some(ClientError::Unavailable { .. }))
}

/// Whether the NameNode answered with the Java exception `class`.
pub fn is_exception(error: &anyhow::Error, class: &str) -> bool {
    error.downcast_ref().is_some_and(|error: &ClientError| error.is(class))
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
            progress: OnceCell::new(),
            failed: false.into(),
        })
    }

    /// The directory where relative paths start, in the file system that `operand` names.
    pub fn working_directory(&self, operand: &str) -> Result<Place> {
        // An unset shell variable must not come to mean the home directory.
        ensure!(!operand.is_empty(), misuse("Can not create a Path from an empty string"));
        let uri = Uri::parse(operand);
        let default = self.config.get(keys::DEFAULT_FS.name()).unwrap_or_default();
        let scheme = uri.scheme.or(Uri::parse(&default).scheme);
        if scheme == Some("file") {
            ensure!(uri.authority.is_none(), misuse(format!("Wrong FS: {operand}, expected: file:///")));
            return Place::local_working_directory();
        }
        let key = uri.scheme.map(|scheme| format!("{scheme}:{}", uri.authority.unwrap_or_default()));
        let mut clients = self.clients.borrow_mut();
        if !clients.contains_key(&key) {
            clients.insert(key.clone(), client_for(&self.config, uri)?);
        }
        let client = clients[&key].clone();
        Ok(Place { path: client.home(), client: Some(client) })
    }

    /// The place that `operand` names when it is no glob.
    pub fn place(&self, operand: &str) -> Result<Place> {
        self.working_directory(operand)?.resolve(Uri::parse(operand).path).checked()
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        Ok(self.output.borrow_mut().write_all(bytes).map_err(OutputError)?)
    }

    pub fn print(&self, line: impl Display) -> Result<()> {
        Ok(writeln!(self.output.borrow_mut(), "{line}").map_err(OutputError)?)
    }

    pub fn flush(&self) -> Result<()> {
        Ok(self.output.borrow_mut().flush().map_err(OutputError)?)
    }

    /// Shown from now on, if standard error is a terminal.
    pub fn progress(&self) -> &ProgressBar {
        self.progress.get_or_init(|| {
            let style = ProgressStyle::with_template(PROGRESS_LINE).expect("the template is valid");
            let bar = ProgressBar::new(0).with_style(style);
            if !bar.is_hidden() {
                bar.enable_steady_tick(PROGRESS_PERIOD);
            }
            bar
        })
    }

    /// A line on standard error.
    pub fn remark(&self, line: impl Display) {
        // The two streams should read in order. If this fails, so does the last flush.
        let _ = self.flush();
        let line = format!("{line}\n");
        // A closed standard error must not stop a command half way.
        let write = || drop(io::stderr().write_all(line.as_bytes()));
        match self.progress.get() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    pub fn warn(&self, message: impl Display) {
        self.remark(format_args!("{}: {message}", self.name));
    }

    pub fn fail(&self) {
        self.failed.set(true);
    }

    pub fn has_failed(&self) -> bool {
        self.failed.get()
    }

    /// Reports an error about one path, so that the command can go on to the next. A fatal one is
    /// passed on.
    pub fn report<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if is_fatal(&error) => Err(error),
            Err(error) => {
                self.warn(format_args!("{error:#}"));
                self.fail();
                Ok(None)
            }
        }
    }

    pub fn finish(self, outcome: Result<()>) -> ExitCode {
        self.progress.get().inspect(|bar| bar.finish_and_clear());
        let Err(error) = outcome.and_then(|()| self.flush()) else {
            return u8::from(self.has_failed()).into();
        };
        if matches!(error.downcast_ref(), Some(OutputError(cause)) if cause.kind() == io::ErrorKind::BrokenPipe)
        {
            return BROKEN_PIPE_EXIT_CODE.into();
        }
        self.warn(format_args!("{error:#}"));
        if error.is::<Unsupported>() { USAGE_EXIT_CODE.into() } else { ExitCode::FAILURE }
    }
}
