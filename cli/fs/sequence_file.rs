//! Prints a SequenceFile of version 6: a line for each record, with a tab between key and value.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};
use staddle_codec::{Codec, MAX_BLOCK_BYTES, Sink, read_array, read_bytes, read_int};

use super::writable::{Writable, read_counted, read_varint};

const VERSION: u8 = 6;
/// In the place of a record's length, it announces the file's sync marker.
const SYNC_ESCAPE: i64 = -1;

struct Header {
    key: Writable,
    value: Writable,
    codec: Option<Codec>,
    has_blocks: bool,
    sync: [u8; 16],
}

pub fn decode(input: &mut dyn BufRead, sink: &mut Sink) -> Result<()> {
    let header = Header::read(input)?;
    while !input.fill_buf()?.is_empty() {
        match read_int(input)? {
            SYNC_ESCAPE => {
                ensure!(read_array(input)? == header.sync, "a sync marker is damaged");
                if header.has_blocks && !input.fill_buf()?.is_empty() {
                    header.print_block(input, sink)?;
                }
            }
            length => {
                ensure!(!header.has_blocks, "a block has no sync marker");
                let key_length = read_int(input)?;
                let key = read_bytes(input, key_length)?;
                let value = header.expand(read_bytes(input, length - key_length)?)?;
                header.print(&key, &value, sink)?;
            }
        }
    }
    Ok(())
}

fn read_name(input: &mut dyn Read) -> Result<String> {
    Ok(String::from_utf8_lossy(&read_counted(input)?).into())
}

impl Header {
    fn read(input: &mut dyn Read) -> Result<Self> {
        let [.., version] = read_array::<4>(input)?;
        ensure!(version == VERSION, "SequenceFiles of version {version} are unsupported");
        let (key, value) = (Writable::of_class(&read_name(input)?)?, Writable::of_class(&read_name(input)?)?);
        let [is_compressed, has_blocks] = read_array(input)?.map(|flag| flag != 0);
        let mut codec = None;
        if is_compressed {
            let class = read_name(input)?;
            codec =
                Some(Codec::of_class(&class).with_context(|| format!("the codec {class:?} is unsupported"))?);
        }
        // Pairs of metadata, which are not shown.
        for _ in 0..read_int(input)? * 2 {
            read_counted(input)?;
        }
        Ok(Self { key, value, codec, has_blocks, sync: read_array(input)? })
    }

    fn expand(&self, stored: Vec<u8>) -> Result<Vec<u8>> {
        let Some(codec) = self.codec else { return Ok(stored) };
        let mut plain = Vec::new();
        codec.decode(&mut &stored[..], &mut |bytes| {
            plain.extend_from_slice(bytes);
            ensure!(plain.len() <= MAX_BLOCK_BYTES, "a block is above the limit of {MAX_BLOCK_BYTES} bytes");
            Ok(())
        })?;
        Ok(plain)
    }

    /// A count of records, then their keys' lengths, their keys, their values' lengths and their values.
    fn print_block(&self, input: &mut dyn Read, sink: &mut Sink) -> Result<()> {
        let records = read_varint(input)?;
        let mut part = || self.expand(read_counted(input)?);
        let parts = [part()?, part()?, part()?, part()?];
        let [mut key_lengths, mut keys, mut value_lengths, mut values] = parts.each_ref().map(Vec::as_slice);
        for _ in 0..records {
            let key = read_bytes(&mut keys, read_varint(&mut key_lengths)?)?;
            self.print(&key, &read_bytes(&mut values, read_varint(&mut value_lengths)?)?, sink)?;
        }
        Ok(())
    }

    fn print(&self, key: &[u8], value: &[u8], sink: &mut Sink) -> Result<()> {
        sink(format!("{}\t{}\n", self.key.show(key)?, self.value.show(value)?).as_bytes())
    }
}
