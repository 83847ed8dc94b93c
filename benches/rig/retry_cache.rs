//! Drives the retry cache past its bound, with the allocator that the NameNode has.

use std::fs;

use anyhow::{Context, Result};
use staddle_namenode::{RetryCache, edits::CallKey};

/// Three times what the cache holds of the costliest calls, so that it evicts again and again.
const CHANGES: u32 = 12 << 20;
/// Changes this far apart in a client's calls share no memory.
const ID_STEP: u32 = 64;
/// All of them come within the time for which a call is remembered.
const CHANGES_PER_MILLISECOND: u32 = 50;

pub fn peak_bytes(changes_per_client: u32) -> Result<u64> {
    let mut cache = RetryCache::default();
    let before = peak_resident_bytes()?;
    let mut client = [0; 16];
    for change in 0..CHANGES {
        let turn = change % changes_per_client;
        if turn == 0 {
            client = rand::random();
        }
        cache.remember(CallKey { client, id: turn * ID_STEP }, (change / CHANGES_PER_MILLISECOND).into());
    }
    Ok(peak_resident_bytes()? - before)
}

fn peak_resident_bytes() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<u64>()? << 10)
}
