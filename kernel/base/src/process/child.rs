//! The steps between vfork and exec. The child shares the parent's memory until exec, so it only makes system calls
//! on data that the parent prepared: it must not allocate, lock or panic.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use rustix::process::{self, Pid, WaitOptions};

unsafe extern "C" {
    static environ: *const *const c_char;
}

/// Lets another crate restrict a child before it executes its program.
pub trait PreExecHook {
    /// Runs in the parent and creates the child, as `vfork` does.
    ///
    /// # Safety
    /// The same as for `vfork`.
    unsafe fn create_child(&self, context: *mut c_void) -> io::Result<c_int>;

    /// Whether a child from `create_child` already has the default action for every signal.
    fn has_default_signal_actions(&self) -> bool;

    /// Runs in the child, before it changes its working directory.
    ///
    /// # Safety
    /// Only for a child between vfork and exec.
    unsafe fn run_in_child(&self) -> io::Result<()>;
}

pub(super) struct Command<'a> {
    pub program: CString,
    pub arguments: Vec<CString>,
    pub environment: Option<Vec<CString>>,
    pub working_directory: Option<CString>,
    pub stdio: [c_int; 3],
    pub new_session: bool,
    pub pre_exec: Option<&'a dyn PreExecHook>,
}

struct ChildContext<'a> {
    body: &'a mut dyn FnMut() -> io::Result<()>,
    error: Option<io::Error>,
}

/// Converts the return value of a libc call, which sets `errno` when it returns -1.
pub fn check_errno(return_value: impl Into<i64>) -> io::Result<i64> {
    match return_value.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

fn to_pointer_array(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([null()]).collect()
}

/// Returns the previous mask.
unsafe fn set_signal_mask(initialize: unsafe extern "C" fn(*mut libc::sigset_t) -> c_int) -> libc::sigset_t {
    let (mut new_mask, mut previous_mask) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    unsafe {
        initialize(new_mask.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, new_mask.as_ptr(), previous_mask.as_mut_ptr());
        previous_mask.assume_init()
    }
}

/// The parent's handlers must not run in a child, and a program must not inherit ignored signals.
///
/// # Safety
/// Only for a child that has its own table of signal handlers.
pub unsafe fn reset_signals() {
    for signal in 1..32 {
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

extern "C" fn enter_child(context: *mut c_void) -> c_int {
    // SAFETY: the thread that owns `context` is suspended, so nothing else accesses it.
    unsafe {
        let context = &mut *context.cast::<ChildContext>();
        context.error = (context.body)().err();
        libc::_exit(127)
    }
}

#[cfg(target_os = "linux")]
pub type Stack = MaybeUninit<[u128; 4096]>;

/// Creates a child that runs the body in `context`, on the stack that ends at `stack_top`.
///
/// # Safety
/// `context` must come from `run_in_child`, whose thread must wait until the child calls exec or exits. `parent_tid`
/// and `child_tid` must be valid if `flags` refer to them.
#[cfg(target_os = "linux")]
pub unsafe fn clone_child(
    stack_top: *mut c_void,
    flags: c_int,
    context: *mut c_void,
    parent_tid: *mut c_int,
    child_tid: *mut u32,
) -> io::Result<c_int> {
    let pid = unsafe { libc::clone(enter_child, stack_top, flags, context, parent_tid, null::<c_void>(), child_tid) };
    check_errno(pid).map(|_| pid)
}

/// vfork(2) returns twice, which Rust cannot express; `clone` does the same on a new stack.
///
/// # Safety
/// `context` must come from `run_in_child`, which also blocks signals.
#[cfg(target_os = "linux")]
pub unsafe fn vfork(context: *mut c_void, extra_flags: c_int) -> io::Result<c_int> {
    let mut stack = Stack::uninit();
    let flags = extra_flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    unsafe { clone_child(stack.as_mut_ptr().add(1).cast(), flags, context, null_mut(), null_mut()) }
}

/// # Safety
/// `context` must come from `run_in_child`, which also blocks signals.
#[cfg(not(target_os = "linux"))]
pub unsafe fn vfork(context: *mut c_void, _extra_flags: c_int) -> io::Result<c_int> {
    match unsafe { libc::fork() } {
        0 => Ok(enter_child(context)),
        pid => check_errno(pid).map(|_| pid),
    }
}

/// Runs `body` in a child, and returns its pid once it has called exec or exited. `create_child` behaves as `vfork`.
///
/// # Safety
/// `body` must not allocate, lock or panic.
pub unsafe fn run_in_child(
    create_child: impl FnOnce(*mut c_void) -> io::Result<c_int>,
    body: &mut dyn FnMut() -> io::Result<()>,
) -> io::Result<Pid> {
    let mut context = ChildContext { body, error: None };
    let result = unsafe {
        let previous_mask = set_signal_mask(libc::sigfillset);
        let result = create_child((&raw mut context).cast());
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous_mask, null_mut());
        result
    };
    let pid = Pid::from_raw(result?).expect("a child has a positive pid");
    if let Some(error) = context.error {
        let _ = process::waitpid(Some(pid), WaitOptions::empty());
        return Err(error);
    }
    Ok(pid)
}

impl Command<'_> {
    unsafe fn exec(&self, arguments: *const *const c_char, environment: *const *const c_char) -> io::Result<()> {
        unsafe {
            if !self.pre_exec.is_some_and(|hook| hook.has_default_signal_actions()) {
                reset_signals();
            }
            if self.new_session {
                process::setsid()?;
            }
            if let Some(hook) = self.pre_exec {
                hook.run_in_child()?;
            }
            if let Some(directory) = &self.working_directory {
                process::chdir(directory.as_c_str())?;
            }
            // Duplicate all three first, because the source of one stream may be the target of another.
            let mut duplicates = [0; 3];
            for (duplicate, source) in duplicates.iter_mut().zip(self.stdio) {
                *duplicate = check_errno(libc::fcntl(source, libc::F_DUPFD_CLOEXEC, 3))? as c_int;
            }
            for (target, duplicate) in (0..).zip(duplicates) {
                check_errno(libc::dup2(duplicate, target))?;
            }
            #[cfg(target_os = "linux")]
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
            set_signal_mask(libc::sigemptyset);
            check_errno(libc::execve(self.program.as_ptr(), arguments, environment)).map(drop)
        }
    }

    pub fn spawn(&self) -> io::Result<Pid> {
        let arguments = to_pointer_array(&self.arguments);
        let environment = self.environment.as_deref().map(to_pointer_array);
        // SAFETY: both arrays outlive the child's use of them, and `exec` only makes system calls.
        unsafe {
            let environment = environment.as_ref().map_or(environ, Vec::as_ptr);
            let create_child = |context| match self.pre_exec {
                Some(hook) => hook.create_child(context),
                None => vfork(context, 0),
            };
            run_in_child(create_child, &mut || self.exec(arguments.as_ptr(), environment))
        }
    }
}
