//! Writer schemas from a registry, here a mock on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use apache_avro::types::Value as Datum;
use base64::prelude::*;
use prost_reflect::prost::Message;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use stoplog_config::Secret;
use stoplog_config::connection::Registry;
use stoplog_decode::{Decoder, Pushed};
use stoplog_model::schema::Schema;

use crate::avro::{encode, record};
use crate::task::{Task, spec};

/// A certificate for 127.0.0.1 with its key, signed by `AUTHORITY`. They protect nothing.
const LOOPBACK: &[u8] = include_bytes!("data/loopback.pem");
const AUTHORITY: &str = "tests/decode/data/authority.pem";

const TOPIC_SUBJECT: &str = "?subject=topic-value";

#[derive(Default)]
struct State {
    /// The status and body for each path. With status 0 it hangs up, and with 1 it never answers.
    answers: HashMap<String, (u16, String)>,
    requests: Vec<String>,
}

pub struct Mock {
    pub registry: Registry,
    state: Arc<Mutex<State>>,
}

impl Mock {
    #[allow(deprecated, reason = "the other provider needs aws-lc to be built")]
    pub fn start(scheme: &'static str) -> Self {
        let _ = rustls::crypto::ring::default_provider().install_default();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{scheme}://{}/", listener.local_addr().unwrap());
        let (certificate, key) = (CertificateDer::from_pem_slice(LOOPBACK), PrivateKeyDer::from_pem_slice(LOOPBACK));
        let tls =
            ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate.unwrap()], key.unwrap());
        let (tls, state) = (Arc::new(tls.unwrap()), Arc::<Mutex<State>>::default());
        let served = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = match scheme {
                    "https" => serve(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream), &served),
                    _ => serve(stream, &served),
                };
            }
        });
        Self { registry: Registry { url, ..Registry::default() }, state }
    }

    pub fn answer(&self, path: &str, status: u16, body: Value) {
        self.state.lock().unwrap().answers.insert(path.into(), (status, body.to_string()));
    }

    pub fn register(&self, id: u8, schema: &str) {
        self.answer(&format!("/schemas/ids/{id}"), 200, json!({ "schema": schema }));
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn task(&self, format: &str) -> Task {
        Task::with_registry(json!({ "format": format }), json!({}), Some(&self.registry))
    }
}

fn serve(mut stream: impl Read + Write, state: &Mutex<State>) -> std::io::Result<()> {
    let lines = BufReader::new(&mut stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = lines.collect::<Result<Vec<_>, _>>()?.join("\n");
    let target = head.split(' ').nth(1).unwrap_or_default();
    // A schema of the default context is found under the topic's subject too.
    let targets = [target, target.trim_end_matches(TOPIC_SUBJECT)];
    let found = targets.iter().find_map(|target| state.lock().unwrap().answers.get(*target).cloned());
    state.lock().unwrap().requests.push(head);
    match found.unwrap_or((404, json!({ "error_code": 40403, "message": "Schema not found" }).to_string())) {
        (0, _) => Ok(()),
        (1, _) => stream.read_to_end(&mut Vec::new()).map(drop),
        (status, body) => write!(stream, "HTTP/1.1 {status} Mock\r\ncontent-length: {}\r\n\r\n{body}", body.len()),
    }
}

pub fn framed(id: u8, body: &[u8]) -> Vec<u8> {
    [&[0, 0, 0, 0, id], body].concat()
}

#[test]
fn writer_schemas_are_fetched_once_and_evolve_the_table() {
    let mock = Mock::start("http");
    let old = record(json!({ "n": "int", "f": "float", "gone": "string" }));
    let new = record(json!({ "later": ["null", "string"], "f": "double", "n": "long", "gone": "bytes" }));
    mock.register(1, &old);
    mock.register(2, &new);
    let old = framed(1, &encode(&old, vec![("n", 1.into()), ("f", 0.5_f32.into()), ("gone", "x".into())]));
    let null = Datum::Union(0, Box::new(Datum::Null));
    let fields = vec![("later", null), ("f", 0.1.into()), ("n", i64::MIN.into()), ("gone", Datum::Bytes(vec![0xff]))];
    let new = framed(2, &encode(&new, fields));

    let mut task = mock.task("avro");
    task.accept(&old);
    assert_eq!(task.columns(), ["n int", "f float", "gone string"]);
    task.accept(&new).accept(&old).accept(&new);
    assert_eq!(task.columns(), ["n long", "f double", "gone string", "later string"]);
    let rows = [
        json!({ "n": 1, "f": 0.5, "gone": "x" }),
        json!({ "n": i64::MIN, "f": 0.1, "_rescued": r#"{"gone":"/w=="}"# }),
    ];
    assert_eq!(task.rows(), [rows.clone(), rows].concat());
    assert_eq!((task.round_trips, mock.requests().len()), (2, 2));
}

#[test]
fn a_registry_that_is_down_makes_no_dead_letter() {
    let mock = Mock::start("http");
    let mut task = mock.task("avro");
    let failures =
        [(0, 0), (1, 0), (500, 50001), (503, 0), (401, 401), (403, 40301), (429, 0), (404, 404), (302, 0), (200, 0)];
    for (status, code) in failures {
        mock.answer("/schemas/ids/1", status, json!({ "error_code": code }));
        let pushed = task.push(framed(1, &[2]));
        assert!(matches!(&pushed, Pushed::Unavailable(cause) if cause.contains("127.0.0.1")), "{status}: {pushed:?}");
    }
    mock.register(1, r#""int""#);
    assert_eq!(task.accept(framed(1, &[2])).rows(), [json!({ "value": 1 })]);
}

#[test]
fn an_unknown_or_unusable_id_is_bad_and_is_not_asked_about_again_at_once() {
    let mock = Mock::start("http");
    mock.register(2, "{}");
    mock.answer("/schemas/ids/3", 200, json!({ "schema": "{}", "schemaType": "JSON" }));
    let mut task = mock.task("avro");
    for (id, reason) in [(1, "has no schema 1"), (2, "does not compile"), (3, "is JSON")] {
        (0..10).for_each(|_| assert!(task.refuse(framed(id, &[])).contains(reason)));
    }
    assert!(mock.requests().len() < 10);
}

#[test]
fn avro_references_are_followed() {
    let mock = Mock::start("http");
    let reference = |name| json!({ "name": name, "subject": format!("a/{name}"), "version": 3 });
    let inner = json!({ "type": "record", "name": "Inner", "fields": [{ "name": "e", "type": "E" }] }).to_string();
    let (top, references) = (record(json!({ "i": "Inner", "e": "E" })), [reference("Inner"), reference("E")]);
    mock.answer("/schemas/ids/1", 200, json!({ "schema": top, "references": references }));
    mock.answer("/subjects/a%2FInner/versions/3", 200, json!({ "schema": inner, "references": [reference("E")] }));
    assert!(mock.task("avro").refuse(framed(1, &[0, 2])).contains("`a/E`"));
    let symbols = json!({ "type": "enum", "name": "E", "symbols": ["A", "B"] }).to_string();
    mock.answer("/subjects/a%2FE/versions/3?deleted=true", 200, json!({ "schema": symbols }));
    assert_eq!(mock.task("avro").accept(framed(1, &[0, 2])).rows(), [json!({ "i": { "e": "A" }, "e": "B" })]);
}

#[test]
fn the_topics_subject_leads_to_its_context_and_references_stay_in_it() {
    let mock = Mock::start("http");
    let symbols = |symbol| json!({ "schema": json!({ "type": "enum", "name": "E", "symbols": [symbol] }).to_string() });
    // The default context has the same id and the same subject, for other schemas.
    mock.register(1, r#""int""#);
    mock.answer("/subjects/e/versions/1", 200, symbols("WRONG"));
    let references = json!([{ "name": "E", "subject": "e", "version": 1 }]);
    let schema = json!({ "schema": record(json!({ "e": "E" })), "references": references });
    mock.answer(&format!("/schemas/ids/1{TOPIC_SUBJECT}"), 200, schema);
    mock.answer("/schemas/ids/1/versions", 200, json!([{ "subject": ":.sales:topic-value", "version": 1 }]));
    mock.answer("/subjects/:.sales:e/versions/1", 200, symbols("RIGHT"));
    assert_eq!(mock.task("avro").accept(framed(1, &[0])).rows(), [json!({ "e": "RIGHT" })]);
}

#[test]
fn an_id_under_another_subject_is_found_unless_that_takes_a_guess() {
    let mock = Mock::start("http");
    let int = json!({ "schema": "\"int\"" });
    mock.register(1, r#""int""#);
    mock.answer(&format!("/schemas/ids/1{TOPIC_SUBJECT}"), 403, json!({ "error_code": 40301 }));
    mock.answer("/contexts", 200, json!([".", ".a", ".b"]));
    for (id, context) in [(2, "b"), (3, "a"), (3, "b")] {
        mock.answer(&format!("/schemas/ids/{id}?subject=%3A.{context}%3A"), 200, int.clone());
    }
    let mut task = mock.task("avro");
    assert_eq!(
        task.accept(framed(1, &[2])).accept(framed(2, &[4])).rows(),
        [json!({ "value": 1 }), json!({ "value": 2 })]
    );
    assert!(task.refuse(framed(3, &[2])).contains("/contexts/.NAME"));
    assert!(task.refuse(framed(4, &[2])).contains("has no schema 4"));
}

#[test]
fn protobuf_references_are_followed_as_text_or_as_descriptors() {
    let mock = Mock::start("http");
    let top = r#"syntax = "proto3"; import "in/ner.proto"; message M { p.Inner i = 1; }"#;
    let references = json!([{ "name": "in/ner.proto", "subject": "inner", "version": 1 }]);
    mock.answer("/schemas/ids/1", 200, json!({ "schema": top, "schemaType": "PROTOBUF", "references": references }));
    let text = r#"syntax = "proto3"; package p; message Inner { int32 n = 1; }"#;
    let descriptor = protox::file::File::from_source("x.proto", text).unwrap().file_descriptor_proto().encode_to_vec();
    for inner in [text.into(), BASE64_STANDARD.encode(descriptor)] {
        mock.answer("/subjects/inner/versions/1", 200, json!({ "schema": inner }));
        assert_eq!(mock.task("protobuf").accept(framed(1, &[0, 10, 2, 8, 5])).rows(), [json!({ "i": { "n": 5 } })]);
    }
}

#[test]
fn credentials_go_only_to_a_registry_that_the_authority_vouches_for() {
    let mut mock = Mock::start("https");
    mock.register(1, r#""int""#);
    (mock.registry.username, mock.registry.password) = (Some("user".into()), Some(Secret::new("hunter2")));
    // A certificate, but not the one that signed the mock's.
    mock.registry.ca = Some("tests/decode/data/loopback.pem".into());
    let pushed = mock.task("avro").push(framed(1, &[2]));
    assert!(matches!(&pushed, Pushed::Unavailable(cause) if cause.contains("certificate")), "{pushed:?}");
    assert!(mock.requests().is_empty());

    mock.registry.ca = Some(AUTHORITY.into());
    mock.task("avro").accept(framed(1, &[2]));
    assert!(mock.requests()[0].contains(&format!("authorization: Basic {}", BASE64_STANDARD.encode("user:hunter2"))));
}

#[test]
fn a_missing_registry_or_authority_is_refused_at_the_start() {
    let (mut mock, spec) = (Mock::start("https"), spec(json!({ "format": "avro" }), json!({})));
    let refusal = |registry: Option<&Registry>| Decoder::new(&spec, &Schema::default(), 1, registry).err().unwrap();
    assert!(refusal(None).contains("schema_registry"));
    for path in ["tests/decode/data/absent.pem", "tests/decode/data/order.avsc"] {
        mock.registry.ca = Some(path.into());
        assert!(refusal(Some(&mock.registry)).contains(path));
    }
}
