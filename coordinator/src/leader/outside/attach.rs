//! Finds or creates a table, and gives it the columns that the spec and the records call for.

use stoplog_catalog::Shape;
use stoplog_model::command::OutsideCommand;
use stoplog_model::protocol::Wait;
use stoplog_model::segment::TableKind;
use stoplog_model::state::Supervisor;

use super::setback::{Fault, Setback};
use super::{Look, Memory, OutsideDuties, catalog_name};

impl OutsideDuties {
    /// Records which table is the supervisor's. Every step can be repeated, by this leader or the next.
    pub(super) async fn attach(&self, supervisor: &Supervisor, kind: TableKind) -> Result<(), Setback> {
        let (spec, table) = (&supervisor.spec, &supervisor.table);
        let misfit = |problem| Setback::Fault(kind, Fault::Misfit(problem));
        let settled = Shape::of_existing_files(table, kind, spec).map_err(misfit)?;
        let mut look = match self.look(supervisor, kind).await? {
            Some(look) => look,
            None => {
                let shape = settled.as_ref().map_or_else(|| Shape::declared(spec), |shape| Ok(shape.leading_columns()));
                self.create(supervisor, kind, &shape.map_err(misfit)?).await?
            }
        };
        if look.is_same_table() {
            self.note_unrecorded_commit(&mut look).await?;
        } else {
            take_over(&mut look, settled.as_ref()).await?;
        }
        let metadata = &look.loaded.metadata;
        let attach = OutsideCommand::Attach { table: kind, home: metadata.home(), watermark: metadata.watermark() };
        self.record_in(&mut look, attach).await?;
        if table.is_accepted {
            self.abandon_missing_files(&look).await?;
        }
        Ok(())
    }

    async fn create(&self, supervisor: &Supervisor, kind: TableKind, shape: &Shape) -> Result<Look, Setback> {
        let catalog = self.catalogs.get(catalog_name(supervisor))?;
        let created = catalog.create(&supervisor.spec.identifier(kind), shape).await;
        // Even a conflict is shown, since it lasts if a view has the name.
        let loaded = created.map_err(|error| Setback::Failing(Wait::Catalog, error.to_string()))?;
        Ok(Look { kind, supervisor: self.refreshed(supervisor).await?, catalog, loaded })
    }

    async fn abandon_missing_files(&self, look: &Look) -> Result<(), Setback> {
        let waiting = look.files().unprojected.iter().flat_map(|(_, change)| change.added.clone()).collect();
        let missing = self.bring_home(&self.store_of(look).await?, waiting).await?;
        if look.is_keyed() && !missing.is_empty() {
            return Err(look.fault(Fault::KeyedFilesChanged));
        }
        let paths = missing.into_iter().map(|segment| segment.path).collect();
        self.record(OutsideCommand::Abandon { table: look.kind, paths }).await
    }

    /// Changes the table of rows first, and only then records the ids that blocks may use.
    pub(super) async fn fit(&self, look: &mut Look, memory: &mut Memory) -> Result<(), Setback> {
        let found = self.supervised.with_soft_state(|soft| std::mem::take(&mut soft.proposed)).concat();
        let (supervisor, metadata) = (look.supervisor.clone(), &look.loaded.metadata);
        if supervisor.table.is_fitted && found.is_empty() && memory.fitted == Some(metadata.shape_version()) {
            return Ok(());
        }
        // A deleted supervisor writes no more files.
        if self.supervised.history.state().deleted.contains_key(&supervisor.id) {
            return Ok(());
        }
        let shape = Shape::fitted(metadata, &supervisor.spec, &supervisor.table, &found);
        let shape = shape.map_err(|problem| look.misfit(problem))?;
        look.reshape(&shape).await?;
        let (schema, layout) = shape.as_in(&look.loaded.metadata).map_err(|problem| look.misfit(problem))?;
        self.record_in(look, OutsideCommand::Fit { spec_version: supervisor.spec_version, schema, layout }).await?;
        memory.fitted = Some(look.loaded.metadata.shape_version());
        Ok(())
    }
}

/// `settled` is the shape that the table must take before anything else can give out its ids.
async fn take_over(look: &mut Look, settled: Option<&Shape>) -> Result<(), Setback> {
    let metadata = &look.loaded.metadata;
    if let Some(watermark) = metadata.watermark().filter(|_| !look.supervisor.table.is_accepted) {
        return Err(look.fault(Fault::ForeignWatermark(watermark.supervisor)));
    }
    let Some(shape) = settled else {
        return Shape::check_first_fit(metadata, &look.supervisor.spec).map_err(|problem| look.misfit(problem));
    };
    shape.check_ids(metadata).map_err(|problem| look.misfit(problem))?;
    look.reshape(shape).await?;
    shape.check_ids(&look.loaded.metadata).map_err(|problem| look.misfit(problem))
}
