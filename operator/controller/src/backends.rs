//! From a placement to the backend that serves it.

use busway_api::{ObjectRef, Target};
use busway_azure::Arm;
use busway_engine::Backend;
use busway_model::{Reason, Refusal};

use crate::{BrokerImage, cluster::Cluster, in_cluster::InCluster};

impl Cluster {
    pub fn backend(&self, bus: &ObjectRef, target: &Target) -> Result<Box<dyn Backend>, Refusal> {
        Ok(match target.clone() {
            Target::InCluster(class) => {
                Box::new(InCluster::new(self.client.clone(), bus, *class, self.broker_image()?.clone()))
            }
            Target::Azure { address, location, owner, adopt, .. } => {
                Box::new(self.arm()?.backend(busway_azure::Target {
                    subscription_id: address.subscription_id,
                    resource_group: address.resource_group,
                    name: address.name,
                    location,
                    owner,
                    adopt,
                }))
            }
        })
    }

    pub fn arm(&self) -> Result<&Arm, Refusal> {
        self.azure
            .as_ref()
            .map_err(|cause| Refusal::new(Reason::NotPermitted, format!("the operator cannot use Azure: {cause}")))
    }

    pub fn broker_image(&self) -> Result<&BrokerImage, Refusal> {
        let message = "the operator does not know which image brokers run: start it with BUSWAY_BROKER_IMAGE set";
        self.options.broker_image.as_ref().ok_or_else(|| Refusal::new(Reason::Unsupported, message))
    }
}
