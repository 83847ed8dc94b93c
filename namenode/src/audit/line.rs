//! One line of the audit log. Whatever a user chose is escaped, so it can start no field and no line.

use std::cell::RefCell;
use std::fmt::Write;
use std::net::SocketAddr;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use prost::Message;
use staddle_config::AuditSettings;
use staddle_proto::hadoop::RpcCallerContextProto;
use staddle_rpc::audit::Refused;
use staddle_rpc::{Authentication, Caller};

use super::excerpt;
use crate::clock;

/// What a thread keeps of its buffer after a long line.
const KEPT_LINE_BYTES: usize = 4 << 10;

/// How a call came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Rpc,
    WebHdfs,
    /// A page of the NameNode's own, such as fsck.
    Page,
    /// A daemon's connection.
    Peer,
    /// The NameNode's own call, which no rule for callers concerns.
    Internal,
}

pub struct Entry<'a> {
    pub allowed: bool,
    pub caller: &'a Caller,
    pub command: &'a str,
    pub source: Option<&'a str>,
    pub destination: Option<&'a str>,
    /// `owner:group:rwxr-xr-x` of what was changed.
    pub permissions: Option<&'a str>,
    pub via: Via,
    /// An encoded `RpcCallerContextProto`.
    pub context: Option<&'a [u8]>,
}

/// A thread's last line, whose start is reused within a second.
#[derive(Default)]
struct Scratch {
    line: String,
    second: i64,
    date_bytes: usize,
}

pub fn with_line<T>(fields: impl FnOnce(&mut String), take: impl FnOnce(&str) -> T) -> T {
    thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
    SCRATCH.with_borrow_mut(|Scratch { line, second, date_bytes }| {
        let now = clock::wall_millis();
        if *second != now / 1_000 {
            let local = TimeZone::system().to_datetime(Timestamp::from_millisecond(now).unwrap_or_default());
            *line = local.strftime("%Y-%m-%d %H:%M:%S").to_string();
            (*second, *date_bytes) = (now / 1_000, line.len());
        }
        line.truncate(*date_bytes);
        line.shrink_to(KEPT_LINE_BYTES);
        let _ = write!(line, ",{:03} INFO FSNamesystem.audit: ", now % 1_000);
        fields(line);
        line.push('\n');
        take(line)
    })
}

pub fn push_entry(entry: &Entry<'_>, settings: &AuditSettings, line: &mut String) {
    let Caller { user, real_user, address, authentication } = entry.caller;
    line.push_str(if entry.allowed { "allowed=true\tugi=" } else { "allowed=false\tugi=" });
    if real_user.is_some() {
        push_escaped(user, line);
        line.push_str(" (auth:PROXY) via ");
    }
    match authentication {
        Authentication::Kerberos { principal } => push_escaped(principal, line),
        _ => push_escaped(real_user.as_ref().unwrap_or(user), line),
    }
    let subject = [Some(entry.command), entry.source, entry.destination, entry.permissions];
    push_rest(authentication.name(), *address, subject, entry.via, line);
    if settings.with_caller_context {
        let context = entry.context.and_then(|encoded| RpcCallerContextProto::decode(encoded).ok());
        push_context(&context.unwrap_or_default(), *address, settings, line);
    }
}

pub fn push_refusal(refused: &Refused<'_>, via: Via, line: &mut String) {
    line.push_str("allowed=false\tugi=");
    push_escaped(refused.user.map_or("null", excerpt), line);
    let subject = [Some(excerpt(refused.command)), refused.source.map(excerpt), None, None];
    push_rest(refused.method, refused.address, subject, via, line);
    line.push_str("\treason=");
    push_escaped(excerpt(&refused.reason.to_string()), line);
}

/// What every line has after the user's name.
fn push_rest(
    method: &str,
    address: SocketAddr,
    [command, source, destination, permissions]: [Option<&str>; 4],
    via: Via,
    line: &mut String,
) {
    let _ = write!(line, " (auth:{method})\tip=/{}", address.ip().to_canonical());
    let protocol = match via {
        Via::Rpc | Via::Internal => Some("rpc"),
        Via::WebHdfs => Some("webhdfs"),
        Via::Peer => Some("peer"),
        Via::Page => None,
    };
    for (label, value) in [
        ("\tcmd=", command),
        ("\tsrc=", source),
        ("\tdst=", destination),
        ("\tperm=", permissions),
        ("\tproto=", protocol),
    ] {
        line.push_str(label);
        push_escaped(value.unwrap_or("null"), line);
    }
}

fn push_context(
    given: &RpcCallerContextProto,
    address: SocketAddr,
    settings: &AuditSettings,
    line: &mut String,
) {
    let mut context = String::from_utf8_lossy(&given.context);
    if settings.with_client_port && !context.contains("clientPort") {
        let separator = if context.is_empty() { "" } else { "," };
        context = format!("{context}{separator}clientPort:{}", address.port()).into();
    }
    if context.is_empty() {
        return;
    }
    line.push_str("\tcallerContext=");
    let end = line.len().saturating_add(settings.max_context_length);
    push_escaped(&context[..context.floor_char_boundary(settings.max_context_length)], line);
    line.truncate(end);
    if (1..=settings.max_signature_bytes).contains(&given.signature().len()) {
        line.push(':');
        push_escaped(&String::from_utf8_lossy(given.signature()), line);
    }
}

/// As in a Java string literal, which leaves only printable ASCII.
fn push_escaped(text: &str, line: &mut String) {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    if text.bytes().all(is_plain) {
        return line.push_str(text);
    }
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if is_plain(byte) => line.push(byte.into()),
            Ok(byte @ (b'"' | b'\\')) => line.extend(['\\', byte.into()]),
            Ok(b'\x08') => line.push_str("\\b"),
            Ok(b'\t') => line.push_str("\\t"),
            Ok(b'\n') => line.push_str("\\n"),
            Ok(b'\x0c') => line.push_str("\\f"),
            Ok(b'\r') => line.push_str("\\r"),
            _ => drop(write!(line, "\\u{unit:04X}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use staddle_config::Config;

    use super::*;

    #[test]
    fn nothing_that_a_user_chooses_starts_a_field_or_a_line() {
        let config = Config::from_pairs([
            ("staddle.namenode.audit.dir", "/logs"),
            ("hadoop.caller.context.enabled", "true"),
            ("hadoop.caller.context.max.size", "6"),
        ]);
        let address = "[::ffff:192.0.2.1]:7".parse().unwrap();
        let caller = Caller { real_user: Some("c\r".into()), ..Caller::simple("a\tb", address) };
        let context = RpcCallerContextProto { context: "job\n12345".into(), signature: Some("s\t".into()) };
        let entry = Entry {
            allowed: false,
            caller: &caller,
            command: "rename",
            source: Some("/\"é\\\n"),
            destination: Some("/😀\u{1b}"),
            permissions: Some("o\t:g:rwx------"),
            via: Via::WebHdfs,
            context: Some(&context.encode_to_vec()),
        };
        let mut line = String::new();
        push_entry(&entry, &AuditSettings::from_config(&config).unwrap().unwrap(), &mut line);
        let expected = [
            "allowed=false",
            r"ugi=a\tb (auth:PROXY) via c\r (auth:SIMPLE)",
            "ip=/192.0.2.1",
            "cmd=rename",
            r#"src=/\"\u00E9\\\n"#,
            r"dst=/\uD83D\uDE00\u001B",
            r"perm=o\t:g:rwx------",
            "proto=webhdfs",
            r"callerContext=job\n1:s\t",
        ];
        assert_eq!(line, expected.join("\t"));
    }

    #[test]
    fn a_strangers_words_are_escaped_and_cut() {
        let (address, user) = ("192.0.2.1:7".parse().unwrap(), "u".repeat(100_000));
        let (method, command, reason) = ("TOKEN", "authenticate", "no\nway");
        let refused = Refused { address, user: Some(&user), method, command, source: None, reason: &reason };
        let mut line = String::new();
        push_refusal(&refused, Via::Rpc, &mut line);
        let rest =
            "ip=/192.0.2.1\tcmd=authenticate\tsrc=null\tdst=null\tperm=null\tproto=rpc\treason=no\\nway";
        assert_eq!(line, format!("allowed=false\tugi={} (auth:TOKEN)\t{rest}", &user[..512]));
    }
}
