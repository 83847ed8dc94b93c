//! `staddle oev`, the offline edits viewer.

use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};
use staddle_namenode::viewer::{Edits, EditsFormat};

use super::{Request, Viewer};
use crate::{fs::flags::misuse, output::say};

pub const OEV: Viewer = Viewer {
    name: "oev",
    usage: "\
Usage: staddle oev -i EDITS [-o FILE] [-p PROCESSOR] [FLAG]...
Prints the edits in one file. It needs no cluster, and changes nothing.
  -i, --inputFile EDITS   an edits_ file from a JournalNode's or a backup node's directory
  -o, --outputFile FILE   instead of standard output
  -p, --processor NAME    xml (the default), stats or json
  -r, --recover           go on after damage, with a warning
  -v, --verbose           with -o, print the files' names and the result on standard output too",
    flags: &["r recover", "v verbose", "f fix-txids"],
    view,
};

fn view(request: &Request) -> Result<()> {
    const READ_ONLY: &str = "is unsupported: only the active NameNode writes edits";
    let processor = request.get("p").unwrap_or("xml");
    let format = match processor.to_ascii_lowercase().as_str() {
        "xml" => EditsFormat::Xml,
        "json" => EditsFormat::Json,
        "stats" => EditsFormat::Stats,
        "binary" => bail!("the binary processor {READ_ONLY}"),
        _ => return Err(misuse(format!("Unknown processor {processor}"))),
    };
    ensure!(!request.has("f"), "--fix-txids {READ_ONLY}");
    let edits = Edits::open(request.input()).with_context(|| request.cannot_read())?;
    let warn = |fault| eprintln!("oev: in {:?}, {fault}", request.input());
    request.write(|out| match request.output().filter(|_| request.has("v")) {
        None => edits.print(format, request.has("r"), out, warn),
        Some(name) => {
            say(format_args!("input  [{}]\noutput [{name}]", request.input().display()))?;
            edits.print(format, request.has("r"), &mut Echoing(out), warn)
        }
    })
}

struct Echoing<'a>(&'a mut dyn Write);

impl Write for Echoing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(bytes)?;
        io::stdout().write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
