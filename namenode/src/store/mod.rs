//! The containers that the namespace is made of.
//!
//! Each is cheap to clone, because a clone shares its chunks until one side writes to them. That is
//! how an image is written while edits go on. Their serialized form is part of the image format.

mod arena;
mod names;
mod scouting;
mod slot_set;
mod table;

pub use arena::Arena;
pub use names::Names;
pub use scouting::{interleave, prefetch};
pub use slot_set::{SlotSet, Slots, id_key, order};
pub use table::Table;

/// Stands for "no slot" wherever one is stored.
pub const NO_SLOT: u32 = u32::MAX;

const _: () = assert!(cfg!(target_endian = "little"), "images hold records as they are in memory");
