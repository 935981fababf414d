//! An object whose keys are data, and go to a map.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::{Filler, Place};
use crate::column::{Column, Strings};
use crate::input::{Input, Stop};

/// Entries up to which comparing every pair of a map's keys is cheaper than hashing them.
const SMALL_MAP_MAX: usize = 16;

impl<I: Input> Filler<'_, I> {
    /// Appends a map's entries from `start` on, and returns where they end.
    pub(super) fn entries(
        &mut self,
        mut object: I::Cursor,
        node: I::Node,
        keys: &mut Strings,
        values: &mut Column,
        start: usize,
        place: &Place,
    ) -> Result<usize, Stop> {
        let rescued_before = self.rescued.as_ref().map_or(0, |rescued| rescued.len());
        let mut end = start;
        while let Some((key, member)) = self.input.member(&mut object)? {
            keys.push(key.as_bytes());
            self.grow(values.width + keys.get(end).len())?;
            self.value(member, values, end, &Place::Entry(place, keys.get(end)))?;
            end += 1;
        }
        if !has_repeats(keys, start..end) {
            return Ok(end);
        }
        // Readers refuse a map with a repeated key, so it is read again, with only the last of each.
        let last: HashMap<_, _> = (start..end).map(|entry| (keys.get(entry), entry)).collect();
        let wanted: Vec<_> = (start..end).map(|entry| last[keys.get(entry)] == entry).collect();
        keys.resize(start);
        values.truncate(start);
        self.rescued.iter_mut().for_each(|rescued| rescued.truncate(rescued_before));
        let mut object = self.reopen(node)?;
        let (mut wanted, mut end) = (wanted.into_iter(), start);
        while let Some((key, member)) = self.input.member(&mut object)? {
            if wanted.next() == Some(true) {
                keys.push(key.as_bytes());
                self.value(member, values, end, &Place::Entry(place, keys.get(end)))?;
                end += 1;
            } else {
                self.input.skip(member)?;
            }
        }
        Ok(end)
    }
}

fn has_repeats(keys: &Strings, mut entries: Range<usize>) -> bool {
    if entries.len() <= SMALL_MAP_MAX {
        let start = entries.start;
        return entries.any(|entry| (start..entry).any(|earlier| keys.get(earlier) == keys.get(entry)));
    }
    let mut seen = HashSet::with_capacity(entries.len());
    !entries.all(|entry| seen.insert(keys.get(entry)))
}
