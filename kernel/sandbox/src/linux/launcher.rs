//! A process that has applied a Landlock ruleset to itself and creates children for panto. A Landlock domain can only
//! be inherited, so this is how separate commands share one.
//!
//! Commands may signal any task in their domain, and a signal to a thread would terminate all of panto. The launcher
//! is therefore a process that shares panto's memory and descriptors. It may be killed or stopped at any time, so it
//! must not allocate, lock or panic. It also shares the `errno` of panto's thread, so it runs only while that thread
//! waits for it.

use std::cell::{RefCell, UnsafeCell};
use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, Once};

use libc::{CLONE_CHILD_CLEARTID, CLONE_FILES, CLONE_FS, CLONE_PARENT, CLONE_PARENT_SETTID, CLONE_VM, SIGCHLD};
use mlua::{Lua, UserData, UserDataRef};
use panto_base::process::child::{Stack, check_errno, clone_child, reset_signals};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{self, futex};

use super::landlock::restrict_self;
use super::{Descriptor, seccomp};

/// How long panto waits for a child before it checks whether a command has stopped or killed the launcher.
const POLL_TIMEOUT: futex::Timespec = futex::Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
/// Not `PRIVATE`, because the kernel's wake-up for `CLONE_CHILD_CLEARTID` is not.
const FUTEX_FLAGS: futex::Flags = futex::Flags::empty();

/// Terminated at exit, because an orphan remains a zombie in a container whose init process does not reap.
static RUNNING_PIDS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

struct SharedState {
    ruleset: Rc<OwnedFd>,
    parent_pid: Pid,
    child_context: AtomicPtr<c_void>,
    /// 1 from panto's request until the launcher has received it.
    is_requested: AtomicU32,
    /// 1 from panto's request until the child has called exec or exited, at which point the kernel clears it.
    is_busy: AtomicU32,
    /// The child's pid, or a negated `errno`.
    result: AtomicI32,
    launcher_stack: Box<UnsafeCell<Stack>>,
    child_stack: Box<UnsafeCell<Stack>>,
}

fn allocate_stack() -> Box<UnsafeCell<Stack>> {
    // SAFETY: a stack needs no initialization.
    unsafe { Box::new_uninit().assume_init() }
}

fn get_stack_top(stack: &UnsafeCell<Stack>) -> *mut c_void {
    stack.get().wrapping_add(1).cast()
}

fn store_and_wake(word: &AtomicU32, value: u32) {
    word.store(value, SeqCst);
    let _ = futex::wake(word, FUTEX_FLAGS, 1);
}

fn get_errno<T>(result: io::Result<T>) -> Option<c_int> {
    result.err()?.raw_os_error()
}

extern "C" fn serve_requests(shared: *mut c_void) -> c_int {
    let flags = CLONE_VM | CLONE_PARENT | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD;
    // SAFETY: `Launcher` terminates this process before it frees the state.
    let shared = unsafe { &*shared.cast::<SharedState>() };
    let _ = thread::set_name(c"launcher");
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    // SAFETY: this process was created without `CLONE_SIGHAND`.
    unsafe { reset_signals() };
    let setup_errno = get_errno(restrict_self(shared.ruleset.as_fd()).and_then(|()| seccomp::install_prlimit_filter()));
    while process::getppid() == Some(shared.parent_pid) {
        while shared.is_requested.swap(0, SeqCst) == 0 {
            let _ = futex::wait(&shared.is_requested, FUTEX_FLAGS, 0, None);
        }
        let stack_top = get_stack_top(&shared.child_stack);
        let context = shared.child_context.load(SeqCst);
        // SAFETY: panto keeps `context` alive, and its thread waits, while `is_busy` is set.
        let create_child =
            || unsafe { clone_child(stack_top, flags, context, shared.result.as_ptr(), shared.is_busy.as_ptr()) };
        if let Some(errno) = setup_errno.or_else(|| get_errno(create_child())) {
            shared.result.store(-errno, SeqCst);
            store_and_wake(&shared.is_busy, 0);
        }
    }
    0
}

/// `pid` must be a child that has not been reaped.
fn kill_and_reap(pid: Pid) {
    let _ = process::kill_process(pid, Signal::KILL);
    let _ = retry_on_intr(|| process::waitpid(Some(pid), WaitOptions::empty()));
}

/// Runs at `exit`. A host that calls `_exit` must call it first.
pub extern "C" fn terminate_launchers() {
    RUNNING_PIDS.lock().unwrap().drain(..).for_each(kill_and_reap);
}

/// Returns whether `pid` was registered.
fn unregister_pid(pid: Pid) -> bool {
    RUNNING_PIDS.lock().unwrap().extract_if(.., |running_pid| *running_pid == pid).count() > 0
}

pub struct Launcher {
    shared: Box<SharedState>,
    pid: Option<Pid>,
}

pub struct LauncherHandle(pub Rc<RefCell<Launcher>>);

impl UserData for LauncherHandle {}

impl Launcher {
    /// Starts the launcher process, or replaces one that was killed or stopped. The replacement has a new Landlock
    /// domain, so the command that sent the signal cannot signal it.
    unsafe fn ensure_running(&mut self) -> io::Result<()> {
        static REGISTER_AT_EXIT: Once = Once::new();
        if let Some(pid) = self.pid {
            let is_stopped = match process::waitpid(Some(pid), WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(None) => return Ok(()),
                Ok(Some((_, status))) => status.stopped(),
                Err(_) => false,
            };
            if unregister_pid(pid) && is_stopped {
                kill_and_reap(pid);
            }
            self.pid = None;
        }
        let shared = &*self.shared;
        // The previous process may have received the request before it died.
        let is_pending = shared.result.load(SeqCst) <= 0 && shared.is_busy.load(SeqCst) == 1;
        shared.is_requested.store(is_pending.into(), SeqCst);
        let flags = CLONE_VM | CLONE_FILES | CLONE_FS | SIGCHLD;
        let argument = std::ptr::from_ref(shared).cast_mut().cast();
        let pid = unsafe { libc::clone(serve_requests, get_stack_top(&shared.launcher_stack), flags, argument) };
        check_errno(pid)?;
        REGISTER_AT_EXIT.call_once(|| _ = unsafe { libc::atexit(terminate_launchers) });
        self.pid = Pid::from_raw(pid);
        RUNNING_PIDS.lock().unwrap().extend(self.pid);
        Ok(())
    }

    /// Behaves as `child::vfork`. The child's parent is panto, not the launcher.
    ///
    /// # Safety
    /// The same as for `child::vfork`.
    pub unsafe fn vfork(&mut self, context: *mut c_void) -> io::Result<c_int> {
        self.shared.child_context.store(context, SeqCst);
        self.shared.result.store(0, SeqCst);
        self.shared.is_busy.store(1, SeqCst);
        store_and_wake(&self.shared.is_requested, 1);
        while self.shared.is_busy.load(SeqCst) == 1 {
            if self.shared.result.load(SeqCst) <= 0 {
                unsafe { self.ensure_running()? };
            }
            let timed_out = futex::wait(&self.shared.is_busy, FUTEX_FLAGS, 1, Some(&POLL_TIMEOUT)).is_err();
            if timed_out && let Some(child_pid) = Pid::from_raw(self.shared.result.load(SeqCst).max(0)) {
                // A command may have stopped the child before it called exec.
                let _ = process::kill_process(child_pid, Signal::CONT);
            }
        }
        match self.shared.result.load(SeqCst) {
            pid @ 1.. => Ok(pid),
            negated_errno => Err(io::Error::from_raw_os_error(-negated_errno)),
        }
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        if let Some(pid) = self.pid.filter(|pid| unregister_pid(*pid)) {
            kill_and_reap(pid);
        }
    }
}

pub fn create_launcher(_: &Lua, ruleset: UserDataRef<Descriptor>) -> mlua::Result<LauncherHandle> {
    let shared = Box::new(SharedState {
        ruleset: ruleset.0.clone(),
        parent_pid: process::getpid(),
        child_context: AtomicPtr::default(),
        is_requested: AtomicU32::default(),
        is_busy: AtomicU32::default(),
        result: AtomicI32::default(),
        launcher_stack: allocate_stack(),
        child_stack: allocate_stack(),
    });
    Ok(LauncherHandle(Rc::new(RefCell::new(Launcher { shared, pid: None }))))
}
