//! What went wrong, and with which file.

use std::fmt::Display;
use std::io;

/// A failure that does not yet say which file it is about.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action} {place}: {cause}")]
pub struct Error {
    action: &'static str,
    place: String,
    cause: String,
    not_found: bool,
    disk_full: bool,
}

impl Error {
    /// Reads as "cannot `action` `place`: `cause`". A cause that already names its file is kept as it is.
    pub(crate) fn new(action: &'static str, place: impl Display, cause: impl Into<Cause>) -> Self {
        let cause = match cause.into().downcast::<Self>() {
            Ok(error) => return *error,
            Err(cause) => cause,
        };
        let text = describe(&*cause);
        let missing = matches!(cause.downcast_ref(), Some(object_store::Error::NotFound { .. }))
            || cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::NotFound);
        // S3 answers 404 for a missing bucket too, which says nothing about the file.
        let not_found = missing && !text.contains("NoSuchBucket");
        let disk_full = !cause.is::<object_store::Error>() && says_disk_is_full(&text);
        let cause = if not_found { "it does not exist".into() } else { text };
        Self { action, place: place.to_string(), cause, not_found, disk_full }
    }

    /// The file does not exist, in a warehouse that could be reached.
    pub fn is_not_found(&self) -> bool {
        self.not_found
    }

    /// This node's own disk has no room. A full warehouse is not that, since no other node would do better.
    pub fn is_disk_full(&self) -> bool {
        self.disk_full
    }
}

/// Parquet's writer keeps only the text of some I/O errors, so that is where the code is looked for.
fn says_disk_is_full(text: &str) -> bool {
    let code = text.rsplit_once("(os error ").and_then(|(_, rest)| rest.split_once(')')?.0.parse().ok());
    let kind = code.map(|code| io::Error::from_raw_os_error(code).kind());
    matches!(kind, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}

/// One line that holds the whole chain of causes, since "connection refused" is at its far end.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        let line = without_reply_body(&cause.to_string());
        if !text.contains(&line) {
            text = if text.is_empty() { line } else { format!("{text}: {line}") };
        }
    }
    without_timing(text)
}

/// Drops how long a request took, so that a failure which lasts reads the same each time it is reported.
fn without_timing(text: String) -> String {
    let cut = text.split_once("Error performing ").and_then(|(before, rest)| {
        let (request, rest) = rest.split_once(" in ")?;
        Some(format!("{before}{request}: {}", rest.split_once(" - ")?.1))
    });
    cut.unwrap_or(text)
}

/// S3 echoes a request that it refuses, session token included. Only its code and message are kept.
fn without_reply_body(text: &str) -> String {
    let Some(start) = ["<?xml", "<Error"].iter().filter_map(|opening| text.find(opening)).min() else {
        return text.replace('\n', " ");
    };
    let (before, body) = text.split_at(start);
    let element = |name: &str| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let kept: Vec<_> = ["Code", "Message"].into_iter().filter_map(element).collect();
    format!("{before}{}", kept.join(": ")).replace('\n', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_from_s3_is_told_without_the_request_that_it_echoes() {
        let reply = "403 Forbidden: <?xml version=\"1.0\"?>\n<Error><Code>SignatureDoesNotMatch</Code>\
            <Message>Check your key.</Message><CanonicalRequest>x-amz-security-token:sesame</CanonicalRequest></Error>";
        assert_eq!(
            Error::new("read", "s3://lake/a", reply).to_string(),
            "cannot read s3://lake/a: 403 Forbidden: SignatureDoesNotMatch: Check your key."
        );
    }

    #[test]
    fn a_failure_that_lasts_reads_the_same_each_time() {
        let told = |took: &str| {
            let cause = format!("S3: Error performing GET http://127.0.0.1/a in {took}, after 3 retries  - HTTP error");
            Error::new("read", "a", cause).to_string()
        };
        assert_eq!(["387.3ms", "1.2s"].map(told), ["cannot read a: S3: GET http://127.0.0.1/a: HTTP error"; 2]);
    }

    #[test]
    fn a_missing_bucket_is_not_a_missing_file() {
        let missing = |code: &str| {
            let source = format!("404: <Error><Code>{code}</Code></Error>").into();
            Error::new("read", "s3://lake/a", object_store::Error::NotFound { path: "a".into(), source })
        };
        assert!(missing("NoSuchKey").is_not_found());
        assert!(!missing("NoSuchBucket").is_not_found());
    }
}
