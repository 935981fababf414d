//! Finds the paths in `drop` that no sampled record has. A mistyped one would let its secret into the table.

use stoplog_decode::{Decoder, Setup};
use stoplog_model::message::Message;
use stoplog_model::schema::{Field, Origin, Schema, Type};
use stoplog_model::spec::{Spec, Table};

pub(crate) struct UnseenDrops {
    /// It has no columns and drops nothing, so every field is new to it.
    decoder: Decoder,
    /// Each as the spec writes it, and as its keys with dots between them.
    paths: Vec<(String, String)>,
}

impl UnseenDrops {
    /// None if the spec drops nothing.
    pub fn of(spec: &Spec, setup: Setup) -> Result<Option<Self>, String> {
        if spec.table.drop.is_empty() {
            return Ok(None);
        }
        let plain = Spec { table: Table::default(), ..spec.clone() };
        let decoder = Decoder::with(&plain, &Schema::default().declare(&plain)?, 1, setup)?;
        let plain_paths = spec.dropped_paths().into_iter().map(|keys| keys.join("."));
        Ok(Some(Self { decoder, paths: spec.table.drop.iter().cloned().zip(plain_paths).collect() }))
    }

    pub fn add(&mut self, message: &Message) {
        if !self.paths.is_empty() {
            let fields = self.decoder.infer(std::slice::from_ref(message));
            self.paths.retain(|(_, path)| !is_among(&fields, path));
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let warning =
            |path| format!("`drop` has `{path}`, which no sampled record has; check its spelling and letter case");
        self.paths.iter().map(|(written, _)| written).map(warning)
    }
}

fn is_among(fields: &[Field], path: &str) -> bool {
    fields.iter().any(|field| {
        let Origin::Value { path: keys, .. } = &field.origin else { return false };
        match path.strip_prefix(&keys.join(".")) {
            Some("") => true,
            Some(rest) => rest.strip_prefix('.').is_some_and(|rest| may_be_inside(&field.ty, rest)),
            None => false,
        }
    })
}

fn may_be_inside(ty: &Type, path: &str) -> bool {
    match ty {
        Type::Struct(members) => is_among(members, path),
        Type::List { element, .. } => may_be_inside(element, path),
        Type::Map { .. } | Type::Json => true,
        _ => false,
    }
}
