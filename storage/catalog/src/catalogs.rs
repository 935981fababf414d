//! A node's catalogs by name, and the stores of their tables.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use stoplog_model::api::{CatalogLogin, CatalogStatus};
use stoplog_model::spec::Identifier;
use stoplog_warehouse::{FileIoProperties, TableStore};
use tokio::time::{Instant, timeout};

use crate::credentials::renew_after;
use crate::{Catalog, Error, LoadedTable, Parts};

/// While a store is open, its user waits no longer than this for new credentials, and then asks again after as long.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(5);

/// A store that has been due for renewal this long is of a table that the node no longer uses.
const UNUSED_AFTER: Duration = Duration::from_secs(60 * 60);

pub struct Catalogs {
    settings: stoplog_config::catalog::Catalogs,
    parts: Parts,
    clients: Mutex<BTreeMap<String, Arc<Catalog>>>,
    /// By the catalog's name and the table's location.
    stores: Mutex<BTreeMap<(String, String), Opened>>,
}

#[derive(Clone)]
struct Opened {
    store: TableStore,
    properties: FileIoProperties,
    renew_at: Instant,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Catalogs {
    /// Sends no request.
    pub fn new(settings: stoplog_config::catalog::Catalogs, parts: Parts) -> Self {
        Self { settings, parts, clients: Mutex::default(), stores: Mutex::default() }
    }

    pub fn get(&self, name: &str) -> Result<Arc<Catalog>, Error> {
        let mut clients = lock(&self.clients);
        if let Some(client) = clients.get(name) {
            return Ok(client.clone());
        }
        let settings = self.settings.0.get(name).ok_or_else(|| {
            Error::Settings(format!("there is no catalog `{name}`; add [catalogs.{name}] to every node's config file"))
        })?;
        let transport = (self.parts.connect)(settings);
        let transport = transport.map_err(|problem| Error::Settings(format!("catalogs.{name}: {problem}")))?;
        let client = Arc::new(Catalog::new(name, settings.clone(), transport));
        clients.insert(name.into(), client.clone());
        Ok(client)
    }

    pub fn status(&self, name: &str) -> Option<CatalogStatus> {
        let settings = self.settings.0.get(name)?;
        let login = match (&settings.token, settings.oauth(), settings.sigv4.clone()) {
            (Some(_), _, _) => CatalogLogin::Token,
            (_, Some(oauth), _) => {
                CatalogLogin::OAuth2 { server_uri: oauth.token_url, scope: oauth.scope.unwrap_or_default() }
            }
            (_, _, Some(sigv4)) => CatalogLogin::SigV4 { region: sigv4.region, service: sigv4.service },
            _ => CatalogLogin::None,
        };
        Some(CatalogStatus {
            name: name.into(),
            uri: settings.base_uri().into(),
            warehouse: settings.warehouse.clone(),
            login,
        })
    }

    /// The store of the table at `location`. The catalog is asked only when its credentials are due, and while it does
    /// not answer the former ones serve.
    pub async fn store(&self, name: &str, identifier: &Identifier, location: &str) -> Result<TableStore, Error> {
        let known = lock(&self.stores).get(&(name.into(), location.into())).cloned();
        let Some(known) = known else { return self.load_store(name, identifier, location).await };
        if Instant::now() < known.renew_at {
            return Ok(known.store);
        }
        self.renew_at(name, location, Instant::now() + RENEWAL_PATIENCE);
        let renewed = timeout(RENEWAL_PATIENCE, self.load_store(name, identifier, location)).await;
        Ok(renewed.ok().and_then(Result::ok).unwrap_or(known.store))
    }

    /// Says that the store at `location` has failed, as it would if its credentials had been withdrawn.
    pub fn doubt_store(&self, name: &str, location: &str) {
        self.renew_at(name, location, Instant::now());
    }

    fn renew_at(&self, name: &str, location: &str, time: Instant) {
        if let Some(opened) = lock(&self.stores).get_mut(&(name.into(), location.into())) {
            opened.renew_at = time;
        }
    }

    async fn load_store(&self, name: &str, identifier: &Identifier, location: &str) -> Result<TableStore, Error> {
        let table = self.get(name)?.load(identifier).await?.ok_or_else(|| Error::Unanswered {
            catalog: name.into(),
            action: format!("load table {identifier}"),
            cause: "there is no such table".into(),
        })?;
        self.store_of(name, &table, location).await
    }

    /// The store at `location`, with the credentials that came with `table`.
    pub async fn store_of(&self, name: &str, table: &LoadedTable, location: &str) -> Result<TableStore, Error> {
        let mut properties = self.get(name)?.properties().await?;
        properties.extend(table.store_properties(location));
        let key = (name.to_owned(), location.to_owned());
        let known = lock(&self.stores).get(&key).cloned();
        let home = match known {
            Some(known) if known.properties == properties || known.store.home.renew(&properties)? => known.store.home,
            _ => (self.parts.open_store)(location, &properties)?,
        };
        let (open, of_others) = (self.parts.open_store.clone(), properties.clone());
        let store = TableStore::new(home, Arc::new(move |location| open(location, &of_others)));
        let renew_at = Instant::now() + renew_after(&properties, self.parts.host.now());
        let mut stores = lock(&self.stores);
        stores.retain(|_, opened| opened.renew_at.elapsed() < UNUSED_AFTER);
        stores.insert(key, Opened { store: store.clone(), properties, renew_at });
        Ok(store)
    }
}
