//! `staddle oiv`, the offline image viewer.

use std::num::NonZero;

use anyhow::{Context, Result, bail, ensure};
use staddle_config::parse_size;
use staddle_namenode::viewer::{Delimited, Distribution, Image, ImageFormat};

use super::{Request, Viewer};
use crate::fs::{describe_bytes, flags::misuse};

const DEFAULT_MAX_BYTES: NonZero<u64> = NonZero::new(128 << 30).unwrap();
const DEFAULT_STEP_BYTES: NonZero<u64> = NonZero::new(2 << 20).unwrap();

pub const OIV: Viewer = Viewer {
    name: "oiv",
    usage: "\
Usage: staddle oiv -i IMAGE [-o FILE] [-p PROCESSOR] [FLAG]...
Prints an fsimage. It needs no cluster, and changes nothing.
  -i, --inputFile IMAGE   from a NameNode's or JournalNode's directory, or from dfsadmin -fetchImage
  -o, --outputFile FILE   instead of standard output
  -p, --processor NAME    XML (the default), Delimited, FileDistribution or JSON
Delimited:
  -delimiter TEXT         instead of a tab
  -sp, -ec                add the column of the storage policy, or of the erasure coding policy
FileDistribution:
  -maxSize BYTES          the end of the last range (128g)
  -step BYTES             the width of a range (2m)
  -format                 print ranges and units
Delimited and JSON:
  -includeSnapshots       list the paths in each .snapshot too
Hadoop's -t and -m are accepted, and change nothing.",
    flags: &[
        "delimiter =",
        "sp",
        "ec",
        "maxSize =",
        "step =",
        "format",
        "includeSnapshots",
        "t temp =",
        "m multiThread =",
        "addr =",
    ],
    view,
};

fn view(request: &Request) -> Result<()> {
    let (format, with_snapshots) = (format(request)?, request.has("includeSnapshots"));
    let lists_paths = matches!(format, ImageFormat::Delimited(_) | ImageFormat::Json);
    ensure!(lists_paths || !with_snapshots, misuse("-includeSnapshots needs -p Delimited or -p JSON"));
    let image = Image::open(request.input(), with_snapshots).with_context(|| request.cannot_read())?;
    request.write(|out| Ok(image.print(&format, out)?))
}

fn format(request: &Request) -> Result<ImageFormat> {
    let processor = request.get("p").unwrap_or(if request.has("addr") { "Web" } else { "XML" });
    Ok(match processor.to_ascii_lowercase().as_str() {
        "xml" => ImageFormat::Xml,
        "json" => ImageFormat::Json,
        "delimited" => {
            let delimiter = request.get("delimiter").unwrap_or("\t").to_owned();
            ensure!(!delimiter.is_empty(), misuse("-delimiter cannot be empty"));
            let (with_storage_policy, with_erasure_coding) = (request.has("sp"), request.has("ec"));
            ImageFormat::Delimited(Delimited { delimiter, with_storage_policy, with_erasure_coding })
        }
        "filedistribution" => ImageFormat::Distribution(Distribution {
            max_bytes: size(request, "maxSize")?.unwrap_or(DEFAULT_MAX_BYTES).get(),
            step_bytes: size(request, "step")?.unwrap_or(DEFAULT_STEP_BYTES),
            describe: request.has("format").then_some(describe_bytes),
        }),
        "web" => bail!("the Web processor is unsupported: -p Delimited or -p JSON lists every path"),
        "reversexml" => {
            bail!("ReverseXML is unsupported: only a NameNode or `staddle import` makes an image")
        }
        "detectcorruption" => {
            bail!("DetectCorruption is unsupported: every other processor checks all checksums first")
        }
        _ => return Err(misuse(format!("Invalid processor specified : {processor}"))),
    })
}

/// As in Hadoop, 0 stands for the default.
fn size(request: &Request, flag: &str) -> Result<Option<NonZero<u64>>> {
    let text = request.get(flag).unwrap_or("0");
    let bytes = parse_size(text).and_then(|bytes| u64::try_from(bytes).ok());
    bytes.map(NonZero::new).ok_or_else(|| misuse(format!("-{flag} takes a number of bytes, not {text:?}")))
}
