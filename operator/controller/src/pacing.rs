//! The client that passes share, so that hundreds of namespaces at once do not swamp the API server.

use std::time::Duration;

use axum::http::{Request, Response};
use kube::{
    Client,
    client::{Body, ClientBuilder, DynBody},
};
use tower::{BoxError, ServiceBuilder, util::BoxService};

/// Each request in flight is a connection. One namespace has 16 at most, and others wait in the order of their asking.
const MOST_IN_FLIGHT: usize = 64;
/// A request that is lost with its API server must give up its turn. Admission webhooks may take 30 seconds.
const PATIENCE: Duration = Duration::from_secs(40);

type Transport = BoxService<Request<Body>, Response<Box<DynBody>>, BoxError>;

pub fn paced(builder: ClientBuilder<Transport>) -> Client {
    builder.with_layer(&ServiceBuilder::new().concurrency_limit(MOST_IN_FLIGHT).timeout(PATIENCE)).build()
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;
    use tower::{ServiceExt, service_fn};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn requests_take_turns_and_one_that_gets_no_answer_gives_up_its_own() {
        let silent = service_fn(|_| std::future::pending()).boxed();
        let (client, started) = (paced(ClientBuilder::new(silent, "default")), Instant::now());
        let requests = (0..=MOST_IN_FLIGHT).map(|_| async {
            client.request_text(Request::new(Vec::new())).await.unwrap_err();
            started.elapsed()
        });
        let expected = [vec![PATIENCE; MOST_IN_FLIGHT], vec![2 * PATIENCE]].concat();
        assert_eq!(futures::future::join_all(requests).await, expected);
    }
}
