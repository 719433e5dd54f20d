//! The six kinds, and how an object is named.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const GROUP: &str = "busway.dev";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "busway.dev/v1alpha1";

/// In order from parent to child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    ServiceBusClass,
    ServiceBusNamespace,
    Queue,
    Topic,
    Subscription,
    RoleAssignment,
}

impl Kind {
    pub const ALL: [Self; 6] = [
        Self::ServiceBusClass,
        Self::ServiceBusNamespace,
        Self::Queue,
        Self::Topic,
        Self::Subscription,
        Self::RoleAssignment,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ServiceBusClass => "ServiceBusClass",
            Self::ServiceBusNamespace => "ServiceBusNamespace",
            Self::Queue => "Queue",
            Self::Topic => "Topic",
            Self::Subscription => "Subscription",
            Self::RoleAssignment => "RoleAssignment",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }

    pub fn plural(self) -> String {
        let ending = if self == Self::ServiceBusClass { "es" } else { "s" };
        self.as_str().to_ascii_lowercase() + ending
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectRef {
    pub kind: Kind,
    /// Empty for a class.
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn class(name: &str) -> Self {
        Self::new(Kind::ServiceBusClass, "", name)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.kind)?;
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace.escape_debug())?;
        }
        write!(f, "{}", self.name.escape_debug())
    }
}
