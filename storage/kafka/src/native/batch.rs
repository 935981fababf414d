//! Takes records from a consumer a batch at a time, which costs little more than half of polling for each.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use stoplog_model::message::{Header, Message};

use super::{Owned, slice, text};
use crate::{Fetched, Signal};

/// Small enough for a batch to stay in the processor's cache between its stages.
const BATCH_RECORDS_MAX: usize = 512;
const WAIT_MILLIS: i32 = 10;

/// A consumer, and the records last taken from it. The fields are dropped in this order, as librdkafka demands.
pub(crate) struct Batches {
    held: Held,
    queue: Owned<c::rd_kafka_queue_t>,
    consumer: BaseConsumer,
}

struct Held(Vec<*mut c::rd_kafka_message_t>);

// SAFETY: librdkafka's handles and messages are not tied to a thread.
unsafe impl Send for Batches {}

impl Held {
    fn release(&mut self) {
        // SAFETY: each message is owned, and no `Fetched` borrows it while `self` is borrowed mutably.
        self.0.drain(..).for_each(|message| unsafe { c::rd_kafka_message_destroy(message) });
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.release();
    }
}

impl Batches {
    /// The consumer has a `group.id`, and so a consumer queue.
    pub fn new(consumer: BaseConsumer) -> Self {
        // SAFETY: the handle is valid, and outlives the queue.
        let queue = unsafe { c::rd_kafka_queue_get_consumer(consumer.client().native_ptr()) };
        assert!(!queue.is_null(), "a consumer with a group id has a queue");
        Self {
            held: Held(Vec::with_capacity(BATCH_RECORDS_MAX)),
            queue: Owned(queue, c::rd_kafka_queue_destroy),
            consumer,
        }
    }

    pub fn consumer(&self) -> &BaseConsumer {
        &self.consumer
    }

    pub fn next(&mut self) -> Fetched<'_> {
        self.held.release();
        // A call that may wait does so until the batch is full, so it asks for one record only.
        for (wait, most) in [(0, BATCH_RECORDS_MAX), (WAIT_MILLIS, 1)] {
            if self.held.0.is_empty() {
                // SAFETY: the vector has room for `most` pointers, and the call fills as many as it returns.
                unsafe {
                    let count = c::rd_kafka_consume_batch_queue(self.queue.0, wait, self.held.0.as_mut_ptr(), most);
                    self.held.0.set_len(count.try_into().unwrap_or(0));
                }
            }
        }
        let mut fetched = Fetched { messages: Vec::with_capacity(self.held.0.len()), signals: Vec::new() };
        for message in &self.held.0 {
            // SAFETY: the message lives until the next `release`, which the returned borrow rules out.
            let raw = unsafe { &**message };
            match raw.err.into() {
                // SAFETY: it is a record.
                RDKafkaErrorCode::NoError => fetched.messages.push(unsafe { record(raw) }),
                RDKafkaErrorCode::PartitionEOF => fetched.signals.push(Signal::End(raw.partition, raw.offset)),
                RDKafkaErrorCode::AutoOffsetReset => fetched.signals.push(Signal::OutOfRange(raw.partition)),
                // SAFETY: an error's text is a C string that the message owns.
                _ => fetched.signals.push(Signal::Trouble(unsafe { text(c::rd_kafka_message_errstr(raw)) })),
            }
        }
        fetched
    }
}

/// # Safety
/// `raw` is a fetched record, not an error.
unsafe fn record(raw: &c::rd_kafka_message_t) -> Message<'_> {
    // SAFETY: the key, the value and the headers belong to `raw`.
    unsafe {
        let (mut headers, mut list) = (Vec::new(), null_mut());
        if c::rd_kafka_message_headers(raw, &mut list) == c::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
            headers.extend((0..c::rd_kafka_header_cnt(list)).map(|index| {
                let (mut key, mut value, mut len) = (c"".as_ptr(), null(), 0);
                c::rd_kafka_header_get_all(list, index, &mut key, &mut value, &mut len);
                Header { key: CStr::from_ptr(key).to_bytes(), value: slice(value.cast(), len) }
            }));
        }
        Message {
            partition: raw.partition,
            offset: raw.offset,
            timestamp: Some(c::rd_kafka_message_timestamp(raw, null_mut())).filter(|millis| *millis != -1),
            key: slice(raw.key.cast(), raw.key_len),
            value: slice(raw.payload.cast(), raw.len),
            headers,
        }
    }
}
