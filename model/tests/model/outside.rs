//! A transcript's `catalog` lines: what the leader finds or does in an outside catalog.

use stoplog_model::command::{Command, FilesCommand, OutsideCommand};
use stoplog_model::schema::Layout;
use stoplog_model::segment::TableKind;
use stoplog_model::state::{Home, Supervisor, Watermark};
use stoplog_model::{Hash, Head, Time};

/// `words` follow `catalog`. They are about the table of rows unless the last is `letters`.
pub fn command(supervisor: &Supervisor, words: &[&str], now: Time) -> Command {
    let (table, words) = match words {
        [words @ .., "letters"] => (TableKind::DeadLetters, words),
        words => (TableKind::Rows, words),
    };
    let (files, spec_version) = (supervisor.table.files(table), supervisor.spec_version);
    let command = match words {
        ["attach", uuid] => {
            let home = Home { uuid: (*uuid).into(), location: format!("s3://theirs/{uuid}") };
            OutsideCommand::Attach { table, home, watermark: None }
        }
        ["fit"] => {
            let mut schema = supervisor.table.schema.declare(&supervisor.spec).expect("it fits");
            schema.required.insert(1);
            OutsideCommand::Fit { spec_version, schema, layout: Layout::default() }
        }
        ["commit"] => {
            let event = Head { seq: files.changed, hash: Hash::default() };
            let watermark =
                Watermark { supervisor: supervisor.table.writer(), event, snapshot_id: 7, sequence_number: 1 };
            let complete_through = Some((supervisor.source.epoch, now));
            OutsideCommand::NoteCommitted { table, watermark, metadata: "1.json".into(), complete_through }
        }
        ["disturb"] => {
            let paths = files.projected_paths().into_iter().take(1).collect();
            OutsideCommand::Release { table, through: files.projected, paths }
        }
        ["abandon"] => {
            let waiting = files.unprojected.iter().flat_map(|(_, change)| &change.added);
            OutsideCommand::Abandon { table, paths: waiting.map(|segment| segment.path.clone()).collect() }
        }
        ["halt"] => OutsideCommand::Halt { spec_version, error: "it was dropped".into() },
        _ => panic!("no such command: catalog {words:?}"),
    };
    Command::Files(supervisor.name().into(), supervisor.id, FilesCommand::Outside(command))
}
