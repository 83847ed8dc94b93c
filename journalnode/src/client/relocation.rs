//! Notices a changed list of JournalNodes in the site files, without a restart.

use std::time::Duration;

use staddle_config::{Config, journal_addresses};
use tokio::time::sleep;

use super::{Journal, addresses, creation::most_held};

const RELOAD_PERIOD: Duration = Duration::from_secs(1);

impl Journal {
    /// Resolves, with the new addresses, once this journal and its writer and followers have moved to them. A list
    /// that does not reach a majority of the members is a mistake, and is not taken. Cancel-safe.
    pub async fn relocated(&self, config: &Config) -> Vec<String> {
        let mut complaint = String::new();
        loop {
            sleep(RELOAD_PERIOD).await;
            match self.relocate(config).await {
                Ok(Some(addresses)) => return addresses,
                Ok(None) => complaint.clear(),
                Err(cause) if cause.to_string() == complaint => {}
                Err(cause) => {
                    complaint = cause.to_string();
                    tracing::warn!("keeping the old list of JournalNodes: {complaint}");
                }
            }
        }
    }

    async fn relocate(&self, config: &Config) -> anyhow::Result<Option<Vec<String>>> {
        let wanted = journal_addresses(&config.reload()?)?;
        if wanted == addresses(&self.nodes()) {
            return Ok(None);
        }
        let trial = Self::new(wanted.clone(), self.0.settings.clone(), self.0.trust.clone());
        let survey = trial.survey(|_| false).await;
        let cluster = self.0.cluster.get().cloned().or_else(|| most_held(&survey));
        anyhow::ensure!(
            cluster.is_some_and(|cluster| survey.has_most_members(&cluster)),
            "no majority of the journal's members answers at {wanted:?}"
        );
        tracing::info!("the JournalNodes are now at {wanted:?}");
        self.0.nodes.send_replace(trial.nodes());
        Ok(Some(wanted))
    }
}
