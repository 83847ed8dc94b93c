//! The NameNode's HTTP edge.

mod fsck;
mod fsck_check;
mod fsck_summary;
mod image;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
pub use status::status;

use crate::image::ImageStore;
use crate::node::NameNode;

pub fn routes(node: Arc<NameNode>, images: Arc<ImageStore>) -> Router {
    Router::new()
        .route("/fsck", get(fsck::page).with_state(node))
        .route("/imagetransfer", get(image::page).with_state(images))
}
