//! Prometheus's text format, version 0.0.4.

use std::fmt::Write;

use crate::Distribution;

/// What a sample can be.
pub trait Number {
    fn value(self) -> f64;
}

impl Number for f64 {
    fn value(self) -> f64 {
        self
    }
}

impl Number for u64 {
    fn value(self) -> f64 {
        self as f64
    }
}

impl Number for usize {
    fn value(self) -> f64 {
        self as f64
    }
}

impl Number for bool {
    fn value(self) -> f64 {
        u8::from(self).into()
    }
}

#[derive(Default)]
pub struct Metrics(String);

impl Metrics {
    pub fn gauge(&mut self, name: &str, help: &str, value: impl Number) {
        self.family(name, "gauge", help);
        self.sample(name, &[], value);
    }

    pub fn counter(&mut self, name: &str, help: &str, value: impl Number) {
        self.family(name, "counter", help);
        self.sample(name, &[], value);
    }

    /// A gauge for each value of one label.
    pub fn gauges<L: AsRef<str>, N: Number>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        samples: impl IntoIterator<Item = (L, N)>,
    ) {
        self.family(name, "gauge", help);
        for (text, value) in samples {
            self.sample(name, &[(label, text.as_ref())], value);
        }
    }

    /// Opens a family, whose samples must follow.
    pub fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    pub fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: impl Number) {
        self.0 += name;
        for (index, (label, text)) in labels.iter().enumerate() {
            let text = text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            let _ = write!(self.0, "{}{label}=\"{text}\"", if index == 0 { '{' } else { ',' });
        }
        let _ = writeln!(self.0, "{} {}", if labels.is_empty() { "" } else { "}" }, value.value());
    }

    /// The samples of one histogram of a family.
    pub fn buckets(&mut self, name: &str, labels: &[(&str, &str)], durations: &Distribution) {
        let bounded = durations.cumulative().map(|(bound, count)| (bound.to_string(), count));
        for (bound, count) in bounded.chain([("+Inf".to_owned(), durations.count())]) {
            let mut labels = labels.to_vec();
            labels.push(("le", bound.as_str()));
            self.sample(&format!("{name}_bucket"), &labels, count);
        }
        self.sample(&format!("{name}_sum"), labels, durations.seconds());
        self.sample(&format!("{name}_count"), labels, durations.count());
    }

    pub(crate) fn finish(self) -> String {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_one_value_on_one_line() {
        let mut out = Metrics::default();
        out.gauges("free_bytes", "Room.", "volume", [("/a\"} 1\nb\\", 7u64)]);
        let expected = r#"free_bytes{volume="/a\"} 1\nb\\"} 7"#;
        assert_eq!(out.finish().lines().skip(2).collect::<Vec<_>>(), [expected]);
    }
}
