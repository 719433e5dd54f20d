//! From a placement to the backend that serves it.

use busway_api::{AzureAddress, Login, ObjectRef, Target, spec::InClusterClass};
use busway_azure::{Arm, Pair};
use busway_engine::Backend;
use busway_model::{Reason, Refusal};

use crate::{
    BrokerImage,
    cluster::Cluster,
    in_cluster::{InCluster, Workload},
};

impl Cluster {
    pub fn backend(&self, bus: &ObjectRef, target: &Target) -> Result<Box<dyn Backend>, Refusal> {
        backend_of(
            target,
            |login| Ok(self.accounts.arm(login)?.in_cluster(self.issuer.clone())),
            |class| {
                let workload = Workload::new(bus, class, self.broker_image()?.clone());
                let lifetime = self.options.certificate_lifetime;
                Ok(Box::new(InCluster::new(
                    self.paced_client.clone(),
                    workload,
                    self.issuer.clone(),
                    self.rollout.clone(),
                    lifetime,
                )))
            },
        )
    }

    pub fn broker_image(&self) -> Result<&BrokerImage, Refusal> {
        let message = "the operator does not know which image brokers run: start it with BUSWAY_BROKER_IMAGE set";
        self.options.broker_image.as_ref().ok_or_else(|| Refusal::new(Reason::Unsupported, message))
    }
}

/// The backend of `target`, given how to sign in to Azure and how to reach a broker.
pub fn backend_of<E>(
    target: &Target,
    arm: impl FnOnce(&Login) -> Result<Arm, E>,
    broker: impl FnOnce(InClusterClass) -> Result<Box<dyn Backend>, E>,
) -> Result<Box<dyn Backend>, E> {
    match target.clone() {
        Target::InCluster(class) => broker(*class),
        Target::Azure { address, location, owner, adopt, login, federation, settings, secondary, .. } => {
            let arm = arm(&login)?;
            let backend = |address: AzureAddress, location, adopt| {
                let AzureAddress { subscription_id, resource_group, name } = address;
                let owner = owner.clone();
                let target = busway_azure::Target { subscription_id, resource_group, name, location, owner, adopt };
                arm.backend(target).wanting(*settings.clone()).federating(*federation.clone())
            };
            let primary = backend(address, location, adopt);
            let Some(secondary) = secondary else { return Ok(Box::new(primary)) };
            let location = settings.geo_disaster_recovery.clone().map(|pairing| pairing.location);
            let other = backend(secondary.address, location.unwrap_or_default(), secondary.adopt);
            Ok(Box::new(Pair::new(primary, other, secondary.default_alias)))
        }
    }
}
