//! One pass over a family: observe, resolve, converge. [`crate::settle`] writes the results back.

mod retuning;
mod tenancy;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use busway_api::{Binding, Decision, Family, Home, ObjectRef, Resolution, Resolved, Target, place};
use busway_engine::{Backend, BackendError, Findings, Ledger, LedgerError, NamespaceState, Reconciler, backoff};
use busway_model::{Claim, EntityStatus, Progress, Reason, Refusal, Subject};
use retuning::Calm;
pub use tenancy::USAGE_INTERVAL;
use tenancy::{GuestBook, Pace};
use tokio::time::Instant;

use crate::{
    closures::{Closures, Reach},
    cluster::Cluster,
    events::{Events, Routine},
    index::{Record, View},
    metrics::{METRICS, Pass},
    objects::unless_outdated,
    settle::{Settlement, Verdict},
};

/// ARM counts reading a key as a write, so keys are compared with their Secrets far less often than the rest.
const KEY_CHECK_INTERVAL: Duration = Duration::from_secs(3600);
/// How soon a write to an object is tried again, when the pass has gone on without it.
const WRITE_RETRY: Duration = Duration::from_secs(5);

/// What a worker keeps between passes.
#[derive(Default)]
pub struct Memory {
    session: Option<Session>,
    closures: Closures,
    pace: Pace,
    routine: Routine,
    calm: Option<Calm>,
}

struct Session {
    home: Home,
    target: Target,
    workload: Option<String>,
    backend: Arc<dyn Backend>,
    reconciler: Reconciler,
    outage: Option<Outage>,
    keys_checked: Instant,
}

/// While the backend cannot be read, edits do not hurry the next try.
struct Outage {
    refusal: Refusal,
    failures: u32,
    until: Instant,
}

impl Memory {
    /// To be run beside the passes. `None` while the backend is not known to be ready.
    pub fn drift_check(&self) -> Option<impl Future<Output = Result<Findings, BackendError>> + use<>> {
        let session = self.session.as_ref().filter(|session| session.outage.is_none())?;
        let (check, backend) = (session.reconciler.drift_check()?, session.backend.clone());
        Some(async move { check.run(&*backend).await })
    }

    /// Without findings, the next pass reads everything itself, and reports what goes wrong.
    pub fn take_findings(&mut self, findings: Option<Findings>) {
        match (&mut self.session, findings) {
            (Some(session), Some(findings)) => session.reconciler.take_findings(findings),
            (Some(session), None) => session.reconciler.expire(),
            (None, _) => {}
        }
    }

    /// Call it before each pass.
    pub async fn rest(&self) {
        self.pace.rest().await;
    }

    /// Returns when the next pass is due if no object changes.
    pub async fn pass(&mut self, cluster: &Cluster, mut view: View) -> Result<Option<Duration>, BackendError> {
        self.calm = None;
        tenancy::announce(cluster, &mut view.family);
        let unreachable = match self.connect(cluster, &view) {
            Ok(session) => session.observe().await.err(),
            Err(refusal) => Some(refusal),
        };
        let is_up = unreachable.is_none();
        let mut session = self.session.as_mut();
        if let Some(Session { target: Target::Azure { superseded: true, .. }, reconciler, .. }) = &session
            && *reconciler.observed().namespace() == NamespaceState::Absent
            && let Some(bus) = view.records.get(&view.family.root).filter(|bus| !bus.object.deleting)
        {
            // Nothing is at the old address, so the class's new one applies.
            return unless_outdated(cluster.release(bus).await).map(|()| None);
        }

        let mut resolution = {
            let seen = session.as_ref().map(|session| session.reconciler.observed().seen()).unwrap_or_default();
            tenancy::resolve(cluster, &mut view.family, &seen)
        };
        retain_what_goes_with_its_crd(cluster, &mut resolution).await?;
        let records = Records(Mutex::new(view.records));
        let reach = session.as_deref_mut().filter(|_| unreachable.is_none()).map(Session::reach);
        let reopen_in = self.closures.reopen(cluster, reach, &records, &mut resolution).await;
        let record_in = tenancy::record_roles(cluster, &mut view.family, &mut resolution, &records).await;
        let (claimants, mut claims): (Vec<&Resolved>, Vec<&Claim>) = resolution.claims().unzip();
        claims.extend(&resolution.sanctions);
        let guests = GuestBook::new(cluster, &view.family, &resolution, &records);

        let (mut progress, mut applied, again_in) = match (session, unreachable) {
            (Some(session), None) => {
                let ledger = Books {
                    cluster,
                    records: &records,
                    claimants: &claimants,
                    claims: &claims,
                    home: &session.home,
                    guests: &guests,
                };
                let report = session
                    .reconciler
                    .converge(&*session.backend, &ledger, &claims, resolution.namespace_is_bound)
                    .await;
                (report.progress, report.applied, report.again_in)
            }
            (session, refusal) => {
                let refusal = refusal.unwrap_or_else(Refusal::not_ready);
                let progress = claimants.iter().map(|claimant| match &claimant.object {
                    object if object.deleting => {
                        let message =
                            format!("{refusal}; to go on without the backend, set spec.deletionPolicy to Retain");
                        Progress::Blocked(Refusal::new(refusal.reason, message))
                    }
                    object if object.id == view.family.root => Progress::Blocked(refusal.clone()),
                    _ => Progress::Unsure(Refusal::not_ready()),
                });
                let outage = session.and_then(|session| session.outage.as_ref());
                (
                    progress.collect(),
                    Vec::new(),
                    outage.map(|outage| outage.until.saturating_duration_since(Instant::now())),
                )
            }
        };
        let reached =
            self.session.as_ref().filter(|_| is_up).map(|session| (&*session.backend, session.reconciler.observed()));
        let follow_up = guests.close(reached, &mut progress, &mut applied).await;
        for applied in &applied {
            let Resolved { object, subject, .. } = claimants[applied.claim];
            let comes_or_goes =
                if applied.action == "Created" { object.binding.is_none() } else { applied.action == "Deleted" };
            if comes_or_goes && matches!(subject, Some(Subject::Entity(_))) && !self.routine.admits_another() {
                Events::log(&records.get(&object.id), &applied.message);
            } else {
                cluster.events.applied(&records.get(&object.id), applied);
            }
        }
        let backend = self.session.as_ref().map(|session| (&session.target, session.reconciler.observed()));
        let pass = Pass { resolution: &resolution, progress: &progress, applied: &applied, backend, records: &records };
        METRICS.note_bus(&view.family.root, &pass, is_up);
        let home = self.session.as_ref().map(|session| &session.home);
        let unsettled = note_heirs(cluster, home, &records, &resolution).await;
        if let (Some(session), true) = (&self.session, is_up)
            && let failure @ Err(_) = session.note_secondary(cluster, &records, &view.family).await
        {
            return unless_outdated(failure).map(|()| None);
        }
        // A guest is told of nothing, and given no key, that the next operator would not know to be its.
        let usage_due_in = match guests.publish(&mut self.pace).await {
            Ok(due_in) => due_in,
            failure => return unless_outdated(failure).map(|()| None),
        };
        let changed: BTreeSet<&ObjectRef> = applied.iter().map(|applied| &claimants[applied.claim].object.id).collect();

        let keys_are_due =
            !progress.contains(&Progress::Queued) && self.session.as_mut().is_some_and(Session::take_key_check);
        let verdicts = resolution.with_progress(progress).map(|(resolved, progress)| Verdict {
            record: records.get(&resolved.object.id),
            subject: resolved.subject.clone(),
            key_may_be_new: keys_are_due || changed.contains(&resolved.object.id),
            // Until an heir is on record, the object that it inherits from must not be released.
            progress: match resolved.subject.as_ref().and_then(|subject| unsettled.get(subject)) {
                Some(waiting) if resolved.object.deleting => waiting.clone(),
                _ => progress,
            },
        });
        let backend = self.session.as_ref().map(|session| (&*session.backend, session.reconciler.observed()));
        let verdicts: Vec<Verdict> = verdicts.collect();
        let calm = Calm::of(&view.family.root, &resolution, &verdicts);
        let retry = Settlement { cluster, backend }.run(verdicts, &view.family).await?;
        self.calm = calm;
        let heirs_in = (!unsettled.is_empty()).then_some(WRITE_RETRY);
        Ok([again_in, retry, reopen_in, record_in, follow_up, usage_due_in, heirs_in].into_iter().flatten().min())
    }

    /// Keeps the session while the family's placement stays the same.
    fn connect(&mut self, cluster: &Cluster, view: &View) -> Result<&mut Session, Refusal> {
        // A broker that has restarted may have lost its volume, and one that is back ends the outage.
        let earlier = self.session.take().filter(|earlier| earlier.workload == view.workload);
        let placement = place(&view.family)?;
        let session =
            match earlier.filter(|earlier| earlier.home == placement.home && earlier.target == placement.target) {
                Some(session) => session,
                None => Session {
                    backend: cluster.backend(&view.family.root, &placement.target)?.into(),
                    home: placement.home,
                    target: placement.target,
                    workload: view.workload.clone(),
                    reconciler: Reconciler::default(),
                    outage: None,
                    keys_checked: Instant::now(),
                },
            };
        Ok(self.session.insert(session))
    }
}

impl Session {
    fn reach(&mut self) -> Reach<'_> {
        Reach { home: &self.home, backend: &*self.backend, reconciler: &mut self.reconciler }
    }

    /// Nothing on an adopted primary shows that it has been failed over from, so its binding has to.
    async fn note_secondary(&self, cluster: &Cluster, records: &Records, family: &Family) -> Result<(), LedgerError> {
        let (Target::Azure { secondary: Some(secondary), .. }, Some(azure), true) =
            (&self.target, self.reconciler.observed().azure(), family.members.iter().any(|it| it.id == family.root))
        else {
            return Ok(());
        };
        let (bus, name) = (records.get(&family.root), &secondary.address.name);
        let secondary = (secondary.adopt && azure.pairing.is_some()).then(|| name.clone());
        if let Some(binding) = bus.object.binding.clone().filter(|it| it.secondary != secondary && !bus.object.deleting)
        {
            records.set(cluster.hold(&bus, Some(&Binding { secondary, ..binding })).await?);
        }
        Ok(())
    }

    fn take_key_check(&mut self) -> bool {
        let is_due = self.keys_checked.elapsed() > KEY_CHECK_INTERVAL;
        if is_due {
            self.keys_checked = Instant::now();
        }
        is_due
    }

    async fn observe(&mut self) -> Result<(), Refusal> {
        if let Some(outage) = self.outage.as_ref().filter(|outage| Instant::now() < outage.until) {
            return Err(outage.refusal.clone());
        }
        let failures = self.outage.take().map_or(0, |outage| outage.failures.saturating_add(1));
        self.reconciler.observe(&*self.backend).await.map_err(|BackendError { message, retry_after }| {
            tracing::warn!("{message}");
            let delay = backoff(failures, Duration::from_secs(30)).max(retry_after.unwrap_or_default());
            let refusal = Refusal::new(Reason::BackendError, message);
            self.outage = Some(Outage { refusal: refusal.clone(), failures, until: Instant::now() + delay });
            refusal
        })
    }
}

/// Completes the hand-over to each heir that could not be provisioned in this pass.
///
/// A tenant can make its object unwritable, so a failure holds up only what leaves that subject, with the progress returned.
async fn note_heirs(
    cluster: &Cluster,
    home: Option<&Home>,
    records: &Records,
    resolution: &Resolution,
) -> HashMap<Subject, Progress> {
    let mut unsettled = HashMap::new();
    for (heir, subject) in resolution.heirs() {
        let heir = records.get(&heir.id);
        let noted = match (subject, home) {
            _ if heir.object.binding.is_some() => continue,
            // From now on it is for the heir to revoke.
            (Subject::Grant(_), Some(home)) => {
                let binding = Binding::new(home, &heir.object.id, subject.clone());
                cluster.hold(&heir, Some(&binding)).await
            }
            // A binding would freeze its fixed settings, which may be what it has wrong.
            (Subject::Entity(_), _) if !heir.object.overwrite => cluster.note_inheritance(&heir).await,
            _ => continue,
        };
        let progress = match noted {
            Ok(record) => {
                records.set(record);
                continue;
            }
            Err(LedgerError::Outdated) => Progress::Queued,
            Err(LedgerError::Failed(BackendError { message, .. })) => {
                let fix = "correct or delete that object";
                Progress::Blocked(Refusal::waiting(format!("{subject} cannot be handed over: {message}; {fix}")))
            }
        };
        unsettled.insert(subject.clone(), progress);
    }
    unsettled
}

async fn retain_what_goes_with_its_crd(cluster: &Cluster, resolution: &mut Resolution) -> Result<(), BackendError> {
    let departing =
        resolution.objects.iter().filter(|resolved| resolved.object.deleting && resolved.decision != Decision::Release);
    for kind in departing.map(|resolved| resolved.object.id.kind).collect::<BTreeSet<_>>() {
        if cluster.is_crd_going(kind).await? {
            let of_kind = resolution.objects.iter_mut().filter(|resolved| resolved.object.id.kind == kind);
            of_kind.for_each(|resolved| resolved.decision = Decision::Release);
        }
    }
    Ok(())
}

/// The members as this pass has left them. A later version from the watch must not slip in: it was not resolved.
pub struct Records(Mutex<HashMap<ObjectRef, Arc<Record>>>);

impl Records {
    pub fn get(&self, id: &ObjectRef) -> Arc<Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)[id].clone()
    }

    pub fn has(&self, id: &ObjectRef) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).contains_key(id)
    }

    pub fn set(&self, record: Arc<Record>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(record.object.id.clone(), record);
    }
}

struct Books<'a> {
    cluster: &'a Cluster,
    records: &'a Records,
    claimants: &'a [&'a Resolved],
    /// Those of `claimants`, and then the sanctions, which have no object.
    claims: &'a [&'a Claim],
    home: &'a Home,
    guests: &'a GuestBook<'a>,
}

#[async_trait]
impl Ledger for Books<'_> {
    async fn bind(&self, claim: usize) -> Result<(), LedgerError> {
        let Resolved { object, subject, .. } = self.claimants[claim];
        let binding = subject.clone().map(|subject| Binding::new(self.home, &object.id, subject));
        self.records.set(self.cluster.hold(&self.records.get(&object.id), binding.as_ref()).await?);
        self.guests.note_binding(&object.id.namespace, self.claims[claim]).await
    }

    /// The patch names the version that was resolved, so it confirms the deletion too.
    async fn note_closure(&self, claim: usize, status: EntityStatus) -> Result<(), LedgerError> {
        let record = self.records.get(&self.claimants[claim].object.id);
        self.records.set(self.cluster.note_closure(&record, Some(status)).await?);
        Ok(())
    }

    async fn note_new_key(&self, claim: usize) -> Result<(), LedgerError> {
        let record = self.records.get(&self.claimants[claim].object.id);
        if record.status.is_ready_at(record.generation) {
            self.records.set(self.cluster.note_new_key(&record).await?);
        }
        Ok(())
    }

    async fn confirm_deletion(&self, claim: usize) -> Result<(), LedgerError> {
        let Some(claimant) = self.claimants.get(claim) else { return Ok(()) };
        self.cluster.confirm(&self.records.get(&claimant.object.id)).await
    }
}
