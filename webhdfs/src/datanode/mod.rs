//! WebHDFS on a DataNode, which reads and writes as a client of its own cluster. It reaches only the
//! NameNodes of its configuration, whatever a request's `namenoderpcaddress` says.

mod clients;
mod places;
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
use staddle_client::{Client, ClientError, FileReader};
use staddle_config::{Nameservice, WebSettings};
use staddle_rpc::{
    RemoteError, exception,
    http::{Upload, Visit, escape},
};
use tokio::sync::watch;

use self::{
    clients::Clients,
    places::{Place, Places},
};
use crate::{
    answer::{self, Answer, OCTETS, illegal},
    query::Query,
    server,
    transfer::Transfer,
};

struct Gateway {
    settings: WebSettings,
    clients: Arc<Clients>,
    places: Arc<Places>,
}

/// With a function that says whether no transfer is in progress.
pub fn routes(
    nameservice: watch::Receiver<Nameservice>,
    settings: WebSettings,
) -> (Router, impl Fn() -> bool) {
    let clients = Arc::new(Clients::new(nameservice, &settings));
    let places = Arc::new(Places::new(settings.max_transfers));
    let gateway = Arc::new(Gateway { settings: settings.clone(), clients, places: places.clone() });
    let router =
        server::routes(&settings, move |query, visit, body| gateway.clone().serve(query, visit, body));
    (router, move || places.are_all_free())
}

impl Gateway {
    async fn serve(self: Arc<Self>, query: Query, visit: Visit, body: Upload) -> Answer {
        let transfer = Transfer::parse(&query, &self.settings.client)?.ok_or_else(|| {
            illegal(format!(
                "Invalid operation {}: a DataNode serves only what a NameNode redirects",
                query.op
            ))
        })?;
        // Every redirect has it, so without it the request has not been to a NameNode.
        query.required("namenoderpcaddress")?;
        let client = match visit.caller() {
            Some(caller) => self.clients.of_user(caller),
            None => {
                let client = self.clients.of_token(&server::delegation(&query, &visit)?).await;
                client.inspect_err(|error| server::note_bad_token(&visit, error))?
            }
        };
        let place = self.places.take(&visit).await?;
        carry_out(transfer, query, client, body, place).await
    }
}

async fn carry_out(transfer: Transfer, query: Query, client: Client, body: Upload, place: Place) -> Answer {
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
            let checksum = client.checksum(&query.path, false).await.map_err(remote)?.ok_or_else(|| {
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

/// A failure breaks the connection short of the promised length, even before the first byte: some
/// clients would take an error's JSON for the file.
fn download(mut reader: FileReader, offset: u64, length: u64, place: Place) -> Answer {
    let left = reader.length().checked_sub(offset);
    let length = left.ok_or_else(|| RemoteError::new(exception::EOF, "Cannot seek after EOF"))?.min(length);
    reader.set_range(offset..offset + length);
    let pieces = stream::try_unfold((reader, place), |(mut reader, place)| async move {
        Ok::<_, ClientError>(reader.read().await?.map(|piece| (piece, (reader, place))))
    });
    let pieces =
        pieces.inspect_err(|error| tracing::warn!("a WebHDFS download failed: {:?}", error.to_string()));
    Ok((
        [(header::CONTENT_LENGTH, length)],
        [(header::CONTENT_DISPOSITION, "attachment")],
        answer::with_type(OCTETS, Body::from_stream(pieces)),
    )
        .into_response())
}

fn remote(error: ClientError) -> RemoteError {
    match error {
        ClientError::Remote(error) => error,
        other => RemoteError::new(exception::IO, other.to_string()),
    }
}
