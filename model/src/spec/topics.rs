//! Specs that name several topics, and the spec that each of those topics gets.

use std::collections::{BTreeMap, BTreeSet};

use regex::{Regex, RegexBuilder};

use super::validate::{SUPERVISOR_NAME_BYTES_MAX, check_topic};
use super::{Position, Spec, check_name};
use crate::Hash;
use crate::schema::TOPIC_COLUMN;

/// The most children of one parent.
pub const TOPICS_MAX: usize = 2_000;

/// A change to a parent's spec is one Raft entry, with a copy for each child.
const SPECS_BYTES_MAX: usize = 32 << 20;

const PATTERN_BYTES_MAX: usize = 4 << 10;
const COMPILED_PATTERN_BYTES_MAX: usize = 2 << 20;

/// Of what fills a placeholder. Catalogs make directories of identifiers, and add to them.
const FILLING_BYTES_MAX: usize = 128;

/// How a spec's topics map to tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping {
    OneTopic,
    /// Several topics feed one table.
    FanIn,
    /// Each of several topics has a table of its own.
    Template,
}

impl Mapping {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::OneTopic => "one topic into one table",
            Self::FanIn => "several topics into one table",
            Self::Template => "several topics into a table each",
        }
    }
}

/// Tells which topics a spec names.
pub enum Selector {
    Listed(BTreeSet<String>),
    Pattern(Regex),
}

impl Selector {
    pub fn matches(&self, topic: &str) -> bool {
        match self {
            Self::Listed(topics) => topics.contains(topic),
            Self::Pattern(pattern) => pattern.is_match(topic),
        }
    }

    /// What `{placeholder}` stands for, or None if there is no such placeholder.
    fn filling<'t>(&self, placeholder: &str, topic: &'t str) -> Option<&'t str> {
        if placeholder.eq_ignore_ascii_case("topic") {
            return Some(topic);
        }
        let Self::Pattern(pattern) = self else { return None };
        let group = placeholder.parse().ok().filter(|group| (1..pattern.captures_len()).contains(group))?;
        let found = pattern.captures(topic).and_then(|groups| groups.get(group));
        Some(found.map_or("", |found| found.as_str()))
    }

    /// `identifier` with its placeholders filled for `topic`.
    fn fill(&self, identifier: &str, topic: &str) -> Result<String, String> {
        let mut pieces = identifier.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (placeholder, rest) = piece.split_once('}').ok_or("table.identifier: a `{` has no `}`")?;
            let filling = self.filling(placeholder.trim(), topic).ok_or_else(|| {
                format!(
                    "table.identifier: `{{{placeholder}}}` is neither `{{topic}}` nor the number of a group in \
                     `source.pattern`, such as `{{1}}`"
                )
            })?;
            filled += &cut_if_long(&filling.replace('.', "_"), filling, FILLING_BYTES_MAX);
            filled += rest;
        }
        Ok(filled)
    }
}

fn compile(pattern: &str) -> Result<Regex, String> {
    let build = |text: &str| RegexBuilder::new(text).size_limit(COMPILED_PATTERN_BYTES_MAX).build();
    // Alone first, so that no bracket in it can close the group around it.
    build(pattern).and_then(|_| build(&format!("^(?:{pattern})$"))).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("source.pattern: it is not a regular expression: {cause}")
    })
}

/// The start of `text` and a hash of `whole`, in at most `most` bytes.
fn cut_and_hashed(text: &str, whole: &str, most: usize) -> String {
    let suffix = format!("_{}", &Hash::of(&[whole.as_bytes()]).to_string()[..8]);
    format!("{}{suffix}", &text[..text.floor_char_boundary(most - suffix.len())])
}

fn cut_if_long(text: &str, whole: &str, most: usize) -> String {
    if text.len() <= most { text.into() } else { cut_and_hashed(text, whole, most) }
}

impl Spec {
    pub fn mapping(&self) -> Mapping {
        if self.source.pattern.is_none() && self.source.topics.is_empty() {
            Mapping::OneTopic
        } else if self.has_placeholders() {
            Mapping::Template
        } else {
            Mapping::FanIn
        }
    }

    fn has_placeholders(&self) -> bool {
        self.table.identifier.as_ref().is_some_and(|identifier| identifier.contains('{'))
    }

    /// A stored pattern that does not compile matches nothing.
    pub fn selector(&self) -> Selector {
        match self.source.pattern.as_deref().map(compile) {
            Some(Ok(pattern)) => Selector::Pattern(pattern),
            Some(Err(_)) | None => Selector::Listed(self.source.topics.iter().cloned().collect()),
        }
    }

    /// Its topic, its list or its pattern, for people.
    pub fn topics_in_words(&self) -> String {
        match (&self.source.pattern, self.mapping()) {
            (Some(pattern), _) => pattern.clone(),
            (None, Mapping::OneTopic) => self.source.topic.clone(),
            (None, _) => self.source.topics.join(","),
        }
    }

    /// How many children it may have.
    pub fn children_max(&self) -> usize {
        let mut shared = self.clone();
        shared.source.topics.clear();
        let bytes = serde_json::to_vec(&shared).map_or(1, |text| text.len());
        TOPICS_MAX.min(SPECS_BYTES_MAX / bytes)
    }

    fn child_name(&self, topic: &str) -> String {
        let name = format!("{}.{topic}", self.name);
        match check_name(&name) {
            Ok(()) => name,
            Err(_) => cut_and_hashed(&name.replace("..", "._"), &name, SUPERVISOR_NAME_BYTES_MAX),
        }
    }

    /// The spec of its child for `topic`.
    pub fn for_topic(&self, selector: &Selector, topic: &str) -> Result<Self, String> {
        let mut child = self.clone();
        child.name = self.child_name(topic);
        child.source.topic = topic.into();
        child.source.topics = Vec::new();
        child.source.pattern = None;
        match (self.mapping(), &self.table.identifier) {
            (Mapping::Template, Some(identifier)) => child.table.identifier = Some(selector.fill(identifier, topic)?),
            _ => child.source.consumer_group = Some(self.consumer_group()),
        }
        Ok(child)
    }

    /// Names two of `topics` that a template would give one table.
    pub fn collision<'t>(&self, topics: impl IntoIterator<Item = &'t String>) -> Option<String> {
        let identifier = self.table.identifier.as_ref().filter(|_| self.mapping() == Mapping::Template)?;
        let (selector, mut tables) = (self.selector(), BTreeMap::new());
        topics.into_iter().find_map(|topic| {
            let table = selector.fill(identifier, topic).ok()?;
            let other = tables.insert(table.clone(), topic)?;
            Some(format!("the topics {other} and {topic} would both have the table {table}"))
        })
    }

    pub(super) fn validate_topics(&self) -> Result<(), String> {
        let source = &self.source;
        let named = [!source.topic.is_empty(), !source.topics.is_empty(), source.pattern.is_some()];
        match named.into_iter().filter(|is_set| *is_set).count() {
            0 => return Err("source: missing key `topic`; or name several with `topics` or `pattern`".into()),
            1 => {}
            _ => return Err("source: set only one of `topic`, `topics` and `pattern`".into()),
        }
        if self.mapping() != Mapping::OneTopic {
            return self.validate_several_topics();
        }
        if self.has_placeholders() {
            return Err("table.identifier: `{…}` makes a table per topic, so it needs `topics` or `pattern`".into());
        }
        check_topic(&source.topic).map_err(|problem| format!("source.topic: {problem}"))
    }

    fn validate_several_topics(&self) -> Result<(), String> {
        self.validate_list()?;
        if let Some(pattern) = &self.source.pattern {
            if !(1..=PATTERN_BYTES_MAX).contains(&pattern.len()) {
                return Err(format!("source.pattern: must be 1 to {PATTERN_BYTES_MAX} bytes long"));
            }
            compile(pattern)?;
        }
        for (key, position) in [("start", Some(&self.source.start)), ("stop", self.source.stop.as_ref())] {
            if matches!(position, Some(Position::Offsets(_))) {
                return Err(format!("source.{key}: offsets belong to one topic; with several, give a time"));
            }
        }
        if self.mapping() == Mapping::FanIn {
            return self.validate_topic_column();
        }
        self.for_topic(&self.selector(), "topic")?;
        match self.collision(&self.source.topics) {
            Some(collision) => Err(format!("table.identifier: {collision}")),
            None => Ok(()),
        }
    }

    fn validate_list(&self) -> Result<(), String> {
        let (topics, most) = (&self.source.topics, self.children_max());
        if topics.len() > most {
            return Err(format!("source.topics: there are more than {most}"));
        }
        let mut seen = BTreeSet::new();
        for topic in topics {
            check_topic(topic).map_err(|problem| format!("source.topics: {problem}"))?;
            if !seen.insert(topic) {
                return Err(format!("source.topics: {topic} is listed twice"));
            }
        }
        Ok(())
    }

    fn validate_topic_column(&self) -> Result<(), String> {
        let declared = self.table.columns.iter().map(|column| column.name.as_str());
        if declared.chain([self.partition_column()]).any(|name| name.eq_ignore_ascii_case(TOPIC_COLUMN)) {
            return Err(format!("table: `{TOPIC_COLUMN}` is Stoplog's own column in a table of several topics"));
        }
        Ok(())
    }
}
