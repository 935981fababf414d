//! Another engine that writes to the catalog's tables during the storm. It keeps the rows as they are, so that they can
//! still be compared with the topic.

use apache_avro::types::Value as Avro;
use apache_avro::{Reader, Writer};
use bytes::Bytes;
use serde_json::{Value, json};

use super::WAREHOUSE;
use super::bucket::{read_object, write_object};
use crate::world::{chance, count, draw, pick, strikes, true_time, world};

/// In some ticks, does one thing to one of the tables that Stoplog has committed to.
pub fn act() {
    if !strikes("other writer", world().profile.other_writes) {
        return;
    }
    let mut catalog = world().catalog.get();
    let claimed = catalog.tables.iter().filter(|(_, table)| table["current-snapshot-id"].is_i64());
    let claimed: Vec<_> = claimed.map(|(name, table)| (name.clone(), table.clone())).collect();
    if claimed.is_empty() {
        return;
    }
    let (name, table) = pick(&claimed);
    let updates = match draw(0..4) {
        0 => add_snapshot(&table, current_list(&table)),
        1 => rewrite_a_file(&table),
        2 => expire_old_snapshots(&table),
        _ => add_column(&table),
    };
    catalog.commit(&name, &json!({ "updates": updates })).expect("nothing came between");
}

fn list<'a>(table: &'a Value, key: &str) -> &'a [Value] {
    table[key].as_array().expect("a list")
}

fn current_list(table: &Value) -> String {
    let current =
        list(table, "snapshots").iter().find(|snapshot| snapshot["snapshot-id"] == table["current-snapshot-id"]);
    current.and_then(|snapshot| snapshot["manifest-list"].as_str()).expect("a current snapshot").into()
}

fn add_snapshot(table: &Value, manifest_list: String) -> Vec<Value> {
    let id = draw(1..1 << 62);
    let snapshot = json!({
        "snapshot-id": id,
        "parent-snapshot-id": table["current-snapshot-id"],
        "sequence-number": table["last-sequence-number"].as_i64().map(|last| last + 1),
        "timestamp-ms": true_time().0,
        "manifest-list": manifest_list,
        "summary": { "operation": "replace" },
    });
    vec![
        json!({ "action": "add-snapshot", "snapshot": snapshot }),
        json!({ "action": "set-snapshot-ref", "snapshot-id": id }),
    ]
}

fn expire_old_snapshots(table: &Value) -> Vec<Value> {
    let ids = list(table, "snapshots").iter().map(|snapshot| &snapshot["snapshot-id"]);
    let old: Vec<_> = ids.filter(|id| **id != table["current-snapshot-id"]).collect();
    vec![json!({ "action": "remove-snapshots", "snapshot-ids": old })]
}

fn add_column(table: &Value) -> Vec<Value> {
    let mut schema = list(table, "schemas").last().expect("a schema").clone();
    let id = table["last-column-id"].as_i64().expect("an id") + 1;
    let column =
        json!({ "id": id, "name": format!("theirs_{id}"), "required": false, "type": pick(&["string", "fixed[4]"]) });
    schema["fields"].as_array_mut().expect("columns").push(column);
    schema["schema-id"] = list(table, "schemas").len().into();
    vec![
        json!({ "action": "add-schema", "schema": schema, "last-column-id": id }),
        json!({ "action": "set-current-schema", "schema-id": -1 }),
    ]
}

/// Puts a copy of a data file in its place, as a compaction of one file would.
fn rewrite_a_file(table: &Value) -> Vec<Value> {
    let directory = table["location"].as_str().expect("a location");
    let store = |ending: &str, bytes: Bytes| {
        let location = format!("{directory}/theirs/{}.{ending}", draw(0..u64::MAX));
        write_object(path(&location), bytes);
        location
    };
    let copy_file = |entry: &mut Avro| {
        let location = field(field(entry, "data_file"), "file_path");
        *location = Avro::String(store("parquet", read_object(path(text(location)))));
        count("file rewritten by another writer");
    };
    let copy_manifest = |manifest: &mut Avro| {
        let bytes = with_one_changed(text(field(manifest, "manifest_path")), copy_file);
        *field(manifest, "manifest_length") = Avro::Long(bytes.len() as i64);
        *field(manifest, "manifest_path") = Avro::String(store("avro", bytes));
    };
    add_snapshot(table, store("avro", with_one_changed(&current_list(table), copy_manifest)))
}

/// An Avro file again, after `change` to one of its records, if it has any. The first are the newest, and the likeliest
/// to be in a compaction.
fn with_one_changed(location: &str, change: impl FnOnce(&mut Avro)) -> Bytes {
    let bytes = read_object(path(location));
    let reader = Reader::new(&bytes[..]).expect("an Avro file");
    let (schema, metadata) = (reader.writer_schema().clone(), reader.user_metadata().clone());
    let mut records: Vec<_> = reader.map(|record| record.expect("a record")).collect();
    let at = if chance(0.5) { 0 } else { draw(0..records.len().max(1) as u64) as usize };
    if let Some(record) = records.get_mut(at) {
        change(record);
    }
    let mut writer = Writer::new(&schema, Vec::new());
    for (key, value) in metadata {
        writer.add_user_metadata(key, value).expect("the header is not yet written");
    }
    writer.extend(records).expect("the records fit their schema");
    writer.into_inner().expect("memory does not fail").into()
}

fn field<'a>(record: &'a mut Avro, name: &str) -> &'a mut Avro {
    let Avro::Record(fields) = record else { panic!("{name} is sought in what is not a record") };
    fields.iter_mut().find(|(other, _)| other == name).map(|(_, value)| value).expect("the field")
}

fn text(value: &Avro) -> &str {
    let Avro::String(text) = value else { panic!("{value:?} is not text") };
    text
}

fn path(location: &str) -> &str {
    location.strip_prefix(WAREHOUSE).expect("a location in the bucket").trim_start_matches('/')
}
