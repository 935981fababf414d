//! Records what the leader has concluded from a source's load.

use super::{Decision, brief};
use crate::event::Event;
use crate::load::Adjustment;

impl Decision<'_> {
    /// Format 1 has a whole slot for each task, and no `count = "auto"`.
    pub(super) fn adjust(&mut self, name: &str, adjustment: &Adjustment) {
        let supervisor = self.supervisor(name);
        let event = match *adjustment {
            _ if self.state.format < 2 => return,
            Adjustment::Share { tasks_per_slot, ref reason } => {
                if supervisor.source.tasks_per_slot == Some(tasks_per_slot) {
                    return;
                }
                Event::ShareChanged { tasks_per_slot, reason: brief(reason) }
            }
            Adjustment::Scale { count, offsets_per_second, ref reason } => {
                let (tasks, from) = (&supervisor.spec.tasks, supervisor.task_count());
                if !tasks.is_auto() || count == from || !(1..=tasks.most()).contains(&count) {
                    return;
                }
                Event::TasksScaled { from, count, offsets_per_second, reason: brief(reason) }
            }
        };
        self.emit(name, event);
    }
}
