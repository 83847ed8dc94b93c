//! A daemon's log: one line for each event, on standard error.

use std::{fmt, io};

use anyhow::Result;
use staddle_config::{Config, keys};
use tracing::{Event, Subscriber, level_filters::LevelFilter};
use tracing_subscriber::{
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    prelude::*,
    registry::LookupSpan,
};

pub struct Settings {
    level: LevelFilter,
    pub is_json: bool,
}

impl Settings {
    pub fn from_config(config: &Config) -> Result<Self> {
        let level = config.read(keys::LOG_LEVEL)?.parse()?;
        Ok(Self { level, is_json: config.read(keys::LOG_FORMAT)? == "json" })
    }

    pub fn start(&self, role: &'static str) {
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
        let lines = lines.log_internal_errors(false);
        let lines = match self.is_json {
            true => {
                lines.json().flatten_event(true).map_event_format(|object| WithRole { role, object }).boxed()
            }
            false => lines.boxed(),
        };
        tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_target("staddle", self.level))
            .init();
    }
}

/// Adds the daemon's role to each object, since several daemons may share one stream.
struct WithRole<F> {
    role: &'static str,
    object: F,
}

impl<S, N, F> FormatEvent<S, N> for WithRole<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut object = String::new();
        self.object.format_event(context, Writer::new(&mut object), event)?;
        line.write_str(&object.replacen('{', &format!(r#"{{"role":"{}","#, self.role), 1))
    }
}
