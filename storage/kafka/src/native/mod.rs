//! The librdkafka calls that the `rdkafka` crate does not wrap. All of the read path's `unsafe` is here.
#![allow(unsafe_code)]

mod admin;
mod batch;

use std::ffi::{CStr, c_char};

pub(crate) use admin::{Description, describe_topic, topic_settings};
pub(crate) use batch::Batches;

/// A pointer that librdkafka handed over, with the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the pointer is owned, and this is its destructor.
            unsafe { (self.1)(self.0) }
        }
    }
}

/// # Safety
/// `start` is null, or points at `len` values that outlive `'a`.
unsafe fn slice<'a, T>(start: *const T, len: usize) -> Option<&'a [T]> {
    // SAFETY: by the caller.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, len) })
}

/// # Safety
/// `start` is null, or points at a C string.
unsafe fn text(start: *const c_char) -> String {
    // SAFETY: by the caller.
    if start.is_null() { String::new() } else { unsafe { CStr::from_ptr(start) }.to_string_lossy().into() }
}
