//! From HTTP to the token endpoint, the control route and the model, and back.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse};
use axum::routing::{post, put};
use axum::{Json, Router};
use jiff::Timestamp;

use crate::call_log::{Call, CallLog};
use crate::login::Login;
use crate::model::{Arm, Request, Response};

pub(crate) struct Cloud {
    pub arm: Arm,
    pub login: Login,
    pub log: CallLog,
}

/// One lock over everything, so that the log has calls in the order in which they took effect.
#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<Cloud>>);

impl Shared {
    pub fn new(cloud: Cloud) -> Self {
        Self(Arc::new(Mutex::new(cloud)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Cloud> {
        self.0.lock().expect("an earlier request panicked")
    }
}

pub(crate) fn router(shared: Shared) -> Router {
    Router::new()
        .route("/{tenant}/oauth2/v2.0/token", post(token))
        .route("/fake/counts/{*id}", put(counts))
        .fallback(arm)
        .with_state(shared)
}

async fn token(State(shared): State<Shared>, Path(tenant): Path<String>, headers: HeaderMap, form: Bytes) -> Response {
    shared.lock().login.exchange(Timestamp::now(), &origin(&headers), &tenant, &form)
}

async fn counts(State(shared): State<Shared>, uri: Uri, headers: HeaderMap, body: Bytes) -> Result<Response, Response> {
    let mut cloud = shared.lock();
    let now = Timestamp::now();
    cloud.login.check(now, authorization(&headers))?;
    Ok(cloud.arm.set_counts(now, uri.path().trim_start_matches("/fake/counts"), &body))
}

async fn arm(State(shared): State<Shared>, method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let url = uri.path_and_query().map_or("/", |url| url.as_str());
    let request = Request { method: method.as_str(), origin: &origin(&headers), url, body: &body };
    let mut cloud = shared.lock();
    let now = Timestamp::now();
    let response = match cloud.login.check(now, authorization(&headers)) {
        Ok(()) => cloud.arm.handle(now, &request),
        Err(refusal) => refusal,
    };
    match cloud.log.record(Call { method: method.to_string(), url: url.to_owned(), status: response.status }) {
        Ok(()) => response,
        // A test that counts calls must not pass on a log with holes.
        Err(error) => Response::error(500, "CallLogFailed", format!("fake-arm cannot write calls.jsonl: {error}")),
    }
}

fn origin(headers: &HeaderMap) -> String {
    format!("https://{}", headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost"))
}

fn authorization(headers: &HeaderMap) -> Option<&str> {
    headers.get(AUTHORIZATION)?.to_str().ok()
}

impl IntoResponse for Response {
    fn into_response(self) -> axum::response::Response {
        let status = StatusCode::from_u16(self.status).expect("the model answers with valid statuses");
        let headers = AppendHeaders(self.headers);
        if self.body.is_null() {
            (status, headers, ()).into_response()
        } else {
            (status, headers, Json(self.body)).into_response()
        }
    }
}
