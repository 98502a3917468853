//! A mount namespace in which some paths are read-only or hidden. A short-lived child creates it once and leaves its
//! descriptors open in panto, so that each command only has to enter it.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use mlua::{FromLua, Lua, Table, Value};
use panto_base::process::child::{check_errno, run_in_child, vfork};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};
use rustix::process::{self, WaitOptions};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::Descriptor;
use super::confinement::set_dumpable;

enum MountKind {
    Pin,
    ReadOnly,
    HideFile,
    HideDirectory,
    Terminals,
}

pub struct Mount {
    path: CString,
    kind: MountKind,
}

impl FromLua for Mount {
    fn from_lua(value: Value, lua: &Lua) -> mlua::Result<Self> {
        let table = Table::from_lua(value, lua)?;
        let kind = match table.get::<String>("kind")?.as_str() {
            "pin" => MountKind::Pin,
            "read_only" => MountKind::ReadOnly,
            "hide_file" => MountKind::HideFile,
            "hide_directory" => MountKind::HideDirectory,
            "terminals" => MountKind::Terminals,
            other => return Err(mlua::Error::runtime(format!("unknown mount kind {other:?}"))),
        };
        Ok(Mount { path: table.get("path")?, kind })
    }
}

// Paths are `&CStr` throughout, because rustix may allocate to convert any other type.
fn open_path(path: &CStr, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat(CWD, path, flags | OFlags::CLOEXEC, Mode::empty())?)
}

/// Unlike mount(2), these calls do not follow a symlink, so a symlink can be pinned too.
fn bind_mount(source: &CStr, target: &CStr, attributes: u64) -> io::Result<()> {
    let open_flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let tree = mount::open_tree(CWD, source, open_flags)?;
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let size = size_of_val(&change);
    // SAFETY: the kernel only reads the path and `change`. rustix has no wrapper for this call.
    check_errno(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &raw const change, size)
    })?;
    Ok(mount::move_mount(&tree, c"", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn mount_file_system(type_name: &CStr, target: &CStr, flags: MountFlags, options: &CStr) -> io::Result<()> {
    Ok(mount::mount(type_name, target, type_name, flags, options)?)
}

impl Mount {
    fn apply(&self) -> io::Result<()> {
        let path = self.path.as_c_str();
        match self.kind {
            MountKind::Pin => bind_mount(path, path, 0),
            MountKind::ReadOnly => bind_mount(path, path, libc::MOUNT_ATTR_RDONLY),
            // Not even root can open a device on a nodev mount.
            MountKind::HideFile => bind_mount(c"/dev/null", path, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV),
            MountKind::HideDirectory => mount_file_system(c"tmpfs", path, MountFlags::RDONLY, c"mode=0"),
            MountKind::Terminals => {
                mount_file_system(c"devpts", path, MountFlags::NOSUID | MountFlags::NOEXEC, c"mode=620,ptmxmode=666")
            }
        }
    }
}

/// Runs in the child. Returns descriptors of the user namespace, the mount namespace and the root directory. Only an
/// unprivileged process needs a user namespace.
fn build_namespace(mounts: &[Mount], id_maps: &[(&CStr, String)]) -> io::Result<[Option<OwnedFd>; 3]> {
    let mut user_namespace = None;
    // SAFETY: neither call unshares the descriptor table.
    if unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.is_err() {
        unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
        for (path, content) in id_maps {
            // These files are owned by root while the process is not dumpable.
            set_dumpable(true);
            let file = open_path(path, OFlags::WRONLY);
            set_dumpable(false);
            rustix::io::write(file?, content.as_bytes())?;
        }
        user_namespace = Some(open_path(c"/proc/self/ns/user", OFlags::RDONLY)?);
    }
    // Without this, the mounts would propagate to panto's own namespace.
    mount::mount_change(c"/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM)?;
    let mount_namespace = open_path(c"/proc/self/ns/mnt", OFlags::RDONLY)?;
    mounts.iter().try_for_each(Mount::apply)?;
    Ok([user_namespace, Some(mount_namespace), Some(open_path(c"/", OFlags::PATH)?)])
}

pub fn create_namespace(lua: &Lua, mounts: Vec<Mount>) -> mlua::Result<Result<Table, String>> {
    let id_maps = [
        (c"/proc/self/setgroups", "deny".to_owned()),
        (c"/proc/self/uid_map", format!("{0} {0} 1", process::geteuid().as_raw())),
        (c"/proc/self/gid_map", format!("{0} {0} 1", process::getegid().as_raw())),
    ];
    let mut descriptors = [None, None, None];
    let mut body = || build_namespace(&mounts, &id_maps).map(|opened| descriptors = opened);
    // SAFETY: the child only makes system calls. It shares the descriptor table, so panto owns what it opens.
    match unsafe { run_in_child(|context| vfork(context, libc::CLONE_FILES), &mut body) } {
        Ok(pid) => _ = process::waitpid(Some(pid), WaitOptions::empty()),
        Err(error) => return Ok(Err(error.to_string())),
    }
    let values = descriptors.map(|descriptor| descriptor.map(Descriptor::from));
    lua.create_table_from(["user_namespace", "mount_namespace", "root"].into_iter().zip(values)).map(Ok)
}
