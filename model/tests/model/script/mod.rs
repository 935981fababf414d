//! Runs the transcripts. Each is a script, a line of `---`, and what the script makes happen. A line that starts
//! with a dot only sets the scene, and its events are not shown.

mod output;
mod supervisor;
mod task;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use stoplog_model::api::NodeStatus;
use stoplog_model::command::{Command, Reply, WorkerCommand};
use stoplog_model::format::{FORMAT, Format};
use stoplog_model::observation::Watermarks;
use stoplog_model::protocol::Offer;
use stoplog_model::spec::Position;
use stoplog_model::{ClusterId, Hash, Offsets, Partition, Period, RequestKey, Span, TaskId};

use self::output::{describe, describe_outcome};
use crate::world::{Outcome, World};

pub struct Script {
    pub world: World,
    /// The supervisor that commands are about.
    name: String,
    offers: BTreeMap<TaskId, Offer>,
}

fn parse<T: std::str::FromStr>(word: &str) -> T {
    word.parse().unwrap_or_else(|_| panic!("cannot read `{word}`"))
}

/// The words like `0:40..90`.
fn spans(words: &[&str]) -> BTreeMap<Partition, Span> {
    let span = |word: &&str| {
        let (partition, range) = word.split_once(':')?;
        let (start, end) = range.split_once("..")?;
        Some((parse(partition), Span { start: parse(start), end: parse(end) }))
    };
    words.iter().filter_map(span).collect()
}

fn offsets(word: &str) -> Offsets {
    let Position::Offsets(offsets) = parse(word) else { panic!("`{word}` is not offsets") };
    offsets
}

/// A word like `c1=0.1.0` or `c1=down`. A bare name runs this release.
fn coordinator(word: &str) -> (String, Option<NodeStatus>) {
    let (name, version) = word.split_once('=').unwrap_or((word, stoplog_model::VERSION));
    let format = if version == "0.1.0" { 1 } else { FORMAT };
    let (address, version) = (String::new(), version.to_owned());
    let status = NodeStatus { name: name.into(), address, id: 0, cluster: None, version, format, leader: None };
    (name.into(), Some(status).filter(|status| status.version != "down"))
}

impl Script {
    fn run(&mut self, words: &[&str]) -> Outcome {
        let (world, name) = (&mut self.world, self.name.as_str());
        match words {
            ["key", key, rest @ ..] => {
                world.request = Some(RequestKey {
                    key: Hash::of(&[key.as_bytes()]),
                    content: Hash::of(&[rest.concat().as_bytes()]),
                });
                self.run(rest)
            }
            ["use", other] => {
                self.name = (*other).into();
                Ok(Reply::Done)
            }
            ["after", period] => {
                world.now = world.now + parse::<Period>(period).0;
                world.plan(name)
            }
            ["back", period] => {
                world.now = world.now - parse::<Period>(period).0;
                world.plan(name)
            }
            ["topic", rest @ ..] => {
                let marks = |(partition, span): (_, Span)| {
                    (partition, Watermarks { low: span.start, stable: span.end, high: span.end })
                };
                world.topic = spans(rest).into_iter().map(marks).collect();
                if rest.contains(&"recreated") {
                    world.topic_id.push('B');
                }
                Ok(Reply::Done)
            }
            ["unavailable", partitions @ ..] => {
                world.unavailable = partitions.iter().map(|partition| parse(partition)).collect();
                Ok(Reply::Done)
            }
            ["fault", worker, words @ ..] => {
                world.worker(worker, WorkerCommand::NoteFault((!words.is_empty()).then(|| words.join(" "))))
            }
            ["expiring", below] => {
                world.expiring_below = offsets(below);
                Ok(Reply::Done)
            }
            ["join", worker, "0.1.0"] => world.join_as(worker, 8, "0.1.0".into()),
            ["join", worker, slots @ ..] => world.join(worker, slots.first().map_or(8, |slots| parse(slots))),
            ["expire", worker] => world.worker(worker, WorkerCommand::Expire),
            ["leave", worker] => world.worker(worker, WorkerCommand::Leave),
            [verb @ ("drain" | "undrain"), worker] => {
                world.run(Command::Drain { worker: (*worker).into(), drained: *verb == "drain" })
            }
            ["spread"] => world.run(Command::Spread),
            ["members", members @ ..] => {
                world.run(Command::NoteMembers { members: members.iter().map(ToString::to_string).collect() })
            }
            ["format", format] => {
                *world = World::new(parse(format));
                Ok(Reply::Done)
            }
            ["upgrade", coordinators @ ..] => world
                .run(Command::Upgrade { coordinators: coordinators.iter().map(|word| coordinator(word)).collect() }),
            ["verified"] => world.run(Command::RecordVerdict {
                through: 1,
                head: Hash::default(),
                scope: "all".into(),
                fault: None,
            }),
            ["restore"] => {
                world.run(Command::Found { cluster: ClusterId(2), warehouse: "/lake".into(), format: FORMAT })
            }
            ["apply", settings @ ..] => world.apply(name, &settings.join("\n")),
            ["plan"] => world.plan(name),
            [_, task, ..] if task.parse::<TaskId>().is_ok() => self.run_for_task(parse(task), words),
            _ => {
                let command = self.supervisor_command(words);
                self.world.run(command)
            }
        }
    }
}

/// Runs the script of a transcript, and returns the whole transcript as it should be.
pub fn play(path: &Path, format: Format) -> (Script, String) {
    let text = std::fs::read_to_string(path).expect("a transcript");
    let lines = text.split("---\n").next().unwrap_or_default();
    let mut script = Script { world: World::new(format), name: "edits".into(), offers: BTreeMap::new() };
    let mut out = format!("{lines}---\n");
    for line in lines.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let before = script.world.log.len();
        let words: Vec<_> = line.trim_start_matches('.').split_whitespace().collect();
        let ending = match words[0] {
            "status" => Some(script.status(words.get(1))),
            _ => describe_outcome(script.run(&words), !line.starts_with('.')),
        };
        if line.starts_with('.') {
            assert!(
                ending.as_deref().is_none_or(|ending| ending == "accepted"),
                "{}: `{line}` gave {ending:?}",
                path.display()
            );
            continue;
        }
        writeln!(out, "> {line}").expect("a string takes text");
        for happened in script.world.log[before..].iter().map(|record| describe(record, &script.name)).chain(ending) {
            writeln!(out, "  {happened}").expect("a string takes text");
        }
    }
    (script, out)
}

pub fn transcripts() -> Vec<PathBuf> {
    let directory = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/model/transcripts"))
        .expect("the transcripts");
    let mut paths: Vec<_> = directory.map(|entry| entry.expect("an entry").path()).collect();
    paths.sort();
    paths
}

#[test]
fn transcripts_tell_what_happens() {
    assert!(!transcripts().is_empty());
    for path in transcripts() {
        crate::assert_file(&path, &play(&path, FORMAT).1);
    }
}
