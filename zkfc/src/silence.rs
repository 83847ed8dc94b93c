//! Waiting out another process's silence without blaming it for a pause of this one.

use std::time::Duration;

use tokio::time::sleep;

const SLICES: u32 = 15;

/// Sleeps in slices, none of which is made up for when it ends late. So a pause or starvation of this
/// process counts for one slice at most, and the other side has all the rest to be heard in.
pub async fn wait_out(duration: Duration) {
    for _ in 0..SLICES {
        sleep(duration / SLICES).await;
    }
}
