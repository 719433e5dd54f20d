//! Honours `Retry-After`. ARM has a bucket for each Azure subscription and kind of call.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use reqwest::{Method, Url};

use crate::failure::{Failure, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bucket {
    subscription: String,
    kind: &'static str,
}

impl Bucket {
    pub fn of(method: &Method, url: &Url) -> Self {
        let subscription = url.path().split('/').nth(2).unwrap_or_default().to_ascii_lowercase();
        let kind = match *method {
            Method::GET => "reads",
            Method::DELETE => "deletes",
            _ => "writes",
        };
        Self { subscription, kind }
    }
}

/// When each bucket that ran dry may be used again.
#[derive(Debug, Default)]
pub(crate) struct Holds(Mutex<HashMap<Bucket, Instant>>);

impl Holds {
    pub fn check(&self, bucket: &Bucket) -> Result<()> {
        let holds = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match holds.get(bucket).and_then(|until| until.checked_duration_since(Instant::now())) {
            Some(wait) => Err(Failure::Throttled(wait)),
            None => Ok(()),
        }
    }

    pub fn hold(&self, bucket: Bucket, wait: Duration) {
        let until = Instant::now() + wait;
        let mut holds = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        holds.entry(bucket).and_modify(|held| *held = until.max(*held)).or_insert(until);
    }
}

/// Waits out short throttling, for a step that would waste or strand earlier work by giving up.
pub(crate) async fn patiently<T, F: Future<Output = Result<T>>>(step: impl Fn() -> F) -> Result<T> {
    const PATIENCE: Duration = Duration::from_secs(60);
    let deadline = Instant::now() + PATIENCE;
    loop {
        match step().await {
            Err(Failure::Throttled(wait)) if Instant::now() + wait < deadline => tokio::time::sleep(wait).await,
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_covers_one_kind_of_call_to_one_subscription() {
        let bucket =
            |method, path| Bucket::of(&method, &format!("https://localhost/subscriptions/{path}").parse().unwrap());
        let holds = Holds::default();
        holds.hold(bucket(Method::PUT, "a/one"), Duration::from_secs(3600));
        holds.hold(bucket(Method::PUT, "a/one"), Duration::ZERO);
        assert!(holds.check(&bucket(Method::POST, "A/two")).is_err());
        for free in [bucket(Method::GET, "a/one"), bucket(Method::DELETE, "a/one"), bucket(Method::PUT, "b/one")] {
            assert!(holds.check(&free).is_ok(), "{free:?}");
        }
    }
}
