//! `stoplog task`: a command for each task route.

use anyhow::Result;
use stoplog_client::Call;
use stoplog_model::api::{Status, TaskStatus};
use stoplog_model::span::spell;
use stoplog_model::spec::Position;
use stoplog_model::{Offsets, Period, Time};

use crate::commands::api::Api;
use crate::output::{self, Page, note, or_dash, shorten};

const ACCEPTED: u16 = 202;
const OFFSETS_WIDTH: usize = 48;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the unfinished tasks
    List {
        /// Only this supervisor's
        #[arg(long, value_name = "NAME")]
        supervisor: Option<String>,
        /// Also those that ended lately
        #[arg(long)]
        all: bool,
    },
    /// Show a task, with its outcome and reason
    Show { id: String },
    /// Print its status
    Status { id: String },
    /// Print when it started
    StartTime { id: String },
    /// Print the next offsets that it will read
    Offsets { id: String },
    /// Print its furthest assigned ends
    Ends { id: String },
    /// Pause it, and print where it stands
    #[command(after_help = "Example:\n  stoplog task pause t12 --timeout 5m")]
    Pause {
        id: String,
        /// Resume by itself after this long
        #[arg(long, value_name = "PERIOD")]
        timeout: Option<Period>,
    },
    /// Lift a pause or a hold
    Resume { id: String },
    /// End it; a running supervisor starts another
    Stop {
        id: String,
        /// Publish what it has read, instead of dropping that
        #[arg(long)]
        publish: bool,
    },
    /// Set the ends of its group, which publishes there and ends
    #[command(after_help = "Examples:\n  stoplog task set-end t12 0=120,1=87\n  stoplog task set-end t12 0=500 --hold")]
    SetEnd {
        id: String,
        /// The next offset to read for some or all partitions, like 0=120,1=87
        #[arg(value_parser = offsets)]
        offsets: Offsets,
        /// Stay paused at these ends until the next set-end or resume
        #[arg(long)]
        hold: bool,
    },
}

fn offsets(text: &str) -> Result<Offsets, &'static str> {
    match text.parse() {
        Ok(Position::Offsets(offsets)) => Ok(offsets),
        _ => Err("write them as PARTITION=OFFSET, like 0=120,1=87"),
    }
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<()> {
        let offsets = |offsets: Offsets| Page::of(spell(&offsets));
        let brief = |task: TaskStatus| Page::of(format!("{}: {}", task.id, status(&task)));
        match self {
            Self::List { supervisor, all } => {
                let call = Call::get(&["tasks"]).query("supervisor", supervisor).query("all", all.then_some(true));
                let none = if all { "There are no tasks." } else { "No task is running; --all lists ended ones." };
                api.show(call, |tasks: Vec<_>| Page::listing(&HEADER, tasks.iter().map(row), none)).await
            }
            Self::Show { id } => api.show(Call::get(&["tasks", &id]), describe).await,
            Self::Status { id } => api.show(Call::get(&["tasks", &id, "status"]), |s: Status| Page::of(s)).await,
            Self::StartTime { id } => match api.client.send(Call::get(&["tasks", &id, "time", "start"])).await? {
                reply if !reply.0.body().is_empty() => api.print(&reply, |time: Time| Page::of(time)),
                _ => output::say(if api.json { "null" } else { "not started" }),
            },
            Self::Offsets { id } => api.show(Call::get(&["tasks", &id, "offsets", "current"]), offsets).await,
            Self::Ends { id } => api.show(Call::get(&["tasks", &id, "offsets", "end"]), offsets).await,
            Self::Pause { id, timeout } => {
                let millis = timeout.map(|period| period.0.as_millis());
                let reply = api.client.send(Call::post(&["tasks", &id, "pause"]).query("timeout", millis)).await?;
                if reply.0.status() == ACCEPTED {
                    note(format!("{id} has not paused yet, so these offsets are not exact; the request stands"));
                }
                api.print(&reply, offsets)
            }
            Self::Resume { id } => api.show(Call::post(&["tasks", &id, "resume"]), brief).await,
            Self::Stop { id, publish } => {
                api.show(Call::post(&["tasks", &id, "stop"]).query("publish", Some(publish)), brief).await
            }
            Self::SetEnd { id, offsets: ends, hold } => {
                let call = Call::post(&["tasks", &id, "offsets", "end"]).query("finish", Some(!hold)).json(&ends);
                api.show(call, offsets).await
            }
        }
    }
}

pub const HEADER: [&str; 7] = ["TASK", "SUPERVISOR", "KIND", "WORKER", "STATUS", "OFFSETS", "REASON"];

pub fn row(task: &TaskStatus) -> [String; 7] {
    [
        task.id.to_string(),
        task.supervisor.clone(),
        task.kind.to_string(),
        task.worker.clone(),
        status(task),
        or_dash(spelled(&task.current).map(|offsets| shorten(&offsets, OFFSETS_WIDTH))),
        or_dash(task.reason.as_ref()),
    ]
}

fn spelled(offsets: &Offsets) -> Option<String> {
    (!offsets.is_empty()).then(|| spell(offsets))
}

fn status(task: &TaskStatus) -> String {
    task.pause_reason.map_or_else(|| task.status.to_string(), |reason| format!("{} ({reason})", task.status))
}

fn describe(task: TaskStatus) -> Page {
    let mut page = Page::default();
    page.facts([
        ("Task", Some(format!("{} ({})", task.id, task.kind))),
        ("Supervisor", Some(format!("{}, spec version {}", task.supervisor, task.spec_version))),
        ("Group", task.group.map(|group| group.to_string())),
        ("Worker", Some(task.worker.clone())),
        ("Status", Some(status(&task))),
        ("Reason", task.reason.clone()),
        ("Paused until", task.paused_until.map(|time| time.to_string())),
        ("Offsets", spelled(&task.current)),
        ("Ends", spelled(&task.end)),
        ("Assigned", Some(task.assigned_at.to_string())),
        ("Started", task.started_at.map(|time| time.to_string())),
        ("Ended", task.ended_at.map(|time| time.to_string())),
    ]);
    page
}
