//! Whether a connection to a DataNode has a SASL handshake, and what that rests on. It decides as Hadoop's client does.

use std::{io, mem};

use staddle_proto::hadoop::{
    DataEncryptionKeyProto, Empty, GetDataEncryptionKeyResponseProto, GetServerDefaultsResponseProto,
    TokenProto,
};
use staddle_rpc::wall_millis;
use staddle_security::transfer::ClientHandshake;
use tokio::sync::Mutex;

use crate::{Client, ClientError};

/// What the NameNode has said of `dfs.encrypt.data.transfer`.
#[derive(Default)]
pub(crate) struct Encryption(Mutex<Known>);

#[derive(Default)]
enum Known {
    #[default]
    Nothing,
    Off,
    On(DataEncryptionKeyProto),
}

impl Encryption {
    /// For when a DataNode disagrees. Returns whether it had a key.
    pub async fn forget(&self) -> bool {
        matches!(mem::take(&mut *self.0.lock().await), Known::On(_))
    }

    async fn handshake(&self, client: &Client) -> Result<Option<ClientHandshake>, ClientError> {
        let mut known = self.0.lock().await;
        match &*known {
            Known::Off => return Ok(None),
            Known::On(key) if wall_millis() < key.expiry_date => {
                return Ok(Some(ClientHandshake::with_key(key)));
            }
            Known::On(_) | Known::Nothing => {}
        }
        let key = Box::pin(fetch_key(client)).await?;
        let handshake = key.as_ref().map(ClientHandshake::with_key);
        *known = key.map_or(Known::Off, Known::On);
        Ok(handshake)
    }
}

async fn fetch_key(client: &Client) -> Result<Option<DataEncryptionKeyProto>, ClientError> {
    let GetServerDefaultsResponseProto { server_defaults } =
        client.call("getServerDefaults", &Empty {}).await?;
    if !server_defaults.encrypt_data_transfer() {
        return Ok(None);
    }
    let GetDataEncryptionKeyResponseProto { data_encryption_key } =
        client.call("getDataEncryptionKey", &Empty {}).await?;
    let lacking = || ClientError::BadAnswer("it asks for encrypted transfers, and gives no key".into());
    data_encryption_key.map(Some).ok_or_else(lacking)
}

/// `None` if the request is to be sent at once.
pub(crate) async fn handshake(
    client: &Client,
    port: u32,
    token: &TokenProto,
) -> io::Result<Option<ClientHandshake>> {
    let with_key = client.links().encryption.handshake(client).await.map_err(io::Error::other)?;
    Ok(with_key.or_else(|| {
        let protections = client.settings().transfer.protections_towards(port);
        let is_wanted = !protections.is_empty() && !client.fell_back_to_simple();
        is_wanted.then(|| ClientHandshake::with_token(token, protections))
    }))
}
