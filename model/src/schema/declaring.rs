//! Changes a schema to the one that a spec asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::evolution::{number, widens};
use super::names::{Claim, folded, untangle};
use super::{FIELDS_MAX, Field, ITEM_COLUMN, NAME_BYTES_MAX, OP_COLUMN, Origin, RESERVED_NAMES, Schema, Type, excerpt};
use crate::spec::{Format, Include, KeyFormat, Mapping, OnNewField, Spec, Tombstones};

impl Schema {
    /// The schema that `spec` asks for, as a change to this one.
    pub fn declare(&self, spec: &Spec) -> Result<Schema, String> {
        let mut next = self.untangled();
        next.rename_partition_column(spec.partition_column())?;
        next.rename_and_convert(spec)?;
        let wanted = wanted_columns(spec, &next);
        let mut declaring = Declaring {
            last: &mut next.last_field_id,
            adding: spec.on_new_field() == OnNewField::Add,
            takes_existing: spec.takes_existing_columns(),
            is_outside: spec.table.catalog.is_some(),
        };
        declaring.fields(&mut next.fields, wanted, "")?;
        spec.retire_dropped(&mut next.fields);
        next.remove_columns(spec)?;
        if next.last_field_id as usize > FIELDS_MAX + 2 * RESERVED_NAMES.len() {
            return Err(format!("the table would have more than {FIELDS_MAX} fields"));
        }
        if let Some(name) = overlong_name(&next.fields, self.last_field_id) {
            return Err(format!("the name `{}` is longer than {NAME_BYTES_MAX} bytes", excerpt(name)));
        }
        if let Some((_, name)) = untangle(&mut next.fields).into_iter().find(|(claim, _)| *claim != Claim::Dotted) {
            return Err(format!(
                "`{}` would be the name of two fields, one of them nested; use a name without dots, with `from`",
                excerpt(&name)
            ));
        }
        Ok(self.succeeded_by(next.with_key(spec)?))
    }

    /// The column keeps its id, so the files that hold it stay as they are.
    pub fn rename_partition_column(&mut self, name: &str) -> Result<(), String> {
        let has_one = self.fields.iter().any(|field| field.origin == Origin::Partition);
        if has_one && self.column(name).is_some_and(|field| field.origin != Origin::Partition) {
            return Err(format!("`partition_column` cannot be `{name}`: the table has such a column"));
        }
        if let Some(field) = self.fields.iter_mut().find(|field| field.origin == Origin::Partition) {
            field.name = name.into();
        }
        Ok(())
    }
}

/// The first name that is too long, among the fields with an id above `known`.
fn overlong_name(fields: &[Field], known: i32) -> Option<&str> {
    fields.iter().find_map(|field| {
        let is_overlong = field.id > known && field.name.len() > NAME_BYTES_MAX;
        if is_overlong { Some(field.name.as_str()) } else { overlong_name(field.ty.members(), known) }
    })
}

fn wanted_columns(spec: &Spec, current: &Schema) -> Vec<Field> {
    let table = &spec.table;
    let mut fields: Vec<Field> = table.columns.iter().map(|column| column.field()).collect();
    let adding = spec.on_new_field() == OnNewField::Add;
    if spec.source.format == Format::Raw {
        fields.push(Field::system("value", Type::Binary, Origin::Raw));
    }
    // Left to inference, an epoch number would become a `long`, which no time transform takes.
    let names = fields.iter().chain(&current.fields).map(|field| field.name.as_str());
    let mut known: BTreeSet<_> = names.chain(RESERVED_NAMES).chain([spec.partition_column()]).map(folded).collect();
    for by in table.partition_by.iter().filter(|by| adding && by.transform.is_time()) {
        let is_plain = (1..=NAME_BYTES_MAX).contains(&by.column.len()) && !by.column.contains('.');
        if is_plain && known.insert(folded(&by.column)) {
            fields.push(Field::inferred(&by.column, Type::Timestamp));
        }
    }
    fields.extend(Field::coordinates(spec.partition_column()));
    let key_type = match spec.source.key_format {
        None => Type::Binary,
        Some(KeyFormat::String) => Type::String,
        Some(KeyFormat::Json | KeyFormat::Avro | KeyFormat::Protobuf) => Type::Json,
    };
    let optional = [
        (spec.mapping() == Mapping::FanIn, Field::topic()),
        (spec.is_change_log(), Field::system(OP_COLUMN, Type::String, Origin::Op)),
        (spec.source.split.is_some(), Field::system(ITEM_COLUMN, Type::Int, Origin::Item)),
        (table.include.contains(&Include::Key), Field { ty: key_type, ..Field::key() }),
        (table.include.contains(&Include::Headers), Field::headers()),
        (table.tombstones == Tombstones::Row, Field::system("_tombstone", Type::Boolean, Origin::Tombstone)),
        (adding, Field::system("_rescued", Type::Json, Origin::Rescued)),
    ];
    fields.extend(optional.into_iter().filter_map(|(wanted, field)| wanted.then_some(field)));
    fields
}

struct Declaring<'a> {
    last: &'a mut i32,
    /// New fields are added, so one that the spec does not name goes on being filled.
    adding: bool,
    /// The table's own columns stand for declared ones.
    takes_existing: bool,
    /// An outside catalog does not say which strings are JSON.
    is_outside: bool,
}

impl Declaring<'_> {
    fn fields(&mut self, fields: &mut Vec<Field>, wanted: Vec<Field>, parent: &str) -> Result<(), String> {
        let wanted_names: BTreeSet<_> = wanted.iter().map(|want| folded(&want.name)).collect();
        let positions: BTreeMap<_, _> = fields.iter().map(|field| folded(&field.name)).zip(0..).collect();
        for field in fields.iter_mut().filter(|field| !wanted_names.contains(&folded(&field.name))) {
            match &mut field.origin {
                Origin::Value { inferred, .. } if self.adding => *inferred = true,
                Origin::Value { inferred, .. } if self.takes_existing => *inferred = false,
                // Without it, the rows of a record that was split would look like duplicates.
                Origin::Item => {}
                origin => *origin = Origin::Retired,
            }
        }
        for mut want in wanted {
            match positions.get(&folded(&want.name)).map(|position: &usize| &mut fields[*position]) {
                Some(field) if (field.origin == Origin::Item) != (want.origin == Origin::Item) => {
                    return Err(format!("`{ITEM_COLUMN}` cannot both hold a field and number the rows of `split`"));
                }
                Some(field) if want.origin == Origin::Key && field.ty != want.ty => {
                    return Err(format!(
                        "`_key` is {}, and this `key_format` would make it {}; leave the key out of `include`, and \
                         declare a column with `from = [\"[kafka]\", \"key\"]`",
                        field.ty, want.ty
                    ));
                }
                Some(field) => {
                    self.ty(&mut field.ty, want.ty, &format!("{parent}{}", want.name))?;
                    (field.name, field.origin) = (want.name, want.origin);
                }
                None => {
                    number(&mut want, self.last);
                    fields.push(want);
                }
            }
        }
        Ok(())
    }

    fn ty(&mut self, ty: &mut Type, wanted: Type, place: &str) -> Result<(), String> {
        match (ty, wanted) {
            (Type::Struct(fields), Type::Struct(wanted)) => self.fields(fields, wanted, &format!("{place}.")),
            (Type::List { element: inner, .. }, Type::List { element: wanted, .. })
            | (Type::Map { value: inner, .. }, Type::Map { value: wanted, .. }) => self.ty(inner, *wanted, place),
            // Another writer may have widened it.
            (ty, wanted) if self.is_outside && widens(&wanted, ty) => Ok(()),
            (ty @ Type::String, Type::Json) if self.is_outside => {
                *ty = Type::Json;
                Ok(())
            }
            // Iceberg stores both as strings.
            (ty, wanted) if widens(ty, &wanted) || (*ty == Type::Json && wanted == Type::String) => {
                *ty = wanted;
                Ok(())
            }
            (ty, wanted) => {
                let [place, ty, wanted] = [place.into(), ty.to_string(), wanted.to_string()].map(|text| excerpt(&text));
                Err(format!(
                    "column `{place}` is {ty}, which Iceberg cannot change to {wanted}; add a column under another \
                     name, with `from = \"{place}\"`, or rewrite every file with `convert = true`"
                ))
            }
        }
    }
}
