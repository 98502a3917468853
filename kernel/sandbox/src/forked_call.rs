//! Runs a function in a forked child, so that a crash or an infinite loop in it cannot affect panto.

use std::io::{self, Read, Write};
use std::panic::{self, UnwindSafe};
use std::ptr::null_mut;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, setrlimit, waitpid};

unsafe fn limit_child(cpu_limit: Duration) {
    let interval = libc::timeval { tv_sec: cpu_limit.as_secs() as _, tv_usec: cpu_limit.subsec_micros() as _ };
    let timer = libc::itimerval { it_value: interval, it_interval: interval };
    unsafe {
        libc::close(libc::STDERR_FILENO);
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        panto_base::process::child::reset_signals();
        libc::setitimer(libc::ITIMER_PROF, &timer, null_mut());
    }
}

/// Returns the result of `compute`, or `None` if the child crashed or exceeded `cpu_limit`. `compute` may allocate,
/// but must not acquire a lock that another thread could hold.
pub fn call_in_child(cpu_limit: Duration, compute: impl FnOnce() -> String + UnwindSafe) -> Option<String> {
    let (mut reader, mut writer) = io::pipe().ok()?;
    // SAFETY: the C library keeps its allocator usable across a fork, and the child never returns from this block.
    let pid = unsafe {
        let pid = libc::fork();
        if pid == 0 {
            limit_child(cpu_limit);
            let is_sent = panic::catch_unwind(compute).is_ok_and(|text| writer.write_all(text.as_bytes()).is_ok());
            libc::_exit(i32::from(!is_sent));
        }
        Pid::from_raw(pid.max(0))?
    };
    drop(writer);
    let mut output = String::new();
    let read_result = reader.read_to_string(&mut output);
    let (_, status) = retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty())).ok()??;
    (read_result.is_ok() && status.exit_status() == Some(0)).then_some(output)
}
