//! fsck's `-move` and `-delete`.

use anyhow::{Result, anyhow};
use staddle_client::{Client, CreateOptions, Rename};
use staddle_config::{ClientSettings, Config, Nameservice};
use staddle_proto::InodeId;
use staddle_rpc::CallError;

use crate::namespace::Inode;
use crate::node::NameNode;
use crate::ops::{Failure, Outcome, Reading, Request};

const LOST_AND_FOUND: &str = "/lost+found";
/// Where the remains are put together, so that a directory under the file's own name is complete.
const UNFINISHED_SUFFIX: &str = "._SALVAGING_";
/// Who could read the remains depended on the directories above them too, so only the owner may.
const PRIVATE_MODE: u16 = 0o700;

/// The NameNode has no credentials of the superuser who asked, so it copies as itself.
pub fn client(node: &NameNode, config: &Config) -> Result<Client> {
    Ok(Client::with_login(
        Nameservice::from_config(config)?,
        ClientSettings::from_config(config)?,
        node.gate.login(),
    ))
}

/// The file, if it is still where fsck saw it, still closed, and surely short of a block.
fn casualty<'a>(view: Reading<'a>, id: InodeId, path: &str) -> Outcome<Inode<'a>> {
    let file = view.resolve(path)?.file()?;
    let is_lost = |(slot, info)| view.state.blocks.is_surely_lost(slot, &info, view.now);
    if file.id() == id && file.writer().is_none() && file.blocks().any(is_lost) {
        return Ok(file);
    }
    Err(Failure::Io.because("it has changed, or DataNodes have yet to report on it: run fsck again"))
}

fn explain(error: CallError) -> anyhow::Error {
    match error {
        CallError::Remote(error) => anyhow!(error.message),
        _ => anyhow!("this NameNode stopped being the active"),
    }
}

/// Copies each run of readable blocks to `/lost+found/PATH/N`. The file itself stays.
pub async fn copy_remains(
    node: &NameNode,
    request: &Request,
    client: &Client,
    id: InodeId,
    path: &str,
) -> Result<()> {
    let runs = node.read(request, |view| {
        let (mut runs, mut offset) = (Vec::<std::ops::Range<u64>>::new(), 0);
        for (slot, info) in casualty(view, id, path)?.blocks() {
            let end = offset + info.block.length;
            match runs.last_mut() {
                _ if view.state.blocks.is_surely_lost(slot, &info, view.now) => {}
                Some(run) if run.end == offset => run.end = end,
                _ => runs.push(offset..end),
            }
            offset = end;
        }
        Ok(runs)
    });
    let runs = runs.await.map_err(explain)?;
    let unfinished = format!("{LOST_AND_FOUND}{path}{UNFINISHED_SUFFIX}");
    let (finished, mut reader) = (format!("{LOST_AND_FOUND}{path}"), client.open(path).await?);
    // They may be another file's, which had this name before.
    if client.status(&finished).await?.is_some() {
        return Err(anyhow!("{finished} exists already"));
    }
    client.delete(&unfinished, true).await?;
    client.mkdirs(&unfinished, PRIVATE_MODE).await?;
    for (number, run) in runs.into_iter().enumerate() {
        let options = CreateOptions { overwrite: false, replication: None };
        let mut writer = client.create(&format!("{unfinished}/{number}"), options).await?;
        reader.set_range(run);
        while let Some(bytes) = reader.read().await? {
            writer.write(bytes).await?;
        }
        writer.close().await?;
    }
    Ok(client.rename(&unfinished, &finished, Rename::Plain).await?)
}

/// The last look and the deletion are one step, so a file whose blocks have come back is kept.
pub async fn delete(node: &NameNode, request: &Request, id: InodeId, path: &str) -> Result<()> {
    let deleted = node.change(request, |tx| {
        casualty(tx.read(), id, path)?;
        tx.delete(path, false)
    });
    deleted.await.map(drop).map_err(explain)
}
