//! Opening and closing links. The checks for opening one are made again whenever their answer may have changed.

use std::{collections::VecDeque, sync::Arc};

use busway_amqp::{Attach, Error, LinkId, Map, Role, lookup};
use busway_model::{EntityKind, Right, quoted};

use super::peer::{Peer, SENDER_CREDIT};
use crate::address::{Address, SubQueue};
use crate::fault;
use crate::namespace::{Namespace, Waiter};

const MAX_ADDRESS_BYTES: usize = 1_024;
const MAX_TOKEN_REQUEST_BYTES: usize = 16 << 10;
const MAX_MANAGEMENT_REQUEST_BYTES: usize = 1 << 20;
/// `$cbs` belongs to no entity, and no entity has this id.
const NO_NODE: u64 = 0;

pub struct Link {
    pub address: Address,
    pub node: u64,
    pub channel: u16,
    pub max_message_size: usize,
    pub purpose: Purpose,
}

/// What the client uses a link for.
pub enum Purpose {
    Send,
    Receive { waiter: Arc<Waiter>, deletes: bool },
    Requests,
    Replies { name: String, target: Option<String>, waiting: VecDeque<Vec<u8>> },
}

fn check_features(attach: &Attach) -> Result<(), Error> {
    let feature = if attach.target.coordinator {
        "transactions".to_owned()
    } else if lookup(&attach.properties, "com.microsoft:transfer-destination-address").is_some() {
        "sending via another entity".to_owned()
    } else if attach.source.browses {
        "browsing links".to_owned()
    } else if let Some((name, _)) = attach.source.filter.first() {
        match name.text().unwrap_or_default() {
            name if name.contains("session-filter") => "sessions".to_owned(),
            name => format!("the source filter {}", quoted(name)),
        }
    } else {
        return Ok(());
    };
    Err(fault::not_implemented(&feature))
}

impl Peer {
    pub(super) fn attach(&mut self, namespace: &mut Namespace, id: LinkId, attach: &Attach) {
        match self.open_link(namespace, attach) {
            Ok(link) => {
                self.amqp.accept(id, link.max_message_size, &Map::new());
                self.amqp.top_up_credit(id, SENDER_CREDIT);
                self.links.insert(id, link);
            }
            Err(error) => self.detach(namespace, id, &error),
        }
    }

    fn open_link(&self, namespace: &mut Namespace, attach: &Attach) -> Result<Link, Error> {
        check_features(attach)?;
        let terminus = if attach.role == Role::Sender { &attach.target } else { &attach.source };
        let text = terminus.address.as_deref().filter(|text| text.len() <= MAX_ADDRESS_BYTES);
        let address = Address::parse(text.unwrap_or_default());
        if address.path.is_none() {
            return Err(fault::argument(
                "The link's address is missing or too long: name a queue, topic or subscription.",
            ));
        }
        let purpose = match (attach.role, address.management || address.is_cbs()) {
            (Role::Sender, false) => Purpose::Send,
            (Role::Sender, true) => Purpose::Requests,
            (Role::Receiver, false) => {
                Purpose::Receive { waiter: Waiter::new(self.wake.clone()), deletes: attach.presettled }
            }
            (Role::Receiver, true) => Purpose::Replies {
                name: attach.name.clone(),
                target: attach.target.address.clone(),
                waiting: VecDeque::new(),
            },
        };
        let node = namespace.resolve(&address).unwrap_or(NO_NODE);
        let mut link = Link { address, node, channel: attach.channel, max_message_size: 0, purpose };
        self.check_link(namespace, &link)?;
        match link.purpose {
            Purpose::Send => link.max_message_size = namespace.node(node)?.max_message_size(),
            Purpose::Receive { .. } => namespace.node_mut(node)?.0.queue(link.address.sub_queue).add_receiver(),
            Purpose::Requests if link.address.is_cbs() => link.max_message_size = MAX_TOKEN_REQUEST_BYTES,
            Purpose::Requests => link.max_message_size = MAX_MANAGEMENT_REQUEST_BYTES,
            Purpose::Replies { .. } => {}
        }
        Ok(link)
    }

    fn check_link(&self, namespace: &Namespace, link: &Link) -> Result<(), Error> {
        let rights: &[Right] = match link.purpose {
            Purpose::Send => &[Right::Send],
            Purpose::Receive { .. } => &[Right::Listen],
            _ if link.address.is_cbs() => return Ok(()),
            _ => &[Right::Send, Right::Listen],
        };
        // Rights come first, so that a stranger cannot learn which entities exist.
        if link.node == NO_NODE || namespace.node(link.node).is_ok() {
            self.tokens.check(namespace, &link.address, rights)?;
        }
        let node = namespace.node(link.node).map_err(|_| fault::not_found(&link.address))?;
        let entity = &node.entity.id;
        match (&link.purpose, entity.kind()) {
            (Purpose::Send, EntityKind::Subscription) => {
                Err(fault::not_allowed(format!("Messages cannot be sent to {entity}: send them to the topic.")))
            }
            (Purpose::Send, _) if link.address.sub_queue != SubQueue::Main => Err(fault::not_allowed(format!(
                "Messages cannot be sent to a dead-letter queue: send them to {entity}."
            ))),
            (Purpose::Send, _) if !node.takes_messages() => Err(fault::disabled(entity, "Sending")),
            (Purpose::Receive { .. }, _) => node.check_receivable(),
            _ => Ok(()),
        }
    }

    pub(super) fn recheck_links(&mut self, namespace: &mut Namespace) {
        let failed = self.links.iter().filter_map(|(id, link)| Some((*id, self.check_link(namespace, link).err()?)));
        for (id, error) in failed.collect::<Vec<_>>() {
            self.detach(namespace, id, &error);
        }
    }

    pub(super) fn detach(&mut self, namespace: &mut Namespace, id: LinkId, error: &Error) {
        tracing::debug!(%error, "closing a link");
        self.amqp.detach(id, error);
        self.close_link(namespace, id);
    }

    /// A link's locks outlive it: SDKs go on to settle through `$management`.
    pub(super) fn close_link(&mut self, namespace: &mut Namespace, id: LinkId) {
        let Some(link) = self.links.remove(&id) else { return };
        match (&link.purpose, namespace.node_mut(link.node)) {
            (Purpose::Receive { waiter, .. }, Ok((node, _))) => {
                let queue = node.queue(link.address.sub_queue);
                queue.waiters.remove(waiter);
                queue.remove_receiver();
            }
            (Purpose::Replies { waiting, .. }, _) => self.reply_bytes -= waiting.iter().map(Vec::len).sum::<usize>(),
            _ => {}
        }
    }

    pub fn close_links(&mut self, namespace: &mut Namespace) {
        while let Some(&id) = self.links.keys().next() {
            self.close_link(namespace, id);
        }
    }
}
