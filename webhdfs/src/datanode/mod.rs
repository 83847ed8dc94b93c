//! WebHDFS on a DataNode, which reads and writes as a client of its own cluster. It reaches only the
//! NameNodes of its configuration, whatever a request's `namenoderpcaddress` says.

mod clients;
mod upload;

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    http::{StatusCode, header},
    response::IntoResponse,
};
use futures::{TryStreamExt, stream};
use serde_json::json;
use staddle_client::{ClientError, FileReader};
use staddle_config::{Nameservice, WebSettings};
use staddle_rpc::{RemoteError, exception};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use self::clients::Clients;
use crate::{
    answer::{self, Answer, OCTETS, illegal},
    query::{Query, escape},
    server::{self, Upload},
    transfer::Transfer,
};

/// Further ones are told to try again. An upload holds up to about 6 MiB, and a download 1 MiB.
const MAX_TRANSFERS: usize = 1_024;

struct Gateway {
    settings: WebSettings,
    clients: Arc<Clients>,
    places: Arc<Semaphore>,
}

/// With a function that says whether no transfer is in progress.
pub fn routes(
    nameservice: watch::Receiver<Nameservice>,
    settings: WebSettings,
) -> (Router, impl Fn() -> bool) {
    let clients = Arc::new(Clients::new(nameservice, settings.client.clone()));
    let gateway = Arc::new(Gateway { settings, clients, places: Arc::new(Semaphore::new(MAX_TRANSFERS)) });
    let (places, idle_timeout) = (gateway.places.clone(), gateway.settings.idle_timeout);
    let router = server::routes(idle_timeout, move |query, _, body| gateway.clone().serve(query, body));
    (router, move || places.available_permits() == MAX_TRANSFERS)
}

impl Gateway {
    async fn serve(self: Arc<Self>, query: Query, body: Upload) -> Answer {
        let transfer = Transfer::parse(&query, &self.settings.client)?.ok_or_else(|| {
            illegal(format!(
                "Invalid operation {}: a DataNode serves only what a NameNode redirects",
                query.op
            ))
        })?;
        // Every redirect has it, so without it the request has not been to a NameNode.
        query.required("namenoderpcaddress")?;
        let place = self.places.clone().try_acquire_owned().map_err(|_| {
            RemoteError::new(
                exception::RETRIABLE,
                format!("This DataNode is serving {MAX_TRANSFERS} requests already"),
            )
        })?;
        let client = self.clients.get(query.identity(&self.settings.anonymous_user));
        match transfer {
            Transfer::Create(request) => {
                let location = format!("hdfs://{}{}", client.nameservice().id, escape(&query.path));
                upload::run(upload::create(client, request, body), place).await?;
                Ok((StatusCode::CREATED, [(header::LOCATION, location)]).into_response())
            }
            Transfer::Append => {
                upload::run(upload::append(client, query.path, body), place).await?;
                Ok(answer::empty())
            }
            Transfer::Open { offset, length } => {
                download(client.open(&query.path).await.map_err(remote)?, offset, length, place)
            }
            Transfer::Checksum => {
                let checksum =
                    client.checksum(&query.path, false).await.map_err(remote)?.ok_or_else(|| {
                        RemoteError::new(
                            exception::IO,
                            format!("The blocks of {} share no type of checksum", query.path),
                        )
                    })?;
                // Hadoop shows its whole buffer, of 32 bytes, and scripts compare what it shows.
                let digits = format!("{:0<64}", checksum.hex());
                let (algorithm, length) = (&checksum.algorithm, checksum.bytes.len());
                let checksum = json!({ "algorithm": algorithm, "bytes": digits, "length": length });
                Ok(answer::json(&json!({ "FileChecksum": checksum })))
            }
        }
    }
}

/// A failure breaks the connection short of the promised length, even before the first byte: some
/// clients would take an error's JSON for the file.
fn download(mut reader: FileReader, offset: u64, length: u64, place: OwnedSemaphorePermit) -> Answer {
    let left = reader.length().checked_sub(offset);
    let length = left.ok_or_else(|| RemoteError::new(exception::EOF, "Cannot seek after EOF"))?.min(length);
    reader.set_range(offset..offset + length);
    let pieces = stream::try_unfold((reader, place), |(mut reader, place)| async move {
        Ok::<_, ClientError>(reader.read().await?.map(|piece| (piece, (reader, place))))
    });
    let pieces =
        pieces.inspect_err(|error| tracing::warn!("a WebHDFS download failed: {:?}", error.to_string()));
    Ok(([(header::CONTENT_LENGTH, length)], answer::with_type(OCTETS, Body::from_stream(pieces)))
        .into_response())
}

fn remote(error: ClientError) -> RemoteError {
    match error {
        ClientError::Remote(error) => error,
        other => RemoteError::new(exception::IO, other.to_string()),
    }
}
