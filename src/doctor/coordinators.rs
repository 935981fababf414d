//! Whether each coordinator answers from here, and agrees with this machine about the time.

use std::sync::Arc;
use std::time::Duration;

use axum::http::header::DATE;
use axum::http::{Request, Response, StatusCode};
use bytes::Bytes;
use chrono::DateTime;
use futures::future::join_all;
use serde_json::Value;
use stoplog_client::{Client, Http, Transport};
use stoplog_config::Secret;
use stoplog_config::trust::{Role, Tls};
use stoplog_host::Host;
use stoplog_model::Time;

use super::cluster::{self, Reached};
use super::report::{Check, Finding, Limit, Outcome};
use crate::commands::api::{Options, token_from_environment};
use crate::output::seconds;
use crate::process::host::System;
use crate::serve::{NodeFile, NodeKind};

/// A `Date` header is cut to the second, and the server renews it once a second.
const DATE_LAG_MAX_MILLIS: i64 = 2_000;
const SKEW_WORTH_A_WARNING: Duration = Duration::from_secs(5);

/// A leader distrusts a clock that is ahead by more, and a store soon refuses its signatures.
const SKEW_MAX: Duration = Duration::from_secs(60);

pub struct Coordinators<'a> {
    node: Option<&'a NodeFile>,
    servers: Vec<String>,
    /// A default address, or a node's own, may just not have been started yet.
    if_silent: Outcome,
    transport: Arc<Http>,
    limit: Limit,
}

impl<'a> Coordinators<'a> {
    pub fn new(node: Option<&'a NodeFile>, options: &Options, is_all: bool, limit: Limit) -> Result<Self, Finding> {
        let is_flag_given = std::env::args_os().any(|argument| argument.to_string_lossy().starts_with("--server"));
        let is_named = is_flag_given || std::env::var_os("STOPLOG_SERVER").is_some();
        let (servers, must_answer) = match node {
            Some(node) if node.kind == NodeKind::Worker => (&node.servers, true),
            Some(node) if !is_named => (&node.servers, false),
            _ => (&options.server, is_named || is_all),
        };
        if servers.iter().any(|server| server.contains('@')) {
            let help = "write each as host:port; a token goes in `token`";
            return Err(Check::of("config", "coordinators").failed("an address holds a user or a password", help));
        }
        let is_https = servers.iter().any(|server| server.starts_with("https://"));
        let tls = match node.and_then(|node| node.tls.clone()) {
            Some(tls) => Some(tls),
            None => (is_https || options.ca.is_some()).then(|| Tls { ca: options.ca.clone(), ..Tls::default() }),
        };
        let help = "name a PEM file of the coordinators' authority in `tls.ca` or --ca";
        let transport = Http::new(tls.as_ref()).map_err(|cause| Check::of("config", "tls").failed(cause, help))?;
        let if_silent = if must_answer { Outcome::Failed } else { Outcome::Warning };
        Ok(Self { node, servers: servers.clone(), if_silent, transport: Arc::new(transport), limit })
    }

    pub async fn examine(&self) -> (Vec<Finding>, Option<Reached>) {
        let (mut findings, ready) = self.greet_all(&self.servers, self.if_silent).await;
        if ready.is_empty() {
            return (findings, None);
        }
        let client = |token| Client::new(self.transport.clone(), Arc::new(System), ready.clone(), token);
        let (as_node, as_reader) = self.tokens();
        let (more, reached) = cluster::examine(client(as_node), client(as_reader), self.node, self.limit).await;
        findings.extend(more);
        // A coordinator calls its peers at the addresses that the cluster has for them.
        if self.node.is_some_and(|node| node.kind == NodeKind::Coordinator) {
            let members = reached.iter().flat_map(|reached| &reached.members);
            let peers: Vec<_> = members.filter(|address| !self.servers.contains(address)).cloned().collect();
            findings.extend(self.greet_all(&peers, Outcome::Failed).await.0);
        }
        (findings, reached)
    }

    /// What to present as a node, and as a reader of the cluster's status.
    fn tokens(&self) -> (Option<Secret>, Option<Secret>) {
        let given = token_from_environment();
        let mut tokens = self.node.iter().flat_map(|node| node.tokens.0.values());
        let for_reading = tokens.find(|token| token.role.allows(Role::Read)).map(|token| token.secret.clone());
        (self.node.and_then(|node| node.token.clone()).or(given.clone()), for_reading.or(given))
    }

    /// Also returns the servers that are in touch with a leader.
    async fn greet_all(&self, servers: &[String], if_silent: Outcome) -> (Vec<Finding>, Vec<String>) {
        let (mut findings, mut ready) = (Vec::new(), Vec::new());
        let greetings = join_all(servers.iter().map(|server| self.greet(server, if_silent))).await;
        for (server, (answer, clock)) in servers.iter().zip(greetings) {
            if answer.outcome == Outcome::Ok {
                ready.push(server.clone());
            }
            findings.push(answer);
            findings.extend(clock);
        }
        (findings, ready)
    }

    async fn greet(&self, server: &str, if_silent: Outcome) -> (Finding, Option<Finding>) {
        let check = Check::of("coordinator", server);
        let request = Request::get("/ready").body(Bytes::new()).expect("the path is valid");
        let asked = System.now();
        match self.limit.attempt(self.transport.send(server, request)).await {
            Ok(response) => (readiness(check, &response), clock(server, &response, asked, System.now())),
            Err(cause) => (check.ends(if_silent, &cause, help_for_silence(&cause)), None),
        }
    }
}

fn help_for_silence(cause: &str) -> &'static str {
    if cause.contains("certificate") {
        "name its authority in `tls.ca` or --ca, and use an address that its certificate names"
    } else if cause.contains("HTTP version") || cause.contains("corrupt message") {
        "only one side speaks TLS; give [tls] or --ca to both, or to neither"
    } else {
        "start that coordinator, or mend its address in `coordinators` or --server, or the network between"
    }
}

fn readiness(check: Check, response: &Response<Bytes>) -> Finding {
    let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    match (body["status"].as_str(), body["error"]["message"].as_str()) {
        (Some("ready"), _) => check.ok("it answers, and is in touch with a leader"),
        (Some("uninitialized"), _) => check.warning("it is in no cluster yet", "run `stoplog cluster init` or `add`"),
        (_, Some(message)) if response.status() == StatusCode::SERVICE_UNAVAILABLE => {
            check.failed(message, "more than half of the coordinators must be running, and reach each other")
        }
        (_, Some(message)) => {
            check.failed(message, "use an address that its `listen`, `advertise` or `host_names` has")
        }
        _ => check.failed(
            format!("it answered {}, and not as a coordinator does", response.status()),
            "mend the address, or start the coordinator behind it",
        ),
    }
}

/// The reply was dated between `asked` and `answered`. Only what lies outside that is the clocks' doing.
fn clock(server: &str, response: &Response<Bytes>, asked: Time, answered: Time) -> Option<Finding> {
    let date = DateTime::parse_from_rfc2822(response.headers().get(DATE)?.to_str().ok()?).ok()?;
    let there = Time(date.timestamp_millis());
    let (ahead, behind) = (there.since(answered), asked.since(Time(there.0 + DATE_LAG_MAX_MILLIS)));
    let (skew, direction) = if ahead > behind { (ahead, "ahead of") } else { (behind, "behind") };
    let check = Check::of("clock", server);
    if skew <= SKEW_WORTH_A_WARNING {
        return Some(check.ok("it agrees with this machine's"));
    }
    Some(check.ends(
        if skew > SKEW_MAX { Outcome::Failed } else { Outcome::Warning },
        format!("it is {} {direction} this machine's", seconds(skew.as_secs_f64())),
        "keep both clocks right with NTP; logins, signatures, expiry and `complete_through` go by them",
    ))
}
