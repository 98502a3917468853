//! The pre-exec hook that moves a child into a mount namespace, applies a Landlock ruleset and drops capabilities.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use mlua::{Lua, Table, UserDataRef};
use panto_base::process::HookHandle;
use panto_base::process::child::{self, PreExecHook};
use rustix::process::{self, DumpableBehavior};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::Descriptor;
use super::landlock::restrict_self;
use super::launcher::{Launcher, LauncherHandle};

struct Confinement {
    ruleset: Rc<OwnedFd>,
    user_namespace: Option<Rc<OwnedFd>>,
    mount_namespace: Option<Rc<OwnedFd>>,
    root: Option<Rc<OwnedFd>>,
    retained_capabilities: CapabilitySet,
    launcher: Option<Rc<RefCell<Launcher>>>,
}

/// A core dump contains every API key, and is written where commands can read it. A command can cause one by signaling
/// a child that has not called exec yet. The flag belongs to the address space, so it applies to that child but not
/// to the program that it executes.
pub fn set_dumpable(is_dumpable: bool) {
    let behavior = if is_dumpable { DumpableBehavior::Dumpable } else { DumpableBehavior::NotDumpable };
    let _ = process::set_dumpable_behavior(behavior);
}

/// Under no_new_privs, exec cannot restore the dropped capabilities, not even for root.
fn drop_capabilities(retained: CapabilitySet) -> io::Result<()> {
    let current = thread::capabilities(None)?;
    let reduced = CapabilitySets {
        effective: current.effective & retained,
        permitted: current.permitted & retained,
        inheritable: CapabilitySet::empty(),
    };
    Ok(thread::set_capabilities(None, reduced)?)
}

impl PreExecHook for Confinement {
    unsafe fn create_child(&self, context: *mut c_void) -> io::Result<c_int> {
        set_dumpable(false);
        match &self.launcher {
            Some(launcher) => unsafe { launcher.borrow_mut().vfork(context) },
            None => unsafe { child::vfork(context, 0) },
        }
    }

    fn has_default_signal_actions(&self) -> bool {
        self.launcher.is_some()
    }

    /// Entering a mount namespace changes the working directory to its root.
    unsafe fn run_in_child(&self) -> io::Result<()> {
        for namespace in [&self.user_namespace, &self.mount_namespace].into_iter().flatten() {
            thread::move_into_link_name_space(namespace.as_fd(), None)?;
        }
        // Entering a mount namespace would otherwise escape a chroot.
        if let Some(root) = &self.root {
            process::fchdir(root.as_fd())?;
            process::chroot(c".")?;
        }
        restrict_self(self.ruleset.as_fd())?;
        drop_capabilities(self.retained_capabilities)
    }
}

pub fn create_hook(_: &Lua, options: Table) -> mlua::Result<HookHandle> {
    let get_descriptor =
        |name: &str| options.get::<Option<UserDataRef<Descriptor>>>(name).map(|descriptor| Some(descriptor?.0.clone()));
    Ok(HookHandle(Box::new(Confinement {
        ruleset: options.get::<UserDataRef<Descriptor>>("ruleset")?.0.clone(),
        user_namespace: get_descriptor("user_namespace")?,
        mount_namespace: get_descriptor("mount_namespace")?,
        root: get_descriptor("root")?,
        retained_capabilities: CapabilitySet::from_bits_retain(options.get::<u32>("capabilities")?.into()),
        launcher: options.get::<Option<UserDataRef<LauncherHandle>>>("launcher")?.map(|handle| handle.0.clone()),
    })))
}
