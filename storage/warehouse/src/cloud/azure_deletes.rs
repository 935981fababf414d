//! Deletes Azure's files one at a time. The client deletes only in batches, which are requests about the whole
//! container, and catalogs vend signatures for one directory.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::azure::{AzureAuthorizer, AzureConfigKey, MicrosoftAzure};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector};
use object_store::path::Path;
use object_store::{
    ClientOptions, CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use url::Url;

use crate::address::Container;
use crate::error::Cause;
use crate::store::REQUESTS_IN_FLIGHT_MAX;

const NOT_FOUND: u16 = 404;

#[derive(Clone)]
pub(super) struct DeletingSingly {
    store: MicrosoftAzure,
    client: HttpClient,
    endpoint: Arc<Url>,
    container: Arc<Container>,
}

impl DeletingSingly {
    pub fn new(store: MicrosoftAzure, endpoint: &Url, container: &Container) -> Result<Self> {
        let client =
            ReqwestConnector::default().connect(&client_options().with_allow_http(endpoint.scheme() == "http"))?;
        Ok(Self { store, client, endpoint: Arc::new(endpoint.clone()), container: Arc::new(container.clone()) })
    }

    async fn delete(self, path: Result<Path>) -> Result<Path> {
        let path = path?;
        let service = self.endpoint.origin().ascii_serialization();
        let failed = |source| Error::Generic { store: "Azure", source };
        let request = self.request(&path).await.map_err(failed)?;
        let reply = self.client.execute(request).await.map_err(|cause| failed(cause.into()))?;
        let status = reply.status();
        if status.is_success() {
            return Ok(path);
        }
        let body = reply.into_body().bytes().await.unwrap_or_default();
        let source = format!("{service} answered {status}: {}", String::from_utf8_lossy(&body)).into();
        Err(if status == NOT_FOUND { Error::NotFound { path: path.into(), source } } else { failed(source) })
    }

    async fn request(&self, path: &Path) -> Result<HttpRequest, Cause> {
        let mut url = Url::clone(&self.endpoint);
        let mut segments = url.path_segments_mut().map_err(|()| "the endpoint has no path")?;
        segments.pop_if_empty().push(&self.container.name).extend(path.parts());
        drop(segments);
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        (*request.method_mut(), *request.uri_mut()) = ("DELETE".parse()?, url.as_str().parse()?);
        let credential = self.store.credentials().get_credential().await?;
        AzureAuthorizer::new(&credential, self.container.account()).try_authorize(&mut request)?;
        Ok(request)
    }
}

/// The proxy and the timeouts that the `AZURE_*` variables give the store's own client.
fn client_options() -> ClientOptions {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut options = ClientOptions::new();
    for (name, value) in variables.filter(|(name, _)| name.starts_with("AZURE_")) {
        if let Ok(AzureConfigKey::Client(key)) = name.to_ascii_lowercase().parse() {
            options = options.with_config(key, value);
        }
    }
    options
}

impl fmt::Display for DeletingSingly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.store, f)
    }
}

/// The store's own would show its credentials.
impl fmt::Debug for DeletingSingly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for DeletingSingly {
    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        paths.map(move |path| store.clone().delete(path)).buffered(REQUESTS_IN_FLIGHT_MAX).boxed()
    }

    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.store.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.store.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.store.get_opts(path, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.store.copy_opts(from, to, options).await
    }
}
