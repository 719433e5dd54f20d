//! The work that time brings: locks and messages that expire, scheduled messages, and idle entities.

use busway_model::{Change, TimeSpan};

use super::entry::NEVER;
use super::settle::Verdict;
use super::{Namespace, Outlet, STEP};
use crate::address::SubQueue;
use crate::message::State;

/// Messages that expire behind one that does not are looked for this often, in milliseconds.
const SWEEP_INTERVAL: i64 = 30_000;
/// No entity is deleted for being idle this soon after a start: its clients may have been waiting for the broker.
const IDLE_GRACE: i64 = TimeSpan::minutes(5).as_millis();

impl Namespace {
    /// One step of the work. True if there is more to do at once.
    pub fn keep_house(&mut self) -> bool {
        self.access_log.roll_over(self.now);
        let started_at = *self.started_at.get_or_insert(self.now);
        let Self { nodes, journal, nonces, throttle, meters, forwarders, now, .. } = self;
        let (mut has_more, mut scheduling, mut attended, mut idle) = (false, Vec::new(), Vec::new(), Vec::new());
        for (&id, node) in nodes {
            if journal.is_step_over() {
                has_more = true;
                break;
            }
            forwarders.note(id, node);
            for which in SubQueue::ALL {
                has_more |=
                    Outlet { node, journal, nonces, throttle, meters, now: *now, which, session: None }.keep_house();
            }
            let window = node.entity.settings.duplicate_detection_history_time_window.as_millis();
            has_more |= node.duplicates.as_mut().is_some_and(|history| history.forget(journal, *now - window, STEP));
            let has_scheduled = node.main().count(State::Scheduled) > 0;
            scheduling.extend(has_scheduled.then_some(id));
            if has_scheduled || node.queues.iter().any(|queue| queue.has_receivers()) {
                attended.extend(node.is_due_for_touch(*now).then_some(id));
            } else if *now >= started_at + IDLE_GRACE && node.is_idle(*now, started_at) {
                idle.push(id);
            }
        }
        attended.into_iter().for_each(|id| self.touch(id));
        for &id in &scheduling {
            has_more |= self.enqueue_due(id);
        }
        self.next_due = scheduling.iter().filter_map(|id| self.nodes.get(id)?.main().due.next_time()).min();
        for id in idle {
            // A subscription that is in use has just touched its topic.
            if let Some(node) = self.nodes.get(&id).filter(|node| node.is_idle(self.now, started_at)) {
                let id = node.entity.id.clone();
                tracing::info!(entity = %id, "deleting an entity that has been idle for its autoDeleteOnIdle");
                let _ = self.apply(Change::DeleteEntity { id, only_if_empty: false });
            }
        }
        has_more | self.forward() | self.purge_orphans()
    }
}

impl Outlet<'_> {
    fn keep_house(&mut self) -> bool {
        let now = self.now;
        self.end_expired_sessions();
        let ended = self.queue().locks.ended(now, STEP);
        for &sequence in &ended {
            let entry = self.read(sequence);
            self.carry_out(Verdict::Abandon(entry));
        }
        let is_sweep_due = self.which == SubQueue::Main && self.queue().next_sweep <= now;
        (is_sweep_due && self.expire_front()) || ended.len() == STEP
    }

    /// Clears expired messages off the front. In a session they wait for its receiver. True if there may be more.
    fn expire_front(&mut self) -> bool {
        let now = self.now;
        for _ in 0..STEP {
            if self.journal.is_step_over() {
                break;
            }
            let mut expiry = NEVER;
            let expired = self.take_if(|entry| {
                expiry = entry.expires_at;
                expiry <= now
            });
            let Some(entry) = expired else {
                let queue = self.queue();
                queue.next_sweep = if queue.is_ready(None) { expiry.min(now + SWEEP_INTERVAL) } else { expiry };
                queue.trim();
                return false;
            };
            self.expire(entry);
        }
        true
    }
}
