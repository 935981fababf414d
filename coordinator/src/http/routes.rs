//! Registers a route and its description in one call, so that the OpenAPI document cannot miss one.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};
use stoplog_model::VERSION;
use stoplog_model::api::ErrorBody;

use crate::Node;

type Describe = fn(&mut SchemaGenerator) -> Schema;

#[derive(Default)]
pub(super) struct Routes {
    pub router: Router<Arc<Node>>,
    operations: Vec<Operation>,
}

pub(super) struct Operation {
    method: Method,
    path: &'static str,
    summary: &'static str,
    query: Option<Describe>,
    body: Option<Describe>,
    answer: Option<Describe>,
    per_topic: bool,
    also: Option<(u16, &'static str)>,
}

impl Routes {
    pub fn add<T: 'static>(
        &mut self,
        method: Method,
        path: &'static str,
        summary: &'static str,
        handler: impl Handler<T, Arc<Node>>,
    ) -> &mut Operation {
        let filter = MethodFilter::try_from(method.clone()).expect("a standard method");
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
        self.operations.push_mut(Operation {
            method,
            path,
            summary,
            query: None,
            body: None,
            answer: None,
            per_topic: false,
            also: None,
        })
    }
}

impl Operation {
    pub fn query<T: JsonSchema>(&mut self) -> &mut Self {
        self.query = Some(T::json_schema);
        self
    }

    /// It takes `?topic=`; see [`super::named`].
    pub fn per_topic(&mut self) -> &mut Self {
        self.per_topic = true;
        self
    }

    pub fn body<T: JsonSchema>(&mut self) -> &mut Self {
        self.body = Some(SchemaGenerator::subschema_for::<T>);
        self
    }

    /// Another status that is not an error.
    pub fn also(&mut self, status: u16, meaning: &'static str) -> &mut Self {
        self.also = Some((status, meaning));
        self
    }

    pub fn answers<T: JsonSchema>(&mut self) {
        self.answer = Some(SchemaGenerator::subschema_for::<T>);
    }

    fn describe(&self, schemas: &mut SchemaGenerator) -> Value {
        let content = |schema: Option<Schema>| json!({ "application/json": { "schema": schema } });
        let in_path = self.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> = in_path
            .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }))
            .collect();
        let query = json!(self.query.map(|query| query(schemas)));
        for (name, schema) in query["properties"].as_object().into_iter().flatten() {
            let required = query["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
            parameters.push(json!({ "name": name, "in": "query", "required": required, "schema": schema }));
        }
        if self.per_topic {
            let description = "One topic of a spec that has `topics` or `pattern`.";
            let schema = json!({ "type": "string" });
            parameters.push(json!({ "name": "topic", "in": "query", "description": description, "schema": schema }));
        }
        if self.method != Method::GET {
            parameters.push(json!({ "name": "Idempotency-Key", "in": "header", "schema": { "type": "string" } }));
        }
        let mut operation = json!({
            "summary": self.summary,
            "parameters": parameters,
            "responses": {
                "200": { "description": "Done.", "content": content(self.answer.map(|answer| answer(schemas))) },
                "default": { "description": "Refused.", "content": content(Some(schemas.subschema_for::<ErrorBody>())) },
            },
        });
        if let Some((status, meaning)) = self.also {
            operation["responses"][status.to_string()] = json!({ "description": meaning });
        }
        if let Some(body) = self.body {
            operation["requestBody"] = json!({ "required": true, "content": content(Some(body(schemas))) });
        }
        operation
    }
}

pub(super) fn describe(all: &[&Routes]) -> Value {
    let mut schemas = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = Map::new();
    for operation in all.iter().flat_map(|routes| &routes.operations) {
        paths.entry(operation.path).or_insert(json!({}))[operation.method.as_str().to_lowercase()] =
            operation.describe(&mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Stoplog", "version": VERSION },
        "security": [{}, { "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}
