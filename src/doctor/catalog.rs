//! Outside catalogs: the login, whether a spec fits its table, and whether that table's store can be written.

use std::sync::Arc;

use futures::future::join_all;
use stoplog_catalog::{Catalogs, Error, LoadedTable, Parts, check_fit};
use stoplog_model::protocol::probe_path;
use stoplog_model::segment::TableKind;
use stoplog_model::spec::{Mapping, Spec};

use super::report::{Check, Finding, Limit, Outcome};
use super::warehouse;
use crate::process::host::System;
use crate::serve::NodeFile;

const WAY_THERE: &str = "check the catalog's `uri`, `warehouse` and `ca`, and that it is running";

/// With a spec, only that spec's catalog; otherwise each of the node's.
pub async fn examine(node: Option<&NodeFile>, spec: Option<&Spec>, limit: Limit) -> Vec<Finding> {
    let settings = node.map(|node| node.catalogs.clone()).unwrap_or_default();
    let names: Vec<_> = match spec {
        Some(spec) => spec.table.catalog.iter().cloned().collect(),
        None => settings.0.keys().cloned().collect(),
    };
    let catalogs = Catalogs::new(settings, Parts::real(Arc::new(System)));
    let mut findings = join_all(names.iter().map(|name| reach(&catalogs, name, limit))).await;
    if let (Some(spec), Some(name)) = (spec, names.first())
        && findings[0].outcome == Outcome::Ok
    {
        findings.extend(table(&catalogs, name, spec, limit).await);
    }
    findings
}

async fn reach(catalogs: &Catalogs, name: &str, limit: Limit) -> Finding {
    let check = Check::of("catalog", name);
    match limit.on(async { catalogs.get(name)?.reach().await }).await {
        Ok(Ok(())) => check.ok("it answers, and takes the login"),
        Ok(Err(error)) => check.failed(&error, help(&error)),
        Err(silence) => check.failed(silence, WAY_THERE),
    }
}

async fn table(catalogs: &Catalogs, name: &str, spec: &Spec, limit: Limit) -> Vec<Finding> {
    let identifier = spec.identifier(TableKind::Rows);
    let check = Check::of("table", &identifier);
    if spec.mapping() == Mapping::Template {
        return vec![check.skipped("each topic has a table of its own", "try a spec for one of the topics")];
    }
    let loaded = match limit.on(async { catalogs.get(name)?.load(&identifier).await }).await {
        Ok(Ok(Some(loaded))) => loaded,
        Ok(Ok(None)) => {
            let help = "`stoplog apply` creates it, if the login may; run this again then, to try its store";
            return vec![check.skipped("it does not exist yet", help)];
        }
        Ok(Err(error)) => return vec![check.failed(&error, help(&error))],
        Err(silence) => return vec![check.failed(silence, WAY_THERE)],
    };
    vec![fit(check, &loaded, spec), store(catalogs, name, &loaded, limit).await]
}

fn fit(check: Check, loaded: &LoadedTable, spec: &Spec) -> Finding {
    let writer = loaded.metadata.watermark().map(|watermark| watermark.supervisor);
    // Whether a change fits depends on what the log has, so that is for `apply --dry-run`.
    if writer.is_some_and(|writer| writer.rsplit_once('-').is_some_and(|(name, _)| name == spec.name)) {
        return check.ok(format!("{} writes it already", spec.name));
    }
    match check_fit(loaded, spec, None) {
        Ok(()) => check.ok("the spec fits it"),
        Err(cause) => check.failed(cause, "change the spec or the table; `stoplog apply` would refuse it"),
    }
}

async fn store(catalogs: &Catalogs, name: &str, loaded: &LoadedTable, limit: Limit) -> Finding {
    let help = "have the catalog vend credentials that may write there, or give this node its own";
    let home = match limit.attempt(catalogs.store_of(name, loaded, &loaded.metadata.location)).await {
        Ok(store) => store.home,
        Err(cause) => return Check::of("store", name).failed(cause, help),
    };
    let (check, url) = (Check::of("store", home.url()), home.url());
    let path = format!("data/{}", probe_path(&warehouse::probe_name()));
    let tries = async {
        home.create(&path, <_>::default()).await?;
        home.get(&path).await
    };
    let outcome = limit.on(tries).await;
    let deleted = limit.attempt(home.delete(std::slice::from_ref(&path))).await;
    match (outcome, deleted) {
        (Ok(Ok(_)), Ok(())) => check.ok("it can be written and read"),
        (Ok(Ok(_)), Err(cause)) => {
            check.warning(cause, "allow deleting there, or files that were never committed stay")
        }
        (Ok(Err(error)), _) if error.is_denied() => check.failed(error, help),
        (Ok(Err(error)), _) => check.failed(&error, warehouse::help(&error, url)),
        (Err(silence), _) => check.failed(silence, warehouse::way_there(url)),
    }
}

fn help(error: &Error) -> &'static str {
    const LOGIN: &str = "check the catalog's `token`, `credential` or `sigv4` in the config file";
    match error {
        Error::Settings(_) => "give --config FILE, a node's config file with a valid section for this catalog",
        Error::Refused { status, .. } if status.as_u16() == 401 => LOGIN,
        Error::Refused { status, .. } if status.as_u16() == 403 => {
            "grant the login the rights to load, create and commit to tables in that namespace"
        }
        Error::Unanswered { cause, .. } if cause.contains("gave no token") || cause.contains("credentials") => LOGIN,
        _ => WAY_THERE,
    }
}
