//! Compares what a repair has read again with what the lost files held.

use std::collections::BTreeMap;

use stoplog_model::reread::{Rereading, Stretch, offsets_in};
use stoplog_model::segment::{Segment, TableKind, TablePartition};
use stoplog_model::wording::counted;

use super::pass::PassResults;

fn records_by_partition<'a>(files: impl Iterator<Item = &'a Segment>) -> BTreeMap<(TableKind, TablePartition), u64> {
    let mut records = BTreeMap::new();
    for file in files {
        *records.entry((TableKind::of(&file.path), file.partition)).or_default() += file.rows;
    }
    records
}

/// The stretches that hold the records which the repair could not read again. An error says why its files must not
/// take the place of the lost ones.
pub(super) fn gaps(duty: &Rereading, results: &PassResults, supervisor: &str) -> Result<Vec<Stretch>, String> {
    let plan = &duty.plan;
    let help = format!(
        "Put the files back; or take them out with `stoplog repair {supervisor} --give-up --yes`, and read their gaps \
         again with `stoplog reprocess`"
    );
    let lost = records_by_partition(duty.lost.iter());
    let found = records_by_partition(results.segments.iter().chain(&results.dead_letters));
    if found.iter().any(|(partition, records)| lost.get(partition).is_none_or(|held| records > held)) {
        return Err(format!("Kafka's records now give more than the damaged files held. {help}"));
    }
    let shortfall = lost.values().sum::<u64>() - found.values().sum::<u64>();
    if shortfall == 0 {
        return Ok(Vec::new());
    }
    let lacking = counted(shortfall, "record");
    let unread = [plan.gone.as_slice(), &plan.left_over, &results.expired].concat();
    let has_holes = results.records + offsets_in(&results.expired) < results.offsets;
    let kafka_has_all = unread.is_empty() && !plan.passes.is_empty() && !has_holes;
    if kafka_has_all {
        return Err(format!("{lacking} of the damaged files no longer decode as they did. {help}"));
    }
    if !plan.accepts_loss {
        return Err(format!(
            "{lacking} of the damaged files cannot be read again from Kafka. Put the files back, or repair with --yes to \
             make those a gap"
        ));
    }
    // An offset that compaction in Kafka has emptied may have had a row, and so may a record that does not decode now.
    let has_bad_records = results.counts.iter().any(|counts| counts.dead_letters > 0);
    let all_were_unread = !has_holes && !has_bad_records && shortfall <= offsets_in(&unread);
    Ok(one_for_each_lane(if all_were_unread { &unread } else { &plan.scope }))
}

/// From the first offset of each lane to its last.
fn one_for_each_lane(stretches: &[Stretch]) -> Vec<Stretch> {
    let mut extents = BTreeMap::new();
    for Stretch { lane, span } in stretches {
        let extent = extents.entry(lane.clone()).or_insert(*span);
        (extent.start, extent.end) = (extent.start.min(span.start), extent.end.max(span.end));
    }
    extents.into_iter().map(|(lane, span)| Stretch { lane, span }).collect()
}
