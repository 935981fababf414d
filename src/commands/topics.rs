//! `--topic`, and the status of a supervisor that reads several topics.

use stoplog_client::Call;
use stoplog_model::api::{SupervisorStatus, TopicStatus};
use stoplog_model::schema::TOPIC_COLUMN;

use crate::output::{Page, count, or_dash};

/// A supervisor, or one of its topics.
#[derive(clap::Args)]
pub struct Named {
    pub name: String,
    /// One topic of a spec that has `topics` or `pattern`
    #[arg(long, value_name = "TOPIC")]
    pub topic: Option<String>,
}

impl Named {
    pub fn get(&self, route: &[&str]) -> Call {
        Call::get(&self.path(route)).query("topic", self.topic.as_ref())
    }

    pub fn post(&self, route: &[&str]) -> Call {
        Call::post(&self.path(route)).query("topic", self.topic.as_ref())
    }

    pub fn delete(&self) -> Call {
        Call::delete(&self.path(&[])).query("topic", self.topic.as_ref())
    }

    fn path<'a>(&'a self, route: &[&'a str]) -> Vec<&'a str> {
        [&["supervisors", self.name.as_str()], route].concat()
    }
}

/// As a command line names it.
impl std::fmt::Display for Named {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.topic {
            Some(topic) => write!(f, "{} --topic {topic}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// The fan-in whose table has this supervisor's rows, if it is a child of one.
pub fn fan_in_of(status: &SupervisorStatus) -> Option<&str> {
    let has_topic_column = status.columns.iter().any(|column| column.name == TOPIC_COLUMN);
    status.parent.as_deref().filter(|_| has_topic_column)
}

/// Trouble comes first.
pub fn table(page: &mut Page, status: &SupervisorStatus) {
    let mut topics: Vec<_> = status.topics.iter().collect();
    topics.sort_by_key(|topic| topic.error.is_none());
    let row = |topic: &TopicStatus| {
        [
            topic.topic.clone(),
            if topic.matches { topic.state.to_string() } else { format!("{}, no longer named", topic.state) },
            or_dash(topic.lag.map(count)),
            count(topic.owed),
            count(topic.rows),
            count(topic.dead_letters),
            or_dash(topic.complete_through),
            topic.supervisor.clone(),
        ]
    };
    let header = ["TOPIC", "STATE", "LAG", "OWED", "ROWS", "DEAD LETTERS", "COMPLETE THROUGH", "SUPERVISOR"];
    page.table(&header, topics.into_iter().map(row));
}
