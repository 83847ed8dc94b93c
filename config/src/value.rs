//! A setting once it is understood, and the Rust types that it is read as.

use std::{fmt, path::PathBuf, time::Duration};

use staddle_proto::hadoop::StorageTypeProto;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Flag(bool),
    Whole(i64),
    Real(f64),
    Time(Duration),
    Never,
    Text(String),
    List(Vec<String>),
    Path(PathBuf),
    Directories(Vec<(PathBuf, StorageTypeProto)>),
}

pub trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty: $($pattern:pat => $result:expr),+;)+) => {$(
        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                match value {
                    $($pattern => $result,)+
                    _ => None,
                }
            }
        }
    )+};
}

from_value! {
    bool: Value::Flag(flag) => Some(flag);
    i64: Value::Whole(number) => Some(number);
    u16: Value::Whole(number) => number.try_into().ok();
    u32: Value::Whole(number) => number.try_into().ok();
    u64: Value::Whole(number) => number.try_into().ok();
    usize: Value::Whole(number) => number.try_into().ok();
    f64: Value::Real(number) => Some(number);
    Duration: Value::Time(time) => Some(time);
    Option<Duration>: Value::Time(time) => Some(Some(time)), Value::Never => Some(None);
    String: Value::Text(text) => Some(text);
    Vec<String>: Value::List(items) => Some(items);
    PathBuf: Value::Path(path) => Some(path);
    Vec<PathBuf>: Value::Directories(all) => Some(all.into_iter().map(|(path, _)| path).collect());
    Vec<(PathBuf, StorageTypeProto)>: Value::Directories(all) => Some(all);
}

/// Sizes in bytes, times in milliseconds, and directories with their types.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => write!(out, "{flag}"),
            Self::Whole(number) => write!(out, "{number}"),
            Self::Real(number) => write!(out, "{number}"),
            Self::Time(time) => write!(out, "{}ms", time.as_nanos() as f64 / 1e6),
            Self::Never => out.write_str("never"),
            Self::Text(text) => out.write_str(text),
            Self::List(items) => out.write_str(&items.join(",")),
            Self::Path(path) => write!(out, "{}", path.display()),
            Self::Directories(all) => {
                let each =
                    all.iter().map(|(path, kind)| format!("[{}]{}", kind.as_str_name(), path.display()));
                out.write_str(&Vec::from_iter(each).join(","))
            }
        }
    }
}
