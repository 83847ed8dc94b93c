//! The name of the account that this process runs as.
#![allow(unsafe_code)]

use std::{ffi::CStr, mem::MaybeUninit, ptr};

const MAX_PASSWD_ENTRY_BYTES: usize = 16 * 1024;

/// Java's `user.name`. An account without a name, as in many containers, goes by its number.
pub fn login_name() -> String {
    let mut entry = MaybeUninit::<libc::passwd>::uninit();
    let mut strings = vec![0; MAX_PASSWD_ENTRY_BYTES];
    let mut found = ptr::null_mut();
    // SAFETY: the pointers are valid for the stated sizes. `found` is either null or points at the
    // filled `entry`, whose name is a C string inside `strings`, which outlives the copy.
    unsafe {
        let uid = libc::geteuid();
        libc::getpwuid_r(uid, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
        match found.as_ref() {
            Some(entry) => CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned(),
            None => uid.to_string(),
        }
    }
}
