//! WebHDFS's responses and its own exceptions.

use axum::{
    body::Body,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::json;
use staddle_rpc::{RemoteError, exception};

pub const JSON: &str = "application/json";
pub const OCTETS: &str = "application/octet-stream";

pub type Outcome<T> = Result<T, RemoteError>;
pub type Answer = Outcome<Response>;

pub fn with_type(content_type: &'static str, body: impl Into<Body>) -> Response {
    ([(CONTENT_TYPE, content_type)], body.into()).into_response()
}

pub fn json(value: &impl Serialize) -> Response {
    with_type(JSON, serde_json::to_vec(value).expect("every key is a string"))
}

pub fn boolean(value: bool) -> Response {
    json(&json!({ "boolean": value }))
}

pub fn empty() -> Response {
    with_type(OCTETS, Body::empty())
}

pub fn illegal(message: impl Into<String>) -> RemoteError {
    RemoteError::new(exception::ILLEGAL_ARGUMENT, message)
}

pub fn unsupported(message: impl Into<String>) -> RemoteError {
    RemoteError::new(exception::UNSUPPORTED_OPERATION, message)
}

pub fn not_found(message: String) -> RemoteError {
    RemoteError::new(exception::FILE_NOT_FOUND, message)
}
