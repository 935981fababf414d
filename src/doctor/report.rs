//! What the checks found, and the time limit on each.

use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;
use stoplog_model::Period;

use crate::output::Page;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    /// Stoplog works without it, but less well.
    Warning,
    Failed,
    /// It could not be tried from here.
    Skipped,
}

#[derive(Serialize)]
pub struct Finding {
    /// The kind of thing that was tried. Scripts may rely on these names.
    pub check: &'static str,
    pub subject: String,
    pub outcome: Outcome,
    pub detail: String,
    /// What to mend. Only an `ok` has none.
    pub help: Option<String>,
}

/// One thing to try, which becomes a finding.
#[derive(Clone)]
pub struct Check {
    name: &'static str,
    subject: String,
}

impl Check {
    pub fn of(name: &'static str, subject: impl Display) -> Self {
        Self { name, subject: subject.to_string() }
    }

    pub fn ok(self, detail: impl Display) -> Finding {
        Finding {
            check: self.name,
            subject: self.subject,
            outcome: Outcome::Ok,
            detail: detail.to_string(),
            help: None,
        }
    }

    pub fn ends(self, outcome: Outcome, detail: impl Display, help: impl Display) -> Finding {
        Finding { outcome, help: Some(help.to_string()), ..self.ok(detail) }
    }

    pub fn warning(self, detail: impl Display, help: impl Display) -> Finding {
        self.ends(Outcome::Warning, detail, help)
    }

    pub fn failed(self, detail: impl Display, help: impl Display) -> Finding {
        self.ends(Outcome::Failed, detail, help)
    }

    pub fn skipped(self, detail: impl Display, help: impl Display) -> Finding {
        self.ends(Outcome::Skipped, detail, help)
    }
}

#[derive(Clone, Copy)]
pub struct Limit(pub Duration);

impl Limit {
    pub async fn on<T>(self, work: impl Future<Output = T>) -> Result<T, String> {
        tokio::time::timeout(self.0, work).await.map_err(|_| format!("no answer within {}", Period(self.0)))
    }

    /// For work whose failure is told in the same way as its silence.
    pub async fn attempt<T>(self, work: impl Future<Output = Result<T, impl Display>>) -> Result<T, String> {
        self.on(work).await?.map_err(|error| error.to_string())
    }

    /// For work that blocks. One that hangs is left behind, and ends with the process.
    pub async fn blocking<T: Send + 'static>(
        self,
        work: impl FnOnce() -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        self.attempt(tokio::task::spawn_blocking(work)).await?
    }
}

pub fn describe(findings: &[Finding]) -> Page {
    let width = findings.iter().map(|finding| finding.check.len()).max().unwrap_or(0);
    let mut page = Page::default();
    for Finding { check, subject, outcome, detail, help } in findings {
        let mark = match outcome {
            Outcome::Ok => "ok",
            Outcome::Warning => "warning",
            Outcome::Failed => "FAILED",
            Outcome::Skipped => "skipped",
        };
        page.line(format!("{mark:7}  {check:width$}  {subject}: {detail}"));
        if let Some(help) = help {
            page.line(format!("{:7}  {:width$}  help: {help}", "", ""));
        }
    }
    page
}
