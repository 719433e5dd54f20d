//! Slow namespace operations and the two ways to poll them.

use jiff::Timestamp;
use serde_json::json;

use super::exchange::{Context, Outcome, Response};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    Creating,
    Updating,
    Removing,
}

#[derive(Clone)]
pub(super) struct Operation {
    pub id: String,
    pub change: Change,
    pub ends_at: Timestamp,
    /// The polling URL without `isAsyncHeader` and the signature.
    url: String,
    signature: String,
}

impl Operation {
    pub fn begin(context: &mut Context, change: Change, subscription: &str, location: &str, namespace: &str) -> Self {
        let id = context.entropy.guid();
        let signature = context.entropy.guid();
        let version = context.parameter("api-version").unwrap_or_default();
        let goal = if change == Change::Removing { "Deleted" } else { "Active" };
        let url = format!(
            "/subscriptions/{subscription}/providers/Microsoft.ServiceBus/locations/{location}\
             /namespaceOperationResults/{id}\
             ?resourceName={namespace}&resourceType=namespace&api-version={version}&operationType={goal}"
        );
        let ends_at = context.now.checked_add(context.behaviour.namespace_time).unwrap_or(Timestamp::MAX);
        Self { id, change, ends_at, url, signature }
    }

    pub fn with_location(&self, context: &Context, response: Response) -> Response {
        response.with_header("location", self.link(context, false))
    }

    pub fn with_both_links(&self, context: &Context, response: Response) -> Response {
        self.with_location(context, response).with_header("azure-asyncoperation", self.link(context, true))
    }

    pub fn poll(&self, context: &Context) -> Outcome {
        if context.parameter("s") != Some(&self.signature) {
            return Err(Response::error(400, "InvalidOperationUrl", "Use the polling URL unchanged: it is signed."));
        }
        let running = context.now < self.ends_at;
        if context.parameter("isAsyncHeader") == Some("true") {
            let status = if running { "Running" } else { "Succeeded" };
            return Ok(Response::json(200, json!({"name": self.id, "status": status})));
        }
        let status = match self.change {
            _ if running => 202,
            Change::Removing => 204,
            Change::Creating | Change::Updating => 200,
        };
        Ok(self.with_location(context, Response::empty(status)))
    }

    fn link(&self, context: &Context, is_async: bool) -> String {
        format!("{}{}&isAsyncHeader={is_async}&s={}", context.origin, self.url, self.signature)
    }
}
