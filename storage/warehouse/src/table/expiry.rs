//! Which snapshots a table keeps among those that are young enough, and when to look again.

use std::sync::Arc;
use std::time::Duration;

use stoplog_model::Time;

use super::clock::TOLERANCE;
use super::metadata::Snapshot;

/// The newest snapshots are all kept, since an incremental reader needs an unbroken line of them.
pub const RECENT_SNAPSHOTS: usize = 100;

/// `keep_snapshots` is cut into this many slices of time. Among the older snapshots, each slice keeps its first.
const SLICES: u32 = 48;

/// Every commit and every reader pays for each snapshot. There is room for twice the slices, since expiry may
/// wait for a second period while the clock is in doubt.
pub const SNAPSHOTS_MAX: usize = 200;

/// Whether a table with no changes is to be projected, given its [`super::Projected::next_expiry`]. One that lies
/// too far ahead came from a wrong clock, or from a longer `keep`.
pub fn is_expiry_due(next_expiry: Option<Time>, now: Time, keep: Duration) -> bool {
    next_expiry.is_some_and(|expiry| expiry <= now || expiry > now + keep + 2 * TOLERANCE)
}

/// Bounds the number of snapshots, and leaves them spread over the whole of `keep`.
pub fn thin(snapshots: &mut Vec<Arc<Snapshot>>, keep: Duration) {
    let mut recent = snapshots.split_off(snapshots.len().saturating_sub(RECENT_SNAPSHOTS));
    let slice_millis = (keep / SLICES).as_millis().max(1);
    snapshots.dedup_by_key(|snapshot| snapshot.time().since(Time(0)).as_millis() / slice_millis);
    snapshots.append(&mut recent);
    snapshots.drain(..snapshots.len().saturating_sub(SNAPSHOTS_MAX));
}
