//! An operator who replaces coordinators, one at a time, and moves the leadership.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use stoplog_client::{Call, Client};
use stoplog_host::Host;
use stoplog_model::Time;
use stoplog_model::api::ClusterStatus;

use super::{read, send};
use crate::fake::{Place, Wire};
use crate::world::{count, draw, is_stormy, pick, require, rest, true_time, world};

/// The coordinator whose disk is to be wiped before the next tick.
pub static WIPE: Mutex<Option<Place>> = Mutex::new(None);

async fn wipe(place: Place) {
    count("fault WipeCoordinator");
    *WIPE.lock().expect("one thread") = Some(place);
    rest(30..300).await;
}

pub async fn change(client: &Client) {
    let ([first, second, third, mut spare], changes) = (Place::COORDINATORS, world().profile.changes_members);
    let mut members = [first, second, third];
    while changes && is_stormy() {
        rest(0..4_000).await;
        let seat = draw(0..3) as usize;
        match draw(0..3) {
            0 => {
                count("order TransferLeader");
                let transfer = Call::post(&["cluster", "leader"]).json(&json!({ "name": pick(&members).to_string() }));
                drop(client.send(transfer.patience(Duration::from_secs(2))).await);
            }
            1 => {
                wipe(members[seat]).await;
                remove(client, members[seat]).await;
                add(client, members[seat]).await;
            }
            _ => {
                add(client, spare).await;
                remove(client, members[seat]).await;
                // A removed node that runs on must not disturb the others.
                rest(0..2_000).await;
                std::mem::swap(&mut members[seat], &mut spare);
                wipe(spare).await;
            }
        }
        let (voters, wanted) = (voters(client).await, BTreeSet::from(members));
        require!(voters == wanted, "members", "the voters are {voters:?}, and people asked for {wanted:?}");
    }
}

async fn voters(client: &Client) -> BTreeSet<Place> {
    loop {
        if let Some(status) = read::<ClusterStatus>(client, &["cluster"]).await {
            let voters = status.members.iter().filter(|member| member.voter);
            return voters.filter_map(|member| Place::coordinator(&member.name)).collect();
        }
        rest(100..300).await;
    }
}

/// Makes every call under one key. A refused call is not remembered, so a late copy of it under a key of its own
/// would be a second order.
struct OneKey(u64);

impl Host for OneKey {
    fn now(&self) -> Time {
        true_time()
    }

    fn random(&self) -> u64 {
        self.0
    }
}

fn with_one_key(client: &Client) -> Client {
    Client::new(Arc::new(Wire(Place::Operator)), Arc::new(OneKey(draw(0..u64::MAX))), client.servers().into(), None)
}

async fn add(client: &Client, place: Place) {
    count("order AddMember");
    let client = &with_one_key(client);
    let add = Call::post(&["cluster", "members"]).json(&json!({ "address": place.to_string() }));
    while send(client, add.clone()).await.is_err() {
        rest(100..500).await;
    }
}

async fn remove(client: &Client, place: Place) {
    count("order RemoveMember");
    let client = &with_one_key(client);
    while let Err(error) = send(client, Call::delete(&["cluster", "members", &place.to_string()])).await {
        let is_gone = error.code() == Some(stoplog_model::Code::UnknownMember);
        require!(!is_gone, "repeat", "the removal of {place} took effect, and its retry was refused: {error}");
        rest(100..500).await;
    }
}
