//! Carries out one claim: confirm what is known, record the binding, write.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use busway_model::{
    Change, Claim, Entity, EntityStatus, Name, NamespaceSettings, Principal, Reason, Refusal, Resource, Standing,
};
use tokio::time::Instant;

use crate::{
    Applied, Backend, BackendError, Context, Next, Observed, Outcome, Planner, applied::Before,
    links::recreated_target, retry::Retries, rotation::check_takeover,
};

/// Where objects are kept. Claims are named by their position.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// Durably records what the object stands for. It comes before the object's first remote write.
    async fn bind(&self, claim: usize) -> Result<(), LedgerError>;

    /// Checks, past any cache, that the deletion is still asked for.
    async fn confirm_deletion(&self, claim: usize) -> Result<(), LedgerError>;

    /// [`Self::confirm_deletion`], and durably records that the entity is about to be closed to senders and had
    /// `status`. Unless it is then deleted, pass that to [`crate::Reconciler::reopen`]. Only a backend that closes to
    /// delete needs it.
    async fn note_closure(&self, claim: usize, _status: EntityStatus) -> Result<(), LedgerError> {
        self.confirm_deletion(claim).await
    }

    /// Durably records that a key is about to be made, so that one published earlier is no longer trusted.
    async fn note_new_key(&self, _claim: usize) -> Result<(), LedgerError> {
        Ok(())
    }

    /// The last word on a write, given what it rests on.
    fn review(&self, _claim: usize, _change: &Change, _observed: &Observed) -> Result<(), Refusal> {
        Ok(())
    }
}

#[derive(Debug)]
pub enum LedgerError {
    /// The object has changed since it was resolved, so another pass is on its way.
    Outdated,
    Failed(BackendError),
}

/// What the claims of one pass share. It is never locked across a call.
pub(crate) struct State<'a> {
    pub observed: &'a mut Observed,
    pub retries: &'a mut Retries,
    /// Claims that this pass has bound, as they now stand.
    pub rebound: HashMap<usize, Claim>,
    pub outdated: HashSet<usize>,
    pub applied: Vec<Applied>,
    pub started: Instant,
    /// A call failed in a way that may mean the namespace is gone.
    pub namespace_in_doubt: bool,
    pub path_locks: HashMap<Name, Arc<tokio::sync::Mutex<()>>>,
}

pub(crate) struct Executor<'a> {
    pub backend: &'a dyn Backend,
    pub ledger: &'a dyn Ledger,
    pub state: Mutex<State<'a>>,
}

pub(crate) enum Setback {
    Outdated,
    Retry(Refusal, Option<Duration>),
    Failed(BackendError),
}

impl From<BackendError> for Setback {
    fn from(error: BackendError) -> Self {
        Self::Failed(error)
    }
}

impl From<LedgerError> for Setback {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::Outdated => Self::Outdated,
            LedgerError::Failed(error) => Self::Retry(Refusal::new(Reason::BackendError, error.message), None),
        }
    }
}

pub(crate) fn is_unbound(claim: &Claim) -> bool {
    matches!(claim, Claim::Provide(_, Standing::New | Standing::Overwrite | Standing::Fresh))
}

impl<'a> Executor<'a> {
    pub fn state(&self) -> MutexGuard<'_, State<'a>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn finish(self) -> State<'a> {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the claim as far as one write.
    pub async fn run(&self, planner: &Planner<'_>, index: usize, claim: &Claim) {
        let mut claim = self.state().rebound.get(&index).unwrap_or(claim).clone();
        let result = self.advance(planner, index, &mut claim).await;
        let mut state = self.state();
        match result {
            Ok(()) => state.retries.forget(&claim.subject()),
            Err(Setback::Outdated) => drop(state.outdated.insert(index)),
            Err(Setback::Retry(refusal, retry_after)) => state.retries.failed(&claim, refusal, retry_after),
            Err(Setback::Failed(BackendError { message, retry_after })) => {
                state.observed.doubt(&claim.subject());
                state.namespace_in_doubt = true;
                state.retries.failed(&claim, Refusal::new(Reason::BackendError, message), retry_after);
            }
        }
    }

    async fn advance(&self, planner: &Planner<'_>, index: usize, claim: &mut Claim) -> Result<(), Setback> {
        let next = planner.next(claim, self.state().observed);
        let is_inquiry = matches!(next, Next::Confirm(_));
        self.look_before_writing(next, claim).await?;
        // What it showed of another entity counts only from the next round.
        if is_inquiry {
            return Ok(());
        }
        let next = planner.next(claim, self.state().observed);
        if is_unbound(claim) && matches!(next, Next::Settled | Next::Apply(_)) {
            if let (Claim::Provide(Resource::Grant(grant), Standing::New), Next::Settled) = (&*claim, &next) {
                check_takeover(self.backend, grant).await?;
            }
            self.ledger.bind(index).await?;
            if let Claim::Provide(_, standing) = claim {
                *standing = Standing::Bound;
            }
            self.state().rebound.insert(index, claim.clone());
        }
        let Next::Apply(change) = next else { return Ok(()) };
        self.write(planner, index, claim, &change).await
    }

    async fn look_before_writing(&self, next: Next, claim: &Claim) -> Result<(), BackendError> {
        let namespace = self.namespace(claim);
        match next {
            Next::LookUp(id) => {
                let found = self.backend.grant(&id).await?;
                self.state().observed.grants.insert(id, found);
            }
            Next::Apply(Change::PutEntity(entity)) if !self.state().observed.is_sure_of(&entity.id) => {
                let found = self.backend.get_declared(&entity, &namespace).await?;
                self.state().observed.set_entity(&entity.id, found);
            }
            Next::Confirm(id) => {
                let found = self.backend.get(&id, &namespace).await?;
                self.state().observed.set_entity(&id, found);
            }
            // An application may have made something since the last listing that the new tier does not allow.
            Next::Apply(Change::PutNamespace(wanted)) if wanted.tier < namespace.tier => {
                let listing = self.backend.list(&namespace).await?;
                self.state().observed.set_listing(listing);
            }
            _ => {}
        }
        Ok(())
    }

    fn namespace(&self, claim: &Claim) -> NamespaceSettings {
        self.state().observed.settings().unwrap_or(match claim {
            Claim::Provide(Resource::Namespace(wanted), _) => *wanted,
            _ => NamespaceSettings::of(Default::default()),
        })
    }

    async fn write(&self, planner: &Planner<'_>, index: usize, claim: &Claim, change: &Change) -> Result<(), Setback> {
        let subject = claim.subject();
        // ARM answers overlapping writes under one topic with conflicts.
        let path = subject.entity().map(|entity| entity.path().clone());
        let lock = path.map(|path| self.state().path_locks.entry(path).or_default().clone()).unwrap_or_default();
        let _in_series = lock.lock().await;

        self.ledger.review(index, change, self.state().observed).map_err(|refusal| Setback::Retry(refusal, None))?;
        let namespace = self.namespace(claim);
        let before = self.before(claim, change);
        if !before.existed
            && matches!(change, Change::PutGrant(grant) if matches!(grant.id.principal, Principal::Key(_)))
        {
            self.ledger.note_new_key(index).await?;
        }
        let (found, closes_from) = match change {
            Change::DeleteEntity { id, only_if_empty: true } if self.backend.closes_to_delete() => {
                self.prepare_closure(id, &namespace).await?.unzip()
            }
            _ => (before.found.clone(), None),
        };
        match closes_from.flatten() {
            Some(status) => self.ledger.note_closure(index, status).await?,
            None if matches!(claim, Claim::Remove { .. }) => self.ledger.confirm_deletion(index).await?,
            None => {}
        }
        let unfiltered =
            match self.backend.apply(change, Context { namespace: &namespace, found: found.as_ref() }).await {
                Outcome::Done => None,
                Outcome::Unfiltered(message) => Some(Applied::warning(index, "Unfiltered", message)),
                Outcome::Pending { message, retry_after } => {
                    return Err(Setback::Retry(Refusal::waiting(message), retry_after));
                }
                Outcome::Refused(refusal) => {
                    // The plan saw nothing to wait for, so the backend may have lost all that it had.
                    self.state().namespace_in_doubt |= refusal.reason == Reason::Waiting;
                    return Err(Setback::Retry(refusal, None));
                }
                Outcome::Unknown(error) => return Err(error.into()),
            };
        {
            let mut state = self.state();
            state.observed.record(change);
            state.observed.doubt_sharers(change);
            state.applied.push(Applied::write(index, &subject, change, &before));
            state.applied.extend(unfiltered.into_iter().chain(Applied::auto_delete(index, change, &before)));
        }
        if let Change::PutEntity(written) = change {
            self.follow_up(planner, written, before, &namespace).await;
        }
        Ok(())
    }

    fn before(&self, claim: &Claim, change: &Change) -> Before {
        let observed = &self.state().observed;
        let found = match change {
            Change::PutEntity(entity) => observed.entities.get(&entity.id),
            _ => None,
        };
        let recreated = found.and_then(|found| recreated_target(found, observed));
        Before {
            azure_differences: observed.azure().map(|azure| azure.differences.clone()).unwrap_or_default(),
            existed: !observed.lacks(&claim.subject()),
            found: found.map(|found| found.entity.clone()),
            recreated: recreated.map(|(target, created)| (target.clone(), created)),
        }
    }

    /// Reads an entity back where that decides on later writes. If it cannot, a later listing makes up for it.
    async fn follow_up(&self, planner: &Planner<'_>, written: &Entity, before: Before, namespace: &NamespaceSettings) {
        let id = &written.id;
        let read_back = async || self.backend.get(id, namespace).await.ok().flatten();
        if let Some((_, created)) = before.recreated {
            self.state().observed.history.note_relink(id, created);
        }
        if let Some(found) = &before.found {
            let differences = written.differences(found);
            let is_repeat = self.state().observed.history.is_repeat(id, &differences);
            let echo = if is_repeat { read_back().await } else { None };
            self.state().observed.history.note_update(id, differences, echo);
        } else if planner.has_sources(id)
            && let Some(echo) = read_back().await
        {
            // Its time of creation shows its sources to be older.
            self.state().observed.entities.entry(id.clone()).and_modify(|found| found.times = echo.times);
        }
    }
}

impl<'a> State<'a> {
    pub fn new(observed: &'a mut Observed, retries: &'a mut Retries) -> Self {
        Self {
            observed,
            retries,
            rebound: HashMap::new(),
            outdated: HashSet::new(),
            applied: Vec::new(),
            started: Instant::now(),
            namespace_in_doubt: false,
            path_locks: HashMap::new(),
        }
    }
}
