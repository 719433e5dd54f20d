//! The Secrets that RoleAssignments publish.

use std::{collections::BTreeMap, time::Duration};

use busway_api::{API_VERSION, Kind, ObjectRef, published_key, secret_data};
use busway_engine::{Backend, BackendError, Observed, Rotor, sign_in};
use busway_model::{
    Credential, Endpoint, GrantId, ObservedGrant, Principal, Reason, Refusal, SignIn, Stamp, name::digest, quoted,
};
use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};

use tokio::time::Instant;

use crate::{
    cluster::{Cluster, MANAGED_BY, MANAGER, failed, is_outdated},
    index::Record,
};

/// Marks the only Secrets that the operator watches or overwrites.
pub const LABEL: &str = "busway.dev/published";
const OWNER: &str = "busway.dev/role-assignment";
/// A digest of the data and of what it was made from. It shows an edit without asking the backend for the key.
const SEAL: &str = "busway.dev/seal";

/// What the index keeps of a Secret, which is none of its data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Published {
    /// The RoleAssignment's name.
    pub owner: String,
    uid: Option<String>,
    seal: String,
    content: String,
    /// Of its key, so that no call is needed to see that no rotation is due.
    stamp: Option<Stamp>,
}

impl Published {
    pub fn read(secret: &Secret) -> Option<Self> {
        secret.labels().get(LABEL)?;
        Some(Self {
            owner: secret.annotations().get(OWNER)?.clone(),
            uid: secret.uid(),
            seal: secret.annotations().get(SEAL).cloned().unwrap_or_default(),
            content: content_digest(secret.data.as_ref().unwrap_or(&BTreeMap::new())),
            stamp: key_in(secret).as_ref().and_then(Stamp::of),
        })
    }
}

fn content_digest(data: &BTreeMap<String, ByteString>) -> String {
    digest(&[&serde_json::json!(data).to_string()], 16)
}

fn key_in(secret: &Secret) -> Option<Credential> {
    published_key(|field| String::from_utf8(secret.data.as_ref()?.get(field)?.0.clone()).ok())
}

pub struct Publication<'a> {
    pub owner: &'a Record,
    pub grant: &'a GrantId,
    pub backend: &'a dyn Backend,
    pub observed: &'a Observed,
    pub endpoint: &'a Endpoint,
    /// Reading a key from Azure is a POST, so it is done only then, for a rotation, or when the Secret is not intact.
    pub key_may_be_new: bool,
    /// From then on, scheduled rotations wait for the next pass, so that many of them hold up no revocation.
    pub deadline: Instant,
}

impl Publication<'_> {
    fn data(&self, sign_in: &SignIn) -> BTreeMap<String, ByteString> {
        let data = secret_data(self.grant, self.endpoint, sign_in);
        data.into_iter().map(|(field, value)| (field.to_owned(), ByteString(value.into_bytes()))).collect()
    }

    fn seal(&self, content: &str) -> String {
        let keyless = content_digest(&self.data(&SignIn::Key(Credential::new(""))));
        // A secondary that has taken over may have missed the last rotation, so the key is read again.
        let has_failed_over = self.observed.azure().is_some_and(|azure| azure.is_failed_over);
        let parts = [&self.owner.uid, &keyless, content].into_iter().chain(has_failed_over.then_some("failed over"));
        digest(&Vec::from_iter(parts), 16)
    }

    fn has_sealed(&self, secret: &Published) -> bool {
        secret.seal == self.seal(&secret.content)
    }

    fn is_met_by(&self, secret: &Published, known: Option<&SignIn>) -> bool {
        self.has_sealed(secret)
            && match known {
                Some(known) => secret.content == content_digest(&self.data(known)),
                None => !self.key_may_be_new,
            }
    }

    fn write_into(&self, secret: &mut Secret, sign_in: &SignIn) {
        let (owner, data) = (&self.owner.object.id, self.data(sign_in));
        secret
            .labels_mut()
            .extend([(LABEL.to_owned(), "true".to_owned()), (MANAGED_BY.to_owned(), MANAGER.to_owned())]);
        secret
            .annotations_mut()
            .extend([(OWNER.to_owned(), owner.name.clone()), (SEAL.to_owned(), self.seal(&content_digest(&data)))]);
        secret.metadata.owner_references = Some(vec![OwnerReference {
            api_version: API_VERSION.to_owned(),
            kind: owner.kind.to_string(),
            name: owner.name.clone(),
            uid: self.owner.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        }]);
        secret.data = Some(data);
    }
}

fn as_refusal(error: BackendError) -> Refusal {
    Refusal::new(Reason::BackendError, error.message)
}

impl Cluster {
    /// Rotates the key first, if that is due. Returns how soon the next rotation is.
    pub async fn publish_secret(&self, publication: &Publication<'_>) -> Result<Option<Duration>, Refusal> {
        let Publication { owner, grant, backend, observed, .. } = *publication;
        let Some(name) = owner.object.secret_name() else { return Ok(None) };
        let namespace = &observed.settings().ok_or_else(Refusal::not_ready)?;
        let (rotation, now) = (owner.object.rotation(), busway_engine::now());
        let rotor = Rotor { backend, namespace, id: grant, rotation, now };
        let known = match grant.principal {
            Principal::Key(_) => {
                observed.grant(grant).and_then(ObservedGrant::values).map(|values| SignIn::Key(values.newest().clone()))
            }
            _ => Some(sign_in(backend, grant).await.map_err(as_refusal)?),
        };
        let mut published = self.index.secrets_of(&owner.object.id).into_iter();
        let intact = published.find(|(found, secret)| found == name && publication.is_met_by(secret, known.as_ref()));
        let may_wait = !publication.key_may_be_new && Instant::now() > publication.deadline;
        let wait = match intact.map(|(_, secret)| rotor.wait(secret.stamp)) {
            Some(wait) if wait != Some(Duration::ZERO) || may_wait => wait,
            _ => rotor.wait(self.renew_secret(name, publication, known, &rotor).await?),
        };
        self.withdraw_secrets(owner, Some(name)).await.map_err(as_refusal).map(|()| wait)
    }

    /// Returns the stamp of the key that the Secret then has.
    async fn renew_secret(
        &self,
        name: &str,
        publication: &Publication<'_>,
        known: Option<SignIn>,
        rotor: &Rotor<'_>,
    ) -> Result<Option<Stamp>, Refusal> {
        let owner = &publication.owner.object.id;
        let api = Api::<Secret>::namespaced(self.paced_client.clone(), &owner.namespace);
        let found = api.get_opt(name).await;
        let found = found.map_err(|error| as_refusal(failed(&format!("read the Secret {name}"), &error)))?;
        found.iter().try_for_each(|found| self.check_may_overwrite(owner, found))?;
        if let Some(keyless) = known.filter(|known| !matches!(known, SignIn::Key(_))) {
            return self.write_secret(&api, name, found, publication, &keyless).await.map(|()| None);
        }
        let is_sealed = |found: &&Secret| Published::read(found).is_some_and(|read| publication.has_sealed(&read));
        let key = rotor.turn(found.as_ref().filter(is_sealed).and_then(key_in).as_ref()).await?;
        let stamp = Stamp::of(&key.value);
        self.write_secret(&api, name, found, publication, &SignIn::Key(key.value)).await?;
        if key.renewal? {
            let message = format!("Rotated {}. The previous value is valid until the next rotation", rotor.id);
            self.events.note(publication.owner, "Rotated", &message);
        }
        Ok(stamp)
    }

    fn check_may_overwrite(&self, owner: &ObjectRef, found: &Secret) -> Result<(), Refusal> {
        let name = found.name_any();
        let holder =
            Published::read(found).map(|secret| ObjectRef::new(Kind::RoleAssignment, &owner.namespace, &secret.owner));
        let cause = match holder {
            None => "exists, and no RoleAssignment made it: delete it, or".to_owned(),
            Some(holder)
                if holder != *owner && self.index.secret_claimants(&owner.namespace, &name).contains(&holder) =>
            {
                format!("belongs to {holder}:")
            }
            Some(_) => return Ok(()),
        };
        Err(Refusal::new(
            Reason::NameConflict,
            format!("the Secret {} {cause} set another spec.secretName", quoted(&name)),
        ))
    }

    async fn write_secret(
        &self,
        api: &Api<Secret>,
        name: &str,
        found: Option<Secret>,
        publication: &Publication<'_>,
        sign_in: &SignIn,
    ) -> Result<(), Refusal> {
        let mut secret = found.clone().unwrap_or_default();
        secret.metadata.name = Some(name.to_owned());
        publication.write_into(&mut secret, sign_in);
        let params = PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() };
        let written = match found {
            Some(found) if found == secret => return Ok(()),
            Some(_) => api.replace(name, &params, &secret).await,
            None => api.create(&params, &secret).await,
        };
        written.map_err(|error| as_refusal(failed(&format!("write the Secret {name}"), &error)))?;
        self.events.note(publication.owner, "Published", &format!("Published the Secret {}", quoted(name)));
        Ok(())
    }

    /// Deletes the Secrets that `owner` published, except `keep` and any that another is about to take over.
    pub async fn withdraw_secrets(&self, owner: &Record, keep: Option<&str>) -> Result<(), BackendError> {
        let id = &owner.object.id;
        if id.kind != Kind::RoleAssignment {
            return Ok(());
        }
        for (name, secret) in self.index.secrets_of(id) {
            if Some(name.as_str()) == keep
                || self.index.secret_claimants(&id.namespace, &name).iter().any(|other| other != id)
            {
                continue;
            }
            let preconditions = Some(Preconditions { uid: secret.uid, resource_version: None });
            let api = Api::<Secret>::namespaced(self.paced_client.clone(), &id.namespace);
            match api.delete(&name, &DeleteParams { preconditions, ..DeleteParams::default() }).await {
                Err(error) if !is_outdated(&error) => return Err(failed(&format!("delete the Secret {name}"), &error)),
                _ => {}
            }
        }
        Ok(())
    }
}
