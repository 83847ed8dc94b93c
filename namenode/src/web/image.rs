//! `GET /imagetransfer?getimage=1&txid=latest`, which `dfsadmin -fetchImage` asks for.
//!
//! An image holds the keys of delegation tokens, so it takes more than a caller's word, even with permissions off.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use staddle_rpc::http::{Visit, exception_response};
use staddle_rpc::{Authentication, RemoteError, exception, unblock};
use tokio_util::io::ReaderStream;

use crate::audit::{Entry, Via};
use crate::image::ImageStore;
use crate::node::NameNode;

pub async fn page(
    State((node, images)): State<(Arc<NameNode>, Arc<ImageStore>)>,
    Extension(visit): Extension<Visit>,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    if let Err(error) = authorize(&node, &visit).await {
        return exception_response(&error);
    }
    if !query.contains_key("getimage") || query.get("txid").is_none_or(|txid| txid != "latest") {
        return (StatusCode::BAD_REQUEST, "unsupported: only getimage=1&txid=latest is served\n")
            .into_response();
    }
    newest(images).await.unwrap_or_else(|cause| {
        (StatusCode::GONE, format!("no image can be read: {cause}\n")).into_response()
    })
}

/// Audits the outcome, either way.
async fn authorize(node: &NameNode, visit: &Visit) -> Result<(), RemoteError> {
    let (caller, user) = super::admit(node, visit).await?;
    let refusal = match caller.authentication {
        Authentication::Kerberos { .. } if user.is_superuser => None,
        Authentication::Kerberos { .. } => {
            Some(format!("Access denied for user {}. Superuser privilege is required", caller.user))
        }
        _ => Some(
            "An image goes only to a daemon of the cluster, or to a superuser under Kerberos: \
            use `staddle dfsadmin -fetchImage` as the daemons' user"
                .to_owned(),
        ),
    };
    if let Some(reason) = refusal {
        visit.report(Some(&caller.user), caller.authentication.name(), &reason);
        return Err(RemoteError::new(exception::ACCESS_CONTROL, reason));
    }
    if let Some(log) = &node.audit {
        log.record(&Entry {
            allowed: true,
            caller,
            command: "imagetransfer",
            source: None,
            destination: None,
            permissions: None,
            via: Via::Page,
            context: None,
        });
    }
    Ok(())
}

async fn newest(images: Arc<ImageStore>) -> io::Result<Response> {
    let path =
        unblock(move || io::Result::Ok(images.file(*images.list()?.first().ok_or(io::ErrorKind::NotFound)?)));
    let path = path.await?;
    let file = tokio::fs::File::open(&path).await?;
    let headers = [
        (header::CONTENT_TYPE.as_str(), "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH.as_str(), file.metadata().await?.len().to_string()),
        ("X-Image-Edits-Name", path.file_name().unwrap_or_default().to_string_lossy().into_owned()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 256 << 10))).into_response())
}
