//! Sends a transfer to a DataNode: one that has the data, or else one near the client.

use axum::{
    http::{StatusCode, header::LOCATION},
    response::IntoResponse,
};
use serde_json::json;
use staddle_config::split_address;
use staddle_proto::hadoop::{DatanodeIdProto, LocatedBlockProto, datanode_info_proto::AdminState};
use staddle_rpc::{
    RemoteError, exception,
    http::{WEBHDFS_PREFIX, escape},
};

use super::Exchange;
use crate::{
    answer::{self, Answer, Outcome, illegal, not_found},
    transfer::{PARAMETERS, Transfer},
};

/// Each is compared with DataNodes under the NameNode's lock.
const MAX_EXCLUDED: usize = 128;

impl Exchange {
    pub(super) async fn redirect(&self, transfer: &Transfer) -> Answer {
        let query = &self.query;
        let only_names = query.boolean("noredirect", false)?;
        let excluded = query.text("excludedatanodes").unwrap_or_default();
        let mut names: Vec<_> = excluded.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
        // Java's client names a DataNode again each time that it fails.
        names.sort_unstable();
        names.dedup();
        if names.len() > MAX_EXCLUDED {
            return Err(illegal(format!("excludedatanodes names more than {MAX_EXCLUDED} DataNodes")));
        }
        // A client would resolve these in the new URL, and so name another file.
        if query.path.split('/').any(|name| name == "." || name == "..") {
            return Err(RemoteError::new(
                exception::INVALID_PATH,
                format!("Invalid path name {}", query.path),
            ));
        }
        let is_allowed =
            |node: &DatanodeIdProto| self.port(node) != 0 && !names.iter().any(|name| is_named(node, name));
        let holders = self.first_block(transfer).await?.map(|block| block.locs).unwrap_or_default();
        let mut holders = holders.into_iter().filter(|node| node.admin_state() != AdminState::Decommissioned);
        let node = holders.find(|node| is_allowed(&node.id)).map(|node| node.id);
        let node = node.or_else(|| self.site.namenode.datanode_near(self.caller.address.ip(), &is_allowed));
        let node = node.ok_or_else(|| {
            let message = format!(
                "Failed to find datanode, suggest to check cluster health. excludeDatanodes={excluded}"
            );
            RemoteError::new(exception::IO, message)
        })?;
        let location = self.location(&node, &self.credentials().await?);
        Ok(match only_names {
            true => answer::json(&json!({ "Location": location })),
            false => {
                (StatusCode::TEMPORARY_REDIRECT, [(LOCATION, location)], answer::empty()).into_response()
            }
        })
    }

    /// The block that the transfer starts at, if it exists.
    async fn first_block(&self, transfer: &Transfer) -> Outcome<Option<LocatedBlockProto>> {
        let path = &self.query.path;
        if let Transfer::Create(_) = transfer {
            return self.admit().await.map(|()| None);
        }
        let length =
            self.status(path).await?.ok_or_else(|| not_found(format!("File {path} not found.")))?.length;
        let offset = match *transfer {
            _ if length == 0 => return Ok(None),
            Transfer::Open { offset, .. } if offset >= length => {
                let message = format!("Offset={offset} out of the range [0, {length}); OPEN, path={path}");
                return Err(RemoteError::new(exception::IO, message));
            }
            Transfer::Open { offset, .. } => offset,
            _ => length - 1,
        };
        let block = self.locate((offset, 1)).await?.blocks.into_iter().next();
        // A DataNode could only break the download off, without saying why.
        if let (Transfer::Open { .. }, Some(block)) = (transfer, &block)
            && (block.corrupt || block.locs.is_empty())
        {
            let message =
                format!("No good replica of blk_{} of {path} is on a live DataNode", block.b.block_id);
            return Err(RemoteError::new(exception::IO, message));
        }
        Ok(block)
    }

    /// A transfer that began over HTTPS stays there. It is 0 if the DataNode has no such port.
    fn port(&self, node: &DatanodeIdProto) -> u32 {
        if self.is_secure { node.info_secure_port() } else { node.info_port }
    }

    fn location(&self, node: &DatanodeIdProto, credentials: &str) -> String {
        let (query, host) = (&self.query, &node.host_name);
        let host = if host.contains(':') && !host.starts_with('[') { &format!("[{host}]") } else { host };
        let passed =
            PARAMETERS.iter().filter_map(|name| Some(format!("&{name}={}", escape(query.text(name)?))));
        // Hadoop's suite counts on a parameter after the NameNode's address.
        format!(
            "{}://{host}:{}{WEBHDFS_PREFIX}{}?op={}&namenoderpcaddress={}&{credentials}{}",
            if self.is_secure { "https" } else { "http" },
            self.port(node),
            escape(&query.path),
            query.op,
            escape(&self.site.nameservice),
            passed.collect::<String>()
        )
    }
}

/// A host names all its DataNodes. Hadoop's documents give the data port, and its client the HTTP port.
fn is_named(node: &DatanodeIdProto, name: &str) -> bool {
    let (host, port) = split_address(name).map_or((name, None), |(host, port)| (host, Some(port)));
    let host = host.trim_matches(['[', ']']);
    [&node.host_name, &node.ip_addr].iter().any(|known| known.eq_ignore_ascii_case(host))
        && port.is_none_or(|port| {
            [node.xfer_port, node.info_port, node.info_secure_port()].contains(&port.into())
        })
}
