//! What the URL of a warehouse, or the location of a table in another catalog, stands for.

use std::path::{Component, Path, PathBuf};

use url::Url;

use crate::error::{Cause, Error};

/// A request to Azure carries the node's token, so its host must be one of Microsoft's.
const AZURE_DOMAINS: [&str; 5] = [
    ".core.windows.net",
    ".core.chinacloudapi.cn",
    ".core.usgovcloudapi.net",
    ".storage.azure.net",
    ".fabric.microsoft.com",
];

pub(crate) enum Address {
    /// An absolute path.
    Directory(String),
    Bucket {
        bucket: Bucket,
        prefix: String,
    },
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Bucket {
    S3(String),
    Gcs(String),
    Azure(Container),
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Container {
    pub name: String,
    /// The account's host for Data Lake Storage, such as `account.dfs.core.windows.net`.
    pub host: String,
}

impl Container {
    pub fn account(&self) -> &str {
        self.host.split('.').next().unwrap_or_default()
    }

    /// The account's host for Blob Storage, which serves the same files.
    pub fn blob_host(&self) -> String {
        self.host.replacen(".dfs.", ".blob.", 1)
    }
}

impl Address {
    /// The URL of a cluster's warehouse, as an operator gives it.
    pub fn parse(url: &str) -> Result<Self, Error> {
        let parsed = match url.split_once("://") {
            None => directory(Path::new(url)),
            Some((scheme, _)) => match scheme.to_ascii_lowercase().as_str() {
                "file" => file_url(url),
                // Readers take a location for a URL, and disagree on what these characters mean in one.
                "s3" | "gs" | "abfss" => in_bucket(url, "?#%\\"),
                _ => Err("a warehouse is a directory, or an s3://, gs:// or abfss:// URL".into()),
            },
        };
        parsed.map_err(|cause| Error::new("use the warehouse", format!("`{}`", without_secrets(url)), cause))
    }

    /// A table's location, as its catalog gives it. As in all of Iceberg, its path is not escaped.
    pub fn parse_table(location: &str) -> Result<Self, Error> {
        let parsed = split(location).and_then(|(bucket, path)| match bucket {
            Some(_) => in_bucket(location, "?"),
            None => directory(Path::new(path)),
        });
        parsed.map_err(|cause| Error::new("use the location", format!("`{}`", without_secrets(location)), cause))
    }

    pub fn url(&self) -> String {
        let (bucket, prefix) = match self {
            Self::Directory(path) => return path.clone(),
            Self::Bucket { bucket, prefix } => (bucket, prefix),
        };
        let root = match bucket {
            Bucket::S3(name) => format!("s3://{name}"),
            Bucket::Gcs(name) => format!("gs://{name}"),
            Bucket::Azure(Container { name, host }) => format!("abfss://{name}@{host}"),
        };
        if prefix.is_empty() { root } else { format!("{root}/{prefix}") }
    }
}

/// The path of `location` below `directory`, however the two spell their store.
pub(crate) fn path_below<'a>(directory: &str, location: &'a str) -> Option<&'a str> {
    let ((home, prefix), (bucket, path)) = (split(directory).ok()?, split(location).ok()?);
    let rest = path.strip_prefix(prefix.trim_end_matches('/'))?.strip_prefix('/');
    rest.filter(|_| bucket == home)
}

/// A location's bucket, or None for the disk, and the path in it. That is empty or starts with a slash.
fn split(location: &str) -> Result<(Option<Bucket>, &str), Cause> {
    if location.starts_with('/') {
        return Ok((None, location));
    }
    let (scheme, rest) = location.split_once(':').unwrap_or(("", location));
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let bucket = match scheme.to_ascii_lowercase().as_str() {
        "file" if matches!(authority, "" | "localhost") && path.starts_with('/') => None,
        "s3" | "s3a" | "s3n" if is_name(authority) => Some(Bucket::S3(authority.into())),
        "s3" | "s3a" | "s3n" => {
            return Err("write it as s3://bucket/prefix; the endpoint and credentials come from AWS_* variables".into());
        }
        "gs" if is_name(authority) => Some(Bucket::Gcs(authority.into())),
        "gs" => return Err("write it as gs://bucket/prefix; the credentials come from GOOGLE_* variables".into()),
        "abfss" | "abfs" | "wasbs" | "wasb" => Some(Bucket::Azure(container(authority)?)),
        _ => return Err("Stoplog writes to an absolute path, or to a file:, s3://, gs:// or abfss:// URL".into()),
    };
    Ok((bucket, path))
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

fn container(authority: &str) -> Result<Container, Cause> {
    let authority = authority.to_ascii_lowercase();
    let (name, host) = authority.split_once('@').unwrap_or_default();
    let host = host.replacen(".blob.", ".dfs.", 1);
    let is_azure = host.contains(".dfs.") && AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain));
    if !is_name(name) || !is_name(&host) || host.starts_with('.') || !is_azure {
        return Err("write it as abfss://container@account.dfs.core.windows.net/prefix; the credentials and any \
            other endpoint come from AZURE_* variables"
            .into());
    }
    Ok(Container { name: name.into(), host })
}

fn in_bucket(url: &str, forbidden: &str) -> Result<Address, Cause> {
    let (bucket, path) = split(url)?;
    let prefix = path.strip_prefix('/').unwrap_or(path).trim_end_matches('/');
    let odd_part = !prefix.is_empty() && prefix.split('/').any(|part| matches!(part, "" | "." | ".."));
    if odd_part || prefix.contains(|c: char| c.is_control() || forbidden.contains(c)) {
        return Err(format!("the prefix may not hold an empty part, `.`, `..` or any of `{forbidden}`").into());
    }
    Ok(Address::Bucket { bucket: bucket.ok_or("it names no bucket")?, prefix: prefix.into() })
}

fn file_url(url: &str) -> Result<Address, Cause> {
    let path = Url::parse(url)?.to_file_path().map_err(|()| "a file URL is written file:///absolute/path")?;
    directory(&path)
}

fn directory(path: &Path) -> Result<Address, Cause> {
    let mut absolute = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            Component::ParentDir => _ = absolute.pop(),
            component => absolute.push(component),
        }
    }
    Ok(Address::Directory(absolute.to_str().ok_or("the path is not UTF-8")?.into()))
}

/// A refused URL is echoed, and may have been given with a password or a signed query.
fn without_secrets(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    match rest.rsplit_once('@') {
        // The question mark may be part of a password.
        _ if query.contains('@') => format!("{scheme}://…"),
        Some((_, after)) => format!("{scheme}://…@{after}"),
        None => format!("{scheme}://{rest}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_secret_is_echoed() {
        let urls = ["s3://key:secret@bucket/a", "s3://bucket/a?signature=secret", "s3://key:sec?ret@bucket"];
        assert_eq!(urls.map(without_secrets), ["s3://…@bucket/a", "s3://bucket/a", "s3://…"]);
    }

    #[test]
    fn a_file_is_found_below_a_directory_in_any_spelling_of_its_store() {
        let same = [
            ("file:/srv/t", "/srv/t/data/a"),
            ("/srv/t/", "file:///srv/t/data/a"),
            ("s3://lake/t", "s3a://lake/t/data/a"),
            ("gs://lake", "gs://lake/data/a"),
            ("abfss://c@me.dfs.core.windows.net/t", "wasbs://c@me.blob.core.windows.net/t/data/a"),
        ];
        for (directory, location) in same {
            assert_eq!(path_below(directory, location), Some("data/a"), "{location}");
        }
        for location in ["s3://lake/t2/a", "s3://lake2/t/a", "gs://lake/t/a", "/t/a", "s3://lake/t"] {
            assert_eq!(path_below("s3://lake/t", location), None, "{location}");
        }
    }
}
