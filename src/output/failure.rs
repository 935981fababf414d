//! How a command ends badly: what happened, and what to do next.

use std::io::Write;
use std::process::ExitCode;

use serde_json::json;
use stoplog_audit::{Advised, Fault};
use stoplog_client::Error;
use stoplog_model::Code;

use crate::output::note;

const WRONG_PROTOCOL: &str = "check --server; a coordinator that serves TLS needs https:// or --ca";

/// An error that is followed by a `help:` line.
pub fn advised(problem: impl Into<String>, help: impl Into<String>) -> anyhow::Error {
    Advised { problem: problem.into(), help: help.into() }.into()
}

/// Marks an error as being about a spec file, which is how a coordinator would have refused it too.
#[derive(Debug)]
pub struct InSpec(pub String);

impl std::fmt::Display for InSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// The API's code where the cluster refused, and otherwise one of the command line's own. All are stable.
fn code(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(Error::Refused(refusal)) => refusal.code.to_string(),
        Some(Error::Unreachable(_)) => "unreachable".into(),
        Some(Error::Garbled(_)) => "garbled".into(),
        None if error.is::<InSpec>() => Code::InvalidSpec.to_string(),
        None if error.is::<Fault>() => "fault".into(),
        None => "failed".into(),
    }
}

/// One line on standard error, in the shape of the API's errors.
pub fn report_json(code: &str, message: &str, help: Option<&str>) {
    let _ = writeln!(std::io::stderr(), "{}", json!({ "error": { "code": code, "message": message, "help": help } }));
}

pub fn report(error: &anyhow::Error, json: bool) -> ExitCode {
    if json {
        report_json(&code(error), &format!("{error:#}"), help(error));
        return ExitCode::FAILURE;
    }
    shown_lines(&format!("error: {error:#}")).into_iter().for_each(note);
    if let Some(help) = help(error) {
        note(format!("help: {help}"));
    }
    ExitCode::FAILURE
}

/// A mistake in an expression ends in an indented line of it, and carets. Any other line end stays escaped.
fn shown_lines(message: &str) -> Vec<&str> {
    let is_carets = |line: &str| line.ends_with('^') && line.chars().all(|char| matches!(char, ' ' | '^'));
    match message.rsplitn(3, '\n').collect::<Vec<_>>()[..] {
        [carets, line, start] if is_carets(carets) && line.starts_with("  ") => vec![start, line, carets],
        _ => vec![message],
    }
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
