//! What the NameNode's other parts write down for operators, when it happens.

use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use staddle_journalnode::Writer;
use staddle_monitor::wall_millis;

use crate::clock;
use crate::image::Survey;

/// Who made a NameNode active.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chooser {
    /// It is the only NameNode, and has no ZKFC.
    #[default]
    Itself,
    Election,
    Operator,
}

/// How the term before one ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Succession {
    First,
    Handover,
    /// The active before it died, froze or was cut off.
    Takeover,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Accession {
    pub epoch: u64,
    pub txid: u64,
    pub at_millis: u64,
    pub chooser: Chooser,
    pub succession: Succession,
}

/// One NameNode's time as the active.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Term {
    pub namenode: String,
    #[serde(flatten)]
    pub accession: Accession,
}

/// The newest image in this NameNode's directory.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub txid: u64,
    pub bytes: u64,
    pub at_millis: u64,
}

#[derive(Clone, Default)]
pub(super) struct Noted {
    chooser: Chooser,
    /// This NameNode's last.
    pub accession: Option<Accession>,
    pub accessions: u64,
    /// When it last became the active, or stopped being it.
    pub transition_millis: u64,
    pub health_checked_at: Duration,
    pub checkpoint: Option<Checkpoint>,
    pub checkpoint_failure: Option<String>,
}

#[derive(Default)]
pub struct Notes(Mutex<Noted>);

impl Notes {
    pub fn asked_to_lead(&self, chooser: Chooser) {
        self.0.lock().chooser = chooser;
    }

    pub fn became_active(&self, writer: &Writer, follows_release: bool) {
        let (mut noted, txid, at_millis) = (self.0.lock(), writer.start().0, wall_millis());
        let succession = match follows_release {
            true => Succession::Handover,
            false if txid == 1 => Succession::First,
            false => Succession::Takeover,
        };
        let (epoch, chooser) = (writer.epoch().0, noted.chooser);
        noted.accession = Some(Accession { epoch, txid, at_millis, chooser, succession });
        noted.accessions += 1;
        noted.transition_millis = at_millis;
    }

    pub fn stepped_down(&self) {
        self.0.lock().transition_millis = wall_millis();
    }

    pub fn health_checked(&self) {
        self.0.lock().health_checked_at = clock::now();
    }

    pub fn found_image(&self, Survey { txid, bytes, staleness }: Survey) {
        let at_millis = wall_millis().saturating_sub(staleness.age.as_millis() as u64);
        // An image's time must not jitter with the moment of looking.
        let checkpoint = &mut self.0.lock().checkpoint;
        if checkpoint.is_none_or(|known| known.txid != txid.0 || known.at_millis.abs_diff(at_millis) > 1_000)
        {
            *checkpoint = Some(Checkpoint { txid: txid.0, bytes, at_millis });
        }
    }

    pub fn checkpoint_step_ended(&self, failure: Option<&anyhow::Error>) {
        self.0.lock().checkpoint_failure = failure.map(|error| format!("{error:#}"));
    }

    pub(super) fn read(&self) -> Noted {
        self.0.lock().clone()
    }
}
