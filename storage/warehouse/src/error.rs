//! What went wrong, and with which file.

use std::fmt::Display;
use std::io;

use url::Url;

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
        // A store answers 404 for a missing bucket too, which says nothing about the file.
        let not_found = missing && !says_bucket_is_missing(&text);
        let disk_full = !cause.is::<object_store::Error>() && says_disk_is_full(&text);
        let cause = if not_found { "it does not exist".into() } else { text };
        Self { action, place: place.to_string(), cause, not_found, disk_full }
    }

    /// The file does not exist, in a warehouse that could be reached.
    pub fn is_not_found(&self) -> bool {
        self.not_found
    }

    pub fn is_bucket_missing(&self) -> bool {
        says_bucket_is_missing(&self.cause)
    }

    /// The store does not know the credentials, or does not allow them this.
    pub fn is_denied(&self) -> bool {
        ["answered 401", "answered 403", "Permission denied"].iter().any(|sign| self.cause.contains(sign))
    }

    /// This node's own disk has no room. A full warehouse is not that, since no other node would do better.
    pub fn is_disk_full(&self) -> bool {
        self.disk_full
    }
}

fn says_bucket_is_missing(text: &str) -> bool {
    text.contains("NoSuchBucket") || text.contains("ContainerNotFound")
}

/// Parquet's writer keeps only the text of some I/O errors, so that is where the code is looked for.
fn says_disk_is_full(text: &str) -> bool {
    let code = text.rsplit_once("(os error ").and_then(|(_, rest)| rest.split_once(')')?.0.parse().ok());
    let kind = code.map(|code| io::Error::from_raw_os_error(code).kind());
    matches!(kind, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}

/// One line that holds the whole chain of causes, since "connection refused" is at its far end.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = || std::iter::successors(Some(error), |error| error.source());
    let mut text = String::new();
    for cause in chain() {
        let line = without_reply_body(&cause.to_string());
        if !text.contains(&line) {
            text = if text.is_empty() { line } else { format!("{text}: {line}") };
        }
    }
    if let Some(failure) = failed_request(&text) {
        return failure;
    }
    // Around what the system said, a directory's store only names the file again.
    let is_from_directory = text.starts_with("Generic LocalFileSystem error");
    let system = chain().find_map(|cause| cause.downcast_ref::<io::Error>()).filter(|_| is_from_directory);
    system.map_or(text, ToString::to_string)
}

/// Keeps the service and what went wrong. The file is named already, and without the time that the request took, a
/// failure which lasts reads the same each time it is reported.
fn failed_request(text: &str) -> Option<String> {
    let methods = ["GET", "HEAD", "PUT", "POST", "DELETE"];
    let (_, request) = methods.iter().find_map(|method| text.split_once(&format!("Error performing {method} ")))?;
    let (url, rest) = request.split_once(" in ")?;
    let (_, outcome) = rest.split_once(" - ")?;
    let service = match Url::parse(url) {
        Ok(url) if url.path().ends_with("/token") => {
            format!("the token service {}", url.origin().ascii_serialization())
        }
        Ok(url) => url.origin().ascii_serialization(),
        // The client hides a URL that holds a signature.
        Err(_) => "the service".into(),
    };
    Some(match outcome.strip_prefix("Server returned non-2xx status code: ") {
        Some(answer) => format!("{service} answered {}", answer.trim_end_matches([':', ' '])),
        None => format!("the request to {service} failed: {}", outcome.trim_start_matches("HTTP error: ")),
    })
}

/// S3 echoes a request that it refuses, session token included. Only its code and message are kept, and of Azure's
/// message the first line, since the others hold the request's id and time.
fn without_reply_body(text: &str) -> String {
    let Some(start) = ["<?xml", "<Error"].iter().filter_map(|opening| text.find(opening)).min() else {
        return text.replace('\n', " ");
    };
    let (before, body) = text.split_at(start);
    let element = |name: &str| body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim().lines().next();
    let kept: Vec<_> = ["Code", "Message"].into_iter().filter_map(element).collect();
    format!("{}{}", before.trim_end_matches('\u{feff}'), kept.join(": ")).replace('\n', " ")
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
            let cause = format!("S3: Error performing GET http://127.0.0.1/a in {took}, after 3 retries  - timeout");
            Error::new("read", "a", cause).to_string()
        };
        assert_eq!(
            ["387.3ms", "1.2s"].map(told),
            ["cannot read a: the request to http://127.0.0.1 failed: timeout"; 2]
        );
    }

    #[test]
    fn a_refusal_from_azure_names_the_file_once_and_not_the_request() {
        let source = "Error performing PUT http://127.0.0.1/me/c/file in 3ms - Server returned non-2xx status code: \
            403 Forbidden: \u{feff}<?xml?><Error><Code>AuthorizationFailure</Code><Message>No.\nRequestId:7</Message>";
        let cause = object_store::Error::PermissionDenied { path: "file".into(), source: source.into() };
        let error = Error::new("write", "file", cause);
        let expected = "cannot write file: http://127.0.0.1 answered 403 Forbidden: AuthorizationFailure: No.";
        assert_eq!((error.to_string().as_str(), error.is_denied()), (expected, true));
    }

    #[test]
    fn a_missing_bucket_is_not_a_missing_file() {
        let missing = |code: &str| {
            let source = format!("404: <Error><Code>{code}</Code></Error>").into();
            Error::new("read", "s3://lake/a", object_store::Error::NotFound { path: "a".into(), source })
        };
        assert!(missing("NoSuchKey").is_not_found());
        assert!(!missing("NoSuchBucket").is_not_found());
        assert!(!missing("ContainerNotFound").is_not_found());
    }
}
