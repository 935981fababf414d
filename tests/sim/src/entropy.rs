//! Takes the kernel's randomness away from this process.
//!
//! Tokio wakes a `watch` channel's receivers in an order that it draws from the standard library's hash keys, and
//! those come from `getrandom`. With this definition in its place, a fresh process always draws the same ones.

/// # Safety
///
/// As for libc's `getrandom`: `buffer` is valid for `length` bytes.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, _flags: u32) -> isize {
    // SAFETY: the caller lends that many bytes.
    unsafe { buffer.write_bytes(0x5a, length) };
    length.cast_signed()
}
