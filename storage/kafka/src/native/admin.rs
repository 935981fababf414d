//! Admin calls: a topic's id, partitions and settings.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ptr::null_mut;
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode;
use stoplog_model::Partition;

use super::{Owned, slice, text};

pub(crate) struct Description {
    /// Empty where the broker has no topic ids.
    pub id: String,
    pub partitions: Vec<Partition>,
}

type Outcome<T> = Result<T, RDKafkaErrorCode>;

fn checked(code: c::rd_kafka_resp_err_t) -> Outcome<()> {
    match code.into() {
        RDKafkaErrorCode::NoError => Ok(()),
        error => Err(error),
    }
}

fn c_string(text: &str) -> Outcome<CString> {
    CString::new(text).map_err(|_| RDKafkaErrorCode::InvalidArgument)
}

/// Runs one admin request on a queue of its own, and returns the event that answers it.
fn request<C: ClientContext>(
    client: &Client<C>,
    timeout: Duration,
    send: impl FnOnce(*mut c::rd_kafka_t, *const c::rd_kafka_AdminOptions_t, *mut c::rd_kafka_queue_t),
) -> Outcome<Owned<c::rd_kafka_event_t>> {
    let (handle, millis) = (client.native_ptr(), timeout.as_millis() as i32);
    // SAFETY: `handle` outlives the call, and librdkafka copies the options and counts references to the queue.
    unsafe {
        let queue = Owned(c::rd_kafka_queue_new(handle), c::rd_kafka_queue_destroy);
        let options = c::rd_kafka_AdminOptions_new(handle, c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned(options, c::rd_kafka_AdminOptions_destroy);
        checked(c::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, null_mut(), 0))?;
        send(handle, options.0, queue.0);
        let event = Owned(c::rd_kafka_queue_poll(queue.0, millis + 500), c::rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(RDKafkaErrorCode::OperationTimedOut);
        }
        checked(c::rd_kafka_event_error(event.0)).map(|()| event)
    }
}

/// The one item of the list that `list` returns.
///
/// # Safety
/// `list` returns an array of pointers, and stores its length.
unsafe fn only<T>(list: impl FnOnce(*mut usize) -> *mut *const T) -> Outcome<*const T> {
    // SAFETY: by the caller.
    unsafe { all(list) }.first().copied().ok_or(RDKafkaErrorCode::BadMessage)
}

/// # Safety
/// As for [`only`].
unsafe fn all<T>(list: impl FnOnce(*mut usize) -> *mut *const T) -> Vec<*const T> {
    let mut len = 0;
    let start = list(&mut len);
    // SAFETY: by the caller.
    unsafe { slice(start, len) }.unwrap_or_default().to_vec()
}

pub(crate) fn describe_topic<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    timeout: Duration,
) -> Outcome<Description> {
    let topic = c_string(topic)?;
    // SAFETY: the collection copies the name, and everything that is read belongs to `event`, which outlives it.
    unsafe {
        let topics = Owned(
            c::rd_kafka_TopicCollection_of_topic_names(&mut topic.as_ptr(), 1),
            c::rd_kafka_TopicCollection_destroy,
        );
        let event = request(client, timeout, |handle, options, queue| {
            c::rd_kafka_DescribeTopics(handle, topics.0, options, queue)
        })?;
        let result = c::rd_kafka_event_DescribeTopics_result(event.0);
        let topic = only(|len| c::rd_kafka_DescribeTopics_result_topics(result, len))?;
        checked(c::rd_kafka_error_code(c::rd_kafka_TopicDescription_error(topic)))?;
        let id = c::rd_kafka_TopicDescription_topic_id(topic);
        let has_id =
            c::rd_kafka_Uuid_most_significant_bits(id) != 0 || c::rd_kafka_Uuid_least_significant_bits(id) != 0;
        // Kafka's own tools print the URL-safe alphabet.
        let id = if has_id {
            text(c::rd_kafka_Uuid_base64str(id)).replace('+', "-").replace('/', "_")
        } else {
            String::new()
        };
        let partitions = all(|len| c::rd_kafka_TopicDescription_partitions(topic, len));
        Ok(Description {
            id,
            partitions: partitions.into_iter().map(|info| c::rd_kafka_TopicPartitionInfo_partition(info)).collect(),
        })
    }
}

/// The topic's settings, by name.
pub(crate) fn topic_settings<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    timeout: Duration,
) -> Outcome<BTreeMap<String, String>> {
    let topic = c_string(topic)?;
    // SAFETY: the request copies the resource, and everything that is read belongs to `event`, which outlives it.
    unsafe {
        let resource =
            c::rd_kafka_ConfigResource_new(c::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, topic.as_ptr());
        let mut resource = Owned(resource, c::rd_kafka_ConfigResource_destroy);
        let event = request(client, timeout, |handle, options, queue| {
            c::rd_kafka_DescribeConfigs(handle, &mut resource.0, 1, options, queue)
        })?;
        let result = c::rd_kafka_event_DescribeConfigs_result(event.0);
        let described = only(|len| c::rd_kafka_DescribeConfigs_result_resources(result, len))?;
        checked(c::rd_kafka_ConfigResource_error(described))?;
        let entries = all(|len| c::rd_kafka_ConfigResource_configs(described, len)).into_iter();
        Ok(entries
            .map(|entry| (text(c::rd_kafka_ConfigEntry_name(entry)), text(c::rd_kafka_ConfigEntry_value(entry))))
            .collect())
    }
}
