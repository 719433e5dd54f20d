use std::num::NonZeroUsize;

use fake_arm::Behaviour;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::bench::{Bench, assert_refused, names};

#[test]
fn an_empty_bucket_gives_429_until_it_refills() {
    let mut bench = Bench::new(Behaviour::default());
    let first = bench.put_namespace("Standard");
    assert_eq!(first.header("x-ms-ratelimit-remaining-subscription-writes"), Some("199"));
    assert_eq!(first.header("x-ms-ratelimit-remaining-subscription-global-writes"), Some("2999"));
    bench.wait(2);
    let admitted = |bench: &mut Bench| (0..300).filter(|_| bench.put("/queues/jobs", json!({})).status == 200).count();
    assert_eq!(admitted(&mut bench), 200);

    let throttled = bench.put("/queues/late", json!({}));
    assert_eq!((throttled.status, throttled.header("retry-after")), (429, Some("1")));
    assert_refused(bench.get("/queues/late"), 404, "EntityNotFound");
    bench.wait(1);
    assert_eq!(admitted(&mut bench), 10);
}

#[test]
fn a_messaging_unit_holds_a_thousand_entities() {
    let mut bench = Bench::of_tier("Premium");
    for number in 0..1000 {
        bench.make(&format!("/queues/q{number}"), json!({}));
    }
    assert_refused(bench.put("/topics/more", json!({})), 400, "quota of 1000");
    bench.make("/queues/q0", json!({}));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn following_the_links_gives_every_entry_once(count in 0..20usize, size in 1..8usize) {
        let mut bench = Bench::new(Behaviour { page_size: NonZeroUsize::new(size).unwrap(), ..Behaviour::default() });
        bench.put_namespace("Standard");
        bench.wait(2);
        let made: Vec<_> = (0..count).map(|number| format!("q{number:02}")).collect();
        for name in &made {
            bench.make(&format!("/queues/{name}"), json!({}));
            bench.make(&format!("/topics/{name}-topic"), json!({}));
        }
        let mut pages = vec![bench.get("/queues")];
        while let Some(link) = pages[pages.len() - 1].body["nextLink"].as_str() {
            pages.push(bench.follow(link));
        }
        prop_assert_eq!(pages.len(), count.div_ceil(size).max(1));
        prop_assert_eq!(pages.iter().flat_map(names).collect::<Vec<_>>(), made);
    }

    #[test]
    fn the_same_requests_get_the_same_answers_and_errors_have_a_code(
        requests in prop::collection::vec(
            (
                select(vec!["PUT", "PUT", "GET", "POST", "DELETE"]),
                select(vec!["/queues/a", "/topics/a", "/topics/b", "/topics/b/subscriptions/c", "/authorizationRules/k"]),
                select(vec!["", "", "/listKeys", "/rules", "/rules/r", "/authorizationRules/k", "//", "/%FF"]),
                select(vec![json!({}), json!([]), json!({"rights": ["Send"]}), json!({"forwardTo": "b"})]),
            ),
            0..60,
        ),
    ) {
        let mut twins = [Bench::of_tier("Standard"), Bench::of_tier("Standard")];
        for (method, start, rest, properties) in requests {
            let [one, other] = twins.each_mut().map(|bench| {
                bench.call(method, &format!("{start}{rest}"), json!({"properties": properties}))
            });
            prop_assert_eq!(one.status >= 400, one.body["error"]["code"].is_string());
            prop_assert_eq!(one, other);
        }
    }
}
