//! The kinds of values: how each is read from text, and how it is described to somebody who got it wrong.

use std::{collections::BTreeSet, ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf, time::Duration};

use staddle_proto::hadoop::StorageTypeProto;

use crate::{Value, address::with_port, split_address};

/// Adding this much to the present overflows no clock.
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Boolean,
    /// Decimal or `0x` hexadecimal, from the first up to the second.
    Number(i64, i64),
    /// Bytes with an optional binary suffix, from the first up to the second.
    Size(i64, i64),
    /// From this one, with or without Java's `f` or `d`.
    Decimal(f64),
    /// With a suffix, or a bare count of `unit`s.
    Time {
        unit: Duration,
        least: Duration,
    },
    /// A time in this unit, or a negative number.
    TimeOrNever(Duration),
    /// A time whose bare form is in minutes, and may have a fraction.
    Minutes,
    /// One of these, in any case.
    Choice(&'static [&'static str]),
    Text,
    /// The items between commas or line ends.
    List,
    File,
    Directory,
    /// One or more, each with an optional storage type.
    Directories,
    Host,
    /// A bare host takes this port, or else that of the default.
    Address(Option<u16>),
    /// Text in this form, which its reader parses.
    Form(&'static str),
    /// A form for a shell, where undefined variables are in order.
    Script(&'static str),
}

impl Kind {
    /// `default` is the key's.
    pub(crate) fn parse(self, text: &str, default: Option<&str>) -> Option<Value> {
        let within = |number: i128, low: i64, high: i64| {
            i64::try_from(number).ok().filter(|it| (low..=high).contains(it))
        };
        Some(match self {
            Self::Boolean => Value::Flag(text.to_ascii_lowercase().parse().ok()?),
            Self::Number(low, high) => Value::Whole(within(integer(text)?, low, high)?),
            Self::Size(low, high) => Value::Whole(within(parse_size(text)?, low, high)?),
            Self::Decimal(least) => {
                let number: f64 = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text).parse().ok()?;
                Value::Real(Some(number).filter(|number| number.is_finite() && *number >= least)?)
            }
            Self::Time { unit, least } => Value::Time(time(text, unit).filter(|time| *time >= least)?),
            Self::TimeOrNever(unit) => match text.strip_prefix('-') {
                Some(rest) => time(rest, unit).map(|_| Value::Never)?,
                None => Value::Time(time(text, unit)?),
            },
            Self::Minutes => {
                let millis = text.parse::<f64>().map(|minutes| format!("{}ms", (minutes * 60_000.0).round()));
                Value::Time(time(millis.as_deref().unwrap_or(text), MINUTE)?)
            }
            Self::Choice(all) => {
                Value::Text(all.iter().find(|one| one.eq_ignore_ascii_case(text))?.to_string())
            }
            Self::Text | Self::Form(_) | Self::Script(_) => Value::Text(text.to_owned()),
            Self::List => Value::List(items(text).map(str::to_owned).collect()),
            Self::File => Value::Path(file_path(text)?),
            Self::Directory => Value::Path(directories(text).filter(|all| all.len() == 1)?.pop()?.0),
            Self::Directories => Value::Directories(directories(text)?),
            Self::Host => {
                let forms = [format!("{text}:0"), format!("[{text}]:0")];
                Value::Text(forms.iter().find_map(|form| split_address(form))?.0.to_owned())
            }
            Self::Address(port) => {
                let port = port.or_else(|| Some(split_address(default?)?.1))?;
                // Hadoop takes a URI too, and looks only at its host and port.
                let authority = text.split_once("://").and_then(|(_, rest)| rest.split('/').next());
                Value::Text(with_port(authority.unwrap_or(text), port)?)
            }
        })
    }

    /// Completes "expected ...".
    pub fn expected(self) -> String {
        let times = |what: &str, unit: Duration| {
            format!(
                "{what}, up to 100 years: a whole number of ns, us, ms, s, m, h or d (a bare 1 is {unit:?})"
            )
        };
        match self {
            Self::Boolean => "true or false".into(),
            Self::Number(..) => format!("a whole number{}", self.limits()),
            Self::Size(..) => format!("a size in bytes{}, with or without k, m, g, t, p or e", self.limits()),
            Self::Decimal(_) => format!("a number{}", self.limits()),
            Self::Time { unit, .. } => times(&format!("a time{}", self.limits()), unit),
            Self::TimeOrNever(unit) => times("a negative number or a time", unit),
            Self::Minutes => {
                "minutes, such as 1440 or 0.5, or a time such as 30s or 7d, up to 100 years".into()
            }
            Self::Choice(all) => format!("one of {}", all.join(", ")),
            Self::Text => "text".into(),
            Self::List => "items between commas".into(),
            Self::File => "the path of a local file".into(),
            Self::Directory => "one directory, as a local path or a file: URI".into(),
            Self::Directories => {
                "different local paths or file: URIs between commas, such as /a,[SSD]file:///b".into()
            }
            Self::Host => "a host without a port".into(),
            Self::Address(_) => "host:port".into(),
            Self::Form(form) | Self::Script(form) => form.into(),
        }
    }

    /// The range in words after a space, if there is one.
    pub fn limits(self) -> String {
        match self {
            Self::Number(i64::MIN, _) | Self::Size(i64::MIN, _) => String::new(),
            Self::Number(low, i64::MAX) | Self::Size(low, i64::MAX) => format!(" from {low}"),
            Self::Number(low, high) | Self::Size(low, high) => format!(" from {low} up to {high}"),
            Self::Decimal(least) if least > f64::MIN => format!(" from {least}"),
            Self::Time { least, .. } if least > Duration::from_nanos(1) => format!(" of at least {least:?}"),
            Self::Time { least, .. } if !least.is_zero() => " above zero".into(),
            _ => String::new(),
        }
    }
}

/// Java's idea of padding, which leaves a no-break space in place.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|letter| letter <= ' ')
}

pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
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

fn time(text: &str, bare_unit: Duration) -> Option<Duration> {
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

fn directories(text: &str) -> Option<Vec<(PathBuf, StorageTypeProto)>> {
    let all: Vec<_> = items(text).map(directory).collect::<Option<_>>()?;
    let distinct: BTreeSet<_> = all.iter().map(|(path, _)| path).collect();
    (distinct.len() == all.len() && !all.is_empty()).then_some(all)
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
