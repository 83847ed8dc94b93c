//! Keeps slow work away from the threads that serve connections.

pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is stopping, and is about to drop the caller too.
        Err(_) => std::future::pending().await,
    }
}
