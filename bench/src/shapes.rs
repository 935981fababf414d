//! Seeded records that look like a service's events.

use chrono::{DateTime, SecondsFormat};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Map, Value, json};

const WORDS: usize = 20_000;
const WIDE_COLUMNS: usize = 100;
const FIRST_MILLIS: i64 = 1_774_915_200_000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shape {
    /// A page view of 18 fields
    Flat,
    /// 100 fields, mostly numbers
    Wide,
    /// An order, with structs and lists
    Nested,
}

pub fn generate(shape: Shape, seed: u64, rows: usize) -> Vec<Value> {
    let mut random = StdRng::seed_from_u64(seed);
    let word = |_| (0..random.random_range(3..10)).map(|_| random.random_range('a'..='z')).collect();
    let words = (0..WORDS).map(word).collect();
    let mut draw = Draw { random, words, millis: FIRST_MILLIS };
    let record = match shape {
        Shape::Flat => Draw::flat,
        Shape::Wide => Draw::wide,
        Shape::Nested => Draw::nested,
    };
    (0..rows).map(|_| record(&mut draw)).collect()
}

struct Draw {
    random: StdRng,
    words: Vec<String>,
    millis: i64,
}

impl Draw {
    fn flat(&mut self) -> Value {
        json!({
            "time": self.time(),
            "request_id": self.id(),
            "user_id": self.skewed(10_000_000),
            "user_name": self.word(WORDS),
            "event": self.word(12),
            "path": format!("/{}/{}/{}", self.word(20), self.word(500), self.word(WORDS)),
            "title": self.text(8),
            "referrer": self.sometimes(|draw| format!("https://{}.example/{}", draw.word(300), draw.word(WORDS))),
            "country": self.word(150),
            "city": self.sometimes(|draw| draw.word(1_500)),
            "device": self.word(5),
            "browser": self.word(30),
            "status": 199 + self.skewed(8),
            "bytes": self.skewed(1_000_000),
            "duration_ms": self.amount(),
            "cached": self.random.random_bool(0.3),
            "signed_in": self.random.random_bool(0.6),
            "experiment": self.sometimes(|draw| draw.word(40)),
        })
    }

    fn wide(&mut self) -> Value {
        let mut record = Map::from_iter([("time".into(), self.time().into()), ("id".into(), self.id().into())]);
        for column in record.len()..WIDE_COLUMNS {
            let (name, value) = match column % 7 {
                0 | 1 => ("count", json!(self.skewed(100_000))),
                2 | 3 => ("gauge", json!(self.amount())),
                4 => ("label", json!(self.word(200))),
                5 => ("flag", json!(self.random.random_bool(0.2))),
                _ => ("note", json!(self.sometimes(|draw| draw.text(3)))),
            };
            record.insert(format!("{name}_{column}"), value);
        }
        record.into()
    }

    fn nested(&mut self) -> Value {
        let items: Vec<_> = (0..self.random.random_range(1..6))
            .map(|_| json!({ "sku": self.word(WORDS), "quantity": self.skewed(10), "price": self.amount() }))
            .collect();
        let tags: Vec<_> = (0..self.random.random_range(0..4)).map(|_| self.word(50)).collect();
        json!({
            "time": self.time(),
            "order_id": self.id(),
            "customer": {
                "id": self.skewed(10_000_000),
                "name": self.text(2),
                "address": { "street": self.text(3), "city": self.word(1_500), "country": self.word(150) },
            },
            "items": items,
            "tags": tags,
            "payment": self.sometimes(|draw| json!({ "method": draw.word(4), "total": draw.amount() })),
            "gift": self.random.random_bool(0.1),
        })
    }

    fn time(&mut self) -> String {
        self.millis += self.random.random_range(0..20);
        DateTime::from_timestamp_millis(self.millis).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
    }

    fn id(&mut self) -> String {
        format!("{:016x}", self.random.random::<u64>())
    }

    /// From 1 up to `limit`, and small ones more often, as by Zipf's law.
    fn skewed(&mut self, limit: usize) -> usize {
        (limit as f64).powf(self.random.random()) as usize
    }

    fn amount(&mut self) -> f64 {
        self.skewed(100_000) as f64 / 100.0
    }

    fn word(&mut self, among: usize) -> String {
        let index = self.skewed(among + 1) - 1;
        self.words[index].clone()
    }

    fn text(&mut self, words_max: usize) -> String {
        (0..self.random.random_range(1..=words_max)).map(|_| self.word(WORDS)).collect::<Vec<_>>().join(" ")
    }

    fn sometimes<T>(&mut self, value: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.random.random_bool(0.4).then(|| value(self))
    }
}
