//! The system calls that the standard library lacks.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::Command,
};

use rustix::process::{Signal, set_parent_process_death_signal};

/// Moves this thread into a new network namespace.
pub fn unshare_network() -> io::Result<()> {
    // SAFETY: it takes no pointer, and this flag leaves the file descriptors alone.
    check(unsafe { libc::unshare(libc::CLONE_NEWNET) })
}

pub fn enter_network(namespace: &File) -> io::Result<()> {
    // SAFETY: it takes no pointer, and the descriptor is open.
    check(unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNET) })
}

pub fn die_with_this_thread(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
