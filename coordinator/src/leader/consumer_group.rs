//! Shows a source's cursor to Kafka's lag tools, as a consumer group's offsets. Another pipeline's are left alone.

use stoplog_kafka::{Committer, Kafka, Topic, lacks_group_acl};
use stoplog_model::Offsets;
use stoplog_model::format::{FORMAT, Format};
use stoplog_model::spec::{Position, Spec};
use stoplog_model::state::Supervisor;

#[derive(Default)]
pub(super) struct ConsumerGroup {
    /// The group, and the cursor that it was last given.
    shown: Option<(String, Offsets)>,
    /// The last try did not bring it up to date.
    is_behind: bool,
}

impl ConsumerGroup {
    pub fn is_shown(&self) -> bool {
        self.shown.is_some() && !self.is_behind
    }

    /// Returns a warning if the group is someone else's, or the login may not use it.
    pub async fn show_cursor(
        &mut self,
        kafka: &dyn Kafka,
        topic: &Topic,
        supervisor: &Supervisor,
    ) -> Result<Option<String>, String> {
        match self.commit_cursor(kafka, topic, supervisor).await {
            Err(error) if lacks_group_acl(&error, &supervisor.spec.consumer_group()) => {
                Ok(Some(format!("lag tools cannot see the cursor: {error}")))
            }
            outcome => outcome,
        }
    }

    async fn commit_cursor(
        &mut self,
        kafka: &dyn Kafka,
        topic: &Topic,
        supervisor: &Supervisor,
    ) -> Result<Option<String>, String> {
        let (group, cursor) = (supervisor.spec.consumer_group(), &supervisor.source.cursor);
        let shown = self.shown.as_ref().filter(|(shown_in, _)| *shown_in == group).map(|(_, shown)| shown);
        self.is_behind = shown != Some(cursor);
        if cursor.is_empty() || !self.is_behind {
            return Ok(None);
        }
        if shown.is_none()
            && supervisor.spares_foreign_offsets
            && let Some(warning) = foreign_offsets(kafka, topic, &supervisor.spec, FORMAT).await?
        {
            return Ok(Some(warning));
        }
        kafka.commit(topic, &group, cursor).await?;
        self.shown = Some((group, cursor.clone()));
        self.is_behind = false;
        Ok(None)
    }
}

/// A warning, if the group that `spec` names has offsets which Stoplog did not commit. A spec that starts from that
/// very group takes it over.
pub(crate) async fn foreign_offsets(
    kafka: &dyn Kafka,
    topic: &Topic,
    spec: &Spec,
    format: Format,
) -> Result<Option<String>, String> {
    let Some(group) = &spec.source.consumer_group else { return Ok(None) };
    if spec.source.start == Position::Group(group.clone()) {
        return Ok(None);
    }
    let fate = if format >= 2 { "are left alone" } else { "will be overwritten, as the cluster is in format 1" };
    Ok(match kafka.committed(topic, group).await?.committer {
        Committer::Nobody | Committer::Stoplog => None,
        Committer::Unmarked | Committer::Other => Some(format!(
            "the consumer group {group} has offsets that Stoplog did not commit. They {fate}, and do not say \
             where reading starts. To go on from them, set `start = {{ group = \"{group}\" }}`"
        )),
    })
}
