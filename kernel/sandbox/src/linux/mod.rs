//! Confinement on Linux: Landlock, a mount namespace, capabilities and one seccomp filter.

pub mod confinement;
pub mod landlock;
pub mod launcher;
pub mod mount_namespace;
mod seccomp;

use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;

use mlua::{UserData, UserDataFields};

/// A file descriptor as a Lua value. It is closed when neither Lua nor a hook or launcher refers to it.
pub struct Descriptor(Rc<OwnedFd>);

impl From<OwnedFd> for Descriptor {
    fn from(fd: OwnedFd) -> Self {
        Descriptor(Rc::new(fd))
    }
}

impl UserData for Descriptor {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("fd", |_, descriptor| Ok(descriptor.0.as_raw_fd()));
    }
}
