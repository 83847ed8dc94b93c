//! The options that every command takes, and the configuration that they name.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use staddle_config::{Config, keys};

pub const DEFAULT_CLUSTER_DIR: &str = "staddle-cluster";

#[derive(Args)]
pub struct Options {
    /// The directory with core-site.xml and hdfs-site.xml [default: $HADOOP_CONF_DIR, then ./staddle-cluster/conf]
    #[arg(long, global = true, value_name = "DIR")]
    pub conf: Option<PathBuf>,
    /// The files of Hadoop's `-conf`.
    #[arg(skip)]
    more_files: Vec<PathBuf>,
    #[command(flatten)]
    pub overrides: Overrides,
}

// Not a global argument, because clap would let those after a command replace those before it.
#[derive(Args)]
pub struct Overrides {
    /// A setting, which wins over the files
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
}

/// Arguments in Hadoop's style, which clap must not interpret.
#[derive(Args)]
pub struct HadoopArgs {
    /// Hadoop's flags and arguments; -help lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub args: Vec<String>,
}

impl Options {
    /// Adds the settings that were given after the command's name.
    pub fn with(mut self, later: Overrides) -> Self {
        self.overrides.settings.extend(later.settings);
        self
    }

    /// The directory of the site files, if the user has named one.
    pub fn named_dir(&self) -> Option<PathBuf> {
        let from_environment =
            || env::var_os("HADOOP_CONF_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        self.conf.clone().or_else(from_environment)
    }

    pub fn dir(&self) -> Option<PathBuf> {
        let local_cluster = || Some(Path::new(DEFAULT_CLUSTER_DIR).join("conf")).filter(|dir| dir.is_dir());
        self.named_dir().or_else(local_cluster)
    }

    pub fn load(&self) -> Result<Config> {
        Ok(Config::load_with(self.dir().as_deref(), &self.more_files, &self.overrides.settings)?)
    }

    /// Takes Hadoop's generic options from the front and `--conf` from anywhere, and returns
    /// the command's own arguments.
    pub fn take_generic(&mut self, args: HadoopArgs) -> Result<Vec<String>> {
        let mut own = Vec::new();
        let mut args = args.args.into_iter();
        while let Some(arg) = args.next() {
            let mut value = || args.next().with_context(|| format!("{arg} needs a value"));
            match arg.as_str() {
                "--conf" => self.conf = Some(value()?.into()),
                "-conf" if own.is_empty() => self.more_files.push(value()?.into()),
                "-fs" if own.is_empty() => {
                    self.overrides.settings.push(("fs.defaultFS".to_owned(), file_system(value()?)))
                }
                "-tokenCacheFile" if own.is_empty() => {
                    self.overrides.settings.push((keys::TOKEN_FILES.name().to_owned(), value()?))
                }
                // They concern jobs, so they change nothing here.
                "-jt" | "-files" | "-libjars" | "-archives" if own.is_empty() => drop(value()?),
                "-D" if own.is_empty() => self.overrides.settings.push(setting(&value()?)?),
                joined if own.is_empty() && joined.starts_with("-D") => {
                    self.overrides.settings.push(setting(&joined[2..])?)
                }
                _ => own.push(arg),
            }
        }
        Ok(own)
    }

    /// The same for a daemon, whose flags have no operands, so that settings may follow them too.
    pub fn take_generic_anywhere(&mut self, args: HadoopArgs) -> Result<Vec<String>> {
        let mut own = self.take_generic(args)?;
        if !own.is_empty() {
            let later = HadoopArgs { args: own.split_off(1) };
            own.extend(self.take_generic_anywhere(later)?);
        }
        Ok(own)
    }
}

/// Hadoop still takes the names that came before URIs: `local` and `host:port`.
fn file_system(name: String) -> String {
    match name.as_str() {
        "local" => "file:///".to_owned(),
        _ if name.contains('/') => name,
        _ => format!("hdfs://{name}"),
    }
}

fn setting(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    let (key, value) = pair.ok_or_else(|| anyhow!("-D takes KEY=VALUE, not {text:?}"))?;
    Ok((key.trim().to_owned(), value.to_owned()))
}
