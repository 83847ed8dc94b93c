//! ClientProtocol's calls about features that Staddle lacks. A question gets the answer that means "none",
//! and a command is refused in words that Hadoop's tools print.

use staddle_proto::hadoop::*;
use staddle_rpc::{CallError, RemoteError, exception};

use super::{Exchange, Reply, empty, reply};
use crate::ops::{Access, Failure, Outcome, Reading};

/// The name under which a client asks for a file that is not erasure-coded.
const PLAIN_REPLICATION: &str = "replication";
const NO_ERASURE_CODING: &str = "Erasure coding is unsupported: Staddle replicates every file";

impl Exchange<'_> {
    pub(super) async fn absent_feature(&self, method: &str) -> Reply {
        let refusal = match method {
            "getErasureCodingPolicies" | "getErasureCodingCodecs" => {
                return empty(self.node.read(self.request, |_| Ok(())).await?);
            }
            "getEZForPath" => return self.nothing_on_path(|_| Ok(())).await,
            "getErasureCodingPolicy" => {
                let missing = |path: &str| match path {
                    "/.reserved" => Ok(()),
                    _ => Err(Failure::NotFound.because(format!("Path not found: {path}"))),
                };
                return self.nothing_on_path(missing).await;
            }
            "listCachePools" | "listCacheDirectives" => return self.empty_page(|_| Ok(())).await,
            "listEncryptionZones" | "listReencryptionStatus" => {
                return self.empty_page(|view| view.user().check_superuser()).await;
            }
            "getECTopologyResultForPolicies" => return self.erasure_coding_topology().await,
            "getLinkTarget" => return self.link_target().await,
            "createSymlink" => "Symlinks not supported",
            "setErasureCodingPolicy" => {
                // It has the same two fields.
                let SetStoragePolicyRequestProto { src, policy_name } = self.call.decode()?;
                if is_plain_replication(&policy_name) {
                    return self.keep_replicated(&src).await;
                }
                NO_ERASURE_CODING
            }
            "unsetErasureCodingPolicy"
            | "addErasureCodingPolicies"
            | "removeErasureCodingPolicy"
            | "enableErasureCodingPolicy"
            | "disableErasureCodingPolicy" => NO_ERASURE_CODING,
            "createEncryptionZone" | "reencryptEncryptionZone" => {
                "Encryption zones are unsupported by Staddle"
            }
            "addCacheDirective"
            | "modifyCacheDirective"
            | "removeCacheDirective"
            | "addCachePool"
            | "modifyCachePool"
            | "removeCachePool" => "Cache pools and directives are unsupported by Staddle",
            _ => return Err(CallError::NoSuchMethod),
        };
        self.node.sync(self.request).await?;
        Err(unsupported(refusal))
    }

    async fn nothing_on_path(&self, if_missing: fn(&str) -> Outcome<()>) -> Reply {
        let GetFileInfoRequestProto { src } = self.call.decode()?;
        let check = self.node.read(self.request, |view| match view.resolve(&src)?.target() {
            Some(inode) => view.user().check(inode, Access::READ),
            None => if_missing(&src),
        });
        empty(check.await?)
    }

    /// MapReduce asks this of every job's directory. All are replicated already, so nothing is stored.
    async fn keep_replicated(&self, path: &str) -> Reply {
        let check = self.node.read(self.request, |view| {
            view.check_access(path, Access::WRITE)?;
            if view.resolve(path)?.target().is_some_and(|inode| inode.is_directory()) {
                return Ok(());
            }
            Err(Failure::Io.because(format!("Attempt to set an erasure coding policy for a file {path}")))
        });
        empty(check.await?)
    }

    async fn empty_page(&self, check: fn(Reading<'_>) -> Outcome<()>) -> Reply {
        self.node.read(self.request, check).await?;
        reply(EmptyPageProto { has_more: false })
    }

    /// With no policy named, the question is about those that are enabled.
    async fn erasure_coding_topology(&self) -> Reply {
        let asked: GetEcTopologyResultForPoliciesRequestProto = self.call.decode()?;
        let is_supported = asked.policies.is_empty();
        let message = if is_supported { "No erasure coding policy is given." } else { NO_ERASURE_CODING };
        let response = EcTopologyVerifierResultProto { result_message: message.into(), is_supported };
        reply(GetEcTopologyResultForPoliciesResponseProto { response })
    }

    async fn link_target(&self) -> Reply {
        let GetLinkTargetRequestProto { path } = self.call.decode()?;
        Err(match self.node.read(self.request, |view| Ok(view.entry(&path)?.map(drop))).await? {
            Some(()) => Failure::Io.because(format!("Path {path} is not a symbolic link")).into(),
            None => Failure::NotFound.because(format!("File does not exist: {path}")).into(),
        })
    }
}

/// For the policy that a `create` names.
pub(super) fn check_not_erasure_coded(policy: &str) -> Result<(), CallError> {
    if policy.is_empty() || is_plain_replication(policy) {
        Ok(())
    } else {
        Err(unsupported(NO_ERASURE_CODING))
    }
}

fn is_plain_replication(policy: &str) -> bool {
    policy.eq_ignore_ascii_case(PLAIN_REPLICATION)
}

pub(super) fn unsupported(message: &str) -> CallError {
    RemoteError::new(exception::UNSUPPORTED_OPERATION, message).into()
}
