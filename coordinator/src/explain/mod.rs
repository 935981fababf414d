//! What Kafka can add to the log's explanation of an offset.

pub(crate) mod change;
pub(crate) mod expired;
pub(crate) mod filtered;

use std::time::{Duration, Instant};

use stoplog_kafka::{Finder, Sought};
use stoplog_model::message::Message;
use stoplog_model::{Offset, Partition};

const MEMORY_BYTES: usize = 4 << 20;
const READING_MAX: Duration = Duration::from_secs(3);

/// Blocks until it has shown `look` the record at `place`. None if Kafka does not give that record in time: it may
/// never have been there, or have expired or been compacted away.
fn read_record<T>(mut finder: Finder, place: (Partition, Offset), mut look: impl FnMut(&Message) -> T) -> Option<T> {
    let began = Instant::now();
    while began.elapsed() < READING_MAX {
        match finder.seek(place, &mut look).ok()? {
            Sought::Found(found) => return Some(found),
            Sought::Waiting => {}
            Sought::Absent | Sought::Damaged(_) => break,
        }
    }
    None
}
