//! Standard output, whose reader may leave at any time.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;

/// A closed pipe is an error, not a panic, so that a command can still clean up.
pub fn say(line: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Whether nobody reads the output any more.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
