//! What `-p` carries over from a source to its copy.

use anyhow::{Result, ensure};
use staddle_proto::hadoop::SetAclRequestProto;

use super::{acls, flags::misuse, item::Item, local, place::Place, xattrs};

/// Letters for times, owners, permissions, ACLs and extended attributes.
#[derive(Default)]
pub struct Preserved(String);

impl Preserved {
    /// No letters stand for times, owners and permissions.
    pub fn parse(letters: &str) -> Result<Self> {
        let letters = if letters.is_empty() { "top".into() } else { letters.to_lowercase() };
        ensure!(
            letters.chars().all(|letter| "topax".contains(letter)),
            misuse("-p takes the letters t, o, p, a and x")
        );
        Ok(Self(letters))
    }

    pub fn is_nothing(&self) -> bool {
        self.0.is_empty()
    }

    pub async fn apply(&self, source: &Item, target: &Place) -> Result<()> {
        let status = source.existing()?;
        if self.0.contains('t') {
            target.set_times(Some(status.modified_ms), Some(status.accessed_ms)).await?;
        }
        if self.0.contains('o') {
            // An owner or group that this machine does not know is left as it is.
            let known = |name: &str, id: fn(&str) -> Option<u32>| {
                if target.client.is_some() || id(name).is_some() { name.to_owned() } else { String::new() }
            };
            target
                .set_owner(&known(&status.owner, local::user_id), &known(&status.group, local::group_id))
                .await?;
        }
        if self.0.contains(['p', 'a']) {
            target.set_mode(status.mode).await?;
        }
        if self.0.contains('a') && status.has_acl {
            let request =
                SetAclRequestProto { src: target.path.clone(), acl_spec: acls::entries(source).await? };
            target.change("setAcl", &request).await?;
        }
        if self.0.contains('x') {
            for attribute in xattrs::fetch(&source.place, None).await? {
                xattrs::store(target, attribute).await?;
            }
        }
        Ok(())
    }
}
