//! What a RoleAssignment's Secret holds. The keys are the same on every backend.

use std::collections::BTreeMap;

use busway_model::{Credential, Endpoint, EntityId, GrantId, Principal};

/// The Secret's data. `key` is the value of the grant's shared access key, if it has one.
pub fn secret_data(grant: &GrantId, endpoint: &Endpoint, key: Option<&Credential>) -> BTreeMap<&'static str, String> {
    let entity = grant.scope.entity();
    let path = entity.map(|entity| entity.path().to_string());
    let subscription = match entity {
        Some(EntityId::Subscription { name, .. }) => name.to_string(),
        _ => String::new(),
    };
    let mut data = BTreeMap::from([
        ("fullyQualifiedNamespace", endpoint.host.clone()),
        ("entityPath", path.clone().unwrap_or_default()),
        ("subscriptionName", subscription),
        ("ca.crt", endpoint.ca_pem.clone()),
    ]);
    if let (Principal::Key(name), Some(key)) = (&grant.principal, key) {
        let mut parts = vec![
            format!("Endpoint=sb://{}/", endpoint.host),
            format!("SharedAccessKeyName={name}"),
            format!("SharedAccessKey={}", key.expose()),
        ];
        parts.extend(path.map(|path| format!("EntityPath={path}")));
        parts.extend(endpoint.plaintext.then(|| "UseDevelopmentEmulator=true".to_owned()));
        data.insert("connectionString", parts.join(";"));
    }
    data
}
