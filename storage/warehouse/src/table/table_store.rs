//! Reaches the files of one table. In an outside catalog, other writers may put theirs anywhere.

use std::sync::Arc;

use super::cache::Parse;
use crate::{Error, Warehouse};

/// Opens the files below a location, with the table's credentials.
pub type OpenLocation = dyn Fn(&str) -> Result<Warehouse, Error> + Send + Sync;

#[derive(Clone)]
pub struct TableStore {
    /// Where Stoplog puts the table's files.
    pub home: Warehouse,
    elsewhere: Option<Arc<OpenLocation>>,
}

impl TableStore {
    /// For a table that has all of its files in `home`.
    pub fn within(home: Warehouse) -> Self {
        Self { home, elsewhere: None }
    }

    pub fn new(home: Warehouse, elsewhere: Arc<OpenLocation>) -> Self {
        Self { home, elsewhere: Some(elsewhere) }
    }

    /// The store that has the file at `location`, and its path there.
    pub fn find(&self, location: &str) -> Result<(Warehouse, String), Error> {
        match (self.home.path_of(location), &self.elsewhere, location.rsplit_once('/')) {
            (Ok(path), _, _) => Ok((self.home.clone(), path.into())),
            (Err(_), Some(open), Some((directory, name))) => Ok((open(directory)?, name.into())),
            (Err(cause), _, _) => Err(Error::new("read the table in", self.home.url(), cause)),
        }
    }

    pub(super) async fn load<T: Parse>(&self, location: &str) -> Result<Arc<T>, Error> {
        let (warehouse, path) = self.find(location)?;
        warehouse.load(&path).await
    }
}
