//! Checks that two nodes mean the same warehouse by its URL: one writes a file there, and the other looks for it.
//! A new coordinator also tries to create that file, which the store must refuse.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stoplog_client::Call;
use stoplog_log::Member;
use stoplog_model::protocol::probe_path;
use stoplog_model::spec::check_name;
use stoplog_model::{Code, Refusal};

use super::Members;
use crate::refusals::warehouse_unavailable;

pub(crate) const PROBE_ROUTE: &str = "/internal/probe";
const PATIENCE: Duration = Duration::from_secs(10);

/// Asks a node to look for the probe file that another has put in a warehouse.
#[derive(Serialize, Deserialize)]
pub(crate) struct Probe {
    pub warehouse: String,
    pub name: String,
}

impl Members {
    pub(super) async fn check_same_warehouse(
        &self,
        url: &str,
        members: impl IntoIterator<Item = &Member>,
    ) -> Result<(), Refusal> {
        // Its own, in case another check runs at the same time.
        let name = format!("{:016x}", self.host.random());
        let (warehouse, path) = (self.store.open(url)?, probe_path(&name));
        warehouse.create(&path, <_>::default()).await.map_err(warehouse_unavailable)?;
        let call = Call::internal(PROBE_ROUTE, &Probe { warehouse: url.into(), name })
            .timeout(PATIENCE)
            .patience(Duration::ZERO);
        let others = members.into_iter().filter(|member| member.name != self.config.name);
        let asks: Vec<_> = others.map(|member| self.ask_to_look(member, call.clone())).collect();
        let seen = futures::future::try_join_all(asks).await;
        warehouse.delete(&[path]).await.map_err(warehouse_unavailable)?;
        seen.map(drop)
    }

    async fn ask_to_look(&self, member: &Member, call: Call) -> Result<(), Refusal> {
        match self.peers.client.at(&member.address).send(call).await {
            // Release 0.1.0 has no such route.
            Err(error) if error.code() != Some(Code::NotFound) => {
                Err(Code::Conflict.because(format!("the coordinator {} cannot be a member: {error}", member.name)))
            }
            _ => Ok(()),
        }
    }

    /// As a coordinator that is to become a member. It may reach the store in another way than the others do.
    pub async fn check_as_newcomer(&self, probe: &Probe) -> Result<(), Refusal> {
        self.look_for(probe).await?;
        let (warehouse, path) = (self.store.open(&probe.warehouse)?, probe_path(&probe.name));
        warehouse.check_not_overwritten(&path).await.map_err(warehouse_unavailable)
    }

    /// Refuses with `WrongCluster` if the file is not there.
    pub async fn look_for(&self, Probe { warehouse, name }: &Probe) -> Result<(), Refusal> {
        check_name(name).map_err(|problem| Code::BadRequest.because(problem))?;
        match self.store.open(warehouse)?.get(&probe_path(name)).await {
            Ok(_) => Ok(()),
            Err(error) if error.is_not_found() => Err(Code::WrongCluster.because(format!(
                "the warehouse {warehouse} is not the same place on every node: a file that one wrote there is missing \
                 on {}. Mount one shared directory at that path everywhere, or use one bucket",
                self.config.name
            ))),
            Err(error) => Err(warehouse_unavailable(error)),
        }
    }
}
