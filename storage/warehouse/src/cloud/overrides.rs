//! What a catalog says about a table's store, in place of the node's own settings.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::azure::AzureCredential;
use object_store::gcp::GcpCredential;
use url::Url;

use super::{azure, gcs, s3};
use crate::address::{Address, Bucket};
use crate::error::Cause;

/// The properties of Iceberg's `FileIO`, such as `s3.endpoint`. They hold secrets, so they are never shown.
pub type FileIoProperties = BTreeMap<String, String>;

#[derive(Default)]
pub(crate) struct Overrides {
    pub(super) endpoint: Option<Url>,
    pub(super) s3: s3::Settings,
    pub(super) credential: Option<Vended>,
}

pub(super) enum Vended {
    S3(Arc<Renewable<AwsCredential>>),
    Gcs(Arc<Renewable<GcpCredential>>),
    Azure(Arc<Renewable<AzureCredential>>),
    /// The store takes requests from anyone.
    Anonymous,
}

impl Overrides {
    pub fn read(address: &Address, properties: &FileIoProperties) -> Result<Self, Cause> {
        let properties = Properties(properties);
        match address {
            Address::Directory(_) => Ok(Self::default()),
            Address::Bucket { bucket: Bucket::S3(_), .. } => s3::overrides(properties),
            Address::Bucket { bucket: Bucket::Gcs(_), .. } => gcs::overrides(properties),
            Address::Bucket { bucket: Bucket::Azure(container), .. } => azure::overrides(container, properties),
        }
    }

    /// Takes over the credential of `newer`, unless anything else differs. Says whether it did.
    pub fn renew(&self, newer: &Self) -> bool {
        if self.endpoint != newer.endpoint || self.s3 != newer.s3 {
            return false;
        }
        match (&self.credential, &newer.credential) {
            (Some(Vended::S3(held)), Some(Vended::S3(new))) => held.replace(new),
            (Some(Vended::Gcs(held)), Some(Vended::Gcs(new))) => held.replace(new),
            (Some(Vended::Azure(held)), Some(Vended::Azure(new))) => held.replace(new),
            (Some(Vended::Anonymous), Some(Vended::Anonymous)) | (None, None) => {}
            _ => return false,
        }
        true
    }
}

#[derive(Clone, Copy)]
pub(super) struct Properties<'a>(&'a FileIoProperties);

impl<'a> Properties<'a> {
    /// An empty value is none.
    pub fn get(self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn flag(self, key: &str) -> Option<bool> {
        self.get(key).map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A value that goes into a header.
    pub fn header(self, key: &str) -> Result<Option<String>, Cause> {
        self.get(key).map(|value| Ok(super::header_text(&format!("the catalog's {key}"), value)?.into())).transpose()
    }

    pub fn endpoint(self, key: &str) -> Result<Option<Url>, Cause> {
        self.get(key).map(|value| super::endpoint(&format!("the catalog's {key}"), value)).transpose()
    }
}

/// A credential that is looked up for each request, so that an upload in parts can outlast it.
pub(super) struct Renewable<C>(RwLock<Arc<C>>);

impl<C> Renewable<C> {
    pub fn new(credential: C) -> Arc<Self> {
        Arc::new(Self(RwLock::new(Arc::new(credential))))
    }

    fn current(&self) -> Arc<C> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn replace(&self, new: &Self) {
        let new = new.current();
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = new;
    }
}

impl<C> fmt::Debug for Renewable<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Renewable")
    }
}

#[async_trait]
impl<C: Send + Sync> CredentialProvider for Renewable<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        Ok(self.current())
    }
}
