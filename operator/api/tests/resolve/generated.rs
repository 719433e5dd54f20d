use std::{fs, path::Path};

use busway_api::{Kind, crd, reference};

fn checked_in(file: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file)).unwrap()
}

#[test]
fn the_crds_are_those_of_the_types() {
    for kind in Kind::ALL {
        let file = format!("crds/{}.yaml", crd::name(kind));
        assert!(checked_in(&file) == crd::yaml(kind).unwrap(), "{file} is stale: run `cargo run -- crds --out crds`");
    }
}

#[test]
fn the_object_reference_is_that_of_the_types() {
    let fix = "run `cargo run -- crds --markdown > docs/reference.md`";
    assert!(checked_in("docs/reference.md") == reference::markdown().unwrap(), "docs/reference.md is stale: {fix}");
}
