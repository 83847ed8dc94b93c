//! The records of a JournalNode's segment or of a backup's file, as XML, as JSON, or counted.

use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;
use staddle_journalnode::{Batch, SegmentContent, SegmentEntry, SegmentError, SegmentFile};
use staddle_proto::TxId;

use super::edit_fields::{Opcode, describe};
use super::value::{Fields, JsonLines, Value, fields};
use super::{Kind, Unreadable, kind_of};
use crate::backup;
use crate::edits::{FORMAT_VERSION, Record};

#[derive(Clone, Copy)]
pub enum EditsFormat {
    Json,
    Stats,
    Xml,
}

enum Item {
    Edits(Batch),
    /// One of the journal's own records.
    Mark(TxId, Opcode, Fields),
}

pub struct Edits(Box<dyn Iterator<Item = Result<Item, SegmentError>>>);

impl Edits {
    pub fn open(path: &Path) -> Result<Self, Unreadable> {
        Ok(Self(match kind_of(path)? {
            Kind::Image => return Err(Unreadable::IsImage),
            Kind::Backup => Box::new(backup_items(std::fs::read(path)?.into())?),
            Kind::Other => Box::new(SegmentFile::open(path)?.map(|entry| entry.map(Item::from))),
        }))
    }

    /// Fails with an [`Unreadable`], or with the [`io::Error`] of a write. XML and JSON are then left unclosed,
    /// so that no parser takes them for whole. `warn` is told of what is passed over.
    pub fn print(
        self,
        format: EditsFormat,
        skips_damage: bool,
        out: &mut dyn Write,
        mut warn: impl FnMut(SegmentError),
    ) -> anyhow::Result<()> {
        let mut printer = Printer::start(format, out)?;
        for item in self.0 {
            match item {
                Ok(Item::Mark(txid, opcode, fields)) => printer.record(txid, opcode, fields)?,
                Ok(Item::Edits(batch)) => {
                    let (mut txid, mut rest) = (batch.first, &batch.edits[..]);
                    while !rest.is_empty() {
                        let record =
                            Record::decode(&mut rest).map_err(|cause| Unreadable::Edit(txid, cause))?;
                        let (opcode, fields) = describe(&record);
                        printer.record(txid, opcode, fields)?;
                        txid = TxId(txid.0.saturating_add(1));
                    }
                }
                Err(fault @ SegmentError::Torn(_)) => warn(fault),
                Err(fault @ (SegmentError::Damaged(_) | SegmentError::Cut(_))) if skips_damage => warn(fault),
                Err(fault) => return Err(Unreadable::from(fault).into()),
            }
        }
        Ok(printer.finish()?)
    }
}

impl From<SegmentEntry> for Item {
    fn from(SegmentEntry { epoch, first, content }: SegmentEntry) -> Self {
        let (opcode, members) = match content {
            SegmentContent::Edits(batch) => return Self::Edits(batch),
            SegmentContent::Start => (Opcode::StartEpoch, None),
            SegmentContent::Members(members) => (Opcode::SetMembers, Some(Value::from_iter(members))),
            SegmentContent::Release => (Opcode::EndEpoch, None),
            SegmentContent::Roll => (Opcode::StartLogSegment, None),
        };
        let mut fields = fields! { "EPOCH": epoch };
        fields.extend(members.map(|members| ("MEMBER", members)));
        Self::Mark(first, opcode, fields)
    }
}

/// A backup keeps only the txids of the journal's own records, so those are left out.
fn backup_items(file: Bytes) -> Result<impl Iterator<Item = Result<Item, SegmentError>>, Unreadable> {
    let mut rest = backup::batches_of(&file)?;
    Ok(std::iter::from_fn(move || {
        let offset = (file.len() - rest.len()) as u64;
        if let Some(batch) = backup::take_batch(&mut rest) {
            return Some(Ok(Item::Edits(batch)));
        }
        let (is_empty, is_cut) = (rest.is_empty(), backup::ends_within_batch(&rest));
        let next = (1..rest.len()).find(|&at| backup::take_batch(&mut rest.slice(at..)).is_some());
        rest = rest.slice(next.unwrap_or(rest.len())..);
        let fault = if is_cut && next.is_none() { SegmentError::Cut } else { SegmentError::Damaged };
        (!is_empty).then(|| Err(fault(offset)))
    }))
}

struct Printer<'a> {
    format: EditsFormat,
    out: &'a mut dyn Write,
    lines: JsonLines,
    /// In the order of `Opcode::ALL`.
    counts: Vec<u64>,
}

impl<'a> Printer<'a> {
    fn start(format: EditsFormat, out: &'a mut dyn Write) -> io::Result<Self> {
        match format {
            EditsFormat::Json => write!(out, r#"{{"version":{FORMAT_VERSION},"records":["#)?,
            EditsFormat::Stats => {}
            EditsFormat::Xml => writeln!(
                out,
                "<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"yes\"?>\n<EDITS>\n  \
                 <EDITS_VERSION>{FORMAT_VERSION}</EDITS_VERSION>"
            )?,
        }
        Ok(Self { format, out, lines: JsonLines::default(), counts: vec![0; Opcode::ALL.len()] })
    }

    fn record(&mut self, txid: TxId, opcode: Opcode, mut data: Fields) -> io::Result<()> {
        let (name, _) = Opcode::ALL[opcode as usize];
        data.insert(0, ("TXID", txid.into()));
        match self.format {
            EditsFormat::Json => {
                data.insert(1, ("OPCODE", name.into()));
                self.lines.write(data, self.out)?;
            }
            EditsFormat::Stats => self.counts[opcode as usize] += 1,
            EditsFormat::Xml => {
                Value::Group(fields! { "OPCODE": name, "DATA": data }).write_xml(
                    "RECORD",
                    Some(1),
                    self.out,
                )?;
            }
        }
        Ok(())
    }

    fn finish(self) -> io::Result<()> {
        match self.format {
            EditsFormat::Json => writeln!(self.out, "\n]}}"),
            EditsFormat::Xml => writeln!(self.out, "</EDITS>"),
            EditsFormat::Stats => {
                writeln!(self.out, "    {:<30}      : {FORMAT_VERSION}", "VERSION")?;
                let mut rows = Opcode::ALL.iter().zip(self.counts);
                rows.try_for_each(|((name, code), count)| {
                    writeln!(self.out, "    {name:<30} ({code:3}): {count}")
                })
            }
        }
    }
}
