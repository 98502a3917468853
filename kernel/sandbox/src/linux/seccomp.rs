//! Landlock does not restrict `prlimit`, with which a process can starve or crash any other process of its user.
//!
//! The BPF program is written by hand because a 64-bit process can also make 32-bit and x32 system calls. A filter from
//! `seccompiler` handles one 64-bit architecture and kills the process on any other, so 32-bit programs could not run.

use std::io;
use std::mem::offset_of;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
use panto_base::process::child::check_errno;

const ARCH_64_BIT: u32 = 0x8000_0000;
const X32_SYSCALL_BIT: u32 = 0x4000_0000;
const PRLIMIT: u32 = libc::SYS_prlimit64 as u32;
/// The number of `prlimit64` in the 32-bit system call table.
const PRLIMIT_32_BIT: u32 = match () {
    () if cfg!(target_arch = "x86_64") => 340,
    () if cfg!(target_arch = "aarch64") => 369,
    () => PRLIMIT,
};
const ARGUMENTS_OFFSET: usize = offset_of!(seccomp_data, args);
const PID_OFFSET: usize = ARGUMENTS_OFFSET + if cfg!(target_endian = "big") { 4 } else { 0 };
const NEW_LIMIT_OFFSET: usize = ARGUMENTS_OFFSET + 2 * size_of::<u64>();

/// A jump skips `jt` instructions if its condition is true, and `jf` otherwise.
const fn encode_instruction(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}

const fn load_word(offset: usize) -> sock_filter {
    encode_instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0)
}

static FILTER: [sock_filter; 15] = [
    load_word(offset_of!(seccomp_data, arch)),
    encode_instruction(BPF_JMP | BPF_JSET, ARCH_64_BIT, 2, 0),
    load_word(offset_of!(seccomp_data, nr)),
    encode_instruction(BPF_JMP | BPF_JEQ, PRLIMIT_32_BIT, 3, 9),
    load_word(offset_of!(seccomp_data, nr)),
    encode_instruction(BPF_ALU | BPF_AND, !X32_SYSCALL_BIT, 0, 0),
    encode_instruction(BPF_JMP | BPF_JEQ, PRLIMIT, 0, 6),
    load_word(PID_OFFSET),
    encode_instruction(BPF_JMP | BPF_JEQ, 0, 4, 0),
    load_word(NEW_LIMIT_OFFSET),
    encode_instruction(BPF_JMP | BPF_JEQ, 0, 0, 3),
    load_word(NEW_LIMIT_OFFSET + 4),
    encode_instruction(BPF_JMP | BPF_JEQ, 0, 0, 1),
    encode_instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    encode_instruction(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0, 0),
];

/// Makes `prlimit` fail with `EPERM`, in the calling thread and its descendants, when it has both a non-zero pid and a
/// new limit. The thread must have no_new_privs.
pub fn install_prlimit_filter() -> io::Result<()> {
    let program = libc::sock_fprog { len: FILTER.len() as u16, filter: FILTER.as_ptr().cast_mut() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
    // SAFETY: the kernel only reads the program.
    check_errno(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) }).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Evaluates `FILTER` as the kernel does, for the instructions that it uses.
    fn is_allowed(arch: u32, number: u32, pid: u64, new_limit: u64) -> bool {
        let mut data = [number.to_ne_bytes(), arch.to_ne_bytes()].concat();
        data.extend([0, pid, 0, new_limit].into_iter().flat_map(u64::to_ne_bytes));
        let (mut index, mut accumulator) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = FILTER[index];
            let select_jump = |condition: bool| usize::from(if condition { jt } else { jf });
            match u32::from(code) {
                BPF_RET => return k == libc::SECCOMP_RET_ALLOW,
                code if code == BPF_JMP | BPF_JEQ => index += select_jump(accumulator == k),
                code if code == BPF_JMP | BPF_JSET => index += select_jump(accumulator & k != 0),
                code if code == BPF_ALU | BPF_AND => accumulator &= k,
                _ => accumulator = u32::from_ne_bytes(*data[k as usize..].first_chunk().unwrap()),
            }
            index += 1;
        }
    }

    const PRLIMIT_CALLS: [(u32, u32); 3] =
        [(ARCH_64_BIT, PRLIMIT), (ARCH_64_BIT, PRLIMIT | X32_SYSCALL_BIT), (0, PRLIMIT_32_BIT)];

    #[test]
    fn denies_setting_a_limit_by_pid_in_every_abi() {
        for (arch, number) in PRLIMIT_CALLS {
            assert!(!is_allowed(arch, number, 42, 0x1000));
            assert!(!is_allowed(arch, number, 42, 1 << 32));
        }
    }

    #[test]
    fn allows_reading_a_limit_and_setting_the_callers_own() {
        for (arch, number) in PRLIMIT_CALLS {
            assert!(is_allowed(arch, number, 42, 0));
            assert!(is_allowed(arch, number, 0, 0x1000));
        }
    }

    #[test]
    fn allows_other_system_calls() {
        assert!(is_allowed(ARCH_64_BIT, 1, 42, 0x1000));
        assert!(is_allowed(0, 1, 42, 0x1000));
    }
}
