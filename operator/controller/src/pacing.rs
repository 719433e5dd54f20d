//! The client that passes share, so that hundreds of namespaces at once do not swamp the API server.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::http::{Request, Response};
use kube::{Client, client::Body};
use tokio::{sync::Semaphore, time::timeout};
use tower::{BoxError, service_fn};

/// Each request in flight is a connection. Others wait in the order of their asking.
const TURNS: usize = 64;
/// A slower request goes on without its turn, or a webhook that hangs for one tenant would hold up all.
const LONGEST_TURN: Duration = Duration::from_secs(1);
/// A request can be lost with its API server. Admission webhooks may take 30 seconds.
const PATIENCE: Duration = Duration::from_secs(40);

/// It reads each answer whole, so it is not for watches.
pub fn paced(client: Client) -> Client {
    let (turns, namespace) = (Arc::new(Semaphore::new(TURNS)), client.default_namespace().to_owned());
    Client::new(service_fn(move |request| send_in_turn(client.clone(), turns.clone(), request)), namespace)
}

async fn send_in_turn(
    client: Client,
    turns: Arc<Semaphore>,
    request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    let turn = turns.acquire().await?;
    let mut answer = pin!(timeout(PATIENCE, async {
        let (head, body) = client.send(request).await?.into_parts();
        Ok(Response::from_parts(head, body.collect_bytes().await?.into()))
    }));
    let prompt = timeout(LONGEST_TURN, &mut answer).await;
    drop(turn);
    let answer = match prompt {
        Ok(answer) => answer,
        Err(_) => answer.await,
    };
    answer.map_err(|_| "the API server does not answer")?
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, future::pending};

    use axum::{Router, routing::get};
    use futures::{future::join_all, stream};
    use tokio::time::{Instant, sleep};

    use super::*;

    const QUICK: Duration = Duration::from_millis(10);

    #[tokio::test(start_paused = true)]
    async fn requests_take_turns_and_those_that_hang_hold_up_others_only_briefly() {
        let endless = || async { axum::body::Body::from_stream(stream::pending::<Result<String, Infallible>>()) };
        let server = Router::new().route("/quick", get(|| sleep(QUICK))).route("/endless", get(endless));
        let client = paced(Client::new(server.fallback(pending::<()>), "default"));
        for (path, outcome, turn) in [
            ("/quick", (true, QUICK), QUICK),
            ("/silent", (false, PATIENCE), LONGEST_TURN),
            ("/endless", (false, PATIENCE), LONGEST_TURN),
        ] {
            let started = Instant::now();
            let ask = async |path: &str, delay| {
                sleep(delay).await;
                let answer = client.request_text(Request::get(path).body(Vec::new()).unwrap()).await;
                (answer.is_ok(), started.elapsed())
            };
            let crowd = join_all((0..TURNS).map(|_| ask(path, Duration::ZERO)));
            assert_eq!(tokio::join!(crowd, ask("/quick", QUICK / 2)), (vec![outcome; TURNS], (true, turn + QUICK)));
        }
    }
}
