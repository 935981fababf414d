//! Keeps the allocator from hoarding freed memory.

/// glibc gives threads up to eight arenas for each core, and what is freed in one is of no use to the others. Jobs run
/// on one new thread after another, so in time each arena would hold a job's worth.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "the standard library has no way to tune the allocator")]
pub fn limit_arenas() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // SAFETY: it takes no pointer, and is called before any thread is started.
    unsafe { nix::libc::mallopt(nix::libc::M_ARENA_MAX, cores as i32) };
}

#[cfg(not(target_env = "gnu"))]
pub fn limit_arenas() {}

/// Gives each large block a mapping of its own, which goes back to the system when it is freed. Left alone, glibc raises
/// that size to the largest block that was freed, and then keeps twice as much free at the end of each arena.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "the standard library has no way to tune the allocator")]
pub fn map_large_blocks() {
    const LARGE_BYTES: i32 = 1 << 20;
    // SAFETY: it takes no pointer, and is called before any thread is started.
    unsafe { nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, LARGE_BYTES) };
}

#[cfg(not(target_env = "gnu"))]
pub fn map_large_blocks() {}

/// glibc returns freed memory only from the end of a heap, so a node would stay as large as its largest job made it.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "the standard library has no way to tune the allocator")]
pub fn keep_returning_freed() {
    const EVERY: std::time::Duration = std::time::Duration::from_secs(10);
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(EVERY);
            // SAFETY: it takes no pointer, and holds the allocator's own locks.
            unsafe { nix::libc::malloc_trim(0) };
        }
    });
}

#[cfg(not(target_env = "gnu"))]
pub fn keep_returning_freed() {}
