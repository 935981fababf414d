//! Asks the person at the terminal before a command goes on.

use std::io::{IsTerminal, stderr, stdin};

use anyhow::Result;
use stoplog_client::Error;
use stoplog_model::Code;

use crate::output::note;

/// False in a script, where nobody would see the question or answer it.
pub fn can_ask() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// Whether the answer is yes.
pub fn ask(question: &str) -> Result<bool> {
    note(format!("{question} [y/N]"));
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// It has the code that a coordinator gives a request which was not confirmed.
pub fn refusal(message: &str) -> anyhow::Error {
    Error::from(Code::NeedsConfirmation.because(message)).into()
}
