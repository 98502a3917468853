//! A wasmi store with fuel and a memory cap, and the three imports through which messages pass.

use std::ops::Range;

use wasmi::errors::{ErrorKind, InstantiationError, MemoryError};
use wasmi::{
    Caller, CompilationMode, Config, Engine, Error, Extern, Instance, Linker, Module, ResumableCall, Store,
    StoreLimits, StoreLimitsBuilder, TrapCode, Val, ValType,
};

use crate::channel::{CallError, Channel, Runtime};
use crate::value::{MAX_BYTES, Value};

/// The meter is read, and an interrupt noticed, after this much fuel.
const FUEL_PER_SLICE: u64 = 200_000;
const MAX_TABLES: usize = 4;
const MAX_TABLE_ELEMENTS: usize = 100_000;

struct Guest {
    channel: Channel,
    limits: StoreLimits,
    incoming: Vec<u8>,
    outgoing: Option<Vec<u8>>,
}

type Context<'a> = Caller<'a, Guest>;

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Instantiation(InstantiationError::FailedToInstantiateMemory(
                MemoryError::ResourceLimiterDeniedAllocation,
            )) => CallError::MemoryLimit,
            _ => match error.as_trap_code() {
                Some(TrapCode::OutOfFuel) => CallError::InstructionLimit,
                Some(TrapCode::GrowthOperationLimited) => CallError::MemoryLimit,
                Some(_) => format!("trap: {error}").into(),
                None => error.to_string().into(),
            },
        }
    }
}

fn get_memory<'a>(caller: &'a mut Context) -> Result<(&'a mut [u8], &'a mut Guest), Error> {
    let memory = caller.get_export("memory").and_then(Extern::into_memory);
    Ok(memory.ok_or_else(|| Error::new("the module exports no `memory`"))?.data_and_store_mut(caller))
}

fn check_range(memory: &[u8], offset: u32, length: usize, channel: &Channel) -> Result<Range<usize>, Error> {
    if length > MAX_BYTES {
        return Err(Error::new(format!("a message is larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    channel.charge_instructions(0).map_err(|_| Error::new("stopped"))?;
    let range = offset as usize..offset as usize + length;
    memory.get(range.clone()).map(|_| range).ok_or(TrapCode::MemoryOutOfBounds.into())
}

fn read_message(mut caller: Context, offset: u32) -> Result<(), Error> {
    let (memory, guest) = get_memory(&mut caller)?;
    let range = check_range(memory, offset, guest.incoming.len(), &guest.channel)?;
    memory[range].copy_from_slice(&guest.incoming);
    Ok(())
}

fn write_message(mut caller: Context, offset: u32, length: u32) -> Result<(), Error> {
    let (memory, guest) = get_memory(&mut caller)?;
    guest.outgoing = Some(memory[check_range(memory, offset, length as usize, &guest.channel)?].to_vec());
    Ok(())
}

fn call_host(mut caller: Context, offset: u32, length: u32) -> Result<u32, Error> {
    let (memory, guest) = get_memory(&mut caller)?;
    let request = Value::Bytes(memory[check_range(memory, offset, length as usize, &guest.channel)?].to_vec());
    let Ok(Some(Value::Bytes(response))) = guest.channel.call_host(vec![request]).map(|mut values| values.pop()) else {
        return Err(Error::new("the host sent no response"));
    };
    guest.incoming = response;
    Ok(guest.incoming.len() as u32)
}

/// Instantiates `code`, and lists the exported functions whose parameters and results are all numeric.
fn instantiate(store: &mut Store<Guest>, code: &[u8]) -> Result<(Instance, Vec<Value>), Error> {
    let module = Module::new(store.engine(), code)?;
    let mut linker = Linker::new(store.engine());
    linker
        .func_wrap("panto", "read", read_message)?
        .func_wrap("panto", "write", write_message)?
        .func_wrap("panto", "ask", call_host)?;
    store.set_fuel(store.data().channel.get_remaining_instructions())?;
    let instance = linker.instantiate_and_start(&mut *store, &module)?;
    let pairs = module.exports().filter_map(|export| {
        let signature = export.ty().func()?;
        let numeric = signature.params().iter().chain(signature.results()).all(ValType::is_num);
        numeric.then(|| (Value::Bytes(export.name().into()), Value::Boolean(true)))
    });
    Ok((instance, vec![Value::Table { is_array: false, pairs: pairs.collect() }]))
}

fn to_wasm(value: &Value, expected_type: ValType) -> Option<Val> {
    let (float, integer) = match *value {
        Value::Integer(integer) => (integer as f64, Some(integer)),
        Value::Float(float) => (float, Some(float as i64).filter(|&integer| integer as f64 == float)),
        _ => return None,
    };
    match expected_type {
        ValType::I32 => integer.filter(|n| (i32::MIN.into()..=u32::MAX.into()).contains(n)).map(|n| Val::I32(n as i32)),
        ValType::I64 => integer.map(Val::I64),
        ValType::F32 => Some((float as f32).into()),
        ValType::F64 => Some(float.into()),
        _ => None,
    }
}

fn from_wasm(value: &Val) -> Value {
    match value {
        Val::I32(integer) => Value::Integer((*integer).into()),
        Val::I64(integer) => Value::Integer(*integer),
        Val::F32(float) => Value::Float(float.to_float().into()),
        Val::F64(float) => Value::Float(float.to_float()),
        _ => Value::Nil,
    }
}

/// `request` is a function name, an input message and the arguments. Returns the output message and the results.
fn call_export(store: &mut Store<Guest>, instance: Instance, request: &[Value]) -> Result<Vec<Value>, CallError> {
    let [Value::Bytes(name), Value::Bytes(message), arguments @ ..] = request else {
        return Err("a call needs a name and a message".to_owned().into());
    };
    let name = String::from_utf8_lossy(name);
    let function = instance.get_func(&*store, &name).ok_or_else(|| format!("the module exports no `{name}`"))?;
    let signature = function.ty(&*store);
    let inputs: Option<Vec<_>> = arguments.iter().zip(signature.params()).map(|(v, &ty)| to_wasm(v, ty)).collect();
    let inputs = inputs.filter(|_| arguments.len() == signature.params().len()).ok_or_else(|| {
        format!("`{name}` expects the parameters {}", format!("{:?}", signature.params()).to_lowercase())
    })?;
    let mut outputs: Vec<_> = signature.results().iter().map(|&ty| Val::default_for_ty(ty)).collect();
    (store.data_mut().incoming, store.data_mut().outgoing) = (message.clone(), None);

    let mut fuel = store.data().channel.get_remaining_instructions().min(FUEL_PER_SLICE);
    store.set_fuel(fuel)?;
    let mut progress = function.call_resumable(&mut *store, &inputs, &mut outputs);
    loop {
        store.data().channel.charge_instructions(fuel - store.get_fuel()?)?;
        match progress? {
            ResumableCall::Finished => break,
            ResumableCall::HostTrap(trap) => return Err(trap.into_host_error().into()),
            ResumableCall::OutOfFuel(paused)
                if paused.required_fuel() <= store.data().channel.get_remaining_instructions() =>
            {
                fuel =
                    store.data().channel.get_remaining_instructions().min(FUEL_PER_SLICE).max(paused.required_fuel());
                store.set_fuel(fuel)?;
                progress = paused.resume(&mut *store, &mut outputs);
            }
            ResumableCall::OutOfFuel(_) => return Err(CallError::InstructionLimit),
        }
    }
    let written = store.data_mut().outgoing.take().map_or(Value::Nil, Value::Bytes);
    Ok(std::iter::once(written).chain(outputs.iter().map(from_wasm)).collect())
}

pub struct WasmRuntime {
    store: Store<Guest>,
    code: Vec<u8>,
    instance: Option<Instance>,
}

impl WasmRuntime {
    pub fn new(code: Vec<u8>, channel: Channel) -> WasmRuntime {
        let mut config = Config::default();
        // Lazy translation would be charged to the budget of a function's first call.
        config.consume_fuel(true).compilation_mode(CompilationMode::Eager).ignore_custom_sections(true);
        let limits = StoreLimitsBuilder::new()
            .memories(1)
            .memory_size(channel.limits.memory)
            .tables(MAX_TABLES)
            .table_elements(MAX_TABLE_ELEMENTS)
            .trap_on_grow_failure(true)
            .build();
        let mut store = Store::new(&Engine::new(&config), Guest { channel, limits, incoming: vec![], outgoing: None });
        store.limiter(|guest| &mut guest.limits);
        WasmRuntime { store, code, instance: None }
    }
}

impl Runtime for WasmRuntime {
    fn get_channel(&self) -> &Channel {
        &self.store.data().channel
    }

    fn execute_call(&mut self, request: Vec<Value>) -> Result<Vec<Value>, CallError> {
        if let Some(instance) = self.instance {
            return call_export(&mut self.store, instance, &request);
        }
        let (instance, functions) = instantiate(&mut self.store, &self.code)?;
        self.instance = Some(instance);
        Ok(functions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converts_integral_floats_to_integer_parameters() {
        assert_eq!(to_wasm(&Value::Float(3.0), ValType::I64).and_then(|value| value.i64()), Some(3));
        assert!(to_wasm(&Value::Float(3.5), ValType::I64).is_none());
    }

    #[test]
    fn accepts_signed_and_unsigned_32_bit_parameters() {
        let convert = |integer| to_wasm(&Value::Integer(integer), ValType::I32).and_then(|value| value.i32());
        assert_eq!(convert(-1), Some(-1));
        assert_eq!(convert(0xffff_ffff), Some(-1));
        assert_eq!(convert(1 << 32), None);
    }
}
