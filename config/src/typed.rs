//! Typed getters. Each returns its default for an unset key, and otherwise either the value or an
//! error with the key, the text and what was expected.

use std::{
    ffi::OsString,
    fmt::Display,
    ops::{Bound, RangeBounds},
    os::unix::ffi::OsStringExt,
    path::PathBuf,
    time::Duration,
};

use staddle_proto::hadoop::StorageTypeProto;

use crate::{Config, ConfigError, address, variables::first_variable};

/// Adding this much to the present overflows no clock.
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);

impl Config {
    /// The value as `parse` reads it; `expected` completes "expected ...".
    pub fn parsed<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, ConfigError> {
        self.get(key).map(|text| checked(key, &text, expected, parse)).transpose()
    }

    /// A whole number, decimal or `0x` hexadecimal.
    pub fn number<T>(&self, key: &str, default: T, range: impl RangeBounds<T>) -> Result<T, ConfigError>
    where
        T: TryFrom<i128> + PartialOrd + Display,
    {
        let expected = format!("a whole number{}", describe(&range));
        let parse = |text: &str| T::try_from(integer(text)?).ok().filter(|number| range.contains(number));
        Ok(self.parsed(key, &expected, parse)?.unwrap_or(default))
    }

    /// A decimal number, with or without Java's `f` or `d`.
    pub fn float(&self, key: &str, default: f64, range: impl RangeBounds<f64>) -> Result<f64, ConfigError> {
        let parse = |text: &str| {
            let number: f64 = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text).parse().ok()?;
            (number.is_finite() && range.contains(&number)).then_some(number)
        };
        Ok(self.parsed(key, &format!("a number{}", describe(&range)), parse)?.unwrap_or(default))
    }

    pub fn boolean(&self, key: &str, default: bool) -> Result<bool, ConfigError> {
        let parse = |text: &str| text.to_ascii_lowercase().parse().ok();
        Ok(self.parsed(key, "true or false", parse)?.unwrap_or(default))
    }

    /// Bytes, with an optional binary suffix: `128m`.
    pub fn size<T>(&self, key: &str, default: T, range: impl RangeBounds<T>) -> Result<T, ConfigError>
    where
        T: TryFrom<i128> + PartialOrd + Display,
    {
        let expected = format!("a size in bytes{}, with or without k, m, g, t, p or e", describe(&range));
        let parse = |text: &str| T::try_from(parse_size(text)?).ok().filter(|size| range.contains(size));
        Ok(self.parsed(key, &expected, parse)?.unwrap_or(default))
    }

    /// A time with a suffix (`3s`), or a bare count of `unit`s. It may be zero.
    pub fn duration(&self, key: &str, default: Duration, unit: Duration) -> Result<Duration, ConfigError> {
        Ok(self.parsed(key, &describe_time("a time", unit), |text| time(text, unit))?.unwrap_or(default))
    }

    /// A [`duration`](Self::duration) that is not zero: a period or a timeout.
    pub fn interval(&self, key: &str, default: Duration, unit: Duration) -> Result<Duration, ConfigError> {
        let parse = |text: &str| time(text, unit).filter(|time| !time.is_zero());
        Ok(self.parsed(key, &describe_time("a time above zero", unit), parse)?.unwrap_or(default))
    }

    /// The items between commas or line ends.
    pub fn list(&self, key: &str) -> Vec<String> {
        items(&self.get(key).unwrap_or_default()).map(str::to_owned).collect()
    }

    /// One or more paths or `file:` URIs, each with an optional storage type: `[SSD]file:///a,/b`.
    /// `default` may hold variables.
    pub fn directories(&self, key: &str, default: &str) -> Result<Vec<PathBuf>, ConfigError> {
        Ok(self.typed_directories(key, default)?.into_iter().map(|(path, _)| path).collect())
    }

    /// The same, with their storage types.
    pub(crate) fn typed_directories(
        &self,
        key: &str,
        default: &str,
    ) -> Result<Vec<(PathBuf, StorageTypeProto)>, ConfigError> {
        let text = self.get(key).unwrap_or_else(|| self.expand(default));
        let expected = "different local paths or file: URIs between commas, such as /a,[SSD]file:///b";
        checked(key, &text, expected, |text| {
            let paths: Vec<_> = items(text).map(directory).collect::<Option<_>>()?;
            let distinct = (0..paths.len()).all(|at| paths[..at].iter().all(|other| other.0 != paths[at].0));
            (distinct && !paths.is_empty()).then_some(paths)
        })
    }

    /// Exactly one of [`directories`](Self::directories).
    pub fn directory(&self, key: &str, default: &str) -> Result<PathBuf, ConfigError> {
        match <[PathBuf; 1]>::try_from(self.directories(key, default)?) {
            Ok([path]) => Ok(path),
            Err(_) => Err(ConfigError::invalid(key, self.get(key).unwrap_or_default(), "one directory")),
        }
    }

    /// `host:port`. A bare host takes the port of `default`, which is itself `host:port`.
    pub fn address(&self, key: &str, default: &str) -> Result<String, ConfigError> {
        let (_, port) = address::split_address(default).expect("a default address has a port");
        let parsed = self.parsed(key, "host:port", |text| address::with_port(text, port))?;
        Ok(parsed.unwrap_or_else(|| default.to_owned()))
    }
}

/// Refuses a leftover variable first: a directory named `${data}` would hide the real one.
fn checked<T>(
    key: &str,
    text: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, ConfigError> {
    if let Some(span) = first_variable(text) {
        let expected = format!("{:?} to be defined, and not by itself", &text[span]);
        return Err(ConfigError::invalid(key, text, expected));
    }
    parse(text).ok_or_else(|| ConfigError::invalid(key, text, expected))
}

pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

fn describe<T: Display>(range: &impl RangeBounds<T>) -> String {
    let low = match range.start_bound() {
        Bound::Included(low) => format!(" from {low}"),
        Bound::Excluded(low) => format!(" above {low}"),
        Bound::Unbounded => String::new(),
    };
    match range.end_bound() {
        Bound::Included(high) => format!("{low} up to {high}"),
        Bound::Excluded(high) => format!("{low} below {high}"),
        Bound::Unbounded => low,
    }
}

fn describe_time(what: &str, unit: Duration) -> String {
    format!("{what}, up to 100 years: a whole number of ns, us, ms, s, m, h or d (a bare 1 is {unit:?})")
}

fn integer(text: &str) -> Option<i128> {
    match text.to_ascii_lowercase().split_once("0x") {
        Some((sign @ ("" | "-"), digits)) => i128::from_str_radix(&format!("{sign}{digits}"), 16).ok(),
        _ => text.parse().ok(),
    }
}

fn split_suffix(text: &str) -> (&str, String) {
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    (number.trim_end(), text[number.len()..].to_ascii_lowercase())
}

/// Bytes, with or without k, m, g, t, p or e.
pub fn parse_size(text: &str) -> Option<i128> {
    let (number, suffix) = split_suffix(text);
    let prefix = suffix.strip_suffix('b').unwrap_or(&suffix);
    let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|known| *known == prefix)?;
    number.parse::<i128>().ok()?.checked_mul(1 << (10 * power))
}

pub(crate) fn time(text: &str, bare_unit: Duration) -> Option<Duration> {
    let (number, suffix) = split_suffix(text);
    let unit = match suffix.as_str() {
        "" => bare_unit,
        "ns" => Duration::from_nanos(1),
        "us" => Duration::from_micros(1),
        "ms" => Duration::from_millis(1),
        "s" => Duration::from_secs(1),
        "m" => Duration::from_secs(60),
        "h" => Duration::from_secs(3600),
        "d" => Duration::from_secs(86_400),
        _ => return None,
    };
    let nanos = number.parse::<u128>().ok()?.checked_mul(unit.as_nanos())?;
    Some(Duration::from_nanos(nanos.try_into().ok()?)).filter(|time| *time <= MAX_DURATION)
}

fn directory(item: &str) -> Option<(PathBuf, StorageTypeProto)> {
    let (tag, location) = item.strip_prefix('[').map_or(Some(("DISK", item)), |rest| rest.split_once(']'))?;
    let storage_type = StorageTypeProto::from_str_name(&tag.to_ascii_uppercase());
    file_path(location.trim()).zip(storage_type.filter(|&it| it != StorageTypeProto::Provided))
}

/// A plain path, or the path of a `file:` URI. Other schemes and other hosts give `None`.
pub(crate) fn file_path(location: &str) -> Option<PathBuf> {
    match location.split_once(':') {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
            let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
            path.starts_with('/').then(|| percent_decode(path))
        }
        Some((scheme, _)) if !scheme.contains('/') => None,
        _ => (!location.is_empty()).then(|| location.into()),
    }
}

fn percent_decode(text: &str) -> PathBuf {
    let mut pieces = text.split('%');
    let mut decoded = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => decoded.extend([byte].into_iter().chain(piece[2..].bytes())),
            None => decoded.extend([b'%'].into_iter().chain(piece.bytes())),
        }
    }
    OsString::from_vec(decoded).into()
}
