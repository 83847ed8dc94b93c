//! The balancer's command line.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use staddle_config::{HostEntry, canonical_host, read_hosts};
use staddle_proto::hadoop::DatanodeInfoProto;

pub const USAGE: &str = "\
Usage: staddle balancer [--conf DIR] [-fs URI] [-D key=value]... [FLAG]...
  -threshold PERCENT        how far a DataNode's use may be from the average [10]
  -bandwidth BYTES          what each DataNode may move in a second, such as 50m
  -include, -exclude HOSTS  the DataNodes that take part, or do not
  -source, -excludeSource HOSTS, -target, -excludeTarget HOSTS
                            the same, for giving blocks and for taking them
  -idleiterations N         give up after N rounds in which nothing moved; -1 never does [5]
  -policy datanode|blockpool, -runDuringUpgrade, -sortTopNodes
                            accepted, and without effect
HOSTS is host[:port],... or -f FILE.";

pub struct Options {
    /// As a share of a DataNode's capacity.
    pub threshold: f64,
    pub bandwidth: Option<String>,
    pub members: Selection,
    pub sources: Selection,
    pub targets: Selection,
    pub idle_rounds: Option<u32>,
}

#[derive(Default)]
pub struct Selection {
    /// `None` is all.
    included: Option<Vec<HostEntry>>,
    excluded: Vec<HostEntry>,
}

impl Selection {
    pub fn has(&self, node: &DatanodeInfoProto) -> bool {
        let hosts = [&node.id.ip_addr, &node.id.host_name].map(|host| canonical_host(host));
        let names = |entry: &HostEntry| {
            hosts.iter().flatten().any(|host| *host == entry.host)
                && entry.port.is_none_or(|port| u32::from(port) == node.id.xfer_port)
        };
        self.included.as_ref().is_none_or(|hosts| hosts.iter().any(names)) && !self.excluded.iter().any(names)
    }
}

impl Options {
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let (members, sources, targets) = Default::default();
        let mut options =
            Self { threshold: 0.1, bandwidth: None, members, sources, targets, idle_rounds: Some(5) };
        let mut words = arguments.iter().map(String::as_str);
        while let Some(flag) = words.next() {
            let mut value = || words.next().with_context(|| format!("{flag} needs a value"));
            match flag.to_ascii_lowercase().as_str() {
                "-threshold" => {
                    let text = value()?;
                    let percent = text.parse().ok().filter(|percent| *percent > 0.0 && *percent <= 100.0);
                    let percent: f64 = percent.with_context(|| {
                        format!("-threshold takes a number above 0 and up to 100, not {text:?}")
                    })?;
                    options.threshold = percent / 100.0;
                }
                "-bandwidth" => options.bandwidth = Some(value()?.into()),
                "-include" => options.members.included = Some(hosts(value)?),
                "-exclude" => options.members.excluded = hosts(value)?,
                "-source" => options.sources.included = Some(hosts(value)?),
                "-excludesource" => options.sources.excluded = hosts(value)?,
                "-target" => options.targets.included = Some(hosts(value)?),
                "-excludetarget" => options.targets.excluded = hosts(value)?,
                "-idleiterations" => {
                    let rounds: i32 = value()?.parse().context("-idleiterations takes a whole number")?;
                    options.idle_rounds = rounds.try_into().ok();
                }
                // There is one block pool, so the two policies are the same.
                "-policy" => ensure!(
                    matches!(value()?.to_ascii_lowercase().as_str(), "datanode" | "blockpool"),
                    "-policy takes datanode or blockpool"
                ),
                "-runduringupgrade" | "-sorttopnodes" => {}
                _ => bail!("{flag:?} is unsupported"),
            }
        }
        Ok(options)
    }
}

fn hosts<'a>(mut value: impl FnMut() -> Result<&'a str>) -> Result<Vec<HostEntry>> {
    match value()? {
        "-f" => Ok(read_hosts(Path::new(value()?))?),
        list => {
            list.split(',').map(|host| HostEntry::parse(host.trim()).map_err(anyhow::Error::msg)).collect()
        }
    }
}
