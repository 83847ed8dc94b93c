//! Overlaps the cache misses of several searches.
//!
//! In a large namespace a search is a dozen misses in a row, each of which costs more than all its instructions.
//! A scout is a future that walks the same way, and lets the other scouts run whenever it has asked for memory.
//! Nothing depends on what a scout finds: it only leaves the cache warm.

use std::task::{Context, Waker};

const CACHE_LINE_BYTES: usize = 64;

/// Runs scouts in turn, until all have ended.
pub fn interleave(scouts: impl Iterator<Item = impl Future<Output = ()>>) {
    let mut scouts: Vec<_> = scouts.map(Box::pin).collect();
    let mut context = Context::from_waker(Waker::noop());
    while !scouts.is_empty() {
        scouts.retain_mut(|scout| scout.as_mut().poll(&mut context).is_pending());
    }
}

/// Asks for the value's memory, and gives it time to arrive.
#[inline(always)]
pub(super) async fn fetch<T: ?Sized>(value: &T) -> &T {
    prefetch(value);
    futures::pending!();
    value
}

/// Asks for the value's memory without waiting.
#[inline(always)]
pub fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let skew = start.addr() % CACHE_LINE_BYTES;
    for offset in (0..skew + size_of_val(value)).step_by(CACHE_LINE_BYTES) {
        prefetch_line(start.wrapping_sub(skew).wrapping_add(offset));
    }
}

#[allow(unsafe_code)]
#[inline(always)]
fn prefetch_line(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and changes nothing that a program can read.
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
