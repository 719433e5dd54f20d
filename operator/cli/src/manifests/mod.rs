//! Reads manifests from files, folders and standard input.

mod documents;
mod files;

use std::fmt;

use busway_api::{Object, ObjectRef};
use busway_model::{Reason, Refusal};
pub use documents::{Document, parse};
pub use files::{Source, read_sources};
use serde::Serialize;

pub struct Manifest {
    pub file: String,
    pub document: Document,
    pub object: Object,
}

#[derive(Default)]
pub struct Input {
    pub manifests: Vec<Manifest>,
    /// What could not be read as an object. While there is any, an absent object may only seem absent.
    pub problems: Vec<Problem>,
}

/// One refusal, as `validate -o json` prints it. Where no object could be read, its names are empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    kind: String,
    namespace: String,
    name: String,
    reason: Reason,
    message: String,
    file: String,
    #[serde(skip)]
    object: Option<ObjectRef>,
}

impl Problem {
    pub fn in_object(file: &str, id: &ObjectRef, refusal: Refusal) -> Self {
        let (kind, namespace, name) = (id.kind.to_string(), id.namespace.clone(), id.name.clone());
        Self {
            kind,
            namespace,
            name,
            reason: refusal.reason,
            object: Some(id.clone()),
            ..Self::in_file(file, refusal.message)
        }
    }

    fn in_file(file: &str, message: String) -> Self {
        let (kind, namespace, name) = Default::default();
        Self { kind, namespace, name, reason: Reason::Invalid, message, file: file.to_owned(), object: None }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.file)?;
        self.object.iter().try_for_each(|id| write!(f, "{id}: "))?;
        write!(f, "{}: {}", self.reason, self.message)
    }
}
