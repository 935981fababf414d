//! Keeps `breaks.toml` in step with the source that it breaks.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

#[derive(Deserialize)]
struct Break {
    file: String,
    old: String,
}

pub fn check_that_they_apply() {
    let breaks: BTreeMap<String, Break> = toml::from_str(include_str!("../breaks.toml")).expect("breaks.toml is valid");
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the workspace's root");
    for (name, Break { file, old }) in breaks {
        let source = std::fs::read_to_string(root.join(&file)).unwrap_or_default();
        assert_eq!(source.matches(&old).count(), 1, "the break {name} no longer fits {file}; update breaks.toml");
    }
}
