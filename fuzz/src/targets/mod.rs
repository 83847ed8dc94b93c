//! A module for each target, with its `run` and its `seeds`.

mod apache;
mod codecs;
mod configuration;
mod edits;
mod image;
mod packets;
mod rpc;
mod sasl;
mod segment;
mod tokens;
mod web;

macro_rules! targets {
    ($($name:ident)+) => {
        &[$(crate::Target { name: stringify!($name), run: $name::run, seeds: $name::seeds }),+]
    };
}

pub const TARGETS: &[crate::Target] =
    targets!(rpc packets sasl tokens web segment edits image apache codecs configuration);
