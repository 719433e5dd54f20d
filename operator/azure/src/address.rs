//! Names as they go into ARM's paths. The management crates put them there unescaped.

use busway_model::{EntityId, Name, Scope};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Target;

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'$').remove(b'(').remove(b')');

/// `name` as exactly one segment of a path. ARM writes `/` as `~`.
pub(crate) fn segment(name: impl ToString) -> String {
    match name.to_string().as_str() {
        // A URL drops these however they are escaped, and would then address the parent. No resource has such a name.
        "" | "." | ".." => "%20".to_owned(),
        name => utf8_percent_encode(&name.replace('/', "~"), ESCAPED).to_string(),
    }
}

/// The entity that a forward names, which ARM may give as a full address.
pub(crate) fn forward_target(text: &str) -> Option<Name> {
    let path = match text.split_once("://") {
        Some((_, address)) => percent_decode_str(address.split_once('/')?.1).decode_utf8_lossy(),
        None => text.into(),
    };
    Some(path.trim_matches('/')).filter(|path| !path.is_empty()).map(Name::new)
}

/// The segments that address a namespace.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub subscription: String,
    pub group: String,
    pub namespace: String,
}

impl Address {
    pub fn of(target: &Target) -> Self {
        Self {
            subscription: segment(&target.subscription_id),
            group: segment(&target.resource_group),
            namespace: segment(&target.name),
        }
    }

    /// The scope's resource id, without the leading `/`.
    pub fn path(&self, scope: &Scope) -> String {
        let Self { subscription, group, namespace } = self;
        let below = match scope.entity() {
            None => String::new(),
            Some(EntityId::Queue(name)) => format!("/queues/{}", segment(name)),
            Some(EntityId::Topic(name)) => format!("/topics/{}", segment(name)),
            Some(EntityId::Subscription { topic, name }) => {
                format!("/topics/{}/subscriptions/{}", segment(topic), segment(name))
            }
        };
        format!(
            "subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.ServiceBus/namespaces/{namespace}{below}"
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn forwards_reduce_to_entity_paths() {
        for text in ["a/b", "A~b", "sb://bus.servicebus.windows.net/a/b", "https://bus.example:443/a%2Fb/"] {
            assert_eq!(forward_target(text), Some(Name::new("a/b")), "{text}");
        }
        assert_eq!(forward_target(""), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_name_stays_one_segment(name in r"(\.|/|\\|%2e|%2F|\?|#|\t|a|é){0,3}") {
            let mut url = reqwest::Url::parse("https://localhost").unwrap();
            let path = format!("/queues/{}/keys", segment(name));
            url.set_path(&path);
            prop_assert_eq!(url.path(), path);
            prop_assert_eq!(url.path_segments().unwrap().filter(|part| !part.is_empty()).count(), 3);
        }
    }
}
