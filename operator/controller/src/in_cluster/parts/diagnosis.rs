//! Why a broker is not serving, in words for the status.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::{Api, Client};
use serde_json::Value;

use super::Parts;

const LONGEST_QUOTE: usize = 500;
const QUICK_START: SignedDuration = SignedDuration::from_secs(5);

impl Parts<'_> {
    pub(super) fn is_serving(&self) -> bool {
        self.stateful_set.field("/status/readyReplicas").and_then(Value::as_u64).unwrap_or(0) > 0
    }

    /// Why the broker cannot be serving.
    pub async fn obstacle(&self, client: &Client) -> Option<String> {
        if self.is_serving() {
            return None;
        }
        let (name, namespace) = (&self.workload.name, &self.workload.bus.namespace);
        let database = self.workload.database();
        if database.is_none() && !self.may_hold_data() {
            let state =
                if self.was_ever_filled() { "has lost its volume, and has no new one" } else { "has no volume" };
            return Some(format!(
                "the broker {state} yet: if this lasts, see `kubectl -n {namespace} describe pvc/{name}`"
            ));
        }
        let pod = Api::<Pod>::namespaced(client.clone(), namespace).get(&format!("{name}-0")).await.ok();
        let container = pod.and_then(|pod| pod.status?.container_statuses?.into_iter().next());
        if let Some(words) = container.as_ref().and_then(last_words) {
            return Some(format!("the broker is not running, and last stopped with: {words}"));
        }
        if database.is_none() && container.as_ref().is_some_and(awaits_first_probe) {
            return None;
        }
        let describe = format!("see `kubectl -n {namespace} describe statefulset/{name} pod/{name}-0`");
        Some(match database {
            Some(secret) if container.and_then(|container| container.state?.running).is_some() => format!(
                "the broker is waiting for the database of the Secret {secret}: \
                 if this lasts, see `kubectl -n {namespace} logs {name}-0`"
            ),
            Some(secret) => {
                let authority = self.workload.database_authority().map(|name| format!(" and, with a ca.crt, {name}"));
                format!(
                    "the broker is not running yet, and cannot start without the Secret {secret}{} in this Kubernetes \
                     namespace: create what is missing, or else {describe}",
                    authority.unwrap_or_default()
                )
            }
            None => format!("the broker is not running yet: if this lasts, {describe}"),
        })
    }
}

/// It may be serving already. One that is slow, or has failed before, must first pass the probe.
fn awaits_first_probe(container: &ContainerStatus) -> bool {
    let started_at = container.state.as_ref().and_then(|state| state.running.as_ref()?.started_at.as_ref());
    started_at.is_some_and(|time| Timestamp::now().duration_since(time.0) < QUICK_START)
        && container.started != Some(true)
        && container.restart_count == 0
}

/// The last line of the log of a container that has failed, and is not running again.
fn last_words(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref().filter(|state| state.running.is_none())?;
    let ended = state.terminated.as_ref().or_else(|| container.last_state.as_ref()?.terminated.as_ref())?;
    let line = ended.message.as_ref()?.trim_end().lines().next_back()?;
    let entry: Value = serde_json::from_str(line).unwrap_or_default();
    let words = entry["message"].as_str().unwrap_or(line.trim_start_matches("error: "));
    Some(words.chars().filter(|character| !character.is_control()).take(LONGEST_QUOTE).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_broker_in_its_first_seconds_is_tried_before_its_probe_has_passed() {
        let is_tried = |seconds: i64, started: bool, restarts: u32| {
            let state =
                json!({"running": {"startedAt": (Timestamp::now() - SignedDuration::from_secs(seconds)).to_string()}});
            let container = json!({"state": state, "started": started, "restartCount": restarts});
            awaits_first_probe(&serde_json::from_value(container).unwrap())
        };
        assert!(is_tried(0, false, 0));
        assert!(!is_tried(60, false, 0) && !is_tried(0, true, 0) && !is_tried(0, false, 1));
    }

    #[test]
    fn a_stopped_brokers_last_words_are_read_from_either_log_format() {
        let words = |state: &str, log: &str| {
            let ended = json!({"terminated": {"exitCode": 1, "message": log}});
            last_words(&serde_json::from_value(json!({"state": {state: {}}, "lastState": ended})).unwrap())
        };
        for log in ["starting\nerror: refused\n", "{}\n{\"timestamp\":\"now\",\"message\":\"refused\"}\n"] {
            assert_eq!(words("waiting", log).as_deref(), Some("refused"));
            assert_eq!(words("running", log), None);
        }
    }
}
