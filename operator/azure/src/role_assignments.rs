//! Service Bus data roles for Entra principals.
//!
//! An assignment's name is derived from its scope, role and principal. That makes writes repeatable, and tells
//! Busway's assignments from other people's, which count as held but are never deleted.

use azure_mgmt_authorization::{models::RoleAssignmentCreateParameters, role_assignments::Client};
use busway_model::{PrincipalType, Refusal, Role, Roles, Scope, quoted};
use percent_encoding::percent_decode_str;
use serde_json::json;
use uuid::{Uuid, uuid};

use crate::{
    AzureBackend,
    arm::all_pages,
    failure::{Failure, Result, optional},
};

const ROLES: [Role; 3] = [Role::Sender, Role::Receiver, Role::Owner];

/// The id of the built-in role "Azure Service Bus Data ...".
fn definition(role: Role) -> Uuid {
    match role {
        Role::Sender => uuid!("69a216fc-b8fb-44d8-bc22-1f3c2cd27a39"),
        Role::Receiver => uuid!("4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0"),
        Role::Owner => uuid!("090c5cfd-751d-490a-894a-3ce6f1109419"),
    }
}

/// Assignments in Azure bear these names, so the derivation must never change.
fn assignment_name(scope: &str, role: Role, principal: Uuid) -> String {
    let text = format!("https://busway.dev/{}/{}/{principal}", scope.to_ascii_lowercase(), definition(role));
    Uuid::new_v5(&Uuid::NAMESPACE_URL, text.as_bytes()).to_string()
}

/// One principal on one scope.
pub(crate) struct Assignee<'a> {
    client: Client,
    subscription: &'a str,
    scope: String,
    principal: Uuid,
}

struct Held {
    role: Role,
    is_ours: bool,
}

impl AzureBackend {
    pub(crate) fn assignee(&self, scope: &Scope, object_id: &str) -> Result<Assignee<'_>> {
        let not_a_guid = |_| Refusal::invalid(format!("the Entra objectId {} is not a GUID", quoted(object_id)));
        Ok(Assignee {
            client: self.arm.authorization.role_assignments_client(),
            subscription: &self.address.subscription,
            scope: self.address.path(scope),
            principal: object_id.parse().map_err(not_a_guid)?,
        })
    }
}

impl Assignee<'_> {
    fn name(&self, role: Role) -> String {
        assignment_name(&self.scope, role, self.principal)
    }

    /// ARM also lists the assignments above and below the scope.
    async fn held(&self) -> Result<Vec<Held>> {
        let pages = self.client.list_for_scope(&self.scope).filter(format!("principalId eq '{}'", self.principal));
        let listed = optional(all_pages(pages.into_stream(), |page| page.value).await)?.unwrap_or_default();
        let plain = |scope: &str| percent_decode_str(scope.trim_matches('/')).decode_utf8_lossy().to_lowercase();
        let held = listed.into_iter().filter_map(|assignment| {
            let properties = assignment.properties?;
            let listed_role: Uuid = properties.role_definition_id.rsplit('/').next()?.parse().ok()?;
            let role = ROLES.into_iter().find(|role| definition(*role) == listed_role)?;
            let is_ours = assignment.name?.eq_ignore_ascii_case(&self.name(role));
            let is_here = plain(&properties.scope?) == plain(&self.scope);
            (is_here && properties.principal_id.parse() == Ok(self.principal)).then_some(Held { role, is_ours })
        });
        Ok(held.collect())
    }

    pub async fn roles(&self) -> Result<Option<Roles>> {
        let held = self.held().await?;
        Ok((!held.is_empty()).then(|| held.iter().map(|held| held.role).collect()))
    }

    /// Revokes first, since assigning can wait minutes for a new principal.
    pub async fn set(&self, wanted: &Roles, principal_type: Option<PrincipalType>) -> Result<()> {
        let held = self.held().await?;
        let mut has_written = false;
        for role in held.iter().filter(|held| held.is_ours && !wanted.0.contains(&held.role)).map(|held| held.role) {
            self.revoke(role).await.map_err(|failure| failure.after(has_written))?;
            has_written = true;
        }
        for role in wanted.0.iter().filter(|role| held.iter().all(|held| held.role != **role)) {
            self.assign(*role, principal_type).await.map_err(|failure| failure.after(has_written))?;
            has_written = true;
        }
        Ok(())
    }

    /// By name, not from a list, which can lag behind a recent assignment and so leave it in force.
    pub async fn revoke_all(&self) -> Result<()> {
        for (index, role) in ROLES.into_iter().enumerate() {
            self.revoke(role).await.map_err(|failure| failure.after(index > 0))?;
        }
        Ok(())
    }

    async fn revoke(&self, role: Role) -> Result<()> {
        optional(self.client.delete(&self.scope, self.name(role)).send().await).map(drop)
    }

    async fn assign(&self, role: Role, principal_type: Option<PrincipalType>) -> Result<()> {
        let definitions =
            format!("/subscriptions/{}/providers/Microsoft.Authorization/roleDefinitions", self.subscription);
        let body: RoleAssignmentCreateParameters = serde_json::from_value(json!({"properties": {
            "roleDefinitionId": format!("{definitions}/{}", definition(role)),
            "principalId": self.principal.to_string(),
            "principalType": principal_type,
            "description": "Managed by Busway",
        }}))?;
        match self.client.create(&self.scope, self.name(role), body).send().await.map_err(Failure::from) {
            Err(failure) if !failure.has_code("RoleAssignmentExists") => Err(failure),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_assignments_name_is_fixed_and_ignores_case() {
        let name = assignment_name("subscriptions/s/resourceGroups/G", Role::Sender, Uuid::nil());
        assert_eq!(name, "8cb4f915-7470-52b3-8a76-e19c7aa03e0f");
    }
}
