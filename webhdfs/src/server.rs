//! What surrounds every request, on NameNodes and DataNodes alike.

use axum::{Extension, Router, extract::Request, routing::any};
use staddle_config::WebSettings;
use staddle_rpc::{
    RemoteError, exception,
    http::{Upload, Visit, WEBHDFS_PREFIX, exception_response},
};
use staddle_security::delegation::Token;

use crate::{
    answer::{Answer, Outcome},
    query::Query,
};

pub fn routes<F: Future<Output = Answer> + Send>(
    settings: &WebSettings,
    serve: impl Fn(Query, Visit, Upload) -> F + Clone + Send + Sync + 'static,
) -> Router {
    if !settings.is_enabled {
        return Router::new();
    }
    let idle_timeout = settings.idle_timeout;
    let handler = any(move |Extension(visit): Extension<Visit>, request: Request| async move {
        let (head, body) = request.into_parts();
        let upload = Upload::new(body, &head.headers, idle_timeout);
        let answer = match Query::parse(head.method, &head.uri) {
            Ok(query) => serve(query, visit, upload).await,
            Err(error) => Err(error),
        };
        answer.unwrap_or_else(|error| exception_response(&error))
    });
    let paths = ["", "/", "/{*path}"].map(|rest| format!("{WEBHDFS_PREFIX}{rest}"));
    paths.iter().fold(Router::new(), |router, path| router.route(path, handler.clone()))
}

/// The token of a request that has shown nothing else. Whether it is in force, only a NameNode knows.
pub fn delegation(query: &Query, visit: &Visit) -> Outcome<Token> {
    let missing = || {
        let message =
            "Authentication required: the request has no delegation token, as a NameNode's redirect has";
        RemoteError::new(exception::ACCESS_CONTROL, message)
    };
    let token = query.token("delegation").and_then(|token| token.ok_or_else(missing));
    token.inspect_err(|error| visit.report(None, "TOKEN", &error.message))
}

/// Has a request audited if `error` is about its token.
pub fn note_bad_token(visit: &Visit, error: &RemoteError) {
    if [exception::INVALID_TOKEN, exception::SASL].contains(&&*error.class) {
        visit.report(None, "TOKEN", &error.message);
    }
}
