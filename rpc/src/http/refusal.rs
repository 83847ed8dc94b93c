//! How a request is turned away: the answer that its client gets, and the report for the audit log.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{RemoteError, audit::Refused, exception};

/// A request that was refused for who sent it, or for the lack of proof of that.
#[derive(Clone, Debug)]
pub struct HttpRefusal {
    pub address: SocketAddr,
    pub user: Option<String>,
    /// `SIMPLE`, `KERBEROS` or `TOKEN`.
    pub method: &'static str,
    /// `webhdfs`, `fsck`, `imagetransfer`, `metrics` or `page`.
    pub command: &'static str,
    /// Without the query, which may hold a token.
    pub path: String,
    pub reason: String,
}

pub(super) type Reporter = Arc<dyn Fn(&HttpRefusal) + Send + Sync>;

pub(super) fn log(refusal: &HttpRefusal) {
    let HttpRefusal { address, user, method, command, path, reason } = refusal;
    Refused { address: *address, user: user.as_deref(), method, command, source: Some(path), reason }.log();
}

/// Clients go by the class. The status follows Java's hierarchy, in which the rest are IOExceptions.
pub fn exception_response(error: &RemoteError) -> Response {
    let status = match &*error.class {
        exception::FILE_NOT_FOUND => StatusCode::NOT_FOUND,
        exception::ILLEGAL_ARGUMENT
        | exception::HADOOP_ILLEGAL_ARGUMENT
        | exception::INVALID_PATH
        | exception::UNSUPPORTED_OPERATION => StatusCode::BAD_REQUEST,
        _ => StatusCode::FORBIDDEN,
    };
    let name = error.class.rsplit(['.', '$']).next();
    let exception = json!({ "exception": name, "javaClassName": error.class, "message": error.message });
    (status, Json(json!({ "RemoteException": exception }))).into_response()
}

pub(super) fn denied(message: impl Into<String>) -> RemoteError {
    RemoteError::new(exception::ACCESS_CONTROL, message)
}
