//! A guest's end of its channel to the host, and the meter that enforces each call's budget.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use mlua::Variadic;
use panto_base::jobs::Sender;

use crate::value::Value;

/// One instruction can copy or compare megabytes, so CPU time beyond the grace period also counts as instructions.
const NANOSECONDS_PER_INSTRUCTION: u64 = 50;
const CPU_GRACE_PERIOD: Duration = Duration::from_millis(500);
/// Reading the CPU clock is a system call.
const CLOCK_PERIOD: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Limits {
    pub instructions: u64,
    pub memory: usize,
}

pub enum HostMessage {
    /// The cost to the guest in instructions, and the values.
    Reply(u64, Vec<Value>),
    Interrupt,
}

#[derive(Default)]
pub struct Signals {
    pub interrupted: AtomicBool,
    /// Incremented periodically while the guest's meter runs.
    pub heartbeat: AtomicU32,
}

pub enum CallError {
    InstructionLimit,
    MemoryLimit,
    Interrupted,
    Raised(Vec<u8>),
}

impl From<String> for CallError {
    fn from(message: String) -> Self {
        CallError::Raised(message.into_bytes())
    }
}

pub struct Channel {
    pub limits: Limits,
    host_receiver: mpsc::Receiver<HostMessage>,
    job_sender: Sender,
    signals: Arc<Signals>,
    used_instructions: Cell<u64>,
    start_cpu_time: Cell<Duration>,
    last_clock_check: Cell<Instant>,
}

fn get_thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

impl Channel {
    pub fn new(
        limits: Limits,
        host_receiver: mpsc::Receiver<HostMessage>,
        job_sender: Sender,
        signals: Arc<Signals>,
    ) -> Channel {
        let last_clock_check = Cell::new(Instant::now());
        Channel {
            limits,
            host_receiver,
            job_sender,
            signals,
            used_instructions: Cell::new(0),
            start_cpu_time: Cell::default(),
            last_clock_check,
        }
    }

    pub fn get_remaining_instructions(&self) -> u64 {
        self.limits.instructions.saturating_sub(self.used_instructions.get())
    }

    /// Fails if the call was interrupted or exceeded its budget. The error persists until the call ends.
    pub fn check_limits(&self) -> Result<(), CallError> {
        if self.signals.interrupted.load(Relaxed) {
            Err(CallError::Interrupted)
        } else if self.used_instructions.get() > self.limits.instructions {
            Err(CallError::InstructionLimit)
        } else {
            Ok(())
        }
    }

    pub fn charge_instructions(&self, instructions: u64) -> Result<(), CallError> {
        self.used_instructions.set(self.used_instructions.get().saturating_add(instructions));
        if self.last_clock_check.get().elapsed() > CLOCK_PERIOD {
            self.last_clock_check.set(Instant::now());
            self.signals.heartbeat.fetch_add(1, Relaxed);
            let billable_time = get_thread_cpu_time().saturating_sub(self.start_cpu_time.get() + CPU_GRACE_PERIOD);
            self.used_instructions
                .set(self.used_instructions.get().max(billable_time.as_nanos() as u64 / NANOSECONDS_PER_INSTRUCTION));
        }
        self.check_limits()
    }

    /// Sends `request` and waits for the host's response.
    pub fn call_host(&self, request: Vec<Value>) -> Result<Vec<Value>, CallError> {
        self.check_limits()?;
        self.job_sender.blocking_send(("ask", Variadic::from(request)));
        let Ok(HostMessage::Reply(cost, response)) = self.host_receiver.recv() else {
            return Err(CallError::Interrupted);
        };
        self.charge_instructions(cost).map(|()| response)
    }
}

/// A Lua state or a WASM store.
pub trait Runtime: Send {
    fn get_channel(&self) -> &Channel;

    fn execute_call(&mut self, arguments: Vec<Value>) -> Result<Vec<Value>, CallError>;

    /// Executes one call from the host with a new budget, and sends its result.
    fn serve_call(&mut self, arguments: Vec<Value>) {
        let channel = self.get_channel();
        // Any pending message was meant for an earlier call.
        channel.host_receiver.try_iter().for_each(drop);
        channel.used_instructions.set(0);
        channel.start_cpu_time.set(get_thread_cpu_time());
        let result = self.execute_call(arguments);
        let channel = self.get_channel();
        // The limit error takes precedence even if the guest caught it.
        let (status, values) = match channel.check_limits().and(result) {
            Ok(values) => ("done", values),
            Err(CallError::InstructionLimit) => ("instructions", vec![]),
            Err(CallError::MemoryLimit) => ("memory", vec![]),
            Err(CallError::Interrupted) => ("interrupted", vec![]),
            Err(CallError::Raised(message)) => ("error", vec![Value::Bytes(message)]),
        };
        channel.job_sender.blocking_send((
            status,
            channel.used_instructions.get().min(channel.limits.instructions),
            Variadic::from(values),
        ));
    }
}
