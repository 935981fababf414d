//! Writes a block's rows to Parquet: on the task's thread, or on a second one while a core is idle.
//!
//! Encoding is about half of a task's work, so the second thread nearly doubles what one partition can take.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use arrow_array::RecordBatch;
use stoplog_model::schema::Layout;
use stoplog_warehouse::{Error, LocalSegment, SegmentWriter};

use crate::BusyCore;

/// Pages are compressed in bursts, so this many batches may wait for the second thread.
const BATCHES_WAITING_MAX: usize = 2;

pub(super) enum RowWriter {
    OnTaskThread(Box<SegmentWriter>),
    OnSecondThread(SecondThread),
}

/// How much a writer has written.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub files: usize,
    pub bytes: u64,
}

impl Size {
    pub fn of(writer: &SegmentWriter) -> Self {
        Self { files: writer.files(), bytes: writer.bytes() }
    }
}

impl RowWriter {
    /// Moves to a second thread if there is a core for one, and back if other tasks need that core.
    pub fn follow_load(self, layout: &Layout, idle_core: impl FnOnce() -> Option<BusyCore>) -> Result<Self, Error> {
        Ok(match self {
            Self::OnSecondThread(thread) if thread.core.is_contended() => Self::OnTaskThread(thread.join()?),
            Self::OnSecondThread(_) => self,
            Self::OnTaskThread(writer) => match idle_core() {
                Some(core) => SecondThread::start(writer, layout, core),
                None => Self::OnTaskThread(writer),
            },
        })
    }

    pub fn write(mut self, batch: RecordBatch) -> Result<Self, Error> {
        match self {
            Self::OnTaskThread(ref mut writer) => writer.write(&batch).map(|()| self),
            Self::OnSecondThread(thread) => match thread.send(batch) {
                Ok(()) => Ok(Self::OnSecondThread(thread)),
                // It has stopped at an error, which joining it gives.
                Err(batch) => Self::OnTaskThread(thread.join()?).write(batch),
            },
        }
    }

    /// It leaves out the batches that the second thread has yet to write.
    pub fn size(&self) -> Size {
        match self {
            Self::OnTaskThread(writer) => Size::of(writer),
            Self::OnSecondThread(thread) => *thread.size.lock().unwrap_or_else(PoisonError::into_inner),
        }
    }

    pub fn finish(self) -> Result<Vec<LocalSegment>, Error> {
        match self {
            Self::OnTaskThread(writer) => writer.finish(),
            Self::OnSecondThread(thread) => thread.join()?.finish(),
        }
    }
}

/// What a second thread leaves: its writer, or the error that ended it.
type Outcome = Result<Box<SegmentWriter>, Error>;

pub(super) struct SecondThread {
    /// None once it has been joined.
    running: Option<(SyncSender<RecordBatch>, JoinHandle<Option<Outcome>>)>,
    size: Arc<Mutex<Size>>,
    core: BusyCore,
}

impl SecondThread {
    /// The writer stays on the task's thread if the system has no thread to give.
    fn start(writer: Box<SegmentWriter>, layout: &Layout, core: BusyCore) -> RowWriter {
        // Each row for a partitioned table may open a file. A block has room for the files of only one uncounted batch.
        let (sender, batches) = sync_channel(if layout.fields.is_empty() { BATCHES_WAITING_MAX } else { 0 });
        let (hand_over, handed_over) = sync_channel(1);
        let size = Arc::new(Mutex::new(Size::of(&writer)));
        let written = size.clone();
        let work = move || handed_over.recv().ok().map(|writer| write_all(writer, &batches, &written));
        let Ok(thread) = std::thread::Builder::new().name("encoder".into()).spawn(work) else {
            return RowWriter::OnTaskThread(writer);
        };
        hand_over.send(writer).expect("the thread waits for its writer");
        RowWriter::OnSecondThread(Self { running: Some((sender, thread)), size, core })
    }

    /// Gives the batch back if the thread has stopped.
    fn send(&self, batch: RecordBatch) -> Result<(), RecordBatch> {
        let Some((sender, _)) = &self.running else { return Err(batch) };
        sender.send(batch).map_err(|unsent| unsent.0)
    }

    /// Waits until it has written all that it was sent.
    fn join(mut self) -> Outcome {
        let joined = self.stop().expect("it is joined once");
        joined.unwrap_or_else(|panic| resume_unwind(panic)).expect("it was handed its writer")
    }

    fn stop(&mut self) -> Option<std::thread::Result<Option<Outcome>>> {
        let (sender, thread) = self.running.take()?;
        drop(sender);
        Some(thread.join())
    }
}

/// No file may appear after its task has ended.
impl Drop for SecondThread {
    fn drop(&mut self) {
        self.stop();
    }
}

fn write_all(mut writer: Box<SegmentWriter>, batches: &Receiver<RecordBatch>, size: &Mutex<Size>) -> Outcome {
    for batch in batches {
        writer.write(&batch)?;
        *size.lock().unwrap_or_else(PoisonError::into_inner) = Size::of(&writer);
    }
    Ok(writer)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;
    use stoplog_decode::Decoder;
    use stoplog_model::message::Message;
    use stoplog_model::schema::Schema;
    use stoplog_model::spec::Spec;
    use stoplog_warehouse::WriterLimits;

    use super::*;
    use crate::cores::Cores;

    /// Writes twelve batches. Before each, `is_idle` says whether no other task needs the second core.
    fn write(directory: &Path, is_idle: impl Fn(i64) -> bool) -> Result<Vec<LocalSegment>, Error> {
        let (source, columns) = (json!({ "brokers": "b:1", "topic": "t" }), json!([{ "name": "n", "type": "long" }]));
        let spec = Spec::from_document(json!({ "name": "t", "source": source, "table": { "columns": columns } }));
        let spec = spec.unwrap();
        let (schema, layout) = (Schema::default().declare(&spec).unwrap(), Layout::default());
        let mut decoder = Decoder::new(&spec, &schema, 1, None).unwrap();
        let limits = WriterLimits { memory: 1 << 20, target_file_size: 1 << 30 };
        let mut writer =
            RowWriter::OnTaskThread(SegmentWriter::new(directory, "rows", &schema, &layout, limits)?.into());
        let cores = Cores::new(1);
        for batch in 0..12 {
            for offset in batch * 100..(batch + 1) * 100 {
                let value = json!({ "n": offset }).to_string();
                decoder.push(&Message { offset, value: Some(value.as_bytes()), ..Message::default() });
            }
            let _other_task = (!is_idle(batch)).then(|| cores.occupy());
            writer = writer.follow_load(&layout, || cores.occupy_if_idle())?;
            assert_eq!(matches!(writer, RowWriter::OnSecondThread(_)), is_idle(batch));
            writer = writer.write(decoder.take_rows().unwrap())?;
        }
        writer.finish()
    }

    #[test]
    fn the_files_are_the_same_on_any_thread() {
        let directory = tempfile::tempdir().unwrap();
        let on_one_thread = write(directory.path(), |_| false).unwrap();
        assert_eq!(on_one_thread[0].rows, 1_200);
        assert_eq!(write(directory.path(), |_| true).unwrap(), on_one_thread);
        assert_eq!(write(directory.path(), |batch| batch % 3 > 0).unwrap(), on_one_thread);
    }

    #[test]
    fn an_error_on_the_second_thread_comes_back() {
        let directory = tempfile::tempdir().unwrap();
        let error = write(&directory.path().join("missing"), |_| true).unwrap_err();
        assert!(error.to_string().contains("rows-0.parquet"), "{error}");
    }
}
