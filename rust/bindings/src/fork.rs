//! Makes a fork wait for the calls that run without the GIL. A lock that one of them held would
//! otherwise stay locked for ever in the child.

use std::sync::atomic::{AtomicUsize, Ordering};

static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Holds forks back while it lives. It is made with the GIL, which `os.fork` keeps as it waits.
pub struct Running(());

impl Running {
    pub fn start() -> Self {
        #[cfg(unix)]
        watch_forks();
        RUNNING.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Ordering::SeqCst);
    }
}

#[cfg(unix)]
fn watch_forks() {
    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> std::ffi::c_int;
    }
    extern "C" fn wait() {
        while RUNNING.load(Ordering::SeqCst) > 0 {
            std::thread::sleep(std::time::Duration::from_micros(50));
        }
    }
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    // SAFETY: the signature is POSIX's, and Python never unloads the module that holds `wait`.
    REGISTERED.call_once(|| _ = unsafe { pthread_atfork(Some(wait), None, None) });
}
