//! The life of a namespace.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::access_rules::AccessRules;
use super::entities::Entity;
use super::exchange::{Context, Outcome, Response, bad_request, timestamp};
use super::names;
use super::namespace_settings::{Body, Settings, Tier};
use super::operations::{Change, Operation};
use super::paging::{Cursor, page};
use super::route::{Child, Group, Route};

#[derive(Default)]
pub(super) struct Namespaces {
    /// Names are unique across all subscriptions.
    by_name: BTreeMap<String, Namespace>,
    operations: HashMap<String, Operation>,
}

pub(super) struct Namespace {
    pub id: String,
    pub name: String,
    pub settings: Settings,
    /// Queues and topics, which share one set of names.
    pub entities: BTreeMap<String, Entity>,
    pub access_rules: AccessRules,
    subscription: String,
    running: Option<Operation>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

impl Namespaces {
    /// Finishes the operations whose time has come.
    pub fn settle(&mut self, now: Timestamp) {
        self.by_name.retain(|_, namespace| {
            let finished = namespace.running.take_if(|operation| operation.ends_at <= now);
            finished.is_none_or(|operation| operation.change != Change::Removing)
        });
    }

    pub fn find(&mut self, group: Group, name: &str) -> Option<&mut Namespace> {
        self.by_name.get_mut(&names::key(name)).filter(|namespace| namespace.is_under(&group.id()))
    }

    pub fn drop_group(&mut self, group: Group) {
        self.by_name.retain(|_, namespace| !namespace.is_under(&group.id()));
    }

    pub fn handle(&mut self, context: &mut Context, route: Route) -> Outcome {
        match (context.method, route) {
            ("GET", Route::Namespaces(prefix)) => {
                let namespaces = self.by_name.values().filter(|namespace| namespace.is_under(&prefix));
                page(context, Cursor::SkipToken, namespaces, Namespace::render)
            }
            ("POST", Route::NameAvailability) => self.name_availability(context),
            ("GET", Route::Operation(id)) => match self.operations.get(id) {
                Some(operation) => operation.poll(context),
                None => Err(Response::error(404, "NotFound", format!("Operation '{id}' not found"))),
            },
            (_, Route::Namespace(group, name)) => {
                let outcome = self.handle_one(context, group, name);
                // An operation can be polled after its namespace has gone.
                if let Some(operation) = self.find(group, name).and_then(|namespace| namespace.running.clone()) {
                    self.operations.insert(operation.id.clone(), operation);
                }
                outcome
            }
            (_, Route::Child(group, name, child)) => {
                let Some(namespace) = self.find(group, name) else {
                    return Err(child.orphaned(context, &namespace_id(group, name)));
                };
                namespace.handle_child_when_ready(context, child)
            }
            _ => Err(context.not_modelled()),
        }
    }

    fn handle_one(&mut self, context: &mut Context, group: Group, name: &str) -> Outcome {
        match (context.method, self.find(group, name)) {
            ("GET", Some(namespace)) => Ok(Response::json(200, namespace.render())),
            ("PUT", Some(namespace)) => namespace.update(context, context.body()?),
            ("PATCH", Some(namespace)) => namespace.update(context, context.body::<Body>()?.over(&namespace.settings)?),
            ("DELETE", Some(namespace)) => namespace.delete(context),
            ("PUT", None) => self.create(context, group, name),
            ("DELETE", None) => Ok(Response::empty(204)),
            ("GET" | "PATCH", None) => {
                Err(Response::error(404, "NamespaceNotFound", format!("Namespace '{name}' not found")))
            }
            _ => Err(context.not_modelled()),
        }
    }

    fn create(&mut self, context: &mut Context, group: Group, name: &str) -> Outcome {
        if !names::is_namespace(name) {
            return Err(Response::error(400, "BadRequest", format!("'{name}' is invalid. {}", names::NAMESPACE_RULE)));
        }
        let settings = context.body::<Body>()?.settings()?;
        if self.by_name.contains_key(&names::key(name)) {
            let message = format!("The namespace name '{name}' is not available. Reason: NameInUse.");
            return Err(Response::error(409, "Conflict", message));
        }
        let mut namespace = Namespace {
            id: namespace_id(group, name),
            name: name.to_owned(),
            settings,
            entities: BTreeMap::new(),
            access_rules: AccessRules::with_root(context.entropy),
            subscription: group.subscription.to_owned(),
            running: None,
            created_at: context.now,
            updated_at: context.now,
        };
        let operation = namespace.begin(context, Change::Creating);
        let mut response = Response::json(201, namespace.render());
        if namespace.offers_async_links() {
            response = operation.with_both_links(context, response);
        }
        self.by_name.insert(names::key(name), namespace);
        Ok(response)
    }

    fn name_availability(&self, context: &Context) -> Outcome {
        #[derive(Deserialize)]
        struct Question {
            name: String,
        }
        let Question { name } = context.body()?;
        let (reason, message) = if !names::is_namespace(&name) {
            ("InvalidName", Some(names::NAMESPACE_RULE))
        } else if self.by_name.contains_key(&names::key(&name)) {
            ("NameInUse", Some("The specified name is not available."))
        } else {
            ("None", None)
        };
        Ok(Response::json(200, json!({"nameAvailable": message.is_none(), "reason": reason, "message": message})))
    }
}

fn namespace_id(group: Group, name: &str) -> String {
    format!("{}/providers/Microsoft.ServiceBus/namespaces/{name}", group.id())
}

impl Namespace {
    fn is_under(&self, prefix: &str) -> bool {
        self.id.to_lowercase().starts_with(&format!("{}/", prefix.to_lowercase()))
    }

    fn change(&self) -> Option<Change> {
        self.running.as_ref().map(|operation| operation.change)
    }

    /// Azure sends the polling links only sometimes. Tying that to the tier lets a test have either case.
    fn offers_async_links(&self) -> bool {
        self.settings.tier() != Tier::Basic
    }

    fn begin(&mut self, context: &mut Context, change: Change) -> Operation {
        let operation = Operation::begin(context, change, &self.subscription, &self.settings.location, &self.name);
        self.running.insert(operation).clone()
    }

    fn in_transition(&self) -> Response {
        let message = format!("Namespace '{}' is in transition. Wait until it is Active and try again.", self.name);
        Response::error(409, "RequestConflict", message)
    }

    fn handle_child_when_ready(&mut self, context: &mut Context, child: Child) -> Outcome {
        match self.change() {
            Some(Change::Creating | Change::Removing) => Err(self.in_transition()),
            Some(Change::Updating) | None => self.handle_child(context, child),
        }
    }

    fn update(&mut self, context: &mut Context, body: Body) -> Outcome {
        if self.running.is_some() {
            return Err(self.in_transition());
        }
        let asked_for_zones = body.zone_redundant();
        let settings = body.settings()?;
        self.settings.check_change_to(&settings)?;
        let tier = settings.tier();
        if let Some(entity) = self.entities.values().find(|entity| tier == Tier::Basic && entity.needs_standard()) {
            return Err(bad_request(format!("'{}' uses features that the 'Basic' tier lacks.", entity.name)));
        }
        let slow = tier == Tier::Premium || tier != self.settings.tier();
        self.settings = settings;
        self.updated_at = context.now;
        if slow {
            self.begin(context, Change::Updating);
        }
        let mut body = self.render();
        // Azure echoes the wish here and reports the truth on the next GET.
        if let Some(asked) = asked_for_zones.filter(|_| tier != Tier::Basic) {
            body["properties"]["zoneRedundant"] = asked.into();
        }
        Ok(Response::json(200, body))
    }

    fn delete(&mut self, context: &mut Context) -> Outcome {
        let operation = match &self.running {
            None => self.begin(context, Change::Removing),
            Some(operation) if operation.change == Change::Removing => operation.clone(),
            Some(_) => return Err(self.in_transition()),
        };
        let accepted = Response::empty(202);
        if self.offers_async_links() {
            return Ok(operation.with_both_links(context, accepted));
        }
        Ok(operation.with_location(context, accepted))
    }

    fn render(&self) -> Value {
        let (provisioning_state, status, replica_state) = match self.change() {
            None => ("Succeeded", "Active", "Ready"),
            Some(Change::Creating) => ("Creating", "Creating", "InBuild"),
            Some(Change::Updating) => ("Updating", "Updating", "Ready"),
            Some(Change::Removing) => ("Succeeded", "Removing", "Ready"),
        };
        let Self { id, name, settings, .. } = self;
        let replica = json!({"locationName": settings.location, "roleType": "Primary", "replicaState": replica_state});
        json!({
            "id": id,
            "name": name,
            "type": "Microsoft.ServiceBus/Namespaces",
            "location": settings.location,
            "tags": settings.tags,
            "properties": {
                "geoDataReplication": {"maxReplicationLagDurationInSeconds": 0, "locations": [replica]},
                "premiumMessagingPartitions": settings.partitions,
                "minimumTlsVersion": settings.minimum_tls_version,
                "publicNetworkAccess": settings.network_access,
                "disableLocalAuth": settings.disable_local_auth,
                "zoneRedundant": settings.zone_redundant,
                "metricId": format!("{}:{}", self.subscription, names::key(name)),
                "serviceBusEndpoint": format!("https://{name}.servicebus.windows.net:443/"),
                "provisioningState": provisioning_state,
                "status": status,
                "createdAt": timestamp(self.created_at),
                "updatedAt": timestamp(self.updated_at),
            },
            "sku": settings.sku,
        })
    }
}
