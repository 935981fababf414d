//! Whatever a page holds and is said to hold, zstd reads it back. And the usual pages are about as small as zstd makes them.

use rand::prelude::*;

use super::*;

fn plain(values: impl Iterator<Item = String>) -> Vec<u8> {
    values.flat_map(|value| [&(value.len() as u32).to_le_bytes(), value.as_bytes()].concat()).collect()
}

/// Values of up to `words_max` words, of which a few are common.
fn sentences(random: &mut StdRng, letters: RangeInclusive<char>, gap: &str, words_max: usize, count: usize) -> Vec<u8> {
    let word = |_| (0..random.random_range(2..9)).map(|_| random.random_range(letters.clone())).collect();
    let words: Vec<String> = (0..2_000).map(word).collect();
    let sentence = |_| {
        let length = random.random_range(1..=words_max);
        (0..length).map(|_| &*words[2_000_f64.powf(random.random()) as usize - 1]).collect::<Vec<_>>().join(gap)
    };
    plain((0..count).map(sentence))
}

fn filled_in(random: &mut StdRng, count: usize, templates: &[&str]) -> Vec<u8> {
    let value = |_| {
        let template = templates.choose(random).unwrap();
        let fill = |letter| match letter {
            '#' => char::from_digit(random.random_range(0..10), 10).unwrap(),
            '%' => char::from_digit(random.random_range(0..16), 16).unwrap(),
            other => other,
        };
        template.chars().map(fill).collect()
    };
    plain((0..count).map(value))
}

const LOG_LINES: [&str; 3] = [
    "10.0.#.## - - [02/Jan/2026:03:##:## +0000] \"GET /api/orders/##### HTTP/1.1\" 200 ####",
    "WARN connection to db-#.internal:5432 timed out after #### ms, retrying",
    "INFO user ###### signed in from 192.168.#.###",
];
const DOCUMENTS: [&str; 2] =
    [r#"{"userId":#####,"tags":["a#","b#"],"price":##.##,"inStock":true}"#, r#"{"orderId":"%%%%%%%%","lineCount":#}"#];

/// Each with what it holds, and whether Stoplog's own search is for it.
fn usual_pages(random: &mut StdRng, count: usize) -> Vec<(&'static str, Vec<u8>, Content, bool)> {
    let longs = |value: &mut dyn FnMut(u64) -> u64| (0..count as u64).map(value).flat_map(u64::to_le_bytes).collect();
    let (text, ids): (_, Vec<u64>) = (Content::Text { stride: None }, random.random_iter().take(3_000).collect());
    let hex = plain(random.random_iter().take(count).map(|id: u64| format!("{id:016x}")));
    let repeated_hex = plain((0..count).map(|_| format!("{:016x}", ids.choose(random).unwrap())));
    vec![
        ("sentences", sentences(random, 'a'..='z', " ", 8, count), text, true),
        ("paths", sentences(random, 'a'..='z', "/", 3, count), text, true),
        ("Russian", sentences(random, 'а'..='я', " ", 5, count), text, false),
        ("Chinese", sentences(random, '一'..='十', "", 30, count / 8), text, false),
        ("log lines", filled_in(random, count, &LOG_LINES), text, true),
        ("JSON", filled_in(random, count, &DOCUMENTS), text, true),
        (
            "UUIDs",
            filled_in(random, count, &["%%%%%%%%-%%%%-4%%%-a%%%-%%%%%%%%%%%%"]),
            Content::Text { stride: Some(40) },
            true,
        ),
        ("times", filled_in(random, count, &["2026-01-0#T0#:1#:2#.###Z"]), Content::Text { stride: Some(28) }, true),
        ("codes", filled_in(random, count, &["customer#######", "ORD########"]), text, true),
        ("ids", hex, Content::Text { stride: Some(20) }, true),
        ("repeated ids", repeated_hex, Content::Text { stride: Some(20) }, true),
        ("one value", plain((0..count).map(|_| "the same again".into())), Content::Text { stride: Some(18) }, true),
        ("offsets", longs(&mut |row| (1 << 40) + row), Content::Longs, true),
        ("counts", longs(&mut |_| random.random::<u64>() >> random.random_range(40..64)), Content::Longs, true),
        ("wide numbers", longs(&mut |_| *ids.choose(random).unwrap()), Content::Longs, false),
        ("sorted numbers", longs(&mut |row| row / 50), Content::Longs, false),
    ]
}

#[test]
fn usual_pages_are_about_as_small_as_zstd_makes_them() {
    for (name, page, content, is_own) in usual_pages(&mut StdRng::seed_from_u64(0), 15_000) {
        let mut compressor = PageCompressor::default();
        let mut frame = Vec::with_capacity(page.len());
        let is_written = compressor.find_repeats(&page, content)
            && compressor.frames.write(&compressor.repeats, content, &mut frame);
        assert_eq!(is_written, is_own, "{name}");
        let (own, theirs) = (compress(&page, content).unwrap(), zstd::bulk::compress(&page, ZSTD_LEVEL).unwrap());
        assert!(own.len() <= theirs.len() * 115 / 100 + 100, "{name}: {} bytes against {}", own.len(), theirs.len());
    }
}

#[test]
fn every_page_is_read_back() {
    for seed in 0..12 {
        let mut random = StdRng::seed_from_u64(seed);
        let count = random.random_range(1..if seed == 0 { 90_000 } else { 20_000 });
        for (name, values, content, _) in usual_pages(&mut random, count) {
            let mut page: Vec<u8> = (0..random.random_range(0..40)).map(|_| random.random()).collect();
            page.extend(values);
            // Some noise, or one byte many times over, perhaps for more than a block.
            let (start, length) = (random.random_range(0..page.len()), 1 << random.random_range(0..19));
            let filler = random.random::<bool>().then(|| random.random());
            page.iter_mut().skip(start).take(length).for_each(|byte| *byte = filler.unwrap_or_else(|| random.random()));
            let stride = Some(random.random_range(LENGTH_BYTES..100));
            for content in [content, *[Content::Longs, Content::Text { stride }].choose(&mut random).unwrap()] {
                // As a stream, so that the frame's window is enforced.
                let read = zstd::decode_all(&*compress(&page, content).unwrap()).unwrap();
                assert!(read == page, "seed {seed}: {name} as {content:?}");
            }
        }
    }
}
