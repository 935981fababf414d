//! `stoplog cluster`: coordinators and workers.

use std::time::Duration;

use anyhow::Result;
use stoplog_client::{Call, Error};
use stoplog_model::api::{AddMember, ClusterStatus, InitRequest, MemberStatus, NodeStatus, TransferLeader};
use stoplog_model::format::FORMAT;
use stoplog_model::{Code, VERSION};
use stoplog_warehouse::Warehouse;

use crate::commands::api::{self, Api, Options};
use crate::output::{Page, counted, list, note, or_dash};

/// A restore replays the whole archive, and a new member copies the whole state.
const LONG_CALL: Duration = Duration::from_secs(60 * 60);

const TASKS_LISTED_MAX: usize = 32;
const DRAIN_POLL_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a cluster of running coordinators, once
    #[command(after_help = "Example:\n  stoplog cluster init --warehouse s3://lake/stoplog c1:7411 c2:7411 c3:7411")]
    Init {
        #[command(flatten)]
        founding: Founding,
        /// Start in an older format, so that nodes of an older release can join
        #[arg(long, value_name = "N")]
        format: Option<u32>,
    },
    /// Show the leader, the members and the workers
    Status,
    /// Add a running coordinator, which votes once it has caught up
    #[command(after_help = "Example:\n  stoplog cluster add c4:7411")]
    Add {
        #[arg(value_name = "ADDR", value_parser = api::Address)]
        address: String,
    },
    /// Remove a coordinator
    Remove { name: String },
    /// Hand the leadership to a coordinator
    TransferLeader { name: String },
    /// Move a worker's tasks away, and give it no more
    Drain {
        worker: String,
        /// Return only once it runs no task
        #[arg(long)]
        wait: bool,
    },
    /// Give a drained worker tasks again
    Undrain { worker: String },
    /// Raise the cluster's format, once every node runs this release. There is no way back
    Upgrade,
    /// Make a new cluster of empty coordinators from a warehouse's event archive
    #[command(after_help = "Example:\n  stoplog cluster restore --warehouse s3://lake/stoplog c1:7411 c2:7411 c3:7411")]
    Restore(Founding),
}

#[derive(clap::Args)]
pub struct Founding {
    /// A directory that every node can reach, or an s3://, gs:// or abfss:// URL
    #[arg(long, value_name = "URL")]
    pub warehouse: String,
    /// Every founding coordinator
    #[arg(value_name = "ADDR", required = true, value_delimiter = ',', value_parser = api::Address)]
    pub addresses: Vec<String>,
}

impl Command {
    pub async fn run(self, options: &Options) -> Result<()> {
        let servers = match &self {
            Self::Init { founding, .. } | Self::Restore(founding) => &founding.addresses[..1],
            _ => &options.server,
        };
        let api = Api::at(servers.to_vec(), options)?;
        let call = match self {
            Self::Init { founding, format } => founding.call(&api, "init").await?.query("format", format),
            Self::Restore(founding) => {
                let call = founding.call(&api, "restore").await?;
                note("replaying the archive; a long history takes minutes");
                call
            }
            Self::Status => Call::get(&["cluster"]),
            Self::Upgrade => return upgrade(&api).await,
            Self::Add { address } => {
                Call::post(&["cluster", "members"]).json(&AddMember { address }).timeout(LONG_CALL)
            }
            Self::Remove { name } => Call::delete(&["cluster", "members", &name]),
            Self::TransferLeader { name } => Call::post(&["cluster", "leader"]).json(&TransferLeader { name }),
            Self::Drain { worker, wait } => return drain(&api, &worker, wait).await,
            Self::Undrain { worker } => Call::post(&["workers", &worker, "undrain"]),
        };
        api.show(call, describe).await
    }
}

async fn upgrade(api: &Api) -> Result<()> {
    match api.client.send(Call::post(&["cluster", "upgrade"])).await {
        // A coordinator of release 0.1.0 has no such route, and so cannot name who holds the upgrade back.
        Err(error) if error.code() == Some(Code::NotFound) => {
            let cluster: ClusterStatus = api.ask(Call::get(&["cluster"])).await?;
            let old = cluster.members.iter().filter_map(|member| Some((&member.name, member.version.as_ref()?)));
            let old = old
                .filter(|(_, version)| *version != VERSION)
                .map(|(name, version)| format!("coordinator {name} runs {version}"));
            let problem = format!("format {FORMAT} needs release {VERSION} on every node, but {}", or_dash(list(old)));
            Err(Error::from(Code::Conflict.because(problem)).into())
        }
        reply => api.print(&reply?, describe),
    }
}

async fn drain(api: &Api, name: &str, wait: bool) -> Result<()> {
    let mut reply = api.client.send(Call::post(&["workers", name, "drain"])).await?;
    let tasks_left = |cluster: &ClusterStatus| {
        cluster.workers.iter().find(|worker| worker.name == name).map_or(0, |worker| worker.tasks.len())
    };
    let cluster: ClusterStatus = reply.json()?;
    let others = cluster.workers.iter().filter(|worker| !worker.drained && worker.fault.is_none());
    let free: f64 = others.map(|worker| (f64::from(worker.slots) - worker.used()).max(0.0)).sum();
    if cluster.workers.iter().any(|worker| worker.name == name && worker.used() > free) {
        let (tasks, slots) = (counted(tasks_left(&cluster) as u64, "task"), counted(free as u64, "free slot"));
        note(format!("warning: {name} has {tasks}, and the other workers have {slots}; what finds none is not read"));
    }
    while wait && tasks_left(&reply.json()?) > 0 {
        tokio::time::sleep(DRAIN_POLL_EVERY).await;
        reply = api.client.send(Call::get(&["cluster"])).await?;
    }
    api.print(&reply, describe)
}

impl Founding {
    /// The call to `route`, once every founder answers: they may have been started a moment ago.
    pub async fn call(self, api: &Api, route: &str) -> Result<Call> {
        let warehouse = Warehouse::normalize(&self.warehouse)?;
        for address in &self.addresses {
            api.client.at(address).send(Call::get(&["node"])).await?.json::<NodeStatus>()?;
        }
        let request = InitRequest { warehouse, addresses: self.addresses };
        Ok(Call::post(&["cluster", route]).json(&request).timeout(LONG_CALL))
    }
}

fn describe(cluster: ClusterStatus) -> Page {
    let member = |member: &MemberStatus| {
        let role = match member.voter {
            _ if member.name == cluster.leader => "leader",
            true => "follower",
            false => "learner",
        };
        let reachable = if member.reachable { "yes" } else { "NO" };
        let (version, lag) = (or_dash(member.version.as_ref()), or_dash(member.lag));
        [member.name.clone(), member.address.clone(), role.into(), reachable.into(), version, lag]
    };
    let workers = cluster.workers.iter().map(|worker| {
        let state = match (worker.drained, &worker.fault) {
            (true, _) if worker.tasks.is_empty() => "drained",
            (true, _) => "draining",
            (false, Some(_)) => "faulty",
            (false, None) => "active",
        };
        let slots = format!("{}/{}", (worker.used() * 100.0).ceil() / 100.0, worker.slots);
        let tasks = match worker.tasks.len() {
            ..=TASKS_LISTED_MAX => or_dash(list(&worker.tasks)),
            many => counted(many as u64, "task"),
        };
        [worker.name.clone(), state.into(), worker.version.clone(), slots, tasks]
    });
    let mut page = Page::default();
    page.facts([
        ("Cluster", Some(format!("{}, format {}", cluster.id, cluster.format))),
        ("Leader", Some(format!("{}, term {}", cluster.leader, cluster.term))),
        ("Warehouse", Some(cluster.warehouse.clone())),
        ("Last event", Some(format!("{}:{}", cluster.head.seq, cluster.head.hash))),
        ("Archived", Some(format!("through event {}", cluster.archived))),
        ("Archive error", cluster.archive_error.clone()),
    ]);
    page.table(&["COORDINATOR", "ADDRESS", "ROLE", "REACHABLE", "VERSION", "LAG"], cluster.members.iter().map(member));
    page.table(&["WORKER", "STATE", "VERSION", "SLOTS", "TASKS"], workers);
    for (name, fault) in cluster.workers.iter().filter_map(|worker| Some((&worker.name, worker.fault.as_ref()?))) {
        page.gap().line(format!("{name} takes no tasks: {fault}"));
    }
    for member in cluster.members.iter().filter(|member| member.format.is_some_and(|format| format < cluster.format)) {
        let (name, format) = (&member.name, cluster.format);
        page.gap()
            .line(format!("{name} runs a release that cannot read format {format}, and takes no part. Upgrade it."));
    }
    if cluster.format < FORMAT {
        page.gap()
            .line(format!("Once every node runs {VERSION}, `stoplog cluster upgrade` raises the format to {FORMAT}."));
    }
    if cluster.workers.is_empty() {
        page.gap().line("No worker has joined. Start one with `stoplog worker --config FILE`.");
    }
    page
}
