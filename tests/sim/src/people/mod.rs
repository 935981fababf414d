//! The operators. They use the HTTP API through the product's own client, and nothing else.

mod blockade;
mod erases;
pub mod families;
mod members;
mod orders;
mod past;
mod reads;
mod rereads;
mod truncates;

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;
use stoplog_client::{Call, Client, Error};
use stoplog_model::Code;
use stoplog_model::api::{ClusterStatus, SupervisorState, SupervisorStatus};
use stoplog_model::event::PauseReason;

pub use self::blockade::Blockade;
pub use self::members::WIPE;
pub use self::orders::Order;
use crate::fake::{Place, WAREHOUSE, Wire};
use crate::machine::Hardware;
use crate::run::{is_past_storm, is_producing};
use crate::world::{is_stormy, require, rest, say, set_stormy, world};

/// Founds the cluster, works it through the storm, and returns once it has caught up.
pub async fn operate(hardware: Arc<Hardware>) {
    let servers = Place::COORDINATORS.map(|place| place.to_string()).into();
    let client = Client::new(Arc::new(Wire(Place::Operator)), hardware, servers, None);
    found(&client).await;
    for name in world().profile.supervisors {
        while send(&client, orders::apply(name)).await.is_err() {}
    }
    if !is_stormy() && !is_past_storm() {
        set_stormy(true);
    }
    for place in Place::COORDINATORS {
        tokio::spawn(reads::keep_reading(client.at(&place.to_string())));
    }
    futures::join!(
        orders::give(&client),
        orders::give(&client),
        members::change(&client),
        upgrade(&client),
        families::work(&client),
        move_to_catalog(&client),
        blockade::watch(&client),
        truncates::accept_each(&client)
    );
    while is_producing() || !catches_up(&client).await {
        rest(200..400).await;
    }
}

async fn found(client: &Client) {
    let init = json!({ "warehouse": WAREHOUSE, "addresses": ["c0", "c1", "c2"] });
    let call = Call::post(&["cluster", "init"]).query("format", world().profile.upgrade_after.map(|_| 1)).json(&init);
    while send(&client.at("c0"), call.clone()).await.is_err()
        && read::<ClusterStatus>(client, &["cluster"]).await.is_none()
    {
        rest(50..300).await;
    }
}

/// It is refused while any coordinator is down, so it is asked for until it works.
async fn upgrade(client: &Client) {
    let Some(after) = world().profile.upgrade_after else { return };
    rest(after..after + 1).await;
    while send(client, Call::post(&["cluster", "upgrade"])).await.is_err() {
        rest(100..500).await;
    }
}

async fn move_to_catalog(client: &Client) {
    let Some(after) = world().profile.catalog_from.filter(|after| *after > 0) else { return };
    rest(after..after + 1).await;
    for name in world().profile.supervisors {
        while send(client, orders::apply(name)).await.is_err() {}
    }
}

/// Sends a change, and sends it again under the same key until it is answered.
async fn send(client: &Client, call: Call) -> Result<(), Error> {
    let story = format!("{call:?}");
    say(format_args!("ORDER {story}"));
    let outcome = client.send(call.timeout(Duration::from_secs(3)).patience(Duration::MAX)).await;
    if let Err(error) = &outcome {
        say(format_args!("REFUSED {error}"));
        let is_a_mistake = matches!(error.code(), None | Some(Code::Internal | Code::InvalidSpec | Code::BadRequest));
        require!(!is_a_mistake, "api", "{story}: {error}");
    }
    outcome.map(drop)
}

/// Asks each of the client's coordinators once.
async fn read<T: DeserializeOwned>(client: &Client, path: &[&str]) -> Option<T> {
    let reply = client.send(Call::get(path).timeout(Duration::from_secs(4)).patience(Duration::ZERO)).await.ok()?;
    Some(reply.json().expect("the answer has its documented shape"))
}

/// Undoes only what people have asked for, and accepts what Kafka has lost. The rest must recover by itself.
async fn catches_up(client: &Client) -> bool {
    let Some(cluster) = read::<ClusterStatus>(client, &["cluster"]).await else { return false };
    let Some(supervisors) = read::<Vec<SupervisorStatus>>(client, &["supervisors"]).await else { return false };
    let drained = cluster.workers.iter().filter(|worker| worker.drained);
    let mut repairs: Vec<_> = drained.map(|worker| Call::post(&["workers", &worker.name, "undrain"])).collect();
    for supervisor in &supervisors {
        match supervisor.state {
            SupervisorState::Halted if !supervisor.several_topics => repairs.push(
                truncates::accept(&supervisor.name).unwrap_or_else(|| orders::reset(&supervisor.name, "earliest")),
            ),
            SupervisorState::Suspended => repairs.push(Call::post(&["supervisors", &supervisor.name, "resume"])),
            _ => {}
        }
        repairs.extend(orders::lift_rate_limits(client, supervisor).await);
        repairs.extend(families::repairs(supervisor));
        repairs.extend(rereads::repair_if_harmed(supervisor));
        repairs.extend(erases::discard_if_held(supervisor));
        for task in &supervisor.tasks {
            if matches!(task.pause_reason, Some(PauseReason::Operator | PauseReason::Hold)) {
                repairs.push(Call::post(&["tasks", &task.id.to_string(), "resume"]));
            }
        }
    }
    let is_calm = repairs.is_empty()
        && !supervisors.iter().any(rereads::is_under_way)
        && supervisors.iter().all(|supervisor| supervisor.erases.is_empty())
        && cluster.workers.len() == world().profile.workers
        && cluster.members.iter().all(|member| member.reachable && member.lag.is_some_and(|lag| lag < 5))
        && supervisors.iter().all(|supervisor| supervisor.lag == Some(0) && !supervisor.retrying_dead_letters);
    for repair in repairs {
        drop(send(client, repair).await);
    }
    say(format_args!("WAITING calm={is_calm} {:?}", world().history.get().arrears()));
    is_calm && reads::compare_state(client).await && world().history.get().arrears().is_none()
}
