//! Creates and applies Landlock rulesets.

use std::error::Error;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope,
};
use mlua::{Lua, Table};
use panto_base::process::child::check_errno;

use super::Descriptor;

/// The newest ABI whose access rights are handled. The crate omits the rights that the running kernel lacks.
const MAX_ABI: ABI = ABI::V10;

pub fn get_abi_version() -> i64 {
    const GET_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, GET_VERSION) }.max(0)
}

/// Sets no_new_privs and permanently applies `ruleset` to the calling thread and its descendants. Does not allocate.
pub fn restrict_self(ruleset: BorrowedFd) -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: the call has no pointer argument.
    check_errno(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }).map(drop)
}

fn build_ruleset(
    builder: Result<Ruleset, RulesetError>,
    rules: Vec<(Vec<PathBuf>, BitFlags<AccessFs>)>,
) -> Result<Descriptor, Box<dyn Error>> {
    let mut ruleset = builder?.create()?;
    for (paths, rights) in rules {
        let open_path = |path| File::options().read(true).custom_flags(libc::O_PATH | libc::O_NOFOLLOW).open(path);
        for file in paths.into_iter().flat_map(open_path) {
            // For a file, the crate drops the rights that only a directory can have.
            ruleset = ruleset.add_rule(PathBeneath::new(file, rights))?;
        }
    }
    Ok(Option::<OwnedFd>::from(ruleset).ok_or("this kernel does not support Landlock")?.into())
}

pub fn create_ruleset(_: &Lua, rules: Table) -> mlua::Result<Result<Descriptor, String>> {
    let read = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
    let write = AccessFs::from_all(MAX_ABI) & !(read | AccessFs::MakeChar | AccessFs::MakeBlock);
    let path_rules =
        [(rules.get("read")?, read), (rules.get("list")?, AccessFs::ReadDir.into()), (rules.get("write")?, write)];
    let mut builder = Ruleset::default().handle_access(AccessFs::from_all(MAX_ABI));
    if !rules.get::<bool>("network")? {
        builder = builder.and_then(|builder| builder.handle_access(AccessNet::from_all(MAX_ABI)));
    }
    Ok(build_ruleset(builder, path_rules.into()).map_err(|error| error.to_string()))
}

pub fn create_ipc_ruleset(_: &Lua, sockets: Vec<PathBuf>) -> mlua::Result<Result<Descriptor, String>> {
    let builder = Ruleset::default()
        .handle_access(AccessFs::ResolveUnix | AccessFs::Refer)
        .and_then(|builder| builder.scope(Scope::Signal | Scope::AbstractUnixSocket));
    // Every Landlock layer denies renames between directories unless it grants `Refer`.
    let rules = vec![(vec!["/".into()], AccessFs::Refer.into()), (sockets, AccessFs::ResolveUnix.into())];
    Ok(build_ruleset(builder, rules).map_err(|error| error.to_string()))
}
