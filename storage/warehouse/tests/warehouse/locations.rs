//! A table's location in another catalog, with the settings and credentials that the catalog gives.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use stoplog_warehouse::{FileIoProperties, Warehouse};
use tempfile::tempdir;

const AZURE: &str = "abfss://lake@me.dfs.core.windows.net/t";

/// Answers the start and the end of an upload in parts, in S3's protocol and in Google's.
const UPLOADED: &str = "<Result><UploadId>1</UploadId><ETag>1</ETag></Result>";

fn properties(pairs: &[(&str, &str)]) -> FileIoProperties {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

/// For each store, a location and how a catalog vends `secret` for it.
fn vending(endpoint: &str, secret: &str) -> [(&'static str, FileIoProperties); 3] {
    let s3 = [
        ("s3.endpoint", endpoint),
        ("s3.access-key-id", "id"),
        ("s3.secret-access-key", "key"),
        ("s3.session-token", secret),
        ("client.region", "eu-west-3"),
    ];
    let signature = format!("sv=1&sig={secret}");
    let azure = [("adls.connection-string.me", endpoint), ("adls.sas-token.me.dfs.core.windows.net", &signature)];
    [
        ("s3a://lake/t", properties(&s3)),
        ("gs://lake/t", properties(&[("gcs.service.host", endpoint), ("gcs.oauth2.token", secret)])),
        (AZURE, properties(&azure)),
    ]
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    (listener, endpoint)
}

/// Reads a request, and returns its first line and headers.
fn request(connection: &TcpStream) -> String {
    let (mut reader, mut head) = (BufReader::new(connection), String::new());
    while reader.read_line(&mut head).unwrap() > "\r\n".len() {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
    head
}

/// Gives each request the same answer, after calling `meanwhile`.
fn serve(listener: TcpListener, status: &'static str, meanwhile: impl Fn() + Send + 'static) -> Receiver<String> {
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().map(Result::unwrap) {
            sender.send(request(&connection)).unwrap();
            meanwhile();
            let headers = format!("ETag: \"1\"\r\nConnection: close\r\nContent-Length: {}", UPLOADED.len());
            write!(connection, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{UPLOADED}").unwrap();
        }
    });
    requests
}

#[tokio::test]
async fn an_upload_under_way_goes_on_with_renewed_credentials() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("large");
    fs::write(&file, vec![0; 9 << 20]).unwrap();
    for store in 0..3 {
        let (listener, endpoint) = listen();
        let (location, first) = vending(&endpoint, "old-secret")[store].clone();
        let (_, renewed) = vending(&endpoint, "new-secret")[store].clone();
        let warehouse = Warehouse::open_table(location, &first).unwrap();
        let clone = warehouse.clone();
        let requests = serve(listener, "200 OK", move || assert!(clone.renew(&renewed).unwrap()));

        warehouse.upload(&file, "a").await.unwrap();
        let requests: Vec<_> = requests.try_iter().collect();
        assert!(requests[0].contains(" /lake/t") && requests[0].contains("old-secret"), "{requests:?}");
        assert!(requests.last().unwrap().contains("new-secret"), "{requests:?}");
        assert_eq!(requests[0].contains("/eu-west-3/s3/"), location.starts_with("s3"));
        assert_eq!(warehouse.location("a"), format!("{location}/a"));

        let (_, moved) = vending(&listen().1, "new-secret")[store].clone();
        assert!(!warehouse.renew(&moved).unwrap());
    }
}

#[tokio::test]
async fn a_failure_names_the_file_once_and_no_secret() {
    let (listener, endpoint) = listen();
    let _requests = serve(listener, "403 Forbidden", || ());
    for (location, vended) in vending(&endpoint, "sesame") {
        let error = Warehouse::open_table(location, &vended).unwrap().get("orders").await.unwrap_err();
        let text = error.to_string();
        assert!(error.is_denied() && !text.contains("sesame") && text.matches("orders").count() == 1, "{text}");
    }
    for (location, vended) in &vending(&endpoint, "ses\name")[..2] {
        let text = Warehouse::open_table(location, vended).unwrap_err().to_string();
        assert!(text.contains("a control character") && !text.contains("ses\n"), "{text}");
    }
}

#[test]
fn the_token_of_a_node_is_not_for_an_endpoint_that_only_the_catalog_names() {
    let (_listener, endpoint) = listen();
    for (location, key) in [("gs://lake/t", "gcs.service.host"), (AZURE, "adls.connection-string.me")] {
        let error = Warehouse::open_table(location, &properties(&[(key, &endpoint)])).unwrap_err();
        assert!(error.to_string().contains("gives no credentials for it"), "{error}");
    }
    let for_another_account = [("adls.connection-string.me", endpoint.as_str()), ("adls.sas-token.you", "sig=1")];
    assert!(Warehouse::open_table(AZURE, &properties(&for_another_account)).is_err());
}

#[tokio::test]
async fn a_directory_keeps_its_spelling_and_is_made_by_the_first_write() {
    let directory = tempdir().unwrap();
    for (number, scheme) in ["", "file:", "file://"].into_iter().enumerate() {
        let path = directory.path().join(format!("a%20b #{number}"));
        let location = format!("{scheme}{}", path.display());
        let warehouse = Warehouse::open_table(&format!("{location}/"), &properties(&[])).unwrap();
        assert!(warehouse.get("data/a").await.unwrap_err().is_not_found() && !path.exists());
        warehouse.create("data/a", "rows".into()).await.unwrap();
        assert_eq!(fs::read(path.join("data/a")).unwrap(), b"rows");
        assert_eq!(warehouse.list("data", None).await.unwrap(), ["data/a"]);
        assert_eq!(warehouse.location("data/a"), format!("{location}/data/a"));
        assert!(warehouse.renew(&properties(&[])).unwrap());
    }
    for wrong in ["", "relative/t", "file:t", "hdfs://host/t", "s3://lake/t?sig=sesame", "s3://lake/../t"] {
        assert!(Warehouse::open_table(wrong, &properties(&[])).is_err_and(|e| !e.to_string().contains("sesame")));
    }
}
