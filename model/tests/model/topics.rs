//! Specs that name several topics, and what their children are called.

use stoplog_model::command::{Command, Matched, Reply};
use stoplog_model::format::FORMAT;
use stoplog_model::spec::{Spec, TOPICS_MAX, check_name};

use crate::world::World;

fn spec(settings: &str) -> Result<Spec, String> {
    Spec::parse(&format!("name = 'shop'\nsource.brokers = 'k:1'\n{settings}"))
}

/// The name and the identifier of the child for `topic`.
fn child(pattern: &str, identifier: &str, topic: &str) -> (String, String) {
    let template =
        spec(&format!("source.pattern = '{pattern}'\ntable.identifier = '{identifier}'")).expect("a valid spec");
    let child = template.for_topic(&template.selector(), topic).expect("a valid spec");
    child.validate().expect("a valid spec");
    (child.name, child.table.identifier.expect("an identifier"))
}

#[test]
fn a_wrong_spec_of_several_topics_says_why() {
    for (settings, expected) in [
        ("", "missing key `topic`"),
        ("source.topics = []", "missing key `topic`"),
        ("source.topic = 'a'\nsource.pattern = 'b'", "set only one of"),
        ("source.topics = ['a', 'a']", "a is listed twice"),
        ("source.topics = ['a b']", "source.topics: \"a b\" must be"),
        ("source.pattern = ''", "source.pattern: must be 1 to"),
        ("source.pattern = 'a)|(b'", "source.pattern: it is not a regular expression"),
        ("source.pattern = '((a{99}){99}){99}'", "source.pattern: it is not a regular expression"),
        ("source.pattern = 'a'\nsource.start.offsets.0 = 1", "offsets belong to one topic"),
        ("source.topic = 'a'\ntable.identifier = 'x.{topic}'", "it needs `topics` or `pattern`"),
        ("source.pattern = '(a)'\ntable.identifier = 'x.{2}'", "`{2}` is neither"),
        ("source.topics = ['a']\ntable.identifier = 'x.{1}'", "`{1}` is neither"),
        ("source.pattern = 'a'\ntable.identifier = 'x.{topic'", "a `{` has no `}`"),
        ("source.topics = ['a.b', 'a_b']\ntable.identifier = 'x.{topic}'", "would both have the table x.a_b"),
        ("source.topics = ['a']\ntable.columns = [{ name = '_Topic', type = 'string' }]", "Stoplog's own column"),
        ("source.topic = 'a'\ntasks.count = 'many'", "tasks.count: must be from 1 to 1024, or \"auto\""),
        ("source.topic = 'a'\ntasks.max_count = 4", "it needs `count = \"auto\"`"),
        ("source.topic = 'a'\ntasks.count = 'AUTO'\ntasks.max_count = 0", "tasks.max_count: must be from 1"),
    ] {
        let error = spec(settings).unwrap_err();
        assert!(error.contains(expected), "{settings}: {error}");
    }
    spec("source.topic = 'a'\ntable.columns = [{ name = '_topic', type = 'string' }]").unwrap();
}

#[test]
fn a_pattern_matches_whole_names() {
    let selector = spec("source.pattern = 'a|b.c'").unwrap().selector();
    let matches = ["a", "b-c", "ab", "xb-c", "A"].map(|topic| selector.matches(topic));
    assert_eq!(matches, [true, true, false, false, false]);
}

#[test]
fn placeholders_are_filled_without_dots() {
    assert_eq!(child(".*", "sales.{topic}", "eu.orders"), ("shop.eu.orders".into(), "sales.eu_orders".into()));
    assert_eq!(child(r"(\w+)\.(.*)", "{1}.t_{2}", "eu.a.b").1, "eu.t_a_b");
}

#[test]
fn long_and_odd_names_are_cut_and_stay_apart() {
    let long = "x".repeat(240);
    let topics = [format!("{long}1"), format!("{long}2"), "a..b".into(), "a...b".into(), ".a".into(), "_a".into()];
    let mut names: Vec<_> = topics.iter().map(|topic| child(".*", "sales.{topic}", topic).0).collect();
    names.iter().for_each(|name| check_name(name).unwrap());
    names.sort();
    names.dedup();
    assert_eq!(names.len(), topics.len());
    let [one, other] = [0, 1].map(|index| child(".*", "sales.{topic}", &topics[index]).1);
    assert!(one != other && one.len() < 140, "{one} {other}");
}

#[test]
fn matches_past_the_cap_are_refused() {
    let mut world = World::new(FORMAT);
    world.apply("shop", "source.pattern = 't.*'").unwrap();
    let topics = (0..TOPICS_MAX + 2).map(|number| format!("t{number}")).collect();
    let command = Command::Match { parent: "shop".into(), subject: world.state.supervisors["shop"].subject(), topics };
    let refused = loop {
        if let Reply::Matched(Matched { is_whole: true, refused }) = world.run(command.clone()).unwrap() {
            break refused;
        }
    };
    assert_eq!((refused.len(), world.state.supervisors.len()), (2, TOPICS_MAX + 1));
    assert!(refused[0].1.contains("the most that it can have"), "{refused:?}");

    // Each child has a copy of the spec, so a long one allows fewer.
    let schema = format!("{}\"string\"", " ".repeat(20_000));
    let longer =
        world.apply("shop", &format!("source.pattern = 't.*'\nsource.format = 'avro'\nsource.schema = '{schema}'"));
    assert!(longer.unwrap_err().message.contains("too long for 2000 topics"));
}
