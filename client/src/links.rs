//! What a user's clients share for reaching DataNodes.

use crate::{idle::IdleLinks, protection::Encryption};

#[derive(Default)]
pub(crate) struct Links {
    pub idle: IdleLinks,
    pub encryption: Encryption,
}
