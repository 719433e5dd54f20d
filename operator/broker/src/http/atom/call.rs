//! One call of the administration API, from its request to its answer.

use axum::{
    extract::Query,
    http::{Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use busway_amqp::Error;
use busway_model::{Change, Entity, EntityId, Name, Right, Rule, Settings, quoted};
use serde::Deserialize;

use super::envelope::{self, Entry, Page, Site};
use super::resource::Resource;
use super::xml::{self, Fields};
use super::{entities, rules, runtime};
use crate::address::Address;
use crate::fault;
use crate::http::{access, messages::route::Route};
use crate::namespace::{Namespace, Node};
use crate::tokens::Tokens;

const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1_000;
/// Every entry of a list repeats the host and the version.
const LONGEST_ECHO: usize = 260;
/// The headers that prove a right on the targets of [`Settings::FORWARDS`].
const TARGET_TOKENS: [&str; 2] = ["ServiceBusSupplementaryAuthorization", "ServiceBusDlqSupplementaryAuthorization"];

#[derive(Deserialize)]
struct Options {
    #[serde(rename = "api-version")]
    version: Option<String>,
    #[serde(rename = "$skip")]
    skip: Option<usize>,
    #[serde(rename = "$top")]
    top: Option<usize>,
    #[serde(rename = "$filter")]
    filter: Option<String>,
}

pub struct Call<'a> {
    request: &'a Parts,
    resource: Resource,
    address: Address,
    site: Site,
    page: Page,
}

impl<'a> Call<'a> {
    pub fn read(request: &'a Parts) -> Result<Self, Error> {
        let Query(options) = Query::<Options>::try_from_uri(&request.uri).map_err(|_| {
            fault::argument("The query is malformed: $skip and $top take one whole number each, from 0.")
        })?;
        if options.filter.is_some() {
            return Err(fault::argument("Busway's broker does not support $filter: list all, and pick in the client."));
        }
        let resource = Resource::parse(request.uri.path())?;
        let host = request.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        if host.into_iter().chain(options.version.as_deref()).any(|text| text.len() > LONGEST_ECHO) {
            return Err(fault::argument(format!("The host and api-version may have {LONGEST_ECHO} characters each.")));
        }
        Ok(Self {
            request,
            address: resource.address(),
            resource,
            site: Site::new(host, options.version),
            page: Page { skip: options.skip.unwrap_or(0), top: options.top.unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE) },
        })
    }

    pub fn authorize(&self, namespace: &Namespace) -> Result<Tokens, Error> {
        access::authorize(namespace, self.request, &self.address, self.resource.need(&self.request.method))
    }

    pub fn run(&self, namespace: &mut Namespace, tokens: &Tokens, body: &[u8]) -> Result<Response, Error> {
        namespace.access_log.actor = Some(tokens.actor());
        match (&self.request.method, &self.resource) {
            (&Method::GET, _) => self.get(namespace, tokens),
            (&Method::PUT, Resource::Path(_) | Resource::Subscription { .. }) => {
                self.put_entity(namespace, Fields::of_entry(&xml::parse(body)?)?)
            }
            (&Method::PUT, Resource::Rule { name, .. }) => {
                self.put_rule(namespace, name, Fields::of_entry(&xml::parse(body)?)?)
            }
            (&Method::DELETE, Resource::Path(_) | Resource::Subscription { .. }) => {
                let id = self.entity(namespace)?.entity.id.clone();
                namespace.apply(Change::DeleteEntity { id, only_if_empty: false }).map_err(fault::refused)?;
                Ok(StatusCode::OK.into_response())
            }
            (&Method::DELETE, Resource::Rule { name, .. }) => {
                namespace.remove_rule(self.entity_id(namespace)?, name)?;
                Ok(StatusCode::OK.into_response())
            }
            (method, _) => Err(fault::not_allowed(format!(
                "{method} does not apply to {}: lists take GET, and entities and rules GET, PUT and DELETE.",
                quoted(self.request.uri.path())
            ))),
        }
    }

    fn entity_id(&self, namespace: &Namespace) -> Result<u64, Error> {
        namespace.resolve(&self.address).ok_or_else(|| fault::not_found(&self.address))
    }

    fn entity<'n>(&self, namespace: &'n Namespace) -> Result<&'n Node, Error> {
        namespace.node(self.entity_id(namespace)?)
    }

    fn get(&self, namespace: &Namespace, tokens: &Tokens) -> Result<Response, Error> {
        let describe = |node: &Node| {
            let address = Address { path: Some(node.entity.id.path().clone()), ..Address::default() };
            entities::entry(namespace, node, &self.site, tokens.allow(namespace, &address, Right::Manage))
        };
        let describe_id = |id| describe(namespace.node(id)?);
        let list = |path: &str, first| {
            envelope::feed(&self.site, path, self.page, namespace.siblings_from(first), describe_id)
        };
        let one = |entry: Result<Entry, Error>| Ok(envelope::entry(StatusCode::OK, &self.site, entry?));
        let first = Name::new("");
        match &self.resource {
            Resource::NamespaceInfo => one(runtime::namespace_entry(namespace, &self.site)),
            Resource::Queues => list("$Resources/Queues", EntityId::Queue(first)),
            Resource::Topics => list("$Resources/Topics", EntityId::Topic(first)),
            Resource::Path(path) => match namespace.find_path(path) {
                Some(node) => one(describe(node)),
                None => Ok(envelope::nothing(&self.site)),
            },
            Resource::Subscriptions { topic } => {
                require_topic(namespace, topic)?;
                list(&format!("{topic}/Subscriptions"), EntityId::Subscription { topic: topic.clone(), name: first })
            }
            Resource::Subscription { .. } => one(describe(self.entity(namespace)?)),
            Resource::Rules { .. } => {
                let (node, all) = (self.entity(namespace)?, namespace.rules_of(self.entity_id(namespace)?)?);
                let path = format!("{}/Rules", node.entity.id.address());
                envelope::feed(&self.site, &path, self.page, all.iter(), |rule| Ok(rules::entry(node, rule)))
            }
            Resource::Rule { name, .. } => one(self.rule_entry(namespace, name)),
        }
    }

    fn rule_entry(&self, namespace: &Namespace, name: &Name) -> Result<Entry, Error> {
        let id = self.entity_id(namespace)?;
        Ok(rules::entry(namespace.node(id)?, &namespace.rules_of(id)?[namespace.rule_position(id, name)?]))
    }

    /// Without this header a PUT creates.
    fn is_update(&self) -> bool {
        self.request.headers.contains_key(header::IF_MATCH)
    }

    fn stored(&self, entry: Entry) -> Response {
        envelope::entry(if self.is_update() { StatusCode::OK } else { StatusCode::CREATED }, &self.site, entry)
    }

    fn put_entity(&self, namespace: &mut Namespace, fields: Fields<'_>) -> Result<Response, Error> {
        let id = match (&self.resource, fields.name()) {
            (Resource::Path(path), "QueueDescription") => EntityId::Queue(path.clone()),
            (Resource::Path(path), "TopicDescription") => EntityId::Topic(path.clone()),
            (Resource::Subscription { topic, name }, "SubscriptionDescription") => {
                require_topic(namespace, topic)?;
                EntityId::Subscription { topic: topic.clone(), name: name.clone() }
            }
            (Resource::Path(_), _) => return Err(fields.instead_of("a QueueDescription or a TopicDescription")),
            _ => return Err(fields.instead_of("a SubscriptionDescription")),
        };
        let found = match (self.entity(namespace), self.is_update()) {
            (Ok(node), false) => return Err(fault::already_exists(&node.entity.id)),
            (Err(_), false) if Route::of(&Method::DELETE, &format!("/{}", id.address())).is_some() => {
                let cause = "its URL would be one that receives or settles another entity's messages";
                return Err(fault::argument(format!("The {id} cannot be created, as {cause}: choose another name.")));
            }
            (Err(_), false) => None,
            (_, true) => Some(&namespace.find(&id).ok_or_else(|| fault::missing(&id))?.entity),
        };
        let description = entities::read(fields, id, found, &namespace.require_settings().map_err(fault::refused)?)?;
        self.authorize_forwards(namespace, &description.entity)?;
        namespace.put_description(description).map_err(entities::refused)?;
        Ok(self.stored(entities::entry(namespace, self.entity(namespace)?, &self.site, true)?))
    }

    /// Forwarding sends to the target, so setting it takes Manage there too.
    fn authorize_forwards(&self, namespace: &Namespace, entity: &Entity) -> Result<(), Error> {
        let forwards = namespace.new_forwards(entity);
        for (field, header) in Settings::FORWARDS.into_iter().zip(TARGET_TOKENS) {
            let Some((_, target)) = forwards.iter().find(|(forward, _)| *forward == field) else { continue };
            let address = Address { path: Some((*target).clone()), ..Address::default() };
            access::check_header(namespace, self.request, header, target.as_str(), &address, Right::Manage.into())?;
        }
        Ok(())
    }

    fn put_rule(&self, namespace: &mut Namespace, name: &Name, fields: Fields<'_>) -> Result<Response, Error> {
        if fields.name() != "RuleDescription" {
            return Err(fields.instead_of("a RuleDescription"));
        }
        let store: fn(&mut Namespace, u64, Rule) -> _ =
            if self.is_update() { Namespace::replace_rule } else { Namespace::add_rule };
        store(namespace, self.entity_id(namespace)?, rules::read(fields, name.clone())?)?;
        Ok(self.stored(self.rule_entry(namespace, name)?))
    }
}

fn require_topic(namespace: &Namespace, name: &Name) -> Result<(), Error> {
    let topic = EntityId::Topic(name.clone());
    namespace.find(&topic).map(drop).ok_or_else(|| fault::missing(&topic))
}
