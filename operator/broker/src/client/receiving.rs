//! Delivering messages to receivers, and settling them.

use busway_amqp::{Connection, Delivery, Error, LinkId, Outcome, Tag};
use uuid::Uuid;

use super::links::{Link, Purpose};
use super::peer::Peer;
use crate::fault;
use crate::message::Edits;
use crate::namespace::{LockToken, Namespace, Settlement};

impl From<Uuid> for LockToken {
    fn from(token: Uuid) -> Self {
        let (nonce, sequence) = token.as_u64_pair();
        Self { nonce, sequence }
    }
}

/// A delivery tag is the lock token as .NET lays out a GUID.
fn tag_of(token: LockToken) -> Tag {
    Uuid::from_u64_pair(token.nonce, token.sequence).to_bytes_le()
}

impl Peer {
    /// Sends waiting replies, and messages until about `room` bytes of output are there.
    pub(super) fn serve_links(&mut self, namespace: &mut Namespace, room: usize) {
        // A link that has used up the room goes last next time.
        let last = self.last_served.take();
        let (later, earlier) = (|id: &LinkId| Some(*id) > last, |id: &LinkId| Some(*id) <= last);
        self.is_throttled = false;
        for is_turn in [&later as &dyn Fn(&LinkId) -> bool, &earlier] {
            for (&id, link) in self.links.iter_mut().filter(|(id, _)| is_turn(id)) {
                if let Purpose::Replies { waiting, .. } = &mut link.purpose {
                    while let Some(reply) = waiting.pop_front_if(|_| self.amqp.can_send(id)) {
                        self.reply_bytes -= reply.len();
                        self.amqp.send(
                            id,
                            tag_of(LockToken { nonce: namespace.take_nonce(), sequence: 0 }),
                            true,
                            [&reply, &[]],
                        );
                    }
                    self.amqp.finish_drain(id, waiting.is_empty());
                } else if deliver(&mut self.amqp, namespace, id, link, room) && !self.is_throttled {
                    (self.is_throttled, self.last_served) = (true, Some(id));
                }
            }
        }
    }

    pub(super) fn on_outcome(&mut self, namespace: &mut Namespace, delivery: Delivery, tag: Tag, outcome: Outcome) {
        let Some(link) = self.links.get(&delivery.link) else { return };
        let (token, now) = (Uuid::from_bytes_le(tag).into(), namespace.now);
        let result = interpret(outcome).and_then(|(settlement, answer)| {
            let (node, journal) = namespace.node_mut(link.node)?;
            node.settle(journal, link.address.sub_queue, token, &settlement, now).map(|()| answer)
        });
        // A lost lock is no reason to close the link of a receiver that does not ask how it went.
        if !(delivery.settled && result.as_ref().is_err_and(|error| *error == fault::lock_lost())) {
            self.answer(namespace, delivery, result);
        }
    }
}

/// What a receiver's outcome asks for, and the answer that SDKs take for success.
fn interpret(outcome: Outcome) -> Result<(Settlement, Outcome), Error> {
    Ok(match outcome {
        Outcome::Accepted => (Settlement::Complete, outcome),
        Outcome::Released => (Settlement::Release, outcome),
        Outcome::Modified { undeliverable_here: true, .. } => return Err(fault::not_implemented("deferring messages")),
        Outcome::Modified { delivery_failed, annotations, .. } => (
            Settlement::Abandon(Edits::from_receiver(&annotations)),
            Outcome::Modified { delivery_failed, undeliverable_here: false, annotations: Vec::new() },
        ),
        Outcome::Rejected(error) => {
            let edits = error.map(|error| Edits::from_receiver(&error.info)).unwrap_or_default();
            (Settlement::DeadLetter(edits), Outcome::Rejected(None))
        }
        Outcome::Transactional(..) => return Err(fault::not_implemented("transactions")),
    })
}

/// Gives a receiver what its credit allows. True if it stopped for lack of room.
fn deliver(amqp: &mut Connection, namespace: &mut Namespace, id: LinkId, link: &Link, room: usize) -> bool {
    let Purpose::Receive { waiter, deletes } = &link.purpose else { return false };
    if waiter.is_waiting() && !amqp.is_draining(id) {
        return false;
    }
    let (which, now) = (link.address.sub_queue, namespace.now);
    let mut head = Vec::new();
    loop {
        let nonce = namespace.take_nonce();
        let Ok((node, journal)) = namespace.node_mut(link.node) else { return false };
        let can_send = amqp.can_send(id);
        if !can_send || amqp.output_len() >= room {
            let queue = node.queue(which);
            amqp.finish_drain(id, !queue.is_ready());
            // This link may have been woken for a message that it cannot take.
            queue.wake_if_ready();
            return can_send;
        }
        let Some(entry) = node.next(journal, which, now) else {
            node.queue(which).waiters.add(waiter);
            amqp.finish_drain(id, true);
            return false;
        };
        let locked_until = (!deletes).then(|| node.lock(which, entry.footprint, nonce, now));
        head.clear();
        let body = entry.render(journal, locked_until, &mut head);
        if *deletes {
            node.queue(which).discard(journal, entry.footprint);
        }
        amqp.send(id, tag_of(LockToken { nonce, sequence: entry.footprint.sequence }), *deletes, [&head, &body]);
    }
}
