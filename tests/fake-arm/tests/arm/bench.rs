//! The model with a clock that moves only when told to.

use fake_arm::Behaviour;
use fake_arm::model::{Arm, Request, Response};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub const ORIGIN: &str = "https://arm.test";
pub const GROUP: &str = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/messaging";
pub const NAMESPACE: &str = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/messaging\
    /providers/Microsoft.ServiceBus/namespaces/shop-bus";
pub const FOREVER: &str = "P10675199DT2H48M5.4775807S";

pub struct Bench {
    pub arm: Arm,
    pub now: Timestamp,
}

impl Bench {
    pub fn new(behaviour: Behaviour) -> Self {
        Self { arm: Arm::new(behaviour, 7), now: Timestamp::UNIX_EPOCH }
    }

    pub fn empty() -> Self {
        Self::new(Behaviour { throttled: false, ..Behaviour::default() })
    }

    /// With the namespace ready.
    pub fn of_tier(tier: &str) -> Self {
        let mut bench = Self::empty();
        assert_eq!(bench.put_namespace(tier).status, 201);
        bench.wait(2);
        bench
    }

    pub fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    pub fn send(&mut self, method: &str, url: &str, body: Value) -> Response {
        self.arm.handle(self.now, &Request { method, origin: ORIGIN, url, body: body.to_string().as_bytes() })
    }

    /// `path` is below the namespace.
    pub fn call(&mut self, method: &str, path: &str, body: Value) -> Response {
        self.send(method, &format!("{NAMESPACE}{path}?api-version=2024-01-01"), body)
    }

    pub fn put_namespace(&mut self, tier: &str) -> Response {
        self.call("PUT", "", json!({"location": "West Europe", "sku": {"name": tier}}))
    }

    pub fn put(&mut self, path: &str, properties: Value) -> Response {
        self.call("PUT", path, json!({"properties": properties}))
    }

    /// A PUT that must succeed. Returns the properties in its answer.
    #[track_caller]
    pub fn make(&mut self, path: &str, properties: Value) -> Value {
        let response = self.put(path, properties);
        assert_eq!(response.status, 200, "{path}: {}", response.body);
        response.body["properties"].clone()
    }

    pub fn get(&mut self, path: &str) -> Response {
        self.call("GET", path, Value::Null)
    }

    pub fn read(&mut self, path: &str) -> Value {
        self.get(path).body["properties"].clone()
    }

    pub fn delete(&mut self, path: &str) -> Response {
        self.call("DELETE", path, Value::Null)
    }

    pub fn follow(&mut self, link: &str) -> Response {
        self.send("GET", link.strip_prefix(ORIGIN).unwrap(), Value::Null)
    }
}

pub fn names(list: &Response) -> Vec<&str> {
    list.body["value"].as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

/// `clue` is the error's code or a part of its message.
#[track_caller]
pub fn assert_refused(response: Response, status: u16, clue: &str) {
    let error = &response.body["error"];
    let explained = error["code"] == clue || error["message"].as_str().is_some_and(|message| message.contains(clue));
    assert!(
        response.status == status && explained,
        "wanted {status} {clue}, got {} {}",
        response.status,
        response.body
    );
}
