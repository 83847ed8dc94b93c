//! The NameNode's HTTP edge.

mod image;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
pub use status::status;

use crate::image::ImageStore;
use crate::node::NameNode;

pub fn routes(_node: Arc<NameNode>, images: Arc<ImageStore>) -> Router {
    Router::new().route("/imagetransfer", get(image::page).with_state(images))
}
