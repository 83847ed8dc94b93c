//! An image as one line for each path, in the columns of Hadoop's Delimited processor.

use std::fmt::Write as _;
use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use staddle_proto::mode_string;

use super::Image;
use super::image::hadoop_quotas;

const HEADINGS: [&str; 12] = [
    "Path",
    "Replication",
    "ModificationTime",
    "AccessTime",
    "PreferredBlockSize",
    "BlocksCount",
    "FileSize",
    "NSQUOTA",
    "DSQUOTA",
    "Permission",
    "UserName",
    "GroupName",
];

pub struct Delimited {
    /// Not empty.
    pub delimiter: String,
    pub with_storage_policy: bool,
    pub with_erasure_coding: bool,
}

impl Delimited {
    pub(super) fn print(&self, image: &Image, out: &mut dyn Write) -> io::Result<()> {
        self.row(HEADINGS.map(String::from), "StoragePolicyId".into(), "ErasureCodingPolicy", out)?;
        let zone = TimeZone::system();
        // Any number can be stored as a time.
        let minute = |millis: i64| match Timestamp::from_millisecond(millis) {
            Ok(time) => zone.to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string(),
            Err(_) => millis.to_string(),
        };
        image.walk(|path, inode| {
            let (profile, is_directory) = (inode.profile(), inode.is_directory());
            let [names, space] = if is_directory { hadoop_quotas(inode) } else { [0, 0] };
            let columns = [
                self.field(path),
                profile.replication.to_string(),
                minute(inode.modified()),
                minute(if is_directory { 0 } else { inode.accessed() }),
                profile.block_size.to_string(),
                inode.blocks().len().to_string(),
                inode.length().to_string(),
                names.to_string(),
                space.to_string(),
                mode_string(is_directory, profile.mode.into())
                    + if profile.acl.is_empty() { "" } else { "+" },
                self.field(profile.owner),
                self.field(profile.group),
            ];
            self.row(columns, profile.policy.to_string(), "-", out)
        })
    }

    fn row(
        &self,
        columns: [String; 12],
        policy: String,
        coding: &str,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut columns = Vec::from(columns);
        columns.extend(self.with_storage_policy.then_some(policy));
        columns.extend(self.with_erasure_coding.then(|| coding.into()));
        writeln!(out, "{}", columns.join(&self.delimiter))
    }

    /// As in Hadoop, a name with a comma, a quote or a line break is quoted as in CSV, and a break is `%x0A`.
    /// That notation also stands for the other controls, for a delimiter other than the comma, and for the `%`
    /// of a `%x`. So a line is one path, a split gives its columns, and the name can be read back.
    fn field(&self, name: &str) -> String {
        let delimiter = &*self.delimiter;
        let is_quoted = name.contains([',', '"', '\r', '\n']);
        let mut field = String::from(if is_quoted { "\"" } else { "" });
        for (index, letter) in name.char_indices() {
            let rest = &name[index..];
            let splits = delimiter != "," && (rest.starts_with(delimiter) || delimiter.starts_with(rest));
            if letter.is_control() || splits || rest.starts_with("%x") {
                rest.bytes().take(letter.len_utf8()).for_each(|byte| _ = write!(field, "%x{byte:02X}"));
            } else {
                field.extend([letter].into_iter().chain((letter == '"').then_some('"')));
            }
        }
        field + if is_quoted { "\"" } else { "" }
    }
}
