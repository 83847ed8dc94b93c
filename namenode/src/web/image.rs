//! `GET /imagetransfer?getimage=1&txid=latest`, which `dfsadmin -fetchImage` asks for.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio_util::io::ReaderStream;

use crate::image::ImageStore;

pub async fn page(
    State(images): State<Arc<ImageStore>>,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    if !query.contains_key("getimage") || query.get("txid").is_none_or(|txid| txid != "latest") {
        return (StatusCode::BAD_REQUEST, "unsupported: only getimage=1&txid=latest is served\n")
            .into_response();
    }
    newest(&images).await.unwrap_or_else(|cause| {
        (StatusCode::GONE, format!("no image can be read: {cause}\n")).into_response()
    })
}

async fn newest(images: &ImageStore) -> io::Result<Response> {
    let path = images.file(*images.list()?.first().ok_or(io::ErrorKind::NotFound)?);
    let file = tokio::fs::File::open(&path).await?;
    let headers = [
        (header::CONTENT_TYPE.as_str(), "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH.as_str(), file.metadata().await?.len().to_string()),
        ("X-Image-Edits-Name", path.file_name().unwrap_or_default().to_string_lossy().into_owned()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 256 << 10))).into_response())
}
