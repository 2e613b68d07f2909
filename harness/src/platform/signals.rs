//! Ctrl-C and its kin. The handler only sets a flag, so that everything unwinds and cleans up.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

static REQUESTED: AtomicBool = AtomicBool::new(false);

extern "C" fn request_stop(_: libc::c_int) {
    REQUESTED.store(true, Ordering::Relaxed);
}

/// From now on Ctrl-C, a request to terminate or a hang-up makes [`stop_requested`] true.
/// A hang-up that is being ignored, as under `nohup`, stays ignored.
#[allow(unsafe_code)]
pub fn catch_stop_requests() {
    // SAFETY: ignoring a signal runs no code. A write past `ulimit -f` then fails like any other.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: `sigaction` is plain data for which zeroes are valid, both pointers are to live
        // values or null, and the handler does nothing but an atomic store.
        unsafe {
            let mut action: libc::sigaction = MaybeUninit::zeroed().assume_init();
            libc::sigaction(signal, ptr::null(), &raw mut action);
            if signal == libc::SIGHUP && action.sa_sigaction == libc::SIG_IGN {
                continue;
            }
            action.sa_sigaction = request_stop as extern "C" fn(libc::c_int) as usize;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(signal, &raw const action, ptr::null_mut());
        }
    }
}

pub fn stop_requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}
