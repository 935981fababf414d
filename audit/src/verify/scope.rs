//! Which supervisors a check of one name takes in.

use anyhow::Result;
use stoplog_model::event::Event;
use stoplog_model::spec::Mapping;

use super::Audit;

/// A child's name starts with at least this much of its parent's, however it is cut.
const NAME_BYTES_SHARED: usize = 100;

impl Audit<'_> {
    /// Whether the events of the supervisor `name` are entered. A parent needs its children, and a fan-in's child needs
    /// the whole fan-in.
    pub(super) fn follows(&mut self, name: &str, event: &Event) -> bool {
        let Some(wanted) = &self.checks.supervisor else { return true };
        if let Event::SupervisorCreated { spec, parent, .. } = event {
            let shared = &name[..name.floor_char_boundary(NAME_BYTES_SHARED)];
            let may_be_its_fan_in = spec.mapping() == Mapping::FanIn && wanted.starts_with(shared);
            let is_child = parent.as_ref().is_some_and(|parent| parent == wanted || self.relatives.contains(parent));
            if may_be_its_fan_in || is_child {
                self.relatives.insert(name.into());
            }
        }
        name == wanted || self.relatives.contains(name)
    }

    /// The supervisors that have the tables to check, and the one topic of a fan-in that is asked about.
    pub(super) fn tables_to_check(&self) -> Result<(Vec<String>, Option<String>)> {
        let state = &self.state;
        let Some(name) = &self.checks.supervisor else {
            let owners = state.supervisors.values().filter(|supervisor| supervisor.has_table());
            return Ok((owners.map(|owner| owner.name().into()).collect(), None));
        };
        let name = match &self.checks.topic {
            Some(topic) => state.reader_of(name, topic)?,
            None => name,
        };
        let supervisor = state.supervisor(name)?;
        if supervisor.spec.mapping() == Mapping::Template {
            return Ok((state.children_of(supervisor).map(|child| child.name().into()).collect(), None));
        }
        let only = supervisor.fan_in().map(|_| supervisor.spec.source.topic.clone());
        Ok((vec![supervisor.table_owner().into()], only))
    }
}
