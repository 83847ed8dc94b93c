//! Every parser of Staddle's own, as a function over bytes. `scripts/fuzz` runs them under libFuzzer, and the tests
//! with seeded damage. A target fails by a panic, a hang, or an allocation out of all proportion to its input.

mod allocator;
mod inputs;
mod targets;

pub use targets::TARGETS;

#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    /// Returns whether the input was valid, which shows that the seeds reach the end of the parser.
    pub run: fn(&[u8]) -> bool,
    /// Valid inputs, to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}
