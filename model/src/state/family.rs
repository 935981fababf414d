//! A parent and its children. A parent's spec names several topics, and it has a child that reads each.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{State, Supervisor};
use crate::format::is_default;
use crate::spec::Mapping;
use crate::{Code, Refusal};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub name: String,
    pub id: u64,
    /// It is a fan-in, so the child feeds its table and has none of its own.
    pub has_table: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Children {
    /// Every child that it has had. No topic gets a second one.
    pub by_topic: OrdMap<String, Child>,
    /// The topics that it first found have their children, so any other starts at its beginning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_first_matches: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub name: String,
    pub id: u64,
    /// An operator deleted it, and not its parent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_deleted_alone: bool,
}

impl Supervisor {
    pub fn is_parent(&self) -> bool {
        self.spec.mapping() != Mapping::OneTopic
    }

    /// The fan-in whose table it feeds.
    pub fn fan_in(&self) -> Option<&Parent> {
        self.parent.as_ref().filter(|parent| parent.has_table)
    }

    /// False for a template, and for a fan-in's child.
    pub fn has_table(&self) -> bool {
        self.spec.mapping() != Mapping::Template && self.fan_in().is_none()
    }

    /// The name of the supervisor that has the table which it feeds.
    pub fn table_owner(&self) -> &str {
        self.fan_in().map_or(self.name(), |parent| &parent.name)
    }
}

impl State {
    /// The supervisor with the table that it feeds, which for a fan-in's child is its parent's.
    pub fn with_table(&self, supervisor: &Arc<Supervisor>) -> Arc<Supervisor> {
        match supervisor.fan_in().and_then(|parent| self.supervisor_or_deleted(&parent.name, parent.id)) {
            Some(parent) => Arc::new(Supervisor { table: parent.table.clone(), ..Supervisor::clone(supervisor) }),
            None => supervisor.clone(),
        }
    }

    /// None also once the parent is deleted.
    pub fn parent_of(&self, child: &Supervisor) -> Option<&Arc<Supervisor>> {
        let parent = child.parent.as_ref()?;
        self.undeleted(&parent.name, parent.id)
    }

    /// Those that are not deleted, in the order of their topics.
    pub fn children_of<'a>(&'a self, parent: &'a Supervisor) -> impl Iterator<Item = &'a Arc<Supervisor>> {
        parent.children.by_topic.values().filter_map(|child| self.undeleted(&child.name, child.id))
    }

    /// Those of them whose topics the parent's spec still names.
    pub fn matching_children<'a>(&'a self, parent: &'a Supervisor) -> impl Iterator<Item = &'a Arc<Supervisor>> {
        let selector = parent.spec.selector();
        self.children_of(parent).filter(move |child| selector.matches(&child.spec.source.topic))
    }

    fn undeleted(&self, name: &str, id: u64) -> Option<&Arc<Supervisor>> {
        self.supervisors.get(name).filter(|supervisor| supervisor.id == id)
    }

    /// The name of the supervisor that reads `topic` for `name`: its child, or itself.
    pub fn reader_of(&self, name: &str, topic: &str) -> Result<&str, Refusal> {
        let supervisor = self.supervisor(name)?;
        match supervisor.children.by_topic.get(topic) {
            Some(child) => Ok(&child.name),
            None if !supervisor.is_parent() && supervisor.spec.source.topic == topic => Ok(supervisor.name()),
            None => Err(Code::NotFound
                .because(format!("{name} reads no topic {topic:?}; `stoplog status {name}` lists what it reads"))),
        }
    }

    /// The supervisor of this name, for something that is about one topic.
    pub fn single_topic(&self, name: &str) -> Result<&Arc<Supervisor>, Refusal> {
        let supervisor = self.supervisor(name)?;
        if supervisor.is_parent() {
            return Err(Code::BadRequest.because(format!("{name} reads several topics; name one with --topic")));
        }
        Ok(supervisor)
    }

    /// The supervisor of this name with the table that it feeds, for something that is about one table.
    pub fn single_table(&self, name: &str) -> Result<Arc<Supervisor>, Refusal> {
        let supervisor = self.supervisor(name)?;
        if supervisor.spec.mapping() == Mapping::Template {
            return Err(Code::BadRequest.because(format!("{name} has a table per topic; name one with --topic")));
        }
        Ok(self.with_table(supervisor))
    }
}
