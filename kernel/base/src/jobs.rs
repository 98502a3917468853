//! `panto.kernel.jobs`: work that runs off Lua's thread and wakes it through a file descriptor.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::{Arc, LazyLock, Mutex};

use mlua::{IntoLuaMulti, Lua, MultiValue, Table, UserData, UserDataFields, UserDataMethods};
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc::{self, error::TryRecvError};
use tokio::task::AbortHandle;

/// A job blocks once this many messages are unread, which bounds memory.
const CHANNEL_CAPACITY: usize = 8;

/// The caller waits for the thread to start: Linux may otherwise queue it behind the caller while a core is idle.
static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let (started, handle) = std::sync::mpsc::sync_channel(1);
    std::thread::spawn(move || {
        let runtime = Builder::new_current_thread().enable_all().build().expect("cannot start tokio");
        _ = started.send(runtime.handle().clone());
        runtime.block_on(std::future::pending::<()>())
    });
    handle.recv().expect("cannot start tokio")
});

type Message = Box<dyn FnOnce(&Lua) -> mlua::Result<MultiValue> + Send>;

/// One for each Lua state. The pipe holds a byte exactly while `ids` is not empty.
struct ReadyQueue {
    ids: Mutex<Vec<i64>>,
    reader: PipeReader,
    writer: PipeWriter,
}

impl ReadyQueue {
    fn push_id(&self, job_id: i64) {
        let mut ids = self.ids.lock().unwrap();
        if ids.is_empty() {
            let _ = (&self.writer).write(&[0]);
        }
        ids.push(job_id);
    }

    fn take_ids(&self) -> Vec<i64> {
        let mut ids = self.ids.lock().unwrap();
        if !ids.is_empty() {
            let _ = (&self.reader).read(&mut [0]);
        }
        std::mem::take(&mut ids)
    }
}

struct JobRegistry {
    ready_queue: Arc<ReadyQueue>,
    last_id: i64,
}

fn get_registry(lua: &Lua) -> mlua::Result<mlua::AppDataRefMut<'_, JobRegistry>> {
    if lua.app_data_ref::<JobRegistry>().is_none() {
        let (reader, writer) = std::io::pipe()?;
        lua.set_app_data(JobRegistry {
            ready_queue: Arc::new(ReadyQueue { ids: Mutex::default(), reader, writer }),
            last_id: 0,
        });
    }
    Ok(lua.app_data_mut().expect("set above"))
}

/// Also notifies when dropped, so that Lua detects the end of a job.
struct Notifier(Arc<ReadyQueue>, i64);

impl Drop for Notifier {
    fn drop(&mut self) {
        self.0.push_id(self.1);
    }
}

/// A job's end of its channel. Sending returns false once Lua has closed the job.
pub struct Sender {
    // Dropped before `notifier`, so that the channel is closed by the time of the last notification.
    channel: mpsc::Sender<Message>,
    notifier: Notifier,
}

impl Sender {
    fn notify_lua(&self, is_sent: bool) -> bool {
        self.notifier.0.push_id(self.notifier.1);
        is_sent
    }

    pub async fn send(&self, values: impl IntoLuaMulti + Send + 'static) -> bool {
        self.notify_lua(self.channel.send(Box::new(|lua| values.into_lua_multi(lua))).await.is_ok())
    }

    pub fn blocking_send(&self, values: impl IntoLuaMulti + Send + 'static) -> bool {
        self.notify_lua(self.channel.blocking_send(Box::new(|lua| values.into_lua_multi(lua))).is_ok())
    }

    pub fn is_closed(&self) -> bool {
        self.channel.is_closed()
    }
}

/// Lua's end of the channel; `std.system.async.thread_jobs` waits on it.
pub struct Job {
    id: i64,
    channel: mpsc::Receiver<Message>,
    task: Option<AbortHandle>,
}

impl Job {
    /// Creates a job, and the sender that the caller passes to the worker.
    pub fn new(lua: &Lua) -> mlua::Result<(Job, Sender)> {
        let mut registry = get_registry(lua)?;
        registry.last_id += 1;
        let (sender, channel) = mpsc::channel(CHANNEL_CAPACITY);
        let notifier = Notifier(registry.ready_queue.clone(), registry.last_id);
        Ok((Job { id: registry.last_id, channel, task: None }, Sender { channel: sender, notifier }))
    }

    /// Runs a future on the tokio thread. Closing the job drops the future.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        lua: &Lua,
        work: impl FnOnce(Sender) -> F,
    ) -> mlua::Result<Job> {
        let (mut job, sender) = Job::new(lua)?;
        job.task = Some(RUNTIME.spawn(work(sender)).abort_handle());
        Ok(job)
    }

    /// Runs blocking `work` on a new thread. Long-running work should check `Sender::is_closed`.
    pub fn spawn_blocking(lua: &Lua, work: impl FnOnce(Sender) + Send + 'static) -> mlua::Result<Job> {
        let (job, sender) = Job::new(lua)?;
        std::thread::Builder::new().spawn(|| work(sender))?;
        Ok(job)
    }

    fn close(&mut self) {
        self.channel.close();
        if let Some(task) = self.task.take() {
            task.abort();
        }
    }
}

/// Runs `future` on the tokio thread and discards its handle.
pub fn detach(future: impl Future<Output = ()> + Send + 'static) {
    RUNTIME.spawn(future);
}

/// Runs `work` in tokio's blocking pool. If the pool needs a new thread, the tokio thread creates it, not the caller.
pub fn detach_blocking(work: impl FnOnce() + Send + 'static) {
    detach(async { _ = tokio::task::spawn_blocking(work) });
}

/// Lets blocking work, such as a git transport, wait for a future on the tokio thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

impl Drop for Job {
    fn drop(&mut self) {
        self.close();
    }
}

impl UserData for Job {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("id", |_, job| Ok(job.id));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("take", |lua, job, ()| match job.channel.try_recv() {
            Ok(message) => ("message", message(lua)?).into_lua_multi(lua),
            Err(TryRecvError::Empty) => "pending".into_lua_multi(lua),
            Err(TryRecvError::Disconnected) => "done".into_lua_multi(lua),
        });
        let close = |_: &Lua, job: &mut Job, ()| {
            job.close();
            Ok(())
        };
        methods.add_method_mut("close", close);
        methods.add_meta_method_mut("__close", close);
    }
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("fd", get_registry(lua)?.ready_queue.reader.as_raw_fd())?;
    module.set("take_ready_ids", lua.create_function(|lua, ()| Ok(get_registry(lua)?.ready_queue.take_ids()))?)?;
    Ok(module)
}
