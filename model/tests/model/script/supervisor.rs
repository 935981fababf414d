//! A script's lines about the supervisor that it is using.

use stoplog_model::Period;
use stoplog_model::command::{Command, FilesCommand, Projected, SourceCommand, SupervisorCommand, TableCommand};
use stoplog_model::load::Adjustment;
use stoplog_model::segment::{TableKind, Writer};

use super::{Script, parse};
use crate::world::CLUSTER;

impl Script {
    pub(super) fn supervisor_command(&mut self, words: &[&str]) -> Command {
        let (observation, state) = (self.world.look(&self.name), &self.world.state);
        let supervisor =
            state.supervisors.get(&self.name).or(state.deleted_named(&self.name).last()).expect("a supervisor");
        let (table, directory) = (&supervisor.table.rows, supervisor.table.directory(TableKind::Rows));
        let name = self.name.clone();
        match words {
            ["match", topics @ ..] => {
                let topics = topics.iter().map(ToString::to_string).collect();
                Command::Match { parent: name, subject: supervisor.subject(), topics }
            }
            ["share", tasks] => {
                let share = Adjustment::Share { tasks_per_slot: parse(tasks), reason: "why".into() };
                Command::Source(name, SourceCommand::Adjust(share))
            }
            ["scale", count] => {
                let scale = Adjustment::Scale { count: parse(count), offsets_per_second: 1_000, reason: "why".into() };
                Command::Source(name, SourceCommand::Adjust(scale))
            }
            ["suspend"] => Command::Supervisor(name, SupervisorCommand::Suspend),
            ["resume"] => Command::Supervisor(name, SupervisorCommand::Resume),
            ["delete", "because", reason] => Command::Because {
                reason: (*reason).into(),
                then: Box::new(Command::Supervisor(name, SupervisorCommand::Delete)),
            },
            ["delete"] => Command::Supervisor(name, SupervisorCommand::Delete),
            ["upkeep"] => Command::Table(name, TableCommand::Upkeep { steady_now: self.world.now }),
            ["upkeep", "doubting", lead] => {
                Command::Table(name, TableCommand::Upkeep { steady_now: self.world.now - parse::<Period>(lead).0 })
            }
            ["catalog", words @ ..] => crate::outside::command(supervisor, words, self.world.now),
            ["accept", reason @ ..] => Command::Table(name, TableCommand::Accept { reason: reason.join(" ") }),
            ["checked" | "repair" | "reprocess", ..] => crate::reread::command(state, supervisor, words),
            ["erase", words @ ..] => crate::erase::command(supervisor, words),
            ["purge"] => Command::Supervisor(name, SupervisorCommand::Purge(supervisor.id)),
            ["purged"] => Command::Files(name, supervisor.id, FilesCommand::NotePurged),
            ["rewrite"] => Command::Table(name, TableCommand::Rewrite),
            ["undelete", id @ ..] => {
                Command::Supervisor(name, SupervisorCommand::Undelete(id.first().map(|id| parse(id))))
            }
            ["retry"] => Command::Table(name, TableCommand::RetryDeadLetters),
            ["skip"] => Command::Source(name, SourceCommand::Skip { observation, max_backfills: 1 }),
            ["backfill", verb] => Command::Source(name, SourceCommand::PauseBackfill(*verb == "pause")),
            ["reset", to, rest @ ..] => Command::Source(
                name,
                SourceCommand::Reset {
                    to: parse(to),
                    reason: "why".into(),
                    confirmed: rest == ["yes"],
                    dry_run: rest == ["dry-run"],
                    observation,
                },
            ),
            ["accept-truncate", after @ ..] => {
                Command::Source(name, crate::keyed::accept_truncate(after, &observation))
            }
            ["project", version, parent @ ..] => {
                let file = |version: &str| {
                    format!("{}{}.json", Writer::Projection(CLUSTER, parse(version)).prefix(&directory), parent.len())
                };
                Command::Files(
                    name,
                    supervisor.id,
                    FilesCommand::Project(Projected {
                        table: TableKind::Rows,
                        version: parse(version),
                        parent: if parent == ["outdated"] { None } else { table.metadata.clone() },
                        metadata: file(version),
                        through: self.world.state.head.seq,
                        epoch: supervisor.source.epoch,
                        complete_through: Some(self.world.now),
                        next_expiry: None,
                    }),
                )
            }
            ["condemn", files @ ..] => {
                let paths = files
                    .iter()
                    .map(|file| format!("{directory}/{}", file.replace('*', &CLUSTER.to_string())))
                    .chain(table.segments.keys().cloned());
                Command::Files(
                    name,
                    supervisor.id,
                    FilesCommand::Condemn {
                        table: TableKind::Rows,
                        metadata: table.metadata.clone().unwrap_or_default(),
                        paths: paths.collect(),
                    },
                )
            }
            ["deleted"] => {
                Command::Files(name, supervisor.id, FilesCommand::NoteDeleted { through: self.world.state.head.seq })
            }
            _ => panic!("no such command: {words:?}"),
        }
    }
}
