//! Made-up edits of a wiki. A fixed seed gives every run the same ones, at the time of that run.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;
use stoplog_host::Host;

use super::stream::Records;
use crate::process::host::System;

pub const NAME: &str = "edits";

const SEED: u64 = 7_411;
const WIKIS: [&str; 8] = ["en", "en", "en", "de", "fr", "es", "ja", "pt"];
const KINDS: [&str; 8] = ["Weir", "Lock", "Sluice", "Aqueduct", "Canal", "Dam", "Millrace", "Tide gauge"];
const PLACES: [&str; 8] = ["Aldwick", "Brunau", "Córrego", "Dunmere", "Écluzelles", "Fenby", "Gyōda", "Holt"];

pub fn generate() -> Records {
    let mut random = StdRng::seed_from_u64(SEED);
    Box::new((0u64..).map(move |id| {
        let [wiki, kind, place] =
            [WIKIS, KINDS, PLACES].map(|words| words.choose(&mut random).copied().unwrap_or_default());
        let edit = json!({
            "id": id,
            "time": System.now(),
            "wiki": wiki,
            "page": format!("{kind} of {place}"),
            "editor": format!("editor-{}", random.random_range(1..5_000)),
            "bot": random.random_bool(0.2),
            "delta": random.random_range(-200..800),
        });
        Ok(serde_json::to_vec(&edit)?)
    }))
}
