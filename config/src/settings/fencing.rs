//! `dfs.ha.fencing.methods`, and what its methods are given.

use std::{fmt, time::Duration};

use crate::{Config, ConfigError, keys};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FencingMethod {
    Shell { command: String },
    Ssh { user: Option<String>, port: Option<u16> },
}

#[derive(Clone, Debug)]
pub struct FencingSettings {
    /// In the order in which they are tried.
    pub methods: Vec<FencingMethod>,
    /// How long one method may run.
    pub timeout: Duration,
    pub ssh_connect_timeout: Duration,
    pub ssh_key_files: Vec<String>,
    pub environment: FencingEnvironment,
}

/// Every setting but ZooKeeper's credentials, under the name that Hadoop gives it in a fencing command's environment.
#[derive(Clone)]
pub struct FencingEnvironment(pub Vec<(String, String)>);

/// A site may keep the password of its power switch among them.
impl fmt::Debug for FencingEnvironment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} variables", self.0.len())
    }
}

impl FencingSettings {
    pub fn from_config(config: &Config, nameservice: &str) -> Result<Self, ConfigError> {
        let methods = |text: &str| {
            let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
            lines.filter(|line| !line.is_empty()).map(FencingMethod::parse).collect()
        };
        let variable = |(key, value): (&str, &str)| (key.replace(['.', '-'], "_"), config.expand(value));
        let shared =
            config.raw_settings().filter(|(key, _)| keys::ZOOKEEPER_AUTH.row.suffix_of(key).is_none());
        Ok(Self {
            methods: config
                .setting_for(keys::HA_FENCING_METHODS, &[nameservice])
                .parse_given(methods)?
                .unwrap_or_default(),
            timeout: config.read(keys::ZKFC_FENCING_TIMEOUT)?,
            ssh_connect_timeout: config.read(keys::HA_SSH_CONNECT_TIMEOUT)?,
            ssh_key_files: config.given(keys::HA_SSH_KEY_FILES)?.unwrap_or_default(),
            environment: FencingEnvironment(shared.map(variable).collect()),
        })
    }
}

impl FencingMethod {
    fn parse(line: &str) -> Option<Self> {
        let (name, argument) = match line.split_once('(') {
            Some((name, rest)) => (name, rest.strip_suffix(')')?.trim()),
            None => (line, ""),
        };
        match name {
            "shell" | "org.apache.hadoop.ha.ShellCommandFencer" => {
                // Of two commands, Hadoop runs the second for the old active.
                let (&[command] | &[_, command]) = &argument.split(',').collect::<Vec<_>>()[..] else {
                    return None;
                };
                (!command.trim().is_empty()).then(|| Self::Shell { command: command.to_owned() })
            }
            "sshfence" | "org.apache.hadoop.ha.SshFenceByTcpPort" => {
                let (user, port) = match argument.split_once(':') {
                    Some((user, port)) => (user, Some(port.parse().ok()?)),
                    None => (argument, None),
                };
                // ssh may pass the name to a shell, by way of a ProxyCommand.
                let is_plain = |letter: char| letter.is_alphanumeric() || "._-@".contains(letter);
                (user.chars().all(is_plain) && !user.starts_with('-'))
                    .then(|| Self::Ssh { user: (!user.is_empty()).then(|| user.to_owned()), port })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn methods(text: &str) -> Result<Vec<FencingMethod>, ConfigError> {
        FencingSettings::from_config(&Config::from_pairs([("dfs.ha.fencing.methods", text)]), "ns")
            .map(|settings| settings.methods)
    }

    #[test]
    fn methods_are_read_as_hadoop_reads_them() {
        let shell = |command: &str| FencingMethod::Shell { command: command.into() };
        let ssh = |user: Option<&str>, port| FencingMethod::Ssh { user: user.map(Into::into), port };
        let text = "sshfence\n  sshfence(hdfs:2222) # why\n\nsshfence(:22)\nshell(off ${target_host})\nshell(new,old)";
        let expected = [
            ssh(None, None),
            ssh(Some("hdfs"), Some(2222)),
            ssh(None, Some(22)),
            shell("off ${target_host}"),
            shell("old"),
        ];
        assert_eq!(methods(text).unwrap(), expected);
    }

    #[test]
    fn a_method_that_cannot_run_is_refused_by_its_key() {
        for text in
            ["shell", "shell()", "shell(a", "shell(a,b,c)", "sshfence(a:b)", "sshfence(a;b)", "com.my.Fencer"]
        {
            let message = methods(text).unwrap_err().to_string();
            assert!(
                message.contains("dfs.ha.fencing.methods") && message.contains("shell(COMMAND)"),
                "{message}"
            );
        }
    }
}
