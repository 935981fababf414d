//! Why a call to a catalog, or to a table's store, did not work. No message holds a secret.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The node's config file lacks the catalog, or is wrong about it.
    #[error("{0}")]
    Settings(String),
    /// A commit may have taken effect all the same.
    #[error("cannot {action} in catalog {catalog}: {cause}")]
    Unanswered { catalog: String, action: String, cause: String },
    /// So may a commit that is answered with a server's error.
    #[error("cannot {action} in catalog {catalog}: it answered {status}{}", said(.message))]
    Refused { catalog: String, action: String, status: http::StatusCode, exception: String, message: String },
    #[error(transparent)]
    Store(#[from] stoplog_warehouse::Error),
}

fn said(message: &str) -> String {
    if message.is_empty() { String::new() } else { format!(": {message}") }
}

impl Error {
    /// Another writer was first.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused { status: http::StatusCode::CONFLICT, .. })
    }

    /// The catalog itself says that the table or its namespace is not there. A proxy's 404 says no such thing.
    pub(crate) fn is_absence(&self) -> bool {
        let Self::Refused { status: http::StatusCode::NOT_FOUND, exception, .. } = self else { return false };
        !exception.is_empty() && !exception.to_lowercase().contains("warehouse")
    }
}
