//! The trash's settings, and the rules that the NameNode's emptier and `fs -expunge` share: what a
//! checkpoint is called, and when it has expired.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::{Config, ConfigError, keys};

/// In a home directory.
pub const TRASH_DIRECTORY: &str = ".Trash";
/// In a trash: what has been deleted since the last checkpoint.
pub const TRASH_CURRENT: &str = "Current";

const NAME_FORMAT: &str = "%y%m%d%H%M%S";
const MAX_NAME_SUFFIX: u32 = 1_000;

#[derive(Clone, Debug)]
pub struct TrashSettings {
    /// How long a checkpoint is kept. Zero turns the trash off.
    pub interval: Duration,
    /// How often the emptier runs. Zero only if `interval` is.
    pub checkpoint_interval: Duration,
    /// Whether what is neither a checkpoint nor `Current` is deleted from a trash.
    pub deletes_strays: bool,
    /// The directory that holds the home directories, without a slash at its end.
    pub homes: String,
}

impl TrashSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let interval = config.read(keys::TRASH_INTERVAL)?;
        let checkpoint_interval = config.read(keys::TRASH_CHECKPOINT_INTERVAL)?;
        let homes = config
            .setting(keys::USER_HOME_DIR_PREFIX)?
            .parse(|text| text.starts_with('/').then(|| text.trim_end_matches('/').to_owned()))?;
        Ok(Self {
            interval,
            checkpoint_interval: match checkpoint_interval {
                Duration::ZERO => interval,
                given => given.min(interval),
            },
            deletes_strays: config.read(keys::TRASH_CLEAN_ROOT)?,
            homes,
        })
    }

    /// Whether this entry of a trash is to be deleted now.
    pub fn has_expired(&self, name: &str, now: Timestamp) -> bool {
        match checkpoint_time(name, TimeZone::system()) {
            Some(time) => now.as_millisecond() - time.as_millisecond() > self.interval.as_millis() as i64,
            None => self.deletes_strays && name != TRASH_CURRENT,
        }
    }

    /// Whether this entry of a trash is a checkpoint, of any age.
    pub fn is_checkpoint(name: &str) -> bool {
        checkpoint_time(name, TimeZone::UTC).is_some()
    }
}

/// What `Current` is renamed to: the first of these that is free. They are in local time, as Hadoop's.
pub fn trash_checkpoint_names(now: Timestamp) -> impl Iterator<Item = String> {
    let name = TimeZone::system().to_datetime(now).strftime(NAME_FORMAT).to_string();
    (0..=MAX_NAME_SUFFIX).map(move |taken| if taken == 0 { name.clone() } else { format!("{name}-{taken}") })
}

fn checkpoint_time(name: &str, zone: TimeZone) -> Option<Timestamp> {
    let digits = name.split(|letter: char| !letter.is_ascii_digit()).next()?;
    let time = match digits.len() {
        12 => DateTime::strptime(NAME_FORMAT, digits),
        // Hadoop once left the seconds out.
        10 => DateTime::strptime(NAME_FORMAT, format!("{digits}00")),
        _ => return None,
    };
    // An hour that comes twice counts as its second coming, so that nothing expires early.
    zone.to_ambiguous_timestamp(time.ok()?).later().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(interval: &str, checkpoints: &str) -> Result<TrashSettings, ConfigError> {
        let pairs = [("fs.trash.interval", interval), ("fs.trash.checkpoint.interval", checkpoints)];
        TrashSettings::from_config(&Config::from_pairs(pairs))
    }

    #[test]
    fn the_emptier_runs_at_least_once_in_each_interval() {
        let seconds = |interval, checkpoints| {
            let settings = settings(interval, checkpoints).unwrap();
            (settings.interval.as_secs(), settings.checkpoint_interval.as_secs())
        };
        assert_eq!(seconds("2", "0"), (120, 120));
        assert_eq!(seconds("0.5", "1"), (30, 30));
        assert_eq!(seconds("1d", "10s"), (86_400, 10));
        for wrong in ["-1", "NaN", "soon"] {
            assert!(
                matches!(settings(wrong, "0"), Err(ConfigError::Invalid { value, .. }) if value == wrong)
            );
        }
    }

    #[test]
    fn only_checkpoints_expire_and_only_after_the_interval() {
        let made = Timestamp::from_millisecond(1_800_000_000_000).unwrap();
        let (settings, minute) = (settings("1", "0").unwrap(), Duration::from_secs(60));
        for name in trash_checkpoint_names(made).take(3) {
            assert!(!settings.has_expired(&name, made + minute), "{name}");
            assert!(settings.has_expired(&name, made + minute + Duration::from_millis(1)), "{name}");
        }
        assert!(settings.has_expired("0809231425", made));
        for name in ["Current", "notes", "12345", "271399000000", ""] {
            assert!(!settings.has_expired(name, made), "{name}");
        }
        let thorough = TrashSettings { deletes_strays: true, ..settings };
        assert!(thorough.has_expired("notes", made) && !thorough.has_expired("Current", made));
    }
}
