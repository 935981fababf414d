//! What keeps the leader from bringing an outside table up to date.

use stoplog_model::Refusal;
use stoplog_model::protocol::Wait;
use stoplog_model::segment::TableKind;
use stoplog_model::state::Supervisor;

use super::catalog_name;

pub(super) enum Setback {
    /// Another writer or the log was first. The next look will do.
    Overtaken,
    /// The catalog or the store fails, and may stop failing.
    Failing(Wait, String),
    /// A person has to act.
    Fault(TableKind, Fault),
}

pub(super) enum Fault {
    Dropped,
    /// How that shows.
    Replaced(&'static str),
    RolledBack,
    /// Whose watermark it has.
    ForeignWatermark(String),
    /// The location of a file that was removed before it could be committed.
    FileMissing(String),
    Misfit(String),
    KeyedFilesChanged,
}

impl From<stoplog_catalog::Error> for Setback {
    fn from(error: stoplog_catalog::Error) -> Self {
        match error {
            stoplog_catalog::Error::Store(error) => error.into(),
            error if error.is_conflict() => Self::Overtaken,
            error => Self::Failing(Wait::Catalog, error.to_string()),
        }
    }
}

impl From<stoplog_warehouse::Error> for Setback {
    fn from(error: stoplog_warehouse::Error) -> Self {
        Self::Failing(Wait::Warehouse, error.to_string())
    }
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        match refusal.code {
            stoplog_model::Code::WarehouseUnavailable => Self::Failing(Wait::Warehouse, refusal.message),
            _ => Self::Overtaken,
        }
    }
}

impl Fault {
    /// The cause of the halt, and the ways on.
    pub fn explain(&self, supervisor: &Supervisor, kind: TableKind) -> String {
        let name = supervisor.name();
        let table = format!("table {} in catalog {}", supervisor.spec.identifier(kind), catalog_name(supervisor));
        let resume = format!("`stoplog supervisor resume {name}`");
        let (cause, remedy) = match self {
            Self::Misfit(problem) => {
                return format!(
                    "{table} does not fit: {problem}. Change the table and run {resume}, or apply another spec"
                );
            }
            Self::KeyedFilesChanged => {
                return format!(
                    "{table} is keyed, and another writer has added, rewritten or deleted rows. Roll it back to \
                     Stoplog's last snapshot and run {resume}; or drop it, run `stoplog table accept {name} --reason \
                     \"...\"`, and fill it again with `stoplog supervisor reset {name} --to earliest --reason \"...\"`"
                );
            }
            Self::Dropped => ("was dropped".into(), "Put it back"),
            Self::Replaced(sign) => (format!("was replaced: {sign}"), "Put the former table back"),
            Self::RolledBack => ("was rolled back past Stoplog's last commit".into(), "Undo the rollback"),
            Self::ForeignWatermark(writer) => (
                format!("has a watermark of {writer} that is not in this cluster's log, so something else writes it"),
                "Stop that, put the table back as it was",
            ),
            Self::FileMissing(location) => {
                (format!("lacks {location}, which was removed before its commit"), "Put the file back")
            }
        };
        format!(
            "{table} {cause}. {remedy} and run {resume}; or go on with the table as it now is, without the rows that it \
             lacks: `stoplog table accept {name} --reason \"...\"`. `stoplog supervisor reset` can then read those again"
        )
    }
}
