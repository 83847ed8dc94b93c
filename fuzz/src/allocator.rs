//! Refuses a huge allocation, which stops the process. Memory that is taken for a declared length is never touched,
//! so no limit on the resident set would notice it.

#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    ptr,
};

/// A thousand times the longest input.
const MAX_ALLOCATION_BYTES: usize = 32 << 20;

struct Modest;

#[global_allocator]
static ALLOCATOR: Modest = Modest;

// SAFETY: every block comes from `System` and goes back to it, and a null pointer is how an allocator refuses.
unsafe impl GlobalAlloc for Modest {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MAX_ALLOCATION_BYTES {
            return ptr::null_mut();
        }
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` had the block from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
