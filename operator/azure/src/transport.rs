//! The one place where requests to ARM are sent.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use busway_engine::BackendError;
use bytes::Bytes;
use legacy_core::{Body, Context, Policy, PolicyResult, Request, Response, error::ErrorKind, headers::Headers};
use reqwest::{Method, Url, header::RETRY_AFTER};
use serde_json::Value;

use crate::{
    Config, Error,
    failure::{Answer, Failure, Result, presentable},
    roots,
    sign_in::SignIn,
    throttle::{Bucket, Holds},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// ARM itself gives up on a provider after a minute.
const CALL_TIMEOUT: Duration = Duration::from_secs(70);
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(5);
const TIMESTAMPS: [&str; 6] = ["createdAt", "updatedAt", "accessedAt", "lastModifiedAt", "createdOn", "updatedOn"];

#[derive(Debug)]
pub(crate) struct Transport {
    pub endpoint: Url,
    http: reqwest::Client,
    sign_in: SignIn,
    holds: Holds,
}

impl Transport {
    pub fn new(config: Config) -> Result<Self, Error> {
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(roots::tls_config(config.ca_file.as_deref())?)
            .https_only(true)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(CALL_TIMEOUT)
            .user_agent(concat!("busway/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|error| Error::unusable("the HTTP client", error))?;
        let endpoint = config.endpoint.clone();
        Ok(Self { endpoint, sign_in: SignIn::new(config, http.clone())?, http, holds: Holds::default() })
    }

    /// The status and body of a successful answer. An empty body is null.
    pub async fn call(&self, method: Method, url: Url, body: Option<Value>) -> Result<(u16, Value)> {
        // The management crates follow a `nextLink` wherever it leads.
        if url.origin() != self.endpoint.origin() {
            let origin = url.origin().ascii_serialization();
            return Err(Failure::unknown(format!("Azure linked to {origin}, but Busway calls only {}", self.endpoint)));
        }
        let bucket = Bucket::of(&method, &url);
        self.holds.check(&bucket)?;
        let token = self.sign_in.token().await?;
        let request = self.http.request(method.clone(), url.clone()).bearer_auth(token.secret());
        let request = match body {
            Some(body) => request.json(&body),
            // ARM answers 411 to a POST that does not give its length.
            None if method == Method::POST => request.header(reqwest::header::CONTENT_LENGTH, 0),
            None => request,
        };
        let unreachable = |error: reqwest::Error| {
            Failure::Unknown(BackendError::caused_by(
                &format!("no answer from {}", self.endpoint),
                &error.without_url(),
            ))
        };
        let response = request.send().await.map_err(unreachable)?;
        let (status, retry_after) = (response.status(), retry_after(&response));
        let request_id = response.headers().get("x-ms-correlation-request-id");
        tracing::debug!(%method, path = url.path(), status = status.as_u16(), ?request_id, "called Azure");
        let body = response.bytes().await.map_err(unreachable)?;
        if status.is_success() {
            return Ok((status.as_u16(), if body.is_empty() { Value::Null } else { serde_json::from_slice(&body)? }));
        }

        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let field = |name| body["error"][name].as_str().map(|text| presentable(text, token.secret()));
        let message = field("message").unwrap_or_else(|| status.canonical_reason().unwrap_or_default().to_owned());
        // A sub-code marks Service Bus's own 429, which is about one namespace and must not hold up the others.
        if status == 429 && !message.contains("SubCode=") {
            let wait = retry_after.unwrap_or(DEFAULT_RETRY_AFTER);
            self.holds.hold(bucket, wait);
            return Err(Failure::Throttled(wait));
        }
        let code = field("code").unwrap_or_default();
        Err(Failure::Answer(Answer { status: status.as_u16(), code, message, retry_after }))
    }

    async fn call_for_builder(&self, request: &Request) -> Result<Response> {
        let method = request.method().as_ref().parse().map_err(|_| Failure::unknown("an unknown HTTP method"))?;
        let mut body = match request.body() {
            Body::Bytes(bytes) if bytes.is_empty() => None,
            Body::Bytes(bytes) => Some(serde_json::from_slice(bytes)?),
            Body::SeekableStream(_) => return Err(Failure::unknown("Azure's management API takes no streams")),
        };
        body.iter_mut().for_each(mend_timestamps);
        let (status, mut answer) = self.call(method, request.url().clone(), body).await?;
        mend_timestamps(&mut answer);
        let status = status.try_into().map_err(|_| Failure::unknown(format!("Azure answered {status}")))?;
        let answer = futures::stream::iter([Ok(Bytes::from(answer.to_string()))]);
        Ok(Response::new(status, Headers::new(), Box::pin(answer)))
    }
}

/// First in the management crates' pipeline. It never calls the next policy, so their retries and logs never run.
#[async_trait]
impl Policy for Transport {
    async fn send(&self, _: &Context, request: &mut Request, _: &[Arc<dyn Policy>]) -> PolicyResult {
        self.call_for_builder(request).await.map_err(|failure| legacy_core::Error::new(ErrorKind::Other, failure))
    }
}

fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let seconds: u64 = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.clamp(1, 3600)))
}

/// The models write an unset timestamp as null, and cannot read the ones that ARM gives without a zone.
fn mend_timestamps(resource: &mut Value) {
    if let Some(page) = resource.get_mut("value").and_then(Value::as_array_mut) {
        page.iter_mut().for_each(mend_timestamps);
    }
    for section in ["properties", "systemData"] {
        let Some(fields) = resource.get_mut(section).and_then(Value::as_object_mut) else { continue };
        fields.retain(|name, value| !(value.is_null() && TIMESTAMPS.contains(&name.as_str())));
        for name in TIMESTAMPS {
            if let Some(Value::String(text)) = fields.get_mut(name)
                && text.split_once('T').is_some_and(|(_, time)| !time.contains(['Z', '+', '-']))
            {
                text.push('Z');
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn timestamps_gain_a_zone_and_users_values_stay_as_they_are() {
        let page = |times: Value| {
            let filter = json!({"correlationFilter": {"properties": {"createdAt": "2030-01-01T00:00:00"}}});
            json!({"value": [{"properties": times}, {"properties": filter}]})
        };
        let zoned = "2030-01-01T00:00:00-05:00";
        let mut found = page(json!({"accessedAt": "0001-01-01T00:00:00", "createdAt": zoned, "updatedAt": null}));
        mend_timestamps(&mut found);
        assert_eq!(found, page(json!({"accessedAt": "0001-01-01T00:00:00Z", "createdAt": zoned})));
    }
}
