//! The table of every key that Staddle reads. A setting is read through its row, so its kind, limits and default
//! are written once, and `docs/settings.md` is made from the same rows.

/// A section of the table. A row's comment is its meaning in the manual.
macro_rules! section {
    ($title:literal $(
        $(#[doc = $meaning:literal])+
        $name:ident: $type:ty = $row:expr, by $($reader:ident)+;
    )+) => {
        use super::row::*;

        $(
            $(#[doc = $meaning])+
            pub const $name: Key<$type> =
                Key::new(Row { meaning: concat!($($meaning),+), readers: &[$(Reader::$reader),+], ..$row });
        )+

        pub(super) const SECTION: Section = Section { title: $title, rows: &[$($name.row),+] };

        #[test]
        fn every_default_is_a_value_of_its_key() {
            $(
                if $name.row.default.is_some() {
                    crate::Config::default().read($name).unwrap();
                }
            )+
        }
    };
}

/// Declares the sections in the manual's order.
macro_rules! sections {
    ($($module:ident)+) => {
        $(pub use $module::*;)+

        pub const SECTIONS: &[Section] = &[$($module::SECTION),+];
    };
}

mod audit;
mod authorization;
mod blocks;
mod client;
mod cluster;
mod datanode;
mod failover;
mod http;
mod journal;
mod kerberos;
mod membership;
mod namenode;
mod namespace;
mod peers;
mod row;
mod tokens;
mod transfer;
mod users;

pub use row::{HadoopDefault, Key, Reader, Row, Scope, Section};

/// How the keys begin that Hadoop does not have.
pub const OWN_PREFIX: &str = "staddle.";

sections!(
    cluster namenode namespace users audit blocks membership journal failover datanode client
    peers kerberos authorization tokens transfer http
);

pub fn rows() -> impl Iterator<Item = &'static Row> {
    SECTIONS.iter().flat_map(|section| section.rows)
}

/// The row that has exactly this name.
pub fn named(key: &str) -> Option<&'static Row> {
    rows().find(|row| row.name == key)
}
