//! Connections by librdkafka, which does TLS and logins, for requests of our own. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

mod lz4;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};
use rdkafka_sys::{rd_kafka_resp_err_t, rd_kafka_t};

pub(crate) use self::lz4::Lz4Frame;

unsafe extern "C" {
    fn stoplog_discover_nothing(client: *mut rd_kafka_t);
    fn stoplog_channel_new(client: *mut rd_kafka_t) -> *mut c_void;
    fn stoplog_channel_point(channel: *mut c_void, address: *const c_char);
    fn stoplog_channel_send(channel: *mut c_void, call: *mut c_void, timeout_millis: c_int);
    fn stoplog_channel_free(channel: *mut c_void);
    fn stoplog_reply_free(reply: *mut c_void);
}

/// One request and its reply. Its methods run on the channel's thread.
pub(crate) trait Exchange: Send + 'static {
    const KEY: i16;
    const VERSIONS: (i16, i16);

    /// All of the request that follows the client id, or None if this version cannot say it.
    fn encode(&mut self, version: i16) -> Option<&[u8]>;

    fn finish(self, outcome: Result<Reply, Failure>);
}

pub(crate) struct Reply {
    /// All that follows the correlation id.
    pub body: Bytes,
    /// Rises each time the channel connects.
    pub connection: i32,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    /// The broker does not know the request.
    pub unsupported: bool,
    /// The broker refused the login.
    pub unauthenticated: bool,
    pub reason: String,
}

/// The end of the year 9999, in milliseconds since 1970.
const NEVER_MILLIS: i64 = 253_402_300_799_999;

/// A librdkafka client that connects only where it is told to.
pub(crate) struct Dialer(BaseConsumer<Quiet>);

/// Each error also fails the requests that met it, and is reported there.
struct Quiet;

impl ClientContext for Quiet {
    fn error(&self, _: KafkaError, _: &str) {}
}

impl ConsumerContext for Quiet {}

impl Dialer {
    /// `config` names no brokers.
    pub fn new(config: &ClientConfig) -> KafkaResult<Arc<Self>> {
        let client: BaseConsumer<Quiet> = config.create_with_context(Quiet)?;
        // SAFETY: the handle is valid.
        unsafe { stoplog_discover_nothing(client.client().native_ptr()) };
        Ok(Arc::new(Self(client)))
    }

    /// Sets what later logins present. librdkafka is told that it never expires, since its renewal is not librdkafka's job.
    pub fn set_token(&self, token: &str, extensions: &BTreeMap<String, String>) -> Result<(), RDKafkaErrorCode> {
        let c_string = |text: &str| CString::new(text).map_err(|_| RDKafkaErrorCode::InvalidArgument);
        let token = c_string(token)?;
        let extensions = extensions.iter().flat_map(|(name, value)| [c_string(name), c_string(value)]);
        let extensions = extensions.collect::<Result<Vec<_>, _>>()?;
        let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
        // SAFETY: the handle is valid, and the strings are copied. No room is given for a message, which could quote the
        // token, so none is written.
        let error = unsafe {
            rdkafka_sys::rd_kafka_oauthbearer_set_token(
                self.0.client().native_ptr(),
                token.as_ptr(),
                NEVER_MILLIS,
                c"stoplog".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                std::ptr::null_mut(),
                0,
            )
        };
        match error.into() {
            RDKafkaErrorCode::NoError => Ok(()),
            error => Err(error),
        }
    }

    /// Serves the main queue, where errors would pile up.
    fn serve(&self) {
        while self.0.poll(Duration::ZERO).is_some() {}
    }
}

/// A thread and a socket for one address. It connects again whenever a request needs it to.
pub(crate) struct Channel {
    handle: *mut c_void,
    dialer: Arc<Dialer>,
}

// SAFETY: the functions of channel.c lock the handle, or post to its thread.
unsafe impl Send for Channel {}

impl Channel {
    pub fn new(dialer: Arc<Dialer>) -> Self {
        // SAFETY: the client is valid, and the channel keeps it so.
        let handle = unsafe { stoplog_channel_new(dialer.0.client().native_ptr()) };
        Self { handle, dialer }
    }

    /// Connects to `host:port`, and leaves any earlier address.
    pub fn point(&self, address: &str) {
        let address = CString::new(address.replace('\0', " ")).unwrap_or_default();
        // SAFETY: the handle is valid, and the address is copied.
        unsafe { stoplog_channel_point(self.handle, address.as_ptr()) }
    }

    /// Without a timeout, `socket.timeout.ms` applies.
    pub fn send<E: Exchange>(&self, exchange: E, timeout: Option<Duration>) {
        self.dialer.serve();
        let (version_min, version_max) = E::VERSIONS;
        let call = Box::new(Call { key: E::KEY, version_min, version_max, encode, finish, exchange });
        let millis = timeout.map_or(0, |timeout| timeout.as_millis() as c_int);
        // SAFETY: the handle is valid, and the call is the channel's until it passes it to `finish`.
        unsafe { stoplog_channel_send(self.handle, Box::into_raw(call).cast(), millis) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: this is the reference that `new` took, and the dialer is dropped after it.
        unsafe { stoplog_channel_free(self.handle) }
    }
}

/// It begins as `call_t` in channel.c does.
#[repr(C)]
struct Call<E> {
    key: i16,
    version_min: i16,
    version_max: i16,
    encode: unsafe extern "C" fn(*mut Self, i16, *mut usize) -> *const u8,
    finish: unsafe extern "C" fn(*mut Self, c_int, *const c_char, c_int, *mut c_void, *const u8, usize),
    exchange: E,
}

/// # Safety
/// `call` is from `Channel::send` and not finished, and `size` can be written.
unsafe extern "C" fn encode<E: Exchange>(call: *mut Call<E>, version: i16, size: *mut usize) -> *const u8 {
    // SAFETY: by the caller.
    let (call, size) = unsafe { (&mut *call, &mut *size) };
    let Some(body) = call.exchange.encode(version) else { return std::ptr::null() };
    *size = body.len();
    body.as_ptr()
}

/// # Safety
/// `call` is from `Channel::send`, and is not used again. With an error `reason` is a C string, and without one `reply`
/// owns `size` bytes at `start`.
unsafe extern "C" fn finish<E: Exchange>(
    call: *mut Call<E>,
    error: c_int,
    reason: *const c_char,
    connection: c_int,
    reply: *mut c_void,
    start: *const u8,
    size: usize,
) {
    let outcome = if error == 0 {
        Ok(Reply { body: Bytes::from_owner(Buffer { reply, start, size }), connection })
    } else {
        // SAFETY: by the caller.
        let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().into();
        Err(Failure {
            unsupported: error == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE as c_int,
            unauthenticated: error == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__AUTHENTICATION as c_int,
            reason,
        })
    };
    // SAFETY: by the caller.
    let call = unsafe { Box::from_raw(call) };
    call.exchange.finish(outcome);
}

/// A reply's bytes, where librdkafka received them.
struct Buffer {
    reply: *mut c_void,
    start: *const u8,
    size: usize,
}

// SAFETY: nothing writes to a reply any more, and its reference count is atomic.
unsafe impl Send for Buffer {}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the reply owns these bytes.
        if self.size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.start, self.size) } }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this is the reference that `finish` was given.
        unsafe { stoplog_reply_free(self.reply) }
    }
}
