//! The clients of each connection, which all of its topics share.
//!
//! librdkafka reads its TLS files once. So when one changes, the connection gets new clients, and the old ones are
//! left to finish their requests.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use stoplog_config::connection::{AwsIam, Connection, OAuth};
use tracing::{info, warn};

use crate::client::Client;
use crate::config::{describe, dialer_config, tls_files};
use crate::locked;
use crate::login::Login;
use crate::native::Dialer;
use crate::searches::Searches;

/// How often a connection that is in use looks at its TLS files.
pub(crate) const CHECK_EVERY: Duration = Duration::from_secs(1);

const IDLE_CLIENTS_KEPT: Duration = Duration::from_secs(120);

/// A spare client that still waits for an answer is lent only once this many do, since a broker answers in order.
const WAITING_SPARES_MAX: usize = 4;

#[derive(Default)]
pub(crate) struct Pool(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    current: BTreeMap<Connection, Kept>,
    replaced: Vec<Kept>,
    /// Connections that differ only in a spec's properties share their tokens.
    logins: BTreeMap<(Option<OAuth>, Option<AwsIam>), Weak<Login>>,
    swept_at: Option<Instant>,
}

struct Kept {
    clients: Arc<Clients>,
    /// The TLS files when they were last looked at.
    stamps: Vec<Stamp>,
    checked_at: Instant,
}

/// A file's inode, size and time of change. None if it is missing.
type Stamp = Option<(u64, u64, i64, i64)>;

/// A broker answers a connection's requests in order, so those that can be slow have connections of their own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Looks,
    Surveys,
    Searches,
    Groups,
}

/// Those of one connection, with one reading of its TLS files.
pub(crate) struct Clients {
    pub searches: Searches,
    connection: Connection,
    dialer: Arc<Dialer>,
    login: Option<Arc<Login>>,
    shared: Mutex<BTreeMap<Purpose, Arc<Client>>>,
    /// Those that feeds have given back, oldest first. A client's threads last as long as its dialer, so none is dropped.
    spare: Mutex<Vec<Arc<Client>>>,
}

/// A client that one feed has to itself, until it drops this.
pub(crate) struct Loan {
    client: Arc<Client>,
    lender: Arc<Clients>,
}

impl Pool {
    pub fn clients(&self, connection: &Connection) -> Result<Arc<Clients>, String> {
        let connection = Connection { schema_registry: None, ..connection.clone() };
        let mut contents = locked(&self.0);
        contents.close_idle();
        let stamps = match contents.current.get_mut(&connection) {
            None => stamps_of(&connection),
            Some(kept) => match kept.changed_stamps(&connection) {
                Some(stamps) => stamps,
                None => return Ok(kept.clients.clone()),
            },
        };
        let clients = match (contents.open(&connection), contents.current.get(&connection)) {
            (Ok(clients), _) => clients,
            (Err(error), None) => return Err(error),
            // A certificate and its key are seldom written at one instant.
            (Err(error), Some(kept)) => {
                warn!(error, brokers = connection.brokers, "the changed TLS files do not load; keeping the former");
                return Ok(kept.clients.clone());
            }
        };
        let kept = Kept { clients: clients.clone(), stamps, checked_at: Instant::now() };
        if let Some(former) = contents.current.insert(connection, kept) {
            info!(brokers = clients.connection.brokers, "the TLS files have changed; connecting with the new ones");
            contents.replaced.push(former);
        }
        Ok(clients)
    }
}

impl Contents {
    fn open(&mut self, connection: &Connection) -> Result<Arc<Clients>, String> {
        let dialer = Dialer::new(&dialer_config(connection)).map_err(describe)?;
        let login = self.login(connection)?;
        login.iter().for_each(|login| login.supply(&dialer));
        let connection = connection.clone();
        Ok(Arc::new(Clients {
            searches: Searches::default(),
            connection,
            dialer,
            login,
            shared: Mutex::default(),
            spare: Mutex::default(),
        }))
    }

    fn login(&mut self, connection: &Connection) -> Result<Option<Arc<Login>>, String> {
        let key = (connection.oauth.clone(), connection.aws_iam.clone());
        if let Some(login) = self.logins.get(&key).and_then(Weak::upgrade) {
            return Ok(Some(login));
        }
        let login = Login::start(connection)?;
        self.logins.extend(login.as_ref().map(|login| (key, Arc::downgrade(login))));
        Ok(login)
    }

    fn close_idle(&mut self) {
        if self.swept_at.is_some_and(|at| at.elapsed() < CHECK_EVERY) {
            return;
        }
        self.swept_at = Some(Instant::now());
        let is_idle = |kept: &Kept| kept.checked_at.elapsed() > IDLE_CLIENTS_KEPT;
        let mut idle: Vec<_> = self.replaced.extract_if(.., |kept| is_idle(kept)).collect();
        idle.extend(self.current.extract_if(.., |_, kept| is_idle(kept)).map(|(_, kept)| kept));
        if !idle.is_empty() {
            // Closing a client waits for its threads. If no thread can be had for that, this one waits.
            std::thread::Builder::new().spawn(move || drop(idle)).ok();
        }
    }
}

impl Kept {
    /// Looks at the TLS files if that is due. Each change is reported once.
    fn changed_stamps(&mut self, connection: &Connection) -> Option<Vec<Stamp>> {
        if self.checked_at.elapsed() < CHECK_EVERY {
            return None;
        }
        self.checked_at = Instant::now();
        let former = std::mem::replace(&mut self.stamps, stamps_of(connection));
        (former != self.stamps).then(|| self.stamps.clone())
    }
}

fn stamps_of(connection: &Connection) -> Vec<Stamp> {
    let stamp = |file: std::fs::Metadata| (file.ino(), file.size(), file.ctime(), file.ctime_nsec());
    tls_files(connection).map(|path| std::fs::metadata(path).ok().map(stamp)).collect()
}

impl Clients {
    pub fn shared(&self, purpose: Purpose) -> Arc<Client> {
        locked(&self.shared).entry(purpose).or_insert_with(|| self.new_client()).clone()
    }

    pub fn lend(self: Arc<Self>) -> Loan {
        let mut spare = locked(&self.spare);
        let ready = spare.iter().rposition(|client| !client.is_waiting());
        let chosen = ready.or((spare.len() >= WAITING_SPARES_MAX).then_some(0));
        let client = chosen.map_or_else(|| self.new_client(), |index| spare.remove(index));
        drop(spare);
        Loan { client, lender: self }
    }

    fn new_client(&self) -> Arc<Client> {
        Arc::new(Client::new(&self.connection, self.dialer.clone(), self.login.clone()))
    }
}

impl Loan {
    pub fn is_from(&self, clients: &Arc<Clients>) -> bool {
        Arc::ptr_eq(&self.lender, clients)
    }
}

impl std::ops::Deref for Loan {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        locked(&self.lender.spare).push(self.client.clone());
    }
}
