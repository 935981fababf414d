//! Azure's Data Lake Storage and Blob Storage, both through the Blob API.

use std::sync::Arc;

use object_store::ClientConfigKey;
use object_store::azure::{AzureAccessKey, AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder, split_sas};
use url::Url;

use super::azure_deletes::DeletingSingly;
use super::overrides::{Properties, Renewable, Vended};
use super::{NO_TIMEOUT, Overrides, Service, Stores, base, endpoint, header_text, needs_vended_credentials, retries};
use crate::address::Container;
use crate::error::Cause;

const ENDPOINT_VARIABLE: &str = "AZURE_STORAGE_ENDPOINT";
const CONNECTION_VARIABLE: &str = "AZURE_STORAGE_CONNECTION_STRING";

/// Settings in the form `BlobEndpoint=…;AccountKey=…`.
#[derive(Clone, Copy)]
struct ConnectionString<'a>(&'a str);

impl<'a> ConnectionString<'a> {
    fn get(self, key: &str) -> Option<&'a str> {
        let mut pairs = self.0.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }
}

pub(super) fn overrides(container: &Container, properties: Properties) -> Result<Overrides, Cause> {
    let blob_host = container.blob_host();
    // Catalogs differ in how they name the account, and PyIceberg's keys do not name it.
    let for_account = |key: &str| {
        let names = [container.host.as_str(), blob_host.as_str(), container.account()];
        names.iter().find_map(|name| properties.get(&format!("{key}.{name}"))).or(properties.get(key))
    };
    // To Iceberg's Java client, a connection string is just the endpoint.
    let connection = ConnectionString(for_account("adls.connection-string").unwrap_or_default());
    let url = if connection.0.starts_with("http") { Some(connection.0) } else { connection.get("BlobEndpoint") };
    let url = url.map(|url| endpoint("the catalog's adls.connection-string", &url.replacen(".dfs.", ".blob.", 1)));

    let signature = for_account("adls.sas-token").or(connection.get("SharedAccessSignature"));
    let key = properties.get("adls.auth.shared-key.account.key").or(properties.get("adls.account-key"));
    let credential = match (signature, key.or(connection.get("AccountKey"))) {
        (Some(signature), _) => Some(AzureCredential::SASToken(split_sas(signature)?)),
        (None, Some(key)) => Some(AzureCredential::AccessKey(access_key("the catalog's account key", key)?)),
        (None, None) => properties.header("adls.token")?.map(AzureCredential::BearerToken),
    };
    let credential = credential.map(|credential| Vended::Azure(Renewable::new(credential)));
    Ok(Overrides { endpoint: url.transpose()?, credential, ..Overrides::default() })
}

fn access_key(name: &str, key: &str) -> Result<AzureAccessKey, Cause> {
    AzureAccessKey::try_new(key).map_err(|_| format!("{name} is not in Base64").into())
}

pub(super) fn connect(container: &Container, overrides: &Overrides) -> Result<Stores, Cause> {
    let mut builder = own_settings()?;
    let public = Url::parse(&format!("https://{}", container.blob_host()))?;
    let own = own_endpoint(&builder, container)?;
    let url = overrides.endpoint.as_ref().or(own.as_ref()).unwrap_or(&public);
    let is_trusted = *url == public || Some(url) == own.as_ref();
    if !is_trusted && builder.get_config_value(&Key::EncryptionKey).is_some() {
        return Err(
            format!("its catalog names the endpoint {url}, and this node's encryption key is not sent there").into()
        );
    }
    builder = match &overrides.credential {
        Some(Vended::Azure(credential)) => builder.with_credentials(credential.clone()).with_skip_signature(false),
        _ if is_trusted => builder,
        _ => return Err(needs_vended_credentials(url, ENDPOINT_VARIABLE)),
    };
    if url.scheme() == "http" {
        builder = builder.with_allow_http(true);
    }
    let builder = builder.with_account(container.account()).with_container_name(&container.name);
    // For an emulator the client would ignore the endpoint and the vended credentials.
    let builder = builder.with_endpoint(base(url)).with_use_emulator(false).with_retry(retries());

    let timed = builder.clone().build()?;
    let builder = builder.with_credentials(timed.credentials().clone());
    let untimed = builder.with_config(Key::Client(ClientConfigKey::Timeout), NO_TIMEOUT).build()?;
    let timed = DeletingSingly::new(timed, url, container)?;
    Ok(Stores { timed: Arc::new(timed), untimed: Arc::new(untimed), service: Service::default() })
}

/// The `AZURE_*` variables. The connection string fills in what the others leave out.
fn own_settings() -> Result<MicrosoftAzureBuilder, Cause> {
    let mut builder = MicrosoftAzureBuilder::from_env();
    if builder.get_config_value(&Key::UseEmulator).is_some_and(|value| value != "false") {
        return Err(format!("name the emulator in {ENDPOINT_VARIABLE}, and unset AZURE_STORAGE_USE_EMULATOR").into());
    }
    let connection = std::env::var(CONNECTION_VARIABLE).unwrap_or_default();
    let keys = [
        (Key::AccountName, "AccountName"),
        (Key::Endpoint, "BlobEndpoint"),
        (Key::AccessKey, "AccountKey"),
        (Key::SasKey, "SharedAccessSignature"),
    ];
    for (key, name) in keys {
        let value = builder.get_config_value(&key).or(ConnectionString(&connection).get(name).map(Into::into));
        if let Some(value) = value {
            builder = builder.with_config(key, value.trim());
        }
    }
    if let Some(key) = builder.get_config_value(&Key::AccessKey) {
        access_key("the account key in AZURE_STORAGE_ACCOUNT_KEY or the connection string", &key)?;
    }
    if let Some(token) = builder.get_config_value(&Key::Token) {
        builder = builder.with_config(Key::Token, header_text("AZURE_STORAGE_TOKEN", &token)?);
    }
    Ok(builder)
}

/// An endpoint serves one account, so it is not used for a container that is known to be in another.
fn own_endpoint(builder: &MicrosoftAzureBuilder, container: &Container) -> Result<Option<Url>, Cause> {
    let Some(url) = builder.get_config_value(&Key::Endpoint) else { return Ok(None) };
    let url = endpoint(ENDPOINT_VARIABLE, &url)?;
    let in_host = url.domain().filter(|host| host.contains(".blob.")).and_then(|host| host.split('.').next());
    let account = builder.get_config_value(&Key::AccountName).or(in_host.map(Into::into));
    Ok(account.is_none_or(|account| account.eq_ignore_ascii_case(container.account())).then_some(url))
}
