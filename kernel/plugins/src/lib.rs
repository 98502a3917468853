//! `panto.kernel.guest`: untrusted code, in its own Lua state or WASM store.
//!
//! Each call runs on another thread, so that a guest can wait for the host at any stack depth, or exhaust its budget,
//! without blocking the event loop. Host and guest exchange only copies of plain data.

mod channel;
mod lua;
mod value;
mod wasm;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};

use mlua::{BString, Lua, MultiValue, Table, UserData, UserDataMethods};
use panto_base::jobs::{self, Job};

use channel::{Channel, HostMessage, Limits, Runtime, Signals};
use value::Value;

pub const MODULES: &[panto_base::Module] = &[("guest", open_module)];

/// The host's end of a guest. Its job ends once this is closed and no call is running.
struct Control {
    runtime: Option<Arc<Mutex<dyn Runtime>>>,
    host_sender: mpsc::Sender<HostMessage>,
    signals: Arc<Signals>,
}

impl Control {
    fn call(&self, arguments: Vec<Value>) -> bool {
        let Some(runtime) = self.runtime.clone() else { return false };
        self.signals.interrupted.store(false, Relaxed);
        jobs::detach_blocking(move || runtime.lock().unwrap().serve_call(arguments));
        true
    }

    fn send(&self, message: HostMessage) -> bool {
        self.host_sender.send(message).is_ok()
    }

    fn interrupt(&self) {
        self.signals.interrupted.store(true, Relaxed);
        self.send(HostMessage::Interrupt);
    }

    /// Frees the runtime on another thread, because freeing a large state would block the event loop.
    fn close(&mut self) {
        self.interrupt();
        if let Some(runtime) = self.runtime.take() {
            jobs::detach_blocking(|| drop(runtime));
        }
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.close();
    }
}

impl UserData for Control {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("call", |lua, control, values: MultiValue| {
            Ok(value::copy_from_host(lua, values)?.map(|values| control.call(values)))
        });
        methods.add_method("reply", |lua, control, (cost, values): (u64, MultiValue)| {
            Ok(value::copy_from_host(lua, values)?.map(|values| control.send(HostMessage::Reply(cost, values))))
        });
        methods.add_method("get_heartbeat", |_, control, ()| Ok(control.signals.heartbeat.load(Relaxed)));
        methods.add_method("interrupt", |_, control, ()| {
            control.interrupt();
            Ok(())
        });
        methods.add_method_mut("close", |_, control, ()| {
            control.close();
            Ok(())
        });
    }
}

fn create_guest<R: Runtime + 'static>(
    lua: &Lua,
    create_runtime: fn(Vec<u8>, Channel) -> R,
    (code, limits): (BString, Table),
) -> mlua::Result<(Job, Control)> {
    let limits = Limits { instructions: limits.get("max_instructions")?, memory: limits.get("memory_bytes")? };
    let (host_sender, host_receiver) = mpsc::channel();
    let (job, job_sender) = Job::new(lua)?;
    let signals = Arc::<Signals>::default();
    let runtime = create_runtime(code.into(), Channel::new(limits, host_receiver, job_sender, signals.clone()));
    Ok((job, Control { runtime: Some(Arc::new(Mutex::new(runtime))), host_sender, signals }))
}

fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set(
        "create_lua_guest",
        lua.create_function(|lua, arguments| create_guest(lua, lua::LuaRuntime::new, arguments))?,
    )?;
    module.set(
        "create_wasm_guest",
        lua.create_function(|lua, arguments| create_guest(lua, wasm::WasmRuntime::new, arguments))?,
    )?;
    module.set("set_array_mark", lua.create_function(value::set_host_array_mark)?)?;
    Ok(module)
}
