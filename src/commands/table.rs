//! `stoplog table`: what an operator does about a table in an outside catalog.

use anyhow::Result;
use stoplog_client::Call;
use stoplog_model::api::{AcceptRequest, SupervisorStatus};

use crate::commands::api::Api;
use crate::output::Page;

#[derive(clap::Subcommand)]
pub enum Table {
    /// End a halt by going on with the table as it now is
    ///
    /// A table that was dropped is created anew. Reading goes on from the cursor, so rows that the table has lost stay
    /// lost until `stoplog supervisor reset` reads them again.
    #[command(after_help = "Example:\n  stoplog table accept orders --reason \"rolled back a bad load on purpose\"")]
    Accept {
        /// The supervisor
        name: String,
        /// Why, for the log
        #[arg(long)]
        reason: String,
    },
}

impl Table {
    pub async fn run(self, api: &Api) -> Result<()> {
        let Self::Accept { name, reason } = self;
        let call = Call::post(&["supervisors", &name, "table", "accept"]).json(&AcceptRequest { reason });
        let describe = |status: SupervisorStatus| {
            Page::of(format!("{name}: it goes on from its cursor, with table {} as it now is", status.table.identifier))
        };
        api.show(call, describe).await
    }
}
