//! The order and the hash of keys. Images depend on both.

use std::cmp::Ordering;

const SIGN_BITS: u64 = 0x8080_8080_8080_8080;

/// The order of HDFS listings: by signed bytes, so that names beyond ASCII come first.
#[inline]
pub fn order(mut left: &[u8], mut right: &[u8]) -> Ordering {
    while let (Some((a, left_rest)), Some((b, right_rest))) =
        (left.split_first_chunk(), right.split_first_chunk())
    {
        if a != b {
            return (u64::from_be_bytes(*a) ^ SIGN_BITS).cmp(&(u64::from_be_bytes(*b) ^ SIGN_BITS));
        }
        (left, right) = (left_rest, right_rest);
    }
    left.iter().map(|&byte| byte as i8).cmp(right.iter().map(|&byte| byte as i8))
}

/// Names chosen to collide cost at most a scan of one leaf, so the hash need not be secret.
#[inline]
pub fn tag(key: &[u8]) -> u8 {
    key.iter().fold(0, |hash: u8, &byte| hash.wrapping_mul(31).wrapping_add(byte))
}

/// A key under which ids sort by value.
#[inline]
pub fn id_key(id: u64) -> [u8; 8] {
    (id ^ SIGN_BITS).to_be_bytes()
}
