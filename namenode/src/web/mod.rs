//! The NameNode's HTTP edge.

mod fsck;
mod fsck_check;
mod fsck_findings;
mod fsck_policies;
mod fsck_salvage;
mod fsck_summary;
mod fsck_text;
mod image;
pub mod page;
mod status;
pub mod webhdfs;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use staddle_config::Config;
pub use status::status;

use crate::image::ImageStore;
use crate::node::NameNode;

pub fn routes(node: Arc<NameNode>, images: Arc<ImageStore>, config: Config) -> Router {
    Router::new()
        .route("/fsck", get(fsck::page).with_state((node, Arc::new(config))))
        .route("/imagetransfer", get(image::page).with_state(images))
}
