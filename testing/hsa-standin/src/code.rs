//! Code objects: loading them, their symbols, and running their kernels' CPU builds.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{Arc, Mutex, OnceLock};

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol, SymbolKind};
use standin_executor::{Failure, Kernel, Module, Shape, lock, memory as ledger, violation};

use crate::abi::{Out, Status, UserData, visit};
use crate::agent::Agent;
use crate::builtin;
use crate::queue::Dispatch;

/// The loaded kernels, by the address of their descriptors.
static KERNELS: Mutex<BTreeMap<usize, Arc<Symbol>>> = Mutex::new(BTreeMap::new());

/// A code object's bytes, and its CPU build once that is needed.
struct Code {
    bytes: Vec<u8>,
    agent: Agent,
    twin: OnceLock<Result<Module, String>>,
}

impl Code {
    fn twin(&self) -> Result<&Module, String> {
        let twin = self.twin.get_or_init(|| Module::load(&self.bytes));
        twin.as_ref().map_err(Clone::clone)
    }
}

/// A variable, or a kernel's descriptor.
struct Symbol {
    name: String,
    address: usize,
    bytes: u32,
    code: Arc<Code>,
    twin: OnceLock<Result<Kernel, String>>,
}

impl Symbol {
    fn kernel_name(&self) -> Option<&str> {
        self.name.strip_suffix(".kd")
    }

    fn descriptor_word(&self, index: usize) -> u32 {
        assert!(self.kernel_name().is_some() && index < 16);
        // SAFETY: a kernel's symbol is its loaded descriptor, of 16 aligned words.
        unsafe { (self.address as *const u32).add(index).read() }
    }

    /// Kernels see the CPU build's variables. Those that only the GPU build has stay where they
    /// were loaded.
    fn variable_address(&self) -> usize {
        let twin = self.code.twin().and_then(|twin| twin.global(&self.name));
        twin.map_or(self.address, |range| range.start)
    }
}

/// What a `hsa_executable_t` points to.
#[derive(Default)]
struct Executable {
    blocks: Vec<usize>,
    symbols: BTreeMap<String, Arc<Symbol>>,
}

impl Executable {
    fn load(&mut self, agent: Agent, bytes: &[u8]) -> Option<()> {
        let file = ElfFile64::<LittleEndian>::parse(bytes).ok()?;
        let end = file
            .segments()
            .map(|segment| segment.address() + segment.size())
            .max()?;
        let base = ledger::allocate(end as usize, agent.0 as u32)?;
        self.blocks.push(base);
        // SAFETY: the block was allocated just now, with that length.
        let block = unsafe { std::slice::from_raw_parts_mut(base as *mut u8, end as usize) };
        block.fill(0);
        for segment in file.segments() {
            let data = segment.data().ok()?;
            block[segment.address() as usize..]
                .get_mut(..data.len())?
                .copy_from_slice(data);
        }

        let code = Arc::new(Code {
            bytes: bytes.to_vec(),
            agent,
            twin: OnceLock::new(),
        });
        for symbol in file
            .dynamic_symbols()
            .filter(|symbol| symbol.kind() == SymbolKind::Data)
        {
            let symbol = Arc::new(Symbol {
                name: symbol.name().ok()?.to_owned(),
                address: base + symbol.address() as usize,
                bytes: symbol.size() as u32,
                code: Arc::clone(&code),
                twin: OnceLock::new(),
            });
            if symbol.kernel_name().is_some() {
                lock(&KERNELS).insert(symbol.address, Arc::clone(&symbol));
            }
            self.symbols.insert(symbol.name.clone(), symbol);
        }
        Some(())
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        for symbol in self.symbols.values() {
            lock(&KERNELS).remove(&symbol.address);
        }
        self.blocks.iter().copied().for_each(ledger::free);
    }
}

/// Runs one dispatch to its end. An error is what the GPU would report for it.
///
/// # Safety
///
/// The packet's arguments must suit its kernel.
pub unsafe fn dispatch(agent: Agent, packet: &Dispatch, cooperative: bool) -> Result<(), Status> {
    let Some(symbol) = lock(&KERNELS).get(&packet.kernel).cloned() else {
        violation("a kernel was unloaded while a launch of it was queued");
    };
    let _code = ledger::InFlight::new([packet.kernel]);
    let name = symbol.kernel_name().unwrap_or_default();
    if symbol.code.agent != agent {
        violation(format_args!(
            "{name} was loaded for {:?} and launched on {agent:?}",
            symbol.code.agent
        ));
    }
    if let Some(name) = name.strip_prefix(builtin::PREFIX) {
        // SAFETY: HIP packed the arguments for its own kernel.
        unsafe { builtin::run(name, packet.arguments) };
        return Ok(());
    }

    // SAFETY: the caller vouches for the arguments.
    match unsafe { run_twin(&symbol, name, packet, cooperative) } {
        Ok(()) => Ok(()),
        // The CPU device stops when the process begins to exit. A GPU would not fault then.
        Err(_) if gpu_core::Device::count("cpu").is_err() => Ok(()),
        Err(Failure::Trap(_)) => Err(Status::EXCEPTION),
        Err(Failure::NoTwin(why)) => violation(why),
    }
}

/// # Safety
///
/// The packet's arguments must suit its kernel, whose descriptor must stay loaded.
unsafe fn run_twin(
    symbol: &Symbol,
    name: &str,
    packet: &Dispatch,
    cooperative: bool,
) -> Result<(), Failure> {
    // Half the threads of this form of a kernel leave at once.
    let plain = name.strip_suffix(".spread");
    let kernel = symbol
        .twin
        .get_or_init(|| symbol.code.twin()?.kernel(plain.unwrap_or(name)));
    let kernel = kernel
        .as_ref()
        .map_err(|why| Failure::NoTwin(why.clone()))?;
    let block = packet.block.map(u32::from);
    // SAFETY: a descriptor starts with the kernel's static shared memory.
    let static_bytes = unsafe { (packet.kernel as *const u32).read() };
    let shape = Shape {
        grid: std::array::from_fn(|axis| packet.threads[axis].div_ceil(block[axis])),
        block: [block[0] >> u32::from(plain.is_some()), block[1], block[2]],
        shared_bytes: packet.shared_bytes - static_bytes,
        cooperative,
    };
    let arguments = match kernel.argument_bytes() {
        0 => &[],
        // SAFETY: the argument segment is at least as long as the explicit parameters.
        bytes => unsafe { std::slice::from_raw_parts(packet.arguments, bytes) },
    };
    let _memory = kernel.in_flight(arguments);
    // SAFETY: the caller vouches for the arguments.
    unsafe { kernel.run(shape, arguments) }
}

/// What a `hsa_code_object_reader_t` points to.
struct Reader(Vec<u8>);

type SymbolVisitor = extern "C" fn(&Executable, &Symbol, UserData) -> Status;

export! {
    fn hsa_code_object_reader_create_from_memory(start: *const u8, bytes: usize, reader: Out) {
        // SAFETY: the caller passes a range of that length.
        let bytes = unsafe { std::slice::from_raw_parts(start, bytes) };
        reader.put(Box::new(Reader(bytes.to_vec())))
    }

    fn hsa_code_object_reader_destroy(_: Option<Box<Reader>>) { Status::SUCCESS }

    fn hsa_executable_create_alt(_: u32, _: u32, _: usize, executable: Out) {
        executable.put(Box::<Executable>::default())
    }

    fn hsa_executable_load_agent_code_object(executable: &mut Executable, agent: Agent, reader: &Reader) {
        executable.load(agent, &reader.0).map_or(Status::INVALID_CODE_OBJECT, |()| Status::SUCCESS)
    }

    fn hsa_executable_freeze() { Status::SUCCESS }

    fn hsa_executable_destroy(_: Option<Box<Executable>>) { Status::SUCCESS }

    fn hsa_executable_get_symbol_by_name(executable: &Executable, name: *const c_char, _: usize, out: Out) {
        // SAFETY: the caller passes a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let symbol = executable.symbols.get(&*name);
        symbol.map_or(Status::INVALID_SYMBOL_NAME, |symbol| out.put(Arc::as_ptr(symbol)))
    }

    fn hsa_executable_iterate_symbols(executable: &Executable, visitor: SymbolVisitor, data: UserData) {
        visit(executable.symbols.values(), |symbol| visitor(executable, symbol, data))
    }

    fn hsa_executable_symbol_get_info(symbol: &Symbol, attribute: u32, out: Out) {
        match attribute {
            0 => out.put(u32::from(symbol.kernel_name().is_some())), // variable or kernel
            1 => out.put(symbol.name.len() as u32),
            2 => out.put_bytes(symbol.name.as_bytes()),
            9 => out.put(symbol.bytes),
            10 | 15 => out.put(false), // is constant; has a dynamic call stack
            11 => out.put(symbol.descriptor_word(2)), // bytes of arguments
            13 => out.put(symbol.descriptor_word(0)), // bytes of shared memory
            14 => out.put(symbol.descriptor_word(1)), // bytes of private memory
            21 => out.put(symbol.variable_address()),
            22 => out.put(symbol.address),
            _ => Status::INVALID_ARGUMENT,
        }
    }
}
