//! How a command ends badly: what happened, and what to do next.

use std::process::ExitCode;

use stoplog_audit::Advised;
use stoplog_client::Error;
use stoplog_model::Code;

use crate::output::note;

const WRONG_PROTOCOL: &str = "check --server; a coordinator that serves TLS needs https:// or --ca";

/// An error that is followed by a `help:` line.
pub fn advised(problem: impl Into<String>, help: impl Into<String>) -> anyhow::Error {
    Advised { problem: problem.into(), help: help.into() }.into()
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    note(format!("error: {error:#}"));
    if let Some(help) = help(error) {
        note(format!("help: {help}"));
    }
    ExitCode::FAILURE
}

fn help(error: &anyhow::Error) -> Option<&str> {
    if let Some(advised) = error.downcast_ref::<Advised>() {
        return Some(&advised.help);
    }
    Some(match error.downcast_ref()? {
        Error::Unreachable(cause) if cause.contains("certificate") => {
            "give --ca FILE, and use an address that the coordinator's certificate names"
        }
        Error::Unreachable(cause) if cause.contains("HTTP version") => WRONG_PROTOCOL,
        Error::Unreachable(_) => "name a coordinator with --server or STOPLOG_SERVER, or start `stoplog standalone`",
        Error::Garbled(_) => WRONG_PROTOCOL,
        Error::Refused(refusal) => match refusal.code {
            Code::Unauthenticated => "set STOPLOG_TOKEN to the secret of a token in the coordinators' config",
            Code::Forbidden => "set STOPLOG_TOKEN to a token with the role that this needs",
            Code::NoQuorum => "more than half of the coordinators must be running, and reach each other",
            _ => return None,
        },
    })
}
