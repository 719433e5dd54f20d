//! The Kubernetes objects that make one broker. No I/O.
//!
//! They have no owner references, as foreground deletion would take them despite the finalizer.

use busway_api::{ObjectRef, spec::InClusterClass};
use busway_model::{Credential, name};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::cluster::{MANAGED_BY, MANAGER};

pub const TLS_PORT: u16 = 5671;
const PLAINTEXT_PORT: u16 = 5672;
/// On the pod only, not on the Service.
const METRICS_PORT: u16 = 9090;
/// The Service's ports, each with the broker's port behind it. One connection string has no room for a second port, so
/// admin clients and WebSockets go where their SDK assumes: to 443 or 80, and NServiceBus to 5300.
const SERVICE_PORTS: [(&str, u16, &str); 5] = [
    ("amqps", TLS_PORT, "amqps"),
    ("https", 443, "amqps"),
    ("amqp", PLAINTEXT_PORT, "amqp"),
    ("http", 80, "amqp"),
    ("http-admin", 5300, "amqp"),
];
const USER: u32 = 65532;
pub(super) const SECRET_MODE: u32 = 0o440;
pub const WORKLOAD_SELECTOR: &str = "app.kubernetes.io/name=busway-broker";
/// The ServiceBusNamespace that an object was made for.
pub const OWNER: &str = "busway.dev/service-bus-namespace";
/// Of the manifest as last applied, so that an unchanged one is not written again.
pub const DIGEST: &str = "busway.dev/manifest-digest";

/// On pods: a digest of the admin token.
const CREDENTIALS: &str = "busway.dev/credentials";
const PLAINTEXT_FLAG: &str = "--plaintext";

/// On pods only. Argo CD takes an object that has it and no owner to be its application's of that name, and prunes it.
pub const INSTANCE: &str = "app.kubernetes.io/instance";

/// The keys of a broker's Secret, and so the files in its `--credentials` folder.
pub mod credential_files {
    pub const CA: &str = "ca.crt";
    pub const CERTIFICATE: &str = "tls.crt";
    pub const PRIVATE_KEY: &str = "tls.key";
    pub const ADMIN_TOKEN: &str = "admin-token";
}

#[derive(Clone, Debug)]
pub struct BrokerImage {
    pub name: String,
    pub pull_policy: Option<String>,
    /// Secrets of these names must exist in each broker's Kubernetes namespace.
    pub pull_secrets: Vec<String>,
    pub logs_json: bool,
}

pub struct Workload {
    pub bus: ObjectRef,
    /// Of the StatefulSet, the Service and the volume claim.
    pub name: String,
    pub(super) class: InClusterClass,
    image: BrokerImage,
}

pub fn workload_name(bus: &ObjectRef) -> String {
    // A StatefulSet adds 11 characters to its name for a label of at most 63.
    const LONGEST: usize = 52;
    let name = format!("busway-{}", bus.name);
    if name.len() > LONGEST || name.contains('.') {
        return name::cut_to_fit(&name.replace('.', "-"), &name::digest(&[&bus.name], 4), LONGEST);
    }
    name
}

/// What the operator and the published Secrets rely on in a StatefulSet's pods: the admin token, plaintext, and the
/// user's certificate.
pub(super) fn promises(stateful_set: &Value) -> (&Value, bool, Option<&Value>) {
    let template = &stateful_set["spec"]["template"];
    let args = template["spec"]["containers"][0]["args"].as_array();
    let public = volume(stateful_set, "public").map(|volume| &volume["secret"]["secretName"]);
    let is_plaintext = args.is_some_and(|args| args.contains(&json!(PLAINTEXT_FLAG)));
    (&template["metadata"]["annotations"][CREDENTIALS], is_plaintext, public)
}

pub(super) fn volume<'a>(stateful_set: &'a Value, name: &str) -> Option<&'a Value> {
    stateful_set["spec"]["template"]["spec"]["volumes"].as_array()?.iter().find(|volume| volume["name"] == name)
}

impl Workload {
    pub fn new(bus: &ObjectRef, class: InClusterClass, image: BrokerImage) -> Self {
        Self { bus: bus.clone(), name: workload_name(bus), class, image }
    }

    pub fn secret_name(&self) -> String {
        format!("{}-admin", self.name)
    }

    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.bus.namespace)
    }

    /// The Secret with the user's own certificate. It is always in the broker's Kubernetes namespace.
    pub fn public_secret_name(&self) -> Option<String> {
        Some(self.class.tls.as_ref()?.secret_name_for(&self.bus))
    }

    /// The host that applications are told.
    pub fn public_host(&self) -> String {
        self.class.tls.as_ref().and_then(|tls| tls.host_for(&self.bus)).unwrap_or_else(|| self.host())
    }

    /// `localhost` is for `kubectl port-forward`.
    pub fn certificate_hosts(&self) -> Vec<String> {
        let (name, host) = (self.name.clone(), self.host());
        vec![
            format!("{host}.cluster.local"),
            host,
            format!("{name}.{}", self.bus.namespace),
            name,
            "localhost".to_owned(),
        ]
    }

    pub fn is_plaintext(&self) -> bool {
        self.class.plaintext == Some(true)
    }

    pub(super) fn ports(&self) -> impl Iterator<Item = (&'static str, u16)> {
        [("amqps", TLS_PORT)].into_iter().chain(self.is_plaintext().then_some(("amqp", PLAINTEXT_PORT)))
    }

    pub(super) fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": "busway-broker", INSTANCE: self.name, MANAGED_BY: MANAGER})
    }

    pub(super) fn object(&self, api_version: &str, kind: &str, name: &str, field: &str, content: Value) -> Value {
        let digest = (field == "spec").then(|| name::digest(&[&content.to_string()], 8));
        let labels = json!({"app.kubernetes.io/name": "busway-broker", MANAGED_BY: MANAGER});
        let mut annotations = json!({OWNER: self.bus.name});
        if let Some(digest) = digest {
            annotations[DIGEST] = json!(digest);
        }
        json!({
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"name": name, "namespace": self.bus.namespace, "labels": labels, "annotations": annotations},
            field: content,
        })
    }

    /// It has no certificate yet.
    pub fn secret(&self, admin_token: &Credential) -> Value {
        let data = json!({credential_files::ADMIN_TOKEN: ByteString(admin_token.expose().into())});
        self.object("v1", "Secret", &self.secret_name(), "data", data)
    }

    /// A claim of its own rather than a template, which could never be edited.
    pub fn claim(&self) -> Option<Value> {
        let storage = self.class.storage.clone().unwrap_or_default();
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": storage.class_name,
            "resources": {"requests": {"storage": storage.size.as_deref().unwrap_or("10Gi")}},
        });
        self.database().is_none().then(|| self.object("v1", "PersistentVolumeClaim", &self.name, "spec", spec))
    }

    pub fn service(&self) -> Value {
        let ports: Vec<Value> = SERVICE_PORTS
            .into_iter()
            .filter(|(_, _, target)| self.ports().any(|(name, _)| name == *target))
            .map(|(name, port, target)| json!({"name": name, "port": port, "targetPort": target}))
            .collect();
        let mut spec = json!({"selector": self.labels(), "ports": ports});
        // The only pod serves a second or two before its first probe, and holds connections while its store opens.
        if self.database().is_none() {
            spec["publishNotReadyAddresses"] = json!(true);
        }
        self.object("v1", "Service", &self.name, "spec", spec)
    }

    /// The broker reads its admin token at start, so a new one replaces the pod. A new certificate does not.
    pub fn stateful_set(&self, admin_token: &Credential) -> Value {
        let pull_secrets: Vec<Value> = self.image.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        let mut spec = json!({
            "replicas": self.replicas(),
            "serviceName": self.name,
            // Otherwise a pod that never became ready would block the update that mends it.
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": self.labels()},
            "template": {
                "metadata": {"labels": self.labels(), "annotations": {CREDENTIALS: name::digest(&[admin_token.expose()], 8)}},
                "spec": {
                    "automountServiceAccountToken": false,
                    "enableServiceLinks": false,
                    "imagePullSecrets": pull_secrets,
                    "securityContext": {
                        "runAsNonRoot": true,
                        "runAsUser": USER,
                        "runAsGroup": USER,
                        "fsGroup": USER,
                        "fsGroupChangePolicy": "OnRootMismatch",
                        "seccompProfile": {"type": "RuntimeDefault"},
                    },
                    "containers": [self.container()],
                    "volumes": self.volumes(),
                },
            },
        });
        if self.database().is_some() {
            spec["template"]["spec"]["topologySpreadConstraints"] = self.spreading();
        }
        let scheduling = json!(self.class.scheduling);
        for (field, value) in scheduling.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            spec["template"]["spec"][field] = value.clone();
        }
        self.object("apps/v1", "StatefulSet", &self.name, "spec", spec)
    }

    fn volumes(&self) -> Vec<Value> {
        use credential_files::{ADMIN_TOKEN, CA, CERTIFICATE, PRIVATE_KEY};
        let secret = |name: String, keys: &[&str], optional: bool| {
            let items: Vec<Value> = keys.iter().map(|key| json!({"key": key, "path": key})).collect();
            json!({"secretName": name, "items": items, "optional": optional, "defaultMode": SECRET_MODE})
        };
        let credentials = secret(self.secret_name(), &[CA, CERTIFICATE, PRIVATE_KEY, ADMIN_TOKEN], false);
        let mut volumes = vec![
            self.database_volume()
                .unwrap_or_else(|| json!({"name": "data", "persistentVolumeClaim": {"claimName": self.name}})),
            json!({"name": "credentials", "secret": credentials}),
        ];
        // Without the user's Secret the broker must still start, so that access can be revoked.
        let public = self.public_secret_name().map(|name| secret(name, &[CERTIFICATE, PRIVATE_KEY], true));
        volumes.extend(public.map(|secret| json!({"name": "public", "secret": secret})));
        volumes
    }

    fn container(&self) -> Value {
        let has_database = self.database().is_some();
        let mut args = ["broker", "--credentials=/credentials"].map(str::to_owned).to_vec();
        let store = if has_database {
            let name = format!("--name={}/{}", self.bus.namespace, self.bus.name);
            args.extend(["--postgres=/database".to_owned(), name, "--advertise=$(POD_IP)".to_owned()]);
            json!({"name": "database", "mountPath": "/database", "readOnly": true})
        } else {
            args.push("--data=/data/broker".to_owned());
            json!({"name": "data", "mountPath": "/data"})
        };
        args.extend(self.ports().map(|(_, port)| format!("--listen=[::]:{port}")));
        args.extend(self.is_plaintext().then(|| PLAINTEXT_FLAG.to_owned()));
        let mut mounts = vec![store, json!({"name": "credentials", "mountPath": "/credentials", "readOnly": true})];
        if self.class.tls.is_some() {
            args.push("--public-certificate=/public".to_owned());
            mounts.push(json!({"name": "public", "mountPath": "/public", "readOnly": true}));
        }
        args.push(format!("--metrics-address=[::]:{METRICS_PORT}"));
        args.extend(self.image.logs_json.then(|| "--log-format=json".to_owned()));
        let ports = self.ports().chain([("metrics", METRICS_PORT)]);
        let ports: Vec<Value> = ports.map(|(name, port)| json!({"name": name, "containerPort": port})).collect();
        let default_resources = json!({"requests": {"cpu": "10m", "memory": "64Mi"}});
        let probe = |period: u32, failures: u32| {
            let check = json!({"path": "/healthz", "port": "amqps", "scheme": "HTTPS"});
            json!({"httpGet": check, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures})
        };
        let mut container = json!({
            "name": "broker",
            "image": self.image.name,
            "imagePullPolicy": self.image.pull_policy,
            "args": args,
            "ports": ports,
            "resources": self.class.resources.as_ref().map_or(default_resources, |resources| json!(resources)),
            // The status quotes it.
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": mounts,
        });
        if has_database {
            container["env"] = json!([{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]);
            // A standby's answer is the active broker's, and none answers while the database is down. A restart would
            // mend neither, so there is no liveness probe.
            container["readinessProbe"] = probe(2, 2);
            // The Service must have dropped the pod by the time that its clients connect again.
            container["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 2}}});
        } else {
            // With one pod there is nowhere else to send clients, so a readiness probe could only do harm.
            container["startupProbe"] = probe(1, 600);
            container["livenessProbe"] = probe(10, 6);
        }
        container
    }
}

#[cfg(test)]
mod tests {
    use busway_api::Kind;

    use super::*;

    fn workload(name: &str, plaintext: bool) -> Workload {
        let image =
            BrokerImage { name: "busway:1".to_owned(), pull_policy: None, pull_secrets: Vec::new(), logs_json: false };
        let class = InClusterClass { plaintext: Some(plaintext), ..InClusterClass::default() };
        Workload::new(&ObjectRef::new(Kind::ServiceBusNamespace, "shop", name), class, image)
    }

    #[test]
    fn awkward_names_give_distinct_valid_workloads() {
        let long = "a".repeat(200);
        let names = ["a-b", "a.b", &long, &format!("{long}b")].map(|name| workload(name, false).name);
        assert_eq!(names[0], "busway-a-b");
        assert_eq!(names.iter().collect::<std::collections::HashSet<_>>().len(), names.len());
        assert!(names.iter().all(|name| name.len() <= 52 && !name.contains('.')), "{names:?}");
    }

    #[test]
    fn plaintext_is_served_only_when_the_class_says_so() {
        for plaintext in [false, true] {
            let workload = workload("bus", plaintext);
            assert_eq!(workload.container()["args"].to_string().contains("--plaintext"), plaintext);
            let service = workload.service();
            let ports: Vec<&Value> = service["spec"]["ports"].as_array().unwrap().iter().map(|p| &p["port"]).collect();
            assert_eq!(json!(ports), if plaintext { json!([5671, 443, 5672, 80, 5300]) } else { json!([5671, 443]) });
        }
    }
}
