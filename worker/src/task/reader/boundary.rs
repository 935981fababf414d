//! Chooses the reader's next move from where it is among its boundaries.

use stoplog_model::Offsets;
use stoplog_model::span::reaches;

pub(super) enum NextMove {
    /// The nearest boundary ahead.
    ReadTo(Offsets),
    /// The open block has reached a boundary.
    Seal,
    /// The open block goes past the ends, which an operator lowered while this replica read on.
    ReadAgain,
    /// Everything up to the last boundary is sealed.
    Pause,
}

/// The open block covers `block_start..position`. `boundaries` has the nearest first.
pub(super) fn next_move(boundaries: &[Offsets], block_start: &Offsets, position: &Offsets) -> NextMove {
    let is_past_ends = boundaries.last().is_some_and(|ends| !reaches(ends, position));
    if is_past_ends && position != block_start {
        return NextMove::ReadAgain;
    }
    let newly_reached = |boundary: &Offsets| reaches(position, boundary) && !reaches(block_start, boundary);
    if boundaries.iter().any(newly_reached) {
        return NextMove::Seal;
    }
    match boundaries.iter().find(|boundary| !reaches(position, boundary)) {
        Some(boundary) => NextMove::ReadTo(boundary.clone()),
        None => NextMove::Pause,
    }
}
