//! Hadoop's own Writable classes, as their `toString` shows them. A user's class would need its Java code.

use std::{
    fmt::{Display, LowerExp},
    io::Read,
};

use anyhow::{Result, bail};
use staddle_codec::{read_array, read_bytes, read_int};
use staddle_proto::writable::read_number;

pub struct Writable(fn(&mut dyn Read) -> Result<String>);

impl Writable {
    pub fn of_class(class: &str) -> Result<Self> {
        Ok(Self(match class.strip_prefix("org.apache.hadoop.io.").unwrap_or_default() {
            "Text" => |input| Ok(String::from_utf8_lossy(&read_counted(input)?).into()),
            "NullWritable" => |_| Ok("(null)".into()),
            "BooleanWritable" => |input| Ok((read_array(input)? != [0]).to_string()),
            "ByteWritable" => |input| Ok(i8::from_be_bytes(read_array(input)?).to_string()),
            "ShortWritable" => |input| Ok(i16::from_be_bytes(read_array(input)?).to_string()),
            "IntWritable" => |input| Ok(read_int(input)?.to_string()),
            "LongWritable" => |input| Ok(i64::from_be_bytes(read_array(input)?).to_string()),
            "VIntWritable" | "VLongWritable" => |input| Ok(read_varint(input)?.to_string()),
            "FloatWritable" => |input| Ok(java_float(f32::from_be_bytes(read_array(input)?))),
            "DoubleWritable" => |input| Ok(java_float(f64::from_be_bytes(read_array(input)?))),
            "BytesWritable" => |input| {
                let length = read_int(input)?;
                Ok(read_bytes(input, length)?
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect::<Vec<_>>()
                    .join(" "))
            },
            _ => bail!("records of the class {class:?} are unsupported"),
        }))
    }

    pub fn show(&self, mut stored: &[u8]) -> Result<String> {
        self.0(&mut stored)
    }
}

pub fn read_varint(input: &mut dyn Read) -> Result<i64> {
    read_number(|| read_array(input).map(|[byte]| byte))
}

/// Bytes that follow their number.
pub fn read_counted(input: &mut dyn Read) -> Result<Vec<u8>> {
    let length = read_varint(input)?;
    read_bytes(input, length)
}

fn java_float<F: Copy + Display + LowerExp + Into<f64>>(number: F) -> String {
    let with_point = |digits: &str| if digits.contains('.') { digits.into() } else { format!("{digits}.0") };
    let size = number.into().abs();
    match format!("{number:e}").split_once('e') {
        None => number.to_string().replace("inf", "Infinity"),
        Some(_) if size == 0.0 || (1e-3..1e7).contains(&size) => with_point(&number.to_string()),
        Some((digits, exponent)) => format!("{}E{exponent}", with_point(digits)),
    }
}
